"""A model, loaded into its arena."""

import json
from collections.abc import Iterable
from typing import Any, Self, Unpack

from thimble import _native
from thimble._chat import Chat
from thimble._errors import call
from thimble._files import resolve
from thimble._options import FilePath, ModelOptions, Sampling, flags, flags_by_option, path_word
from thimble._reply import Asking, Reply, Stream
from thimble._tools import Tool
from thimble._video import Video


class Model:
    """Any number of chats, videos and threads may share one. It computes one reply at a time.

    Args:
        source: A .thm file. `hf:OWNER/NAME`, a GGUF file or a checkpoint's folder is converted
            once, into the user's cache.
        quiet: Show no progress of that on standard error.
        schema_bytes: Room in the arena for a compiled schema and tools. By default it is 64 KiB,
            or none if the budget cannot spare that.
    """

    def __init__(
        self, source: FilePath, *, quiet: bool = False, **options: Unpack[ModelOptions]
    ) -> None:
        def words(model: FilePath) -> list[bytes]:
            return [*flags(options, ModelOptions.__annotations__), b"--", path_word(model)]

        call(_native.check_flags, words(source))  # Before any download.
        self.path = resolve(source, quiet)
        """Of the .thm file."""
        draft = options.get("draft")
        if draft is not None and draft not in ("lookup", "none"):
            options["draft"] = resolve(draft, quiet)
        self._native = call(_native.Model, words(self.path))

        description = json.loads(self._native.describe())
        self.name: str = description["name"]
        self.arena_bytes: int = description["arena_bytes"]
        self.cache_tokens: int = description["cache_tokens"]
        """How many tokens the KV cache holds before it evicts."""

    def chat(
        self,
        system: str | None = None,
        *,
        tools: Iterable[Tool] | None = None,
        parallel_calls: bool | None = None,
        max_tool_rounds: int = 8,
        **sampling: Unpack[Sampling],
    ) -> Chat:
        """Starts a conversation.

        Args:
            system: A system prompt, which is never evicted.
            tools: Calls of those that are functions are run, and the model is given the results.
            parallel_calls: False allows at most one call in a reply.
            max_tool_rounds: After so many rounds for one prompt, calls are left to the caller.
            sampling: The defaults of its replies.
        """
        return Chat(self._native, system, tools, parallel_calls, max_tool_rounds, sampling)

    def watch(self, saved: FilePath | None = None) -> Video:
        """Starts a stream of frames, or goes on from a saved one. It needs a vision model."""
        return Video(self._native, saved)

    def complete(
        self,
        text: str,
        *,
        schema: object = None,
        lenient_schema: bool = False,
        **sampling: Unpack[Sampling],
    ) -> Reply[Any]:
        """Continues a text, with no chat format."""
        asking = Asking(schema, lenient_schema, flags_by_option(sampling))
        turn = asking.start(self._native.open(), _native.Kind.TEXT, text.encode())
        return Stream[Any](turn, asking).reply()

    def tokenize(self, text: str) -> list[int]:
        return call(self._native.tokenize, text.encode())

    def close(self) -> None:
        """Frees the arena at once. Its chats, videos and streams then raise UsageError."""
        call(self._native.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<thimble.Model {self.name!r} in {self.arena_bytes} bytes>"
