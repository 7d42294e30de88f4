"""A conversation."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import Any, TypeVar, Unpack, overload

from thimble import _native
from thimble._errors import UsageError, call
from thimble._options import FilePath, Sampling, flags_by_option, path_word
from thimble._pictures import Picture, copy_picture
from thimble._reply import Asking, Reply, Results, Stream
from thimble._schemas import to_json
from thimble._tools import Message, Tool, Toolbox, ToolCall

T = TypeVar("T")

Prompt = str | Message | Sequence[Message]


class TurnOptions(Sampling, total=False):
    images: Iterable[Picture] | None
    tiles: bool | None
    tool_choice: str | Mapping[str, object] | None
    lenient_schema: bool | None


def _as_messages(prompt: Prompt) -> list[Message]:
    if isinstance(prompt, str):
        if not prompt:
            raise UsageError("the message is empty")
        return [{"role": "user", "content": prompt}]
    if isinstance(prompt, Mapping):
        return [prompt]
    if isinstance(prompt, bytes) or not isinstance(prompt, Iterable):
        raise TypeError(f"a prompt is a string or messages, not {type(prompt).__name__}")
    return list(prompt)


class Chat:
    """From `Model.chat`. It keeps a KV cache rather than a transcript, so it may go on for ever."""

    def __init__(
        self,
        model: _native.Model,
        system: str | None,
        tools: Iterable[Tool] | None,
        parallel_calls: bool | None,
        max_tool_rounds: int,
        sampling: Sampling,
    ) -> None:
        self._sampling = flags_by_option(sampling)  # A misspelt name is best refused here.
        if not isinstance(system, str | None):
            raise TypeError(f"a system prompt is a string, not {type(system).__name__}")
        self._model = model
        self._sequence = model.open()
        self._toolbox = Toolbox(() if tools is None else tools)
        self._settings = {
            "system": system,
            "tools": self._toolbox.listing,
            "parallel_calls": parallel_calls is None or bool(parallel_calls),
        }
        self._max_tool_rounds = max_tool_rounds
        self._latest = object()  # Replaced by whatever changes how the conversation ends.

    @overload
    def send(
        self, prompt: Prompt, *, schema: type[T], **options: Unpack[TurnOptions]
    ) -> Reply[T]: ...
    @overload
    def send(
        self, prompt: Prompt, *, schema: object = None, **options: Unpack[TurnOptions]
    ) -> Reply[Any]: ...
    def send(
        self, prompt: Prompt, *, schema: object = None, **options: Unpack[TurnOptions]
    ) -> Reply[Any]:
        """Adds a user's text, or messages in OpenAI's shape, and gives the reply.

        Args:
            schema: A type or a JSON Schema that the reply must fit. `Reply.parsed` is its value.
            lenient_schema: Ignore what cannot be enforced of it, instead of refusing it.
            images: They come before the text.
            tiles: False shows each picture only whole: faster, but with less detail.
            tool_choice: "auto", "none", "required" or a tool's name. It binds only the first round.
        """
        return self.stream(prompt, schema=schema, **options).reply()

    @overload
    def stream(
        self, prompt: Prompt, *, schema: type[T], **options: Unpack[TurnOptions]
    ) -> Stream[T]: ...
    @overload
    def stream(
        self, prompt: Prompt, *, schema: object = None, **options: Unpack[TurnOptions]
    ) -> Stream[Any]: ...
    def stream(
        self, prompt: Prompt, *, schema: object = None, **options: Unpack[TurnOptions]
    ) -> Stream[Any]:
        """As `send`, but gives the text as it comes."""
        messages = _as_messages(prompt)
        images = options.pop("images", None)
        if isinstance(images, str | bytes) or hasattr(images, "__array_interface__"):
            raise TypeError("images is a list of pictures; write images=[picture]")
        pictures = [copy_picture(picture) for picture in (() if images is None else images)]
        tiles = options.pop("tiles", None) in (None, True)
        choice: object = options.pop("tool_choice", None)
        if isinstance(choice, str) and choice not in ("auto", "none", "required"):
            choice = {"name": choice}
        lenient = bool(options.pop("lenient_schema", None))
        asking = Asking(schema, lenient, self._sampling | flags_by_option(options))
        sequence, rounds, mine = self._sequence, count(), object()

        def follow_up(calls: list[ToolCall], results: Results) -> _native.Turn | None:
            if next(rounds) >= self._max_tool_rounds or not self._toolbox.can_run(calls):
                return None
            if self._latest is not mine:  # A result must come straight after its call.
                return None
            for one in calls:  # Each is recorded, even if a later one raises.
                results.append((one, self._toolbox.run(one)))
            ran = results[-len(calls) :]
            body = self._settings | {"messages": [one.result(value) for one, value in ran]}
            return asking.start(sequence, _native.Kind.CHAT, to_json(body))

        body = to_json(self._settings | {"messages": messages, "tool_choice": choice})
        turn = asking.start(sequence, _native.Kind.CHAT, body, pictures, tiles)
        self._latest = mine
        return Stream(turn, asking, follow_up)

    @property
    def position(self) -> int:
        """The conversation's length in tokens, evicted ones included."""
        return call(self._sequence.position)

    def undo(self) -> None:
        """Takes back the last prompt and its reply. A round of results counts as a prompt."""
        call(self._sequence.undo)
        self._latest = object()

    def reset(self) -> None:
        """Starts a new conversation, with the same system prompt and tools."""
        self._sequence = self._model.open()
        self._latest = object()

    def save(self, path: FilePath) -> None:
        """Writes a file that `load` and the command's `--session` go on from."""
        call(self._sequence.save, path_word(path))

    def load(self, path: FilePath) -> None:
        """Replaces the conversation with a saved one. After an error it is as it was."""
        self._sequence = call(self._model.load, path_word(path), False)
        self._latest = object()
