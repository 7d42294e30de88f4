#!/usr/bin/env python3
"""Time decoding from Python beside the command, in interleaved rounds.

Run it with a Python that has the package. Python's figures are from its own clock, so they include
all that the package adds to the library's steps.
"""

import statistics
import sys
import time
from pathlib import Path

import thimble
from measuring import json_lines, make_timing_parser, markdown_table, spread

PROMPT = "Write a long story about a lighthouse keeper."
LEAST_RATIO = 0.97


def time_python(path: str, threads: int, tokens: int, streams: bool) -> tuple[float, list[int]]:
    with thimble.Model(path, threads=threads) as model:
        stream = model.chat().stream(PROMPT, temperature=0, max_tokens=tokens)
        start = time.perf_counter()
        if streams:
            "".join(stream)
        reply = stream.reply()
        seconds = time.perf_counter() - start - reply.prefill_seconds
    return (len(reply.tokens) - 1) / seconds, reply.tokens


def main() -> None:
    parser = make_timing_parser(__doc__, rounds=15)
    parser.set_defaults(thimble=Path(thimble.__file__).with_name("bin") / "thimble")
    parser.add_argument("--tokens", type=int, default=256)
    options = parser.parse_args()
    command = [options.thimble, "run", options.model, "-p", PROMPT, "--temp", 0, "--json"]

    ours = {"`send`": False, "`stream`": True}
    speeds: dict[str, list[float]] = {name: [] for name in ("`thimble run`", *ours)}
    for _ in range(options.rounds):
        [report] = json_lines(*command, "-n", options.tokens, "--threads", options.threads)
        speeds["`thimble run`"].append(report["decode_tokens_per_s"])
        for name, streams in ours.items():
            speed, tokens = time_python(options.model, options.threads, options.tokens, streams)
            if tokens != report["tokens"]:
                sys.exit(f"{name} gave other tokens than the command")
            speeds[name].append(speed)

    ratios = {
        name: statistics.median(
            own / theirs for own, theirs in zip(values, speeds["`thimble run`"], strict=True)
        )
        for name, values in speeds.items()
    }
    rows = [[name, spread(speeds[name]), f"{ratio:.3f}×"] for name, ratio in ratios.items()]
    print(markdown_table(["Interface", "Decode, tokens a second", "Over the command"], rows))
    print(f"\nA greedy reply of {len(tokens)} tokens. The ratio is the median of each round's.")
    if min(ratios.values()) < LEAST_RATIO:
        sys.exit("Python is more than 3% slower than the command")


if __name__ == "__main__":
    main()
