"""The repository's shape: what the top level holds, and who may include what."""

import re
import subprocess
from collections import Counter, defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path, PurePosixPath

import pytest

ROOT = Path(__file__).resolve().parents[2]

LIBRARY = ["platform", "arena", "format", "kernels", "runtime"]
FOLDERS = [*LIBRARY, "tools", "tests"]  # Each may include from those before it.
TOP_LEVEL = {*FOLDERS, "toolchains", "docs", "CMakeLists.txt", "CMakePresets.json", "README.md"}

# The same rule holds for the parts of these two.
PARTS = {
    "runtime": [
        *("include", "compute", "state", "layers", "models", "tokenizer"),
        *("sampling", "tool_calls", "prompt", "drafts", "session", "store", "api"),
    ],
    "tools": ["host", "chat", "convert", "cli", "serve", "python", "package", "scripts"],
}
PROGRAMS = {"convert", "cli", "serve"}  # What they share belongs in host or chat.
MOST_FILES = 40
SOURCES = (".c", ".cpp", ".h", ".hpp")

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
    is_client = path.startswith(("tools/cli/", "tools/serve/", "tools/python/"))
    if is_client and owner in LIBRARY and not header.startswith("thimble/"):
        return "is not public"
    return part_fault(path, header)


def part_fault(path, header):
    (folder, part, *_), (owner, other, *_) = path.split("/"), header.split("/")
    parts = PARTS.get(folder, [])
    if owner != folder or part == other or part not in parts or other not in parts:
        return None
    if {part, other} <= PROGRAMS:
        return "belongs to another program"
    return "comes from a later folder" if parts.index(other) > parts.index(part) else None


def folder_faults(sources):
    """In runtime/ and tools/: loose files, crowded folders, and circles at any depth."""
    found, sizes, uses = [], Counter(), defaultdict(set)
    for path, text in sources.items():
        top, *rest = path.split("/")
        if top not in PARTS:
            continue
        folder = str(PurePosixPath(path).parent)
        sizes[folder] += 1
        if rest[0] not in PARTS[top] and (len(rest) > 1 or path.endswith((*SOURCES, ".py"))):
            found.append(f"{path} is in none of the known folders")
        if path.endswith(SOURCES):
            headers = [header for _, header in INCLUDE.findall(text)]
            uses[folder] |= {str(PurePosixPath(header).parent) for header in headers} - {folder}
    found += [f"{folder} has too many files" for folder in sizes if sizes[folder] > MOST_FILES]
    try:
        TopologicalSorter(uses).prepare()
    except CycleError as error:
        found.append(f"{', '.join(error.args[1][1:])} include each other")
    return found


def faults(sources):
    """Takes each file's path and text."""
    found = folder_faults(sources)
    for path, text in sources.items():
        top = path.split("/")[0]
        if top not in TOP_LEVEL and not top.startswith("."):
            found.append(f"{top} does not belong at the top level")
        if top in FOLDERS and path.endswith(SOURCES):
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
        ("tools/host/a.cpp", '#include "tests/support/a.h"', "comes from a later folder"),
        ("arena/a.h", '#include "../runtime/model.h"', "is not relative to the root"),
        ("arena/a.h", '#include "arena/../runtime/model.h"', "is not relative to the root"),
        ("runtime/api/a.cpp", "#include <sys/mman.h>", "needs an operating system"),
        ("kernels/a.cpp", "#include <unistd.h>", "needs an operating system"),
        ("runtime/api/a.cpp", "#include <thread>", "needs an operating system"),
        ("tools/cli/a.cpp", '#include "runtime/model.h"', "is not public"),
        ("runtime/state/a.h", '#include "runtime/layers/b.h"', "comes from a later folder"),
        ("tools/serve/a.h", '#include "tools/cli/b.h"', "belongs to another program"),
        ("runtime/a.h", "", "is in none of the known folders"),
        ("tools/a.py", "", "is in none of the known folders"),
        ("tools/misc/a.h", "", "is in none of the known folders"),
        ("NOTES.md", "", "does not belong at the top level"),
    ],
)
def test_a_broken_rule_is_caught(path, text, fault):
    [found] = faults({path: text})
    assert found.endswith(fault)


def test_a_circle_within_a_part_is_caught():
    [found] = faults(
        {
            "tools/cli/a.h": '#include "tools/cli/watch/b.h"',
            "tools/cli/watch/b.h": '#include "tools/cli/c.h"',
        }
    )
    assert found.endswith("include each other")


def test_a_crowded_folder_is_caught():
    files = {f"tools/cli/{number}.h": "" for number in range(MOST_FILES)}
    assert faults(files) == []
    assert faults(files | {"tools/cli/a.h": ""}) == ["tools/cli has too many files"]
