#!/usr/bin/env python3
"""Measure `thimble follow`: how well --when judges lines, and its memory and speed on a long log.

The lines of log_cases.json were written and labelled by a language model. Each is listed with the
questions whose answer is Yes.
"""

import argparse
import json
import random
import tempfile
from pathlib import Path

from measuring import json_lines, make_parser, markdown_table

CASES = json.loads(Path(__file__).with_name("log_cases.json").read_text())
DEFAULT_THRESHOLD = 0.7
THRESHOLDS = (0.6, DEFAULT_THRESHOLD, 0.8)
MIB = 1 << 20


def measure_alerts(options: argparse.Namespace, log: Path) -> None:
    probabilities: dict[bool, list[float]] = {True: [], False: []}
    for case in CASES.values():
        log.write_text("".join(text + "\n" for text, _ in case["lines"]))
        flags = [word for question in case["questions"] for word in ("--when", question)]
        command = [options.thimble, "follow", options.model, log, "--once", "--echo", "--json"]
        judged = [line for line in json_lines(*command, *flags) if "probabilities" in line]
        for index, question in enumerate(case["questions"]):
            for line, (text, labels) in zip(judged, case["lines"], strict=True):
                probability, is_yes = line["probabilities"][index], index in labels
                probabilities[is_yes].append(probability)
                if (probability >= DEFAULT_THRESHOLD) != is_yes:
                    print(f"wrong, at {probability:.2f}: {question} | {text}")

    def reaching(level: float) -> list[str]:
        return [
            f"{sum(one >= level for one in some)} of {len(some)}" for some in probabilities.values()
        ]

    rows = ([str(level), *reaching(level)] for level in THRESHOLDS)
    print(markdown_table(["Threshold", "Found", "False alarms"], rows))


def measure_memory(options: argparse.Namespace, log: Path) -> None:
    texts = [text for case in CASES.values() for text, _ in case["lines"]]
    rows: list[list[str]] = []
    for lines in (options.lines // 50, options.lines):
        chosen = random.Random(1).choices(texts, k=lines)
        log.write_text("".join(f"{number} {text}\n" for number, text in enumerate(chosen)))
        flags = ["--cache", options.cache, "--json", "-n", 16]
        command = [options.thimble, "follow", options.model, log, "--once", "--stats", *flags]
        summary = json_lines(*command, "--ask", "What failed?", "--every", 500)[-1]["summary"]
        results = {"follow": summary | {"prompt_tokens": summary["stream_tokens"]}}
        if not rows:
            command = [options.thimble, "run", options.model, "-f", log, "-p", "What failed?"]
            results["run"] = json_lines(*command, *flags)[0]
        for name, result in results.items():
            peak = f"{result['peak_resident_bytes'] / MIB:.1f}"
            speed = f"{result['prefill_tokens_per_s']:.0f}"
            rows.append([name, f"{result['prompt_tokens']:,}", speed, peak])
    print(markdown_table(["Command", "Tokens", "Tokens a second", "Peak resident MiB"], rows))


def main() -> None:
    measures = {"alerts": measure_alerts, "memory": measure_memory}
    parser = make_parser(__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("model", help="our .thm file")
    parser.add_argument("--lines", type=int, default=40_000, help="for memory")
    parser.add_argument("--cache", default="6MiB", help="for memory")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measures[options.measure](options, Path(folder, "app.log"))


if __name__ == "__main__":
    main()
