#!/usr/bin/env python3
"""Compare Thimble's speed and memory with other runtimes, in interleaved rounds.

It is handed a GGUF file, the llama-bench programs of llama.cpp and ik_llama.cpp, and a Python that
has OpenVINO GenAI. A pilot first finds each peer's fastest flags for each row. Speeds drift, so
every ratio is taken within one round.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measuring import HUGE_PAGES, make_timing_parser, markdown_table, run, seconds_of, spread
from plotting import THIMBLE_COLOUR, svg_panels

DEPTH_TOKENS = 4096
PILOT_PASSES = 2
MEMORY_TOKENS = 2048
# Within a round. The median drops a cold first run: ik_llama.cpp warms up with a single token.
REPEATS = {"prefill": 3, "few": 9, "decode": 3, "crowded": 3}
OWN_PAIRS = 3
SMALL_CACHE = "6MiB"
PEER_ROWS = ("prefill", "few", "decode", "crowded", "deep", "memory")
CACHE_FLAGS = ("-ctk f16 -ctv f16", "-ctk q8_0 -ctv q8_0")

# Each row of the report: its title, our figure, and the figure that it is set against.
REPORT_ROWS = (
    ("Prefill of 512 tokens", "prefill", "prefill"),
    ("Prefill of 4 tokens", "few", "few"),
    ("Decode", "decode", "decode"),
    ("Decode beside a busy process", "crowded", "crowded"),
    ("Decode after 4,096 tokens, all kept", "deep", "deep"),
    (f"Decode after 4,096 tokens, --cache {SMALL_CACHE}", "deep_small", "deep"),
    (f"Peak MiB at 2,048 tokens, --cache {SMALL_CACHE}", "memory_small", "memory"),
    ("Peak MiB at 2,048 tokens, all kept", "memory", "memory"),
)

Figures = dict[str, float]
Round = dict[str, Figures]


def run_with_peak(command: list[str]) -> tuple[Any, float]:
    """The JSON that a command prints, and its peak resident memory in MiB."""
    with tempfile.TemporaryDirectory() as folder:
        # A child of ours would inherit our own peak.
        peak = Path(folder, "peak")
        done = run("/usr/bin/time", "-f", "%M", "-o", peak, *command)
        return json.loads(done.stdout), int(peak.read_text()) / 1024


@contextmanager
def busy_neighbour() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
        try:
            yield
        finally:
            neighbour.kill()


@dataclass
class Peer:
    name: str
    command: list[str]
    attention: tuple[str, ...]  # Flags for the pilot to choose from.
    weights: tuple[str, ...]  # Likewise.
    lean: str  # For the least memory, at any speed.
    deep: str
    repeats: dict[str, int]

    def measure(self, row: str, flags: str) -> float:
        work = {
            "prefill": "-p 512 -n 0",
            "few": "-p 4 -n 0",
            "decode": "-p 0 -n 128",
            "crowded": "-p 0 -n 16",
            "deep": self.deep,
            "memory": f"-p {MEMORY_TOKENS} -n 0",
        }[row]
        repeats = self.repeats.get(row, 1)
        command = self.command if row == "memory" else ["env", HUGE_PAGES, *self.command]
        results, peak_mib = run_with_peak(
            [*command, *f"{flags} {work} -r {repeats} -o json".split()]
        )
        return peak_mib if row == "memory" else float(statistics.median(results[-1]["samples_ts"]))

    def fastest(self, row: str, choices: list[str]) -> str:
        passes = [{f: self.measure(row, f) for f in choices} for _ in range(PILOT_PASSES)]
        return max(choices, key=lambda f: max(speeds[f] for speeds in passes))

    def pilot(self, rows: list[str]) -> dict[str, str]:
        weights_of = {f"{one} {other}": one for one in self.weights for other in self.attention}
        short_rows = [row for row in ("prefill", "few") if row in rows]
        flags = {row: self.fastest(row, [*weights_of]) for row in (*short_rows, "decode")}
        if "deep" in rows:  # Runs at depth are long, so they keep the weights that decode best.
            weights = weights_of[flags["decode"]]
            flags["deep"] = self.fastest("deep", [f"{weights} {one}" for one in self.attention])
        return flags | {"crowded": flags["decode"], "memory": self.lean}


def make_peers(options: argparse.Namespace) -> list[Peer]:
    threads = ["-t", str(options.threads)]
    common = ["-m", options.gguf, *threads]
    # To save memory they also skip the warm-up, and the mapping that counts repacked weights twice.
    lean = f"{CACHE_FLAGS[1]} -ub 128"
    llama = Peer(
        "llama.cpp",
        [options.llama, *common],
        ("-fa off", *(f"-fa on {cache}" for cache in CACHE_FLAGS)),
        ("-lm mmap", "-lm none"),
        f"-fa on {lean} --no-warmup -lm none",
        f"-p 0 -n 32 -d {DEPTH_TOKENS}",
        options.repeats,
    )
    ik = Peer(
        "ik_llama.cpp",
        [options.ik, "-m", options.ik_gguf or options.gguf, *threads, "-rtr", "1"],
        ("-fa 0", *(f"-fa 1 {cache}" for cache in CACHE_FLAGS)),
        ("-mqkv 0", "-mqkv 1"),
        f"-fa 1 {lean} -w 0 -mmp 0",
        f"-p 0 -n 0 -gp {DEPTH_TOKENS},32",
        options.repeats,
    )
    openvino = Peer(
        "OpenVINO GenAI",
        [options.openvino, os.fspath(Path(__file__).with_name("openvino_bench.py")), *common],
        ("ATTENTION_BACKEND=PA", "ATTENTION_BACKEND=SDPA"),
        ("", "INFERENCE_PRECISION_HINT=f32"),
        "",
        llama.deep,
        options.repeats,
    )
    return [peer for peer in (llama, ik, openvino) if peer.command[0]]


def measure_thimble(options: argparse.Namespace, row: str) -> Figures:
    def bench(flags: str, model: str = options.model, once: bool = False) -> tuple[Any, float]:
        repeats = 1 if once else options.repeats.get(row, 1)
        common = f"--json --repeat {repeats} --threads {options.threads} {flags}"
        return run_with_peak([options.thimble, "bench", model, *common.split()])

    def decode(flags: str, model: str = options.model, once: bool = False) -> float:
        return float(bench(f"-p 0 {flags}", model, once)[0]["decode_tokens_per_s"])

    def decode_over(own: str) -> float:
        # Speeds drift within a second, so single runs alternate.
        return statistics.median(
            decode("-n 128", once=True) / decode("-n 128", own, once=True) for _ in range(OWN_PAIRS)
        )

    small = f"--cache {SMALL_CACHE}"
    if row == "prefill":
        report = bench("-p 512 -n 0")[0]
        return {
            "prefill": report["prefill_tokens_per_s"],
            "prefill share of multiply roof": report["prefill_multiply_roof_share"],
            "multiply roof, GMAC/s": report["multiply_gmac_per_s"],
        }
    if row == "few":
        one_token = [options.thimble, "run", options.model, "--json", "-p", "Hello", "-n", "1"]
        milliseconds = 1000 * seconds_of(run_with_peak, one_token)
        return {
            "few": bench("-p 4 -n 0")[0]["prefill_tokens_per_s"],
            "process start to exit, one token, ms": milliseconds,
        }
    if row == "crowded":
        return {"crowded": decode("-n 16")}
    if row == "decode":
        report = bench("-p 0 -n 128")[0]
        return {
            "decode": report["decode_tokens_per_s"],
            "decode share of read roof": report["decode_read_roof_share"],
            "read roof, GB/s": report["read_gb_per_s"],
        } | {f"decode over {Path(own).stem}": decode_over(own) for own in options.own}
    if row == "deep":
        work = f"-n 32 --depth {DEPTH_TOKENS}"
        prefill = bench(f"-p 512 -n 0 --depth {DEPTH_TOKENS}")[0]["prefill_tokens_per_s"]
        return {
            "deep": decode(work),
            "deep_small": decode(f"{work} {small}"),
            "prefill of 512 after 4,096 tokens": prefill,
        }
    work = f"-p {MEMORY_TOKENS} -n 0"
    caches = {"memory": ""} | ({} if options.brief else {"memory_small": small})
    return {name: bench(f"{work} {cache}")[1] for name, cache in caches.items()}


def report_rows(rounds: list[Round]) -> list[tuple[str, str, str]]:
    return [row for row in REPORT_ROWS if row[1] in rounds[0]["Thimble"]]


def ratios(rounds: list[Round], ours: str, theirs: str) -> list[float]:
    """Against the best peer of each round."""
    best = min if theirs == "memory" else max
    return [
        one["Thimble"][ours] / best(one[name][theirs] for name in one if name != "Thimble")
        for one in rounds
    ]


def table(rounds: list[Round]) -> str:
    peers = [name for name in rounds[0] if name != "Thimble"]
    rows = []
    for title, ours, theirs in report_rows(rounds):
        cells = [spread([one[name][theirs] for one in rounds]) for name in peers]
        cells.append(spread([one["Thimble"][ours] for one in rounds]))
        rows.append([title, *cells, spread(ratios(rounds, ours, theirs))])
    compared = {ours for _, ours, _ in REPORT_ROWS}
    for key in (key for key in rounds[0]["Thimble"] if key not in compared):
        rows.append([key, *[""] * len(peers), spread([one["Thimble"][key] for one in rounds]), ""])
    return markdown_table(["Median (range)", *peers, "Thimble", "To the best peer"], rows) + "\n"


def plot(rounds: list[Round], path: Path) -> None:
    rows = report_rows(rounds)
    lines = (len(rows) + 1) // 2
    names = list(rounds[0])
    colours = [THIMBLE_COLOUR if name == "Thimble" else "#a8adb3" for name in names]
    with svg_panels(path, lines, 2, (9, 1.75 * lines)) as panels:
        for panel, (title, ours, theirs) in zip(panels, rows, strict=False):
            runs = [[one[n][ours if n == "Thimble" else theirs] for one in rounds] for n in names]
            medians = [statistics.median(values) for values in runs]
            below = [middle - min(values) for middle, values in zip(medians, runs, strict=True)]
            above = [max(values) - middle for middle, values in zip(medians, runs, strict=True)]
            panel.barh(names, medians, xerr=[below, above], color=colours)
            panel.set_title(title, fontsize=10)
            panel.set_xlabel("MiB" if theirs == "memory" else "tokens a second")


def parse() -> argparse.Namespace:
    parser = make_timing_parser(__doc__)
    parser.add_argument("gguf", help="the same model for the peers")
    parser.add_argument("--llama", help="llama.cpp's llama-bench")
    parser.add_argument("--ik", help="ik_llama.cpp's llama-bench")
    parser.add_argument("--ik-gguf", help="a file of its own, where it expects other tensors")
    parser.add_argument("--openvino", help="a Python that has openvino-genai")
    parser.add_argument("--rows", nargs="+", choices=PEER_ROWS, default=list(PEER_ROWS))
    parser.add_argument("--own", nargs="*", default=[], help="other .thm files to decode beside it")
    parser.add_argument(
        "--brief",
        action="store_true",
        help=f"for a large model: one run to a round, and no memory with a cache of {SMALL_CACHE}",
    )
    parser.add_argument("--flags", type=Path, help="an earlier run's JSON, to skip the pilot")
    parser.add_argument("-o", "--output", default="comparison", help="stem of .json, .md and .svg")
    options = parser.parse_args()
    if not (options.llama or options.ik or options.openvino) or options.rounds < 1:
        parser.error("give --llama, --ik or --openvino, and at least one round")
    options.repeats = {} if options.brief else REPEATS
    return options


def main() -> None:
    options = parse()
    peers = make_peers(options)
    if options.flags:
        flags = json.loads(options.flags.read_text())["flags"]
    else:
        flags = {peer.name: peer.pilot(options.rows) for peer in peers}
    print(json.dumps(flags, indent=1), file=sys.stderr)

    rounds: list[Round] = []
    for number in range(1, options.rounds + 1):
        print(f"round {number} of {options.rounds}", file=sys.stderr)
        one: Round = {peer.name: {} for peer in peers} | {"Thimble": {}}
        for row in options.rows:
            with busy_neighbour() if row == "crowded" else nullcontext():
                for peer in peers:
                    one[peer.name][row] = peer.measure(row, flags[peer.name][row])
                one["Thimble"] |= measure_thimble(options, row)
        rounds.append(one)
        Path(f"{options.output}.json").write_text(json.dumps({"flags": flags, "rounds": rounds}))

    Path(f"{options.output}.md").write_text(table(rounds))
    plot(rounds, Path(f"{options.output}.svg"))
    print(table(rounds), end="")


if __name__ == "__main__":
    main()
