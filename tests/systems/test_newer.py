"""The sources against a newer compiler and newer libraries than Debian 12 has.

`tools/setup.sh newer` fetches them. The compile commands are those of the release build.
"""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
NEWER = Path(os.environ["THIMBLE_NEWER"])
PROBE = Path(__file__).with_name("formats.cpp")
UNITS = json.loads((ROOT / "build/release/compile_commands.json").read_text())

# The files that lean hardest on other people's headers.
QUICK = re.compile(r"/tools/serve/http/request_parser\.cpp$|/thimble_host\.dir/Unity/unity_0_")
PRODUCT = re.compile(rf"^{re.escape(str(ROOT))}/(?!(build/release/)?tests/)(?!.*cmake_pch)")

needs_newer = pytest.mark.skipif(
    not (NEWER / "compiler").exists(), reason="the newer compiler comes by micromamba"
)


def compile_with(fmt_release, *arguments, cwd=ROOT):
    [compiler] = (NEWER / "compiler/bin").glob("*-g++")
    multiarch = subprocess.check_output(["g++", "-print-multiarch"], text=True).strip()
    command = [compiler, *arguments]
    for folder in (NEWER / f"fmt-{fmt_release}/include", NEWER / "compiler/include"):
        command += ["-isystem", folder]
    for folder in ("/usr/include", f"/usr/include/{multiarch}"):
        command += ["-idirafter", folder]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


def fmt_names(text):
    return set(re.findall(r"\bfmt::(\w+)", text)) - {"detail"}


def test_the_probe_uses_all_of_fmt_that_the_programs_do():
    files = [file for file in (ROOT / "tools").rglob("*") if file.suffix in (".cpp", ".h")]
    used = fmt_names("".join(file.read_text() for file in files))
    assert "join" in used
    assert used <= fmt_names(PROBE.read_text())


@needs_newer
@pytest.mark.parametrize("fmt_release", [10, 11])
def test_our_half_of_fmt_links(tmp_path, fmt_release):
    includes = [f"-I{ROOT}", f"-I{ROOT}/runtime/include"]
    sources = [PROBE, ROOT / "tools/host/fmt_library.cpp"]
    compile_with(fmt_release, "-std=c++20", *includes, *sources, "-o", tmp_path / "formats")
    assert subprocess.check_output(tmp_path / "formats") == b"1.5 2.50 1+2    x\n"


def chosen_units():
    pattern = PRODUCT if os.environ.get("THIMBLE_TEST_EXHAUSTIVE") else QUICK
    units = [unit for unit in UNITS if pattern.search(unit["file"])]
    assert len(units) >= 2
    return [pytest.param(unit, id=os.path.relpath(unit["file"], ROOT)) for unit in units]


@needs_newer
@pytest.mark.parametrize("unit", chosen_units())
def test_a_source_compiles_without_a_warning(unit):
    # A precompiled header serves only the compiler that made it.
    command = re.sub(r" -Winvalid-pch| -include \S+cmake_pch\S+| -o \S+", "", unit["command"])
    flags = [*shlex.split(command)[1:], "-Werror", "-Wno-dangling-reference", "-fsyntax-only"]
    compile_with(11, *flags, cwd=unit["directory"])


def test_whatever_joins_has_the_header_that_fmt_11_wants():
    """In a batch, a neighbour's header would hide the lack."""
    texts = {file: file.read_text() for file in (ROOT / "tools").rglob("*.cpp")}
    joining = [file for file, text in texts.items() if "fmt::join" in text]
    assert joining
    for file in joining:
        if not re.search(r'failure\.h"|<fmt/ranges\.h>', texts[file]):
            command = ["g++", "-std=c++20", "-M", "-MG", "-I.", "-Iruntime/include", file]
            assert b"fmt/ranges.h" in subprocess.check_output(command, cwd=ROOT), file
