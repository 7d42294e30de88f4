"""A stream of frames, with questions and alerts about it."""

import json
import math
import operator
from dataclasses import dataclass
from typing import Any, Literal, Unpack

from thimble import _native
from thimble._errors import UsageError, call
from thimble._options import FilePath, Sampling, flags_by_option, path_word
from thimble._pictures import Picture, copy_picture
from thimble._reply import Asking, Reply, Stream


@dataclass(frozen=True)
class Event:
    """As a line of `thimble watch --json`."""

    event: Literal["start", "end"]
    question: str
    probability: float
    frame: int
    timestamp_seconds: float


@dataclass(frozen=True)
class Frame:
    """What became of one frame."""

    number: int
    timestamp_seconds: float
    skipped: bool
    """It had barely changed, so the model did not see it."""
    encoded_patches: int
    evicted_slots: int
    events: list[Event]


class Alert:
    """From `Video.when`."""

    def __init__(self, question: str, state: _native.Alert) -> None:
        self.question = question
        self.probability: float | None = None
        """Of Yes, at the latest frame."""
        self._state = state

    @property
    def active(self) -> bool:
        """An event has started, and has not ended."""
        return self._state.active


class Video:
    """From `Model.watch`. Memory stays flat, however many frames it is given."""

    def __init__(self, model: _native.Model, saved: FilePath | None) -> None:
        self._sequence = model.open() if saved is None else call(model.load, path_word(saved), True)
        self._alerts: list[Alert] = []

    def add(self, picture: Picture, seconds: float | None = None) -> Frame:
        """Shows the next frame, and judges the alerts. By default frames are a second apart."""
        if seconds is not None and not 0 <= seconds < 1e15:
            raise UsageError(f"a frame's time is in seconds since the video began, not {seconds}")
        milliseconds = None if seconds is None else math.floor(seconds * 1000 + 0.5)
        report = json.loads(call(self._sequence.add_frame, copy_picture(picture), milliseconds))

        alerts = list(self._alerts)
        stale = [alert for alert in alerts if alert.probability is None or not report["skipped"]]
        judged = dict(zip(stale, self._judge([alert.question for alert in stale]), strict=True))
        events = []
        for alert in alerts:
            probability = alert.probability = judged.get(alert, alert.probability or 0.0)
            if call(alert._state.update, probability):
                where = (report["number"], report["timestamp_seconds"])
                events.append(
                    Event("start" if alert.active else "end", alert.question, probability, *where)
                )
        return Frame(**report, events=events)

    def when(
        self,
        question: str,
        *,
        threshold: float | None = None,
        end_threshold: float | None = None,
        start_count: int | None = None,
        end_count: int | None = None,
    ) -> Alert:
        """Puts a yes-or-no question to every later frame. `Frame.events` has its changes.

        An event starts after `start_count` frames in a row at `threshold` or above. It ends after
        `end_count` below `end_threshold`. The defaults are the library's.
        """
        if not isinstance(question, str):
            raise TypeError(f"a question is a string, not {type(question).__name__}")
        if not question:
            raise UsageError("the question is empty")
        settings = (threshold, end_threshold, start_count, end_count)
        if any(setting is not None and setting <= 0 for setting in settings):
            raise UsageError("an alert's thresholds and counts must be above zero")
        counts = (operator.index(start_count or 0), operator.index(end_count or 0))
        levels = (threshold or 0, end_threshold or 0, *counts)
        self._alerts.append(alert := Alert(question, call(_native.Alert, *levels)))
        return alert

    def probability(self, question: str) -> float:
        """That the answer about the latest frame is Yes."""
        return self._judge([question])[0]

    def ask(
        self,
        question: str,
        *,
        latest: bool = False,
        schema: object = None,
        lenient_schema: bool = False,
        **sampling: Unpack[Sampling],
    ) -> Reply[Any]:
        """Answers about the frames so far, or the `latest` alone. It leaves no trace in them."""
        options = Asking(schema, lenient_schema, flags_by_option(sampling))
        kind = _native.Kind.FRAME_QUESTION if latest else _native.Kind.QUESTION
        turn = options.start(self._sequence, kind, question.encode())
        return Stream[Any](turn, options).reply()

    def save(self, path: FilePath) -> None:
        """Writes a file that `Model.watch` goes on from. It holds no alerts."""
        call(self._sequence.save, path_word(path))

    def _judge(self, questions: list[str]) -> list[float]:
        return call(self._sequence.judge, [one.encode() for one in questions]) if questions else []
