#!/usr/bin/env python3
"""Plot recall, and KL from an unevicted cache, against cache size for every eviction policy."""

import argparse
import json
import subprocess
from pathlib import Path

import matplotlib.pyplot as plt

POLICIES = ("default", "mean", "max", "sum", "window")


def measure(options: argparse.Namespace, policy: str, mib: float) -> tuple[float, float]:
    """The percentage of facts recalled, and the KL."""
    flags = ["--recall", "--json", "--policy", policy, "--cache", f"{mib:g}MiB"]
    command = [options.thimble, "eval", options.model, "-f", options.text, *flags]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    recalled, possible = report["recalled"], report["recalled_unevicted"]
    print(f"{policy:8}{mib:5g} MiB  {recalled:2} of {possible}  KL {report['kl']:.3f}", flush=True)
    return 100 * recalled / max(1, possible), report["kl"]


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
    for policy, marker in zip(POLICIES, "osD^x", strict=True):
        sizes = sorted(options.sizes + (options.finer if policy == "default" else []))
        points = [measure(options, policy, mib) for mib in sizes]
        for panel, values in zip(panels, zip(*points, strict=True), strict=True):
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
