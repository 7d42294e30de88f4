"""The repository's shape: what the top level holds, and who may include what."""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

LIBRARY = ["platform", "arena", "format", "kernels", "runtime"]
FOLDERS = [*LIBRARY, "tools", "tests"]  # Each may include from those before it.
TOP_LEVEL = {*FOLDERS, "toolchains", "docs", "CMakeLists.txt", "CMakePresets.json", "README.md"}

PORTABLE_HEADERS = re.compile(
    r"[a-z_]+|std(bool|def|int)\.h|\w+intrin\.h|arm_\w+\.h|flatbuffers/.+|xxhash\.h|lz4\.h"
)
# Standard headers that bring the system, the heap or exceptions with them.
HOSTED_HEADERS = re.compile(
    r"\w*stream|c(stdio|time|signal)|chrono|thread|mutex|condition_variable|future|filesystem"
    r"|string|vector|deque|list|(unordered_)?(map|set)|stdexcept|exception|typeinfo"
)
INCLUDE = re.compile(r'^\s*#\s*include\s*([<"])([^>"]+)', re.MULTILINE)


def include_fault(path, bracket, header):
    folder = path.split("/")[0]
    owner = "runtime" if header.startswith("thimble/") else header.split("/")[0]
    if owner not in FOLDERS:
        if bracket == '"':
            return "is not relative to the root"
        portable = PORTABLE_HEADERS.fullmatch(header) and not HOSTED_HEADERS.fullmatch(header)
        return "needs an operating system" if folder in LIBRARY[1:] and not portable else None
    if ".." in header:
        return "is not relative to the root"
    if FOLDERS.index(owner) > FOLDERS.index(folder):
        return "comes from a later folder"
    is_client = path.startswith(("tools/cli/", "tools/serve/"))
    if is_client and owner in LIBRARY and not header.startswith("thimble/"):
        return "is not public"
    return None


def faults(sources):
    """Takes each file's path and text."""
    found = []
    for path, text in sources.items():
        top = path.split("/")[0]
        if top not in TOP_LEVEL and not top.startswith("."):
            found.append(f"{top} does not belong at the top level")
        if top in FOLDERS and path.endswith((".c", ".cpp", ".h", ".hpp")):
            for bracket, header in INCLUDE.findall(text):
                if fault := include_fault(path, bracket, header):
                    found.append(f"{path}: {header} {fault}")
    return found


def repository_files():
    """A user's own files, such as prompts, may lie at the top level as long as Git has none."""
    files = [file for folder in FOLDERS for file in (ROOT / folder).rglob("*")]
    if (ROOT / ".git").exists():
        command = ["git", "-c", f"safe.directory={ROOT}", "ls-files", "-z"]
        listing = subprocess.check_output(command, cwd=ROOT, text=True)
        files += [ROOT / name for name in listing.split("\0")]
    return [file for file in files if file.is_file()]


def test_the_repository_keeps_its_shape():
    sources = {
        str(file.relative_to(ROOT)): file.read_text(errors="replace") for file in repository_files()
    }
    assert "runtime/include/thimble/thimble.h" in sources
    assert faults(sources) == []


@pytest.mark.parametrize(
    ("path", "text", "fault"),
    [
        ("arena/a.h", '#include "kernels/kernels.h"', "comes from a later folder"),
        ("arena/a.h", "#  include <runtime/model.h>", "comes from a later folder"),
        ("format/a.cpp", '#include "thimble/thimble.h"', "comes from a later folder"),
        ("tools/a.cpp", '#include "tests/support/a.h"', "comes from a later folder"),
        ("arena/a.h", '#include "../runtime/model.h"', "is not relative to the root"),
        ("arena/a.h", '#include "arena/../runtime/model.h"', "is not relative to the root"),
        ("runtime/a.cpp", "#include <sys/mman.h>", "needs an operating system"),
        ("kernels/a.cpp", "#include <unistd.h>", "needs an operating system"),
        ("runtime/a.cpp", "#include <thread>", "needs an operating system"),
        ("tools/cli/a.cpp", '#include "runtime/model.h"', "is not public"),
        ("NOTES.md", "", "does not belong at the top level"),
    ],
)
def test_a_broken_rule_is_caught(path, text, fault):
    [found] = faults({path: text})
    assert found.endswith(fault)
