#!/usr/bin/env python3
"""Plot quality against file size, for .thm files and for llama.cpp's quantizations.

Each side is scored against its own unquantized model, in the same way: the text's first 2,048
tokens as four pieces of 512, and the second half of each. A file's stem is its label.
"""

import argparse
import json
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt

PIECE_TOKENS = 512
PIECES = 4
COLOURS = {"Thimble": "#0b6e99", "llama.cpp": "#7d8288"}


class Point(NamedTuple):
    runtime: str
    label: str
    mib: float
    kl: float


def output_of(*command: object) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{shlex.join(words)} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def point(runtime: str, model: Path, kl: float) -> Point:
    return Point(runtime, model.stem, model.stat().st_size / 2**20, kl)


def score_thimble(options: argparse.Namespace) -> list[Point]:
    reference, *models = options.thm
    cut = ["--tokens", PIECES * PIECE_TOKENS, "--piece", PIECE_TOKENS, "--from", PIECE_TOKENS // 2]
    flags = ["-f", options.text, *cut, "--against", reference, "--json"]
    reports = [json.loads(output_of(options.thimble, "eval", model, *flags)) for model in models]
    return [point("Thimble", m, report["kl"]) for m, report in zip(models, reports, strict=True)]


def score_peer(options: argparse.Namespace) -> list[Point]:
    reference, *models = options.gguf
    points = []
    with tempfile.TemporaryDirectory() as folder:
        base = ["--kl-divergence-base", Path(folder, "logits")]
        command = [options.perplexity, "-c", PIECE_TOKENS, "--chunks", PIECES, *base]
        output_of(*command, "-m", reference, "-f", options.text)
        for model in models:
            report = output_of(*command, "-m", model, "--kl-divergence")
            if not (found := re.search(r"Mean\s+KLD:\s+([\d.]+)", report)):
                sys.exit(f"llama-perplexity gave no mean divergence for {model}")
            points.append(point("llama.cpp", model, float(found[1])))
    return points


def plot(points: list[Point], path: Path) -> None:
    plt.rcParams["svg.fonttype"] = "none"
    figure, panel = plt.subplots(figsize=(8, 4.5), layout="constrained")
    for runtime, colour in COLOURS.items():
        own = [one for one in points if one.runtime == runtime]
        panel.scatter([one.mib for one in own], [one.kl for one in own], c=colour, label=runtime)
        for one in own:
            panel.text(one.mib, one.kl, f"  {one.label}", c=colour, va="center", parse_math=False)
    panel.set(xlabel="File size, MiB", ylabel="KL from the unquantized model", yscale="log")
    panel.margins(x=0.12)
    panel.spines[["top", "right"]].set_visible(False)
    panel.legend(frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="a text that no calibration has seen")
    parser.add_argument("--thm", nargs="+", type=Path, required=True, help="fp32 first")
    parser.add_argument("--gguf", nargs="+", type=Path, required=True, help="F16 first")
    parser.add_argument("--perplexity", required=True, help="llama.cpp's llama-perplexity")
    parser.add_argument("--thimble", default="build/release/bin/thimble")
    parser.add_argument("-o", "--output", type=Path, default="quality.svg")
    options = parser.parse_args()

    points = sorted(score_thimble(options) + score_peer(options), key=lambda one: one.mib)
    plot(points, options.output)
    print("| Runtime | Weights | File, MiB | KL |\n|---|---|---|---|")
    for one in points:
        print(f"| {one.runtime} | {one.label} | {one.mib:.1f} | {one.kl:.3f} |")


if __name__ == "__main__":
    main()
