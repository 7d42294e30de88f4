#!/usr/bin/env python3
"""Plot quality against file size, for .thm files and for llama.cpp's quantizations.

Each side is scored against its own unquantized model, in the same way: the text's first 2,048
tokens as four pieces of 512, and the second half of each. A file's stem is its label.
For a panel for each of several models, repeat --title, --thm and --gguf.
"""

import argparse
import json
import re
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from measuring import make_parser, markdown_table, run
from plotting import THIMBLE_COLOUR, svg_panels

PIECE_TOKENS = 512
PIECES = 4
COLOURS = {"Thimble": THIMBLE_COLOUR, "llama.cpp": "#7d8288"}


class Point(NamedTuple):
    runtime: str
    label: str
    mib: float
    kl: float


def point(runtime: str, model: Path, kl: float) -> Point:
    return Point(runtime, model.stem, model.stat().st_size / 2**20, kl)


def score_thimble(options: argparse.Namespace, files: list[Path]) -> list[Point]:
    reference, *models = files
    cut = ["--tokens", PIECES * PIECE_TOKENS, "--piece", PIECE_TOKENS, "--from", PIECE_TOKENS // 2]
    flags = ["-f", options.text, *cut, "--against", reference, "--json"]
    reports = [json.loads(run(options.thimble, "eval", model, *flags).stdout) for model in models]
    return [point("Thimble", m, report["kl"]) for m, report in zip(models, reports, strict=True)]


def score_peer(options: argparse.Namespace, files: list[Path]) -> list[Point]:
    reference, *models = files
    points = []
    with tempfile.TemporaryDirectory() as folder:
        base = ["--kl-divergence-base", Path(folder, "logits")]
        command = [options.perplexity, "-c", PIECE_TOKENS, "--chunks", PIECES, *base]
        run(*command, "-m", reference, "-f", options.text)
        for model in models:
            report = run(*command, "-m", model, "--kl-divergence").stdout
            if not (found := re.search(rb"Mean\s+KLD:\s+([\d.]+)", report)):
                sys.exit(f"llama-perplexity gave no mean divergence for {model}")
            points.append(point("llama.cpp", model, float(found[1])))
    return points


def plot(models: dict[str, list[Point]], path: Path) -> None:
    with svg_panels(path, len(models), 1, (8, 4 * len(models))) as panels:
        for panel, (title, points) in zip(panels, models.items(), strict=True):
            for runtime, colour in COLOURS.items():
                own = [one for one in points if one.runtime == runtime]
                panel.scatter([p.mib for p in own], [p.kl for p in own], c=colour, label=runtime)
                for _, label, mib, kl in own:
                    panel.text(mib, kl, f"  {label}", c=colour, va="center", parse_math=False)
            panel.set_title(title, parse_math=False)
            panel.set(xlabel="File size, MiB", ylabel="KL from the unquantized model", yscale="log")
            panel.margins(x=0.12)
        panels[0].legend(frameon=False)


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("text", type=Path, help="a text that no calibration has seen")
    parser.add_argument("--title", action="append", required=True, help="a model's name")
    for flag, first in (("--thm", "fp32"), ("--gguf", "F16")):
        parser.add_argument(
            flag, action="append", nargs="+", type=Path, required=True, help=f"{first} first"
        )
    parser.add_argument("--perplexity", required=True, help="llama.cpp's llama-perplexity")
    parser.add_argument("-o", "--output", type=Path, default="quality.svg")
    options = parser.parse_args()
    if not len(options.title) == len(options.thm) == len(options.gguf):
        parser.error("give --title, --thm and --gguf once for each model")

    models = {}
    for title, own, peers in zip(options.title, options.thm, options.gguf, strict=True):
        points = score_thimble(options, own) + score_peer(options, peers)
        models[title] = sorted(points, key=lambda one: one.mib)
        rows = ([p.runtime, p.label, f"{p.mib:.1f}", f"{p.kl:.3f}"] for p in models[title])
        print(title, markdown_table(["Runtime", "Weights", "File, MiB", "KL"], rows), sep="\n")
    plot(models, options.output)


if __name__ == "__main__":
    main()
