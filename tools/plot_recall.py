#!/usr/bin/env python3
"""Plot recall, and KL from an unevicted cache, against cache size for every eviction policy."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import numpy.typing as npt

POLICIES = ("default", "mean", "max", "sum", "window")
KL_TOKENS = 512  # The end of the text, where the most has been evicted.

Logits = npt.NDArray[np.float32]


class Stream:
    """A text with planted facts. Unlike `eval --recall`, it runs the unevicted cache only once."""

    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.command = [options.thimble, "eval", options.model]
        show = [*self.command, "-f", options.text, "--recall", "--show-stream"]
        stream = json.loads(subprocess.check_output(show))
        self.ids, self.answers = stream["ids"], stream["answers"]
        self.first = stream["text_end"] - KL_TOKENS
        self.folder = folder
        (folder / "ids").write_text(" ".join(map(str, self.ids)))

    def run(self, *flags: str) -> tuple[set[int], Logits]:
        """The facts recalled, and log-probabilities over the end of the text."""
        dump = self.folder / "logits"
        files = ["--ids", str(self.folder / "ids"), "--dump", str(dump), "--from", str(self.first)]
        subprocess.run([*self.command, *files, *flags], check=True, stdout=subprocess.DEVNULL)
        logits = np.fromfile(dump, dtype="<f4").reshape(len(self.ids) - self.first, -1)
        foreseen = [-1] * (self.first + 1) + logits.argmax(axis=1).tolist()
        recalled = {a for a, b in self.answers if foreseen[a:b] == self.ids[a:b]}
        text = logits[:KL_TOKENS] - logits[:KL_TOKENS].max(axis=1, keepdims=True)
        return recalled, text - np.log(np.exp(text).sum(axis=1, keepdims=True))


def measure(options: argparse.Namespace) -> dict[str, list[tuple[float, float, float]]]:
    """For each policy: the size, the percentage of facts recalled, and the KL."""
    curves: dict[str, list[tuple[float, float, float]]] = {policy: [] for policy in POLICIES}
    with tempfile.TemporaryDirectory() as folder:
        stream = Stream(options, Path(folder))
        possible, expected = stream.run("--cache", "1GiB")
        for policy, points in curves.items():
            for mib in sorted(options.sizes + (options.finer if policy == "default" else [])):
                recalled, got = stream.run("--policy", policy, "--cache", f"{mib:g}MiB")
                count = len(recalled & possible)
                kl = float((np.exp(expected) * (expected - got)).sum(axis=1).mean())
                print(f"{policy} {mib:g} MiB: {count} of {len(possible)}, KL {kl:.3f}", flush=True)
                points.append((mib, 100 * count / max(1, len(possible)), kl))
    return curves


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("text", help="a text of at least 4,096 tokens")
    parser.add_argument("--thimble", default="build/release/bin/thimble")
    parser.add_argument("--sizes", type=float, nargs="+", default=[3, 6, 12], help="in MiB")
    parser.add_argument(
        "--finer", type=float, nargs="*", default=[], help="more sizes, for the default policy"
    )
    parser.add_argument("-o", "--output", default="recall.svg")
    options = parser.parse_args()

    plt.rcParams["svg.fonttype"] = "none"
    figure, panels = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
    for (policy, points), marker in zip(measure(options).items(), "osD^x", strict=True):
        sizes, *figures = zip(*points, strict=True)
        for panel, values in zip(panels, figures, strict=True):
            panel.plot(sizes, values, marker=marker, label=policy, fillstyle="none")
    for panel, label in zip(panels, ("facts recalled, %", "KL, nats"), strict=True):
        panel.set(xlabel="cache, MiB", ylabel=label)
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylim(-4, 104)
    panels[1].set_ylim(bottom=0)
    panels[1].legend(frameon=False)
    figure.suptitle(Path(options.model).stem, parse_math=False)
    figure.savefig(options.output, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
