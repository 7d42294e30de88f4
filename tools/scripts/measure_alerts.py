#!/usr/bin/env python3
"""Measure `thimble watch --when` on OpenCV's street video, with its sample pictures cut in.

tune    what each rule would give on the cases that chose the defaults
cases   precision, recall and delays of the defaults, on other pictures and questions
small   how small a picture may be, when it is laid over the street
time    what questions add to a frame's time
"""

import argparse
import itertools
import shutil
import statistics
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from measuring import cut_frames, json_lines, make_parser, markdown_table, run, spread

# Each picture with a question that it answers Yes, and the street No. A model labelled them.
TUNING_PICTURES = {
    "baboon.jpg": "Is there a monkey?",
    "butterfly.jpg": "Is there a butterfly?",
    "fruits.jpg": "Is there fruit?",
    "apple.jpg": "Is there an apple?",
    "squirrel_cls.jpg": "Is there a squirrel?",
    "smarties.png": "Is there candy?",
    "board.jpg": "Is there a circuit board?",
    "chessboard.png": "Is there a chessboard?",
    "notes.png": "Is there sheet music?",
    "home.jpg": "Is there a blue sky?",
    "left.jpg": "Are there books?",
}
TUNING_ABSENT = ("a fire", "a horse", "a boat", "snow", "a cat", "an umbrella")
PICTURES = {
    "orange.jpg": "Is there an orange?",
    "messi5.jpg": "Is someone playing soccer?",
    "HappyFish.jpg": "Is there a fish?",
    "chicky_512.png": "Is there a dog?",
    "sudoku.png": "Is there a sudoku puzzle?",
    "starry_night.jpg": "Is there a painting?",
    "cards.png": "Are there playing cards?",
    "graf1.png": "Is there graffiti?",
    "aloeL.jpg": "Is there a potted plant?",
    "stuff.jpg": "Is there a pencil?",
    "rubberwhale1.png": "Are there toys?",
    "box.png": "Is there a box of cookies?",
    "imageTextN.png": "Is there a page of text?",
    "left01.jpg": "Is there a keyboard?",
}
ABSENT = ("an elephant", "an airplane", "smoke", "a pizza", "a train", "a guitar")

VIDEO_FRAMES = 78
BEFORE, SHOWN, AFTER = 2, 3, 4  # Frames of the street, of the picture, and of the street again.
START_WITHIN, END_WITHIN = 2, 3


@dataclass
class Trace:
    """One question over one stream. Events are pairs of a start and an end, which may not come."""

    question: str
    shown: range  # The frames for which the answer is Yes.
    probabilities: list[float]
    events: list[tuple[int, int | None]]


@dataclass
class Tally:
    cases: int = 0
    false_alarms: int = 0
    start_frames: list[int] = field(default_factory=list)  # 1 is the first that could.
    end_frames: list[int] = field(default_factory=list)

    def add(self, shown: range, events: list[tuple[int, int | None]]) -> bool:
        """Says whether one event started and ended in time. Any other is a false alarm."""
        self.cases += bool(shown)
        timely = [
            (start - shown.start + 1, end - shown.stop + 1)
            for start, end in events
            if start in shown[:START_WITHIN] and end in range(shown.stop, shown.stop + END_WITHIN)
            if end is not None
        ]
        self.false_alarms += len(events) - len(timely)
        self.start_frames += [start for start, _ in timely]
        self.end_frames += [end for _, end in timely]
        return bool(timely)

    def cells(self) -> list[str]:
        hits = len(self.start_frames)
        return [f"{hits} of {hits + self.false_alarms}", f"{hits} of {self.cases}"]


@dataclass
class Bench:
    options: argparse.Namespace
    folder: Path

    def watch(self, source: Path, questions: Iterable[str]) -> list[Any]:
        command = [self.options.thimble, "watch", self.options.model, source, "--json"]
        command += ["--budget", "224MiB", "--threads", self.options.threads]
        if self.options.threshold:
            command += ["--threshold", self.options.threshold]
        return json_lines(*command, *(f"--when={question}" for question in questions))

    def street(self) -> Path:
        return cut_frames(
            str(self.options.data / "vtest.avi"), VIDEO_FRAMES, self.folder / "street"
        )

    def traces(self, pictures: dict[str, str], absent: tuple[str, ...]) -> Iterator[Trace]:
        """Each picture comes first in one stream, and midway in another."""
        street = self.street()
        places = itertools.product(pictures.items(), (0, BEFORE))
        for index, ((picture, question), before) in enumerate(places):
            stream = self.folder / str(index)
            stream.mkdir()
            shown = range(before, before + SHOWN)
            for frame in range(shown.stop + AFTER):
                second = (AFTER * index + frame) % VIDEO_FRAMES + 1
                source = self.options.data / picture if frame in shown else street / f"{second}.png"
                shutil.copy(source, stream / f"{frame}{source.suffix}")
            questions = [question, *(f"Is there {thing}?" for thing in absent)]
            lines = self.watch(stream, questions)
            for column, text in enumerate(questions):
                own = [line["frame"] for line in lines if line.get("question") == text]
                yield Trace(
                    text,
                    shown if column == 0 else range(0),
                    [line["probabilities"][column] for line in lines if "work" in line],
                    list(itertools.zip_longest(own[::2], own[1::2])),
                )


