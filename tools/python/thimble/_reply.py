"""A reply, whole or as it streams."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, Literal, NamedTuple, Self, TypeVar, cast

from thimble import _native
from thimble._errors import BudgetError, UsageError, call
from thimble._schemas import Shape, to_json
from thimble._tools import ToolCall

T = TypeVar("T")


@dataclass(frozen=True)
class Reply(Generic[T]):
    """After rounds of tool calls it is the last reply, and `results` has the calls before it."""

    text: str
    finish: Literal["stop_token", "stop_string", "length", "cancelled", "tool_calls"]
    tool_calls: list[ToolCall]
    """Whole calls that await their results."""
    results: list[tuple[ToolCall, object]]
    """The calls that were run, each with what its function returned."""
    reasoning: str = field(repr=False)
    tokens: list[int] = field(repr=False)
    seed: int = field(repr=False)
    prompt_tokens: int = field(repr=False)
    evicted_slots: int = field(repr=False)
    drafted_tokens: int = field(repr=False)
    accepted_tokens: int = field(repr=False)
    prefill_seconds: float = field(repr=False)
    decode_tokens_per_s: float = field(repr=False)
    _shape: Shape | None = field(repr=False, compare=False)

    @cached_property
    def parsed(self) -> T:
        """The value that the text holds, of the schema's type."""
        if self._shape is None:
            raise UsageError("the reply had no schema, so there is nothing to parse")
        if self.finish == "length":
            raise BudgetError("the reply met max_tokens, so its JSON is incomplete")
        if self.finish != "stop_token":
            raise UsageError(f"the reply holds no value, since its finish is {self.finish}")
        return cast(T, self._shape.parse(self.text))

    def __str__(self) -> str:
        return self.text


class Delta(NamedTuple):
    """More of a reply. Either part may be empty."""

    reasoning: str
    text: str


class Asking:
    """What a prompt's turns have in common."""

    def __init__(
        self, schema: object, lenient_schema: bool, sampling: Mapping[str, list[bytes]]
    ) -> None:
        self.shape = None if schema is None else Shape(schema)
        self._schema = b"" if self.shape is None else to_json(self.shape.schema)
        self._lenient_schema = lenient_schema
        self._flags = [word for words in sampling.values() for word in words]

    def start(
        self,
        sequence: _native.Sequence,
        kind: _native.Kind,
        body: bytes,
        pictures: list[_native.Picture] | None = None,
        tiles: bool = True,
    ) -> _native.Turn:
        given = (body, pictures or [], not tiles, self._schema, bool(self._lenient_schema))
        return call(_native.Turn, sequence, kind, *given, self._flags)


Results = list[tuple[ToolCall, object]]
FollowUp = Callable[[list[ToolCall], Results], _native.Turn | None]
"""Runs the calls, adds to the results and starts the next turn, or gives None to leave them."""


class Stream(Generic[T]):
    """An iterator over a reply's text. The model computes only while something asks for more."""

    def __init__(self, turn: _native.Turn, asking: Asking, follow_up: FollowUp | None = None):
        self._turn = turn
        self._shape = asking.shape
        self._follow_up = follow_up
        self._results: Results = []
        self._reply: Reply[T] | None = None
        self._cancelled = False

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        while delta := self._read():
            if delta.text:
                return delta.text
        raise StopIteration

    def deltas(self) -> Iterator[Delta]:
        """Iterates over the reasoning too."""
        while delta := self._read():
            yield delta

    def reply(self) -> Reply[T]:
        """Computes what is left, and gives the whole."""
        while self._reply is None:
            self._or_cancel(self._finish_turn)
        return self._reply

    def cancel(self) -> None:
        """Ends the reply at its next step. Any thread may call it."""
        self._cancelled = True
        self._turn.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.cancel()

    def _or_cancel(self, work: Callable[[], Any]) -> Any:
        # A traceback keeps this object alive, and with it a reply that nobody wants.
        try:
            return work()
        except BaseException:
            self.cancel()
            raise

    def _read(self) -> Delta | None:
        while self._reply is None:
            reasoning, text = self._or_cancel(lambda: call(self._turn.read))
            if reasoning or text:
                return Delta(reasoning.decode(errors="replace"), text.decode(errors="replace"))
            self._or_cancel(self._finish_turn)
        return None

    def _finish_turn(self) -> None:
        report = json.loads(call(self._turn.finish))
        calls = [
            ToolCall(one["id"], one["function"]["name"], one["function"]["arguments"])
            for one in report.pop("tool_calls")
        ]
        # Taken away meanwhile, so that a tool which reads this stream cannot run itself again.
        follow_up, self._follow_up = self._follow_up, None
        if follow_up and report["finish"] == "tool_calls" and not self._cancelled:
            turn = follow_up(calls, self._results)
            if turn is not None:
                self._turn, self._follow_up, self._reply = turn, follow_up, None
                if self._cancelled:
                    turn.cancel()
                return
        self._reply = Reply(**report, tool_calls=calls, results=self._results, _shape=self._shape)
