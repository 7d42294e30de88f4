"""What the compiler made of the kernel sets."""

import re
import subprocess
import sys

import pytest
from machines import BUILD, built, installed

TRIPLES = {
    "release": "x86_64-linux-gnu",
    "aarch64": "aarch64-linux-gnu",
    "armhf-static": "arm-linux-gnueabihf",
}


def leaks(nm, name, objects):
    """The linker keeps any one copy of a shared symbol, and that could be this set's."""
    command = [installed(nm), "--defined-only", "--extern-only", "--just-symbols", *objects]
    symbols = subprocess.check_output(command, text=True).split()
    assert symbols
    own = re.compile(rf"_ZZ?NK?7thimble7kernels{len(name)}{name}")
    return [symbol for symbol in symbols if not own.match(symbol)]


@pytest.mark.parametrize("preset", TRIPLES)
def test_no_set_defines_a_symbol_outside_its_namespace(preset):
    folders = list(built(preset, "kernels/CMakeFiles").glob("thimble_kernels_*.dir"))
    assert folders
    for folder in folders:
        name = folder.stem.removeprefix("thimble_kernels_")
        assert leaks(f"{TRIPLES[preset]}-nm", name, folder.rglob("*.o")) == []


def test_a_leak_is_caught(tmp_path):
    source = "inline void shared() {} namespace thimble::kernels::avx2 { void own() { shared(); } }"
    command = ["g++", "-x", "c++", "-c", "-", "-o", tmp_path / "leak.o"]
    subprocess.run(command, input=source, text=True, check=True)
    assert leaks("nm", "avx2", [tmp_path / "leak.o"]) == ["_Z6sharedv"]


@pytest.mark.parametrize("preset", ["release", "aarch64"])
def test_prefill_loops_keep_their_rate_and_do_not_spill(preset):
    installed("llvm-mca-19")
    built(preset, "lib/libthimble.a")
    command = [sys.executable, BUILD.parent / "tools/estimate_loops.py", BUILD / preset]
    _, *rows = subprocess.check_output(command, text=True).splitlines()
    assert rows
    for row in rows:
        kernels, _, weights, share, *_, spills = row.split()
        # docs/cpus.md says why this one loop misses the target.
        floor = 58 if (kernels, weights) == ("neon-i8mm", "int4") else 70
        assert float(share.rstrip("%")) >= floor, row
        assert spills == "0", row
