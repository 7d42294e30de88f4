#!/usr/bin/env python3
"""Estimates, with llvm-mca, how near the inner prefill loops come to their multipliers' rate.

It reads the objects of finished builds: tools/estimate_loops.py build/release build/aarch64
"""

import argparse
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

MCA = "llvm-mca-19"  # Debian's default, 14, has no model of an Arm core with these instructions.
ITERATIONS = 50


@dataclass(frozen=True)
class Target:
    kernels: str
    weights: str
    core: str
    # The set's shortest multiply-and-accumulate sequence, for sum {0} and temporary {1}.
    sequence: tuple[str, ...]

    @property
    def triple(self) -> str:
        return "x86_64-linux-gnu" if self.kernels.startswith("avx") else "aarch64-linux-gnu"

    @property
    def multiply(self) -> str:
        names = (line.split()[0] for line in self.sequence)
        return next(name for name in names if name in MULTIPLIES)


MULTIPLIES = {"vpmaddubsw", "vpdpbusd", "sdot", "smmla"}
# vpmaddubsw cannot broadcast its own operand, and LLVM charges a vector port for doing so.
BROADCAST = "vpbroadcastd (%rax),%zmm{1}"
NIBBLE_PAIRS = (BROADCAST, "vpmaddubsw %zmm{1},%zmm31,%zmm{1}", "vpaddw %zmm{1},%zmm{0},%zmm{0}")
BYTE_PAIRS = (
    BROADCAST,
    "vpsubb %zmm{1},%zmm30,%zmm{1}{{%k1}}",
    "vpmaddubsw %zmm{1},%zmm31,%zmm{1}",
    "vpmaddwd %zmm29,%zmm{1},%zmm{1}",
    "vpaddd %zmm{1},%zmm{0},%zmm{0}",
)
VNNI = ("vpdpbusd %zmm30,%zmm31,%zmm{0}",)
SDOT = ("sdot v{0}.4s, v30.16b, v31.4b[0]",)
SMMLA = ("smmla v{0}.4s, v30.16b, v31.16b",)
TARGETS = [
    Target("avx512", "int4", "skylake-avx512", NIBBLE_PAIRS),
    Target("avx512", "int8", "skylake-avx512", BYTE_PAIRS),
    Target("avx512-vnni", "int4", "icelake-server", VNNI),
    Target("avx512-vnni", "int8", "icelake-server", VNNI),
    Target("neon-dotprod", "int4", "neoverse-n1", SDOT),
    Target("neon-dotprod", "int8", "neoverse-n1", SDOT),
    Target("neon-i8mm", "int4", "neoverse-n2", SMMLA),
    Target("neon-i8mm", "int8", "neoverse-n2", SMMLA),
]
# The functions that hold the prefill loops, by the type of their weights.
TILES = {
    "int4": r".*multiply_tile<.*(UnpackedUnit|PairedNibbles)",
    "int8": r".*(multiply_strips<.*Int8Unit, 1u|multiply_tile<.*PairedBytes)",
}


def loops(listing: str) -> Iterator[list[str]]:
    """The bodies of the loops that have no branch inside them."""
    rows = re.findall(r"^ *([0-9a-f]+):\t(.+?)(?:\s+(?://|# ).*)?$", listing, re.MULTILINE)
    places = {address: index for index, (address, _) in enumerate(rows)}
    last_branch = -1
    for index, (_, text) in enumerate(rows):
        if branch := re.match(r"(?:j\w+|b|b\.\w+|[ct]bn?z)\s.*?([0-9a-f]+) <", text):
            start = places.get(branch[1], index)
            if last_branch < start < index:
                yield [text for _, text in rows[start:index]]
            last_branch = index


def multiplies(target: Target, body: list[str]) -> int:
    return sum(line.split()[0] == target.multiply for line in body)


def multiplies_per_cycle(target: Target, body: list[str]) -> float:
    command = [
        MCA,
        f"-mtriple={target.triple}",
        f"-mcpu={target.core}",
        f"-iterations={ITERATIONS}",
    ]
    report = subprocess.check_output(command, input="\n".join(body) + "\n", text=True)
    [cycles] = re.findall(r"Total Cycles: +(\d+)", report)
    return multiplies(target, body) * ITERATIONS / int(cycles)


def prefill_loop(target: Target, objects: list[Path]) -> list[str]:
    """Of the loops in the tiles, the one with the most multiplies."""
    objdump = [f"{target.triple}-objdump", "-dC", "--no-show-raw-insn", *map(str, objects)]
    functions = subprocess.check_output(objdump, text=True).split("\n\n")
    tiles = [text for text in functions if re.match(TILES[target.weights], text)]
    bodies = (body for text in tiles for body in loops(text))
    return max(bodies, key=lambda body: multiplies(target, body))


def estimate(target: Target, objects: list[Path]) -> str:
    body = prefill_loop(target, objects)
    rate = multiplies_per_cycle(target, body)
    roof = [line.format(i % 14, 14 + i % 14) for i in range(140) for line in target.sequence]
    share = rate / multiplies_per_cycle(target, roof)
    spills = sum(bool(re.search(r"\(%rsp[,)]|-0x\w+\(%rbp\)|\[(sp|x29)\b", line)) for line in body)
    return (
        f"{target.kernels:14}{target.core:16}{target.weights:7}{share:7.1%}{rate:18.2f}{spills:8}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("builds", metavar="BUILD", nargs="+", type=Path)
    rows = []
    for build in parser.parse_args().builds:
        for target in TARGETS:
            folder = f"kernels/CMakeFiles/thimble_kernels_{target.kernels.replace('-', '_')}.dir"
            if objects := list((build / folder).glob("vector/*packed_products.cpp.o")):
                rows.append(estimate(target, objects))
    if not rows:
        parser.error("found no AVX-512 or 64-bit Arm kernels; build release or aarch64 first")
    print("kernels       core            weights  share  multiplies/cycle  spills", *rows, sep="\n")


if __name__ == "__main__":
    main()
