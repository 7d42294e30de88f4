#!/usr/bin/env python3
"""Times `run` to its first token, from a source's name and from that model's own file."""

import statistics
import subprocess
import sys
import time

from measuring import make_parser, markdown_table, run, spread


def milliseconds_to_first_token(thimble: str, model: str) -> float:
    command = [thimble, "run", model, "-p", "Why is the sky blue?", "--temp", "0", "-n", "4"]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout is not None
        process.stdout.read(1)
        seconds = time.perf_counter() - start
        errors = process.communicate()[1]
    if process.returncode != 0:
        sys.exit(errors.decode())
    return 1000 * seconds


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("source", nargs="?", default="hf:HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--rounds", type=int, default=21)
    options = parser.parse_args()

    path = run(options.thimble, "models", "--add", options.source).stdout.decode().rstrip("\n")
    named, direct = [], []
    for _ in range(options.rounds):
        named.append(milliseconds_to_first_token(options.thimble, options.source))
        direct.append(milliseconds_to_first_token(options.thimble, path))
    rows = [[f"`{options.source}`", spread(named)], ["Its `.thm` file", spread(direct)]]
    print(markdown_table(["MODEL", "First token, ms"], rows))
    print(f"\nThe medians differ by {statistics.median(named) - statistics.median(direct):.1f} ms.")


if __name__ == "__main__":
    main()