def events_under(
    probabilities: list[float], threshold: float, odds: float, counts: tuple[int, int]
) -> list[tuple[int, int | None]]:
    """As thimble_alert_update would give. The command has flags for only one of these settings."""
    end_threshold = threshold * odds / (threshold * odds + 1 - threshold)
    changes: list[int] = []
    streak = 0
    for frame, probability in enumerate(probabilities):
        active = len(changes) % 2
        differs = probability < end_threshold if active else probability >= threshold
        streak = streak + 1 if differs else 0
        if streak == counts[active]:
            changes.append(frame)
            streak = 0
    return list(itertools.zip_longest(changes[::2], changes[1::2]))


def describe(traces: list[Trace], hits: list[bool]) -> None:
    rows = []
    for question in dict.fromkeys(trace.question for trace in traces):
        own = [trace for trace in traces if trace.question == question]
        frames = [(i in one.shown, p) for one in own for i, p in enumerate(one.probabilities)]
        yes, no = ([p for shown, p in frames if shown == wanted] for wanted in (True, False))
        timely = sum(hit for one, hit in zip(traces, hits, strict=True) if one.question == question)
        wrong = sum(len(one.events) for one in own) - timely
        cells = [f"{min(yes):.2f}" if yes else "", f"{min(no):.2f} to {max(no):.2f}"]
        rows.append([question, *cells, f"{timely} of {len(own)}" if yes else "", str(wrong)])
    print(markdown_table(["Question", "Shown", "Not shown", "Found", "False alarms"], rows))


def tune(bench: Bench) -> None:
    traces = list(bench.traces(TUNING_PICTURES, TUNING_ABSENT))
    describe(traces, [Tally().add(trace.shown, trace.events) for trace in traces])
    rows = []
    thresholds = (0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8)
    for odds, counts in itertools.product((1, 0.8, 0.5), ((1, 1), (1, 2), (2, 2))):
        row = [f"{odds:g}; {counts[0]}; {counts[1]}"]
        for threshold in thresholds:
            tally = Tally()
            for trace in traces:
                tally.add(trace.shown, events_under(trace.probabilities, threshold, odds, counts))
            row.append(f"{len(tally.start_frames)}; {tally.false_alarms}")
        rows.append(row)
    print("\nFound; false alarms, by threshold:")
    print(markdown_table(["End's odds; frames to start; to end", *map(str, thresholds)], rows))


def measure_cases(bench: Bench) -> None:
    traces = list(bench.traces(PICTURES, ABSENT))
    tally = Tally()
    describe(traces, [tally.add(trace.shown, trace.events) for trace in traces])
    precision, recall = tally.cells()
    print(f"\nPrecision {precision}; recall {recall}")
    for name, frames in (("start", tally.start_frames), ("end", tally.end_frames)):
        print(f"Frames to {name}: {min(frames, default=0)} to {max(frames, default=0)}")
    absent = [trace for trace in traces if not trace.shown]
    raised = sum(bool(trace.events) for trace in absent)
    print(f"{raised} of {len(absent)} streams raised an alert for a thing that was absent")


def measure_small(bench: Bench) -> None:
    street, stream = bench.street() / "1.png", bench.folder / "small"
    stream.mkdir()
    pictures, parts = dict(itertools.islice(PICTURES.items(), 5)), (2, 4, 8)
    for index, (picture, part) in enumerate(itertools.product(pictures, parts)):
        inputs = ["-i", street, "-i", bench.options.data / picture]
        laid = f"[1]scale={768 // part}:{576 // part}[small];[0][small]overlay=x=W/8:y=H/2"
        run("ffmpeg", "-v", "error", *inputs, "-filter_complex", laid, stream / f"{index}.png")
    frames = (line for line in bench.watch(stream, pictures.values()) if "work" in line)
    rows = [
        [question, *(f"{next(frames)['probabilities'][column]:.2f}" for _ in parts)]
        for column, question in enumerate(pictures.values())
    ]
    print(markdown_table(["Question", *(f"1/{part} of the width" for part in parts)], rows))


def measure_time(bench: Bench) -> None:
    """Both times come from the same frames, so a machine that drifts does not move their ratio."""
    rows = []
    for count in (1, 4):
        lines = bench.watch(bench.options.data / "vtest.avi", list(PICTURES.values())[:count])
        frames = [line for line in lines if line.get("work") not in (None, "skipped")]
        added = [1e3 * frame["judging_seconds"] for frame in frames]
        rest = [1e3 * (frame["seconds"] - frame["judging_seconds"]) for frame in frames]
        share = statistics.mean(added) / statistics.mean(rest)
        rows.append([str(count), spread(rest), spread(added), f"{share:.1%}"])
    print(markdown_table(["Questions", "Frame, ms", "Questions, ms", "Added"], rows))


def main() -> None:
    measures = {"tune": tune, "cases": measure_cases, "small": measure_small, "time": measure_time}
    parser = make_parser(__doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("measure", choices=measures)
    parser.add_argument("model")
    parser.add_argument("--data", type=Path, default="/usr/share/doc/opencv-doc/examples/data")
    parser.add_argument("--threads", default="2")
    parser.add_argument("--threshold", help="in place of the default")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measures[options.measure](Bench(options, Path(folder)))


if __name__ == "__main__":
    main()
