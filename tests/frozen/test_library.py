"""Programs, models and sessions of release 1 work as they did. Nothing beside this file changes."""

import os
import re
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
TODAY = (HERE.parents[1] / "runtime/include/thimble/thimble.h").read_text()
FROZEN = (HERE / "include/thimble/thimble.h").read_text()
DECIMAL = re.compile(r"-?\d+\.\d+")


@pytest.mark.parametrize("program", ["THIMBLE_FROZEN_BINARY", "THIMBLE_FROZEN_SOURCE"])
def test_the_program_prints_what_it_did(program):
    output = subprocess.check_output([os.environ[program]], cwd=HERE / "files", text=True)
    expected = (HERE / "expected.txt").read_text()
    assert DECIMAL.sub("x", output).splitlines() == DECIMAL.sub("x", expected).splitlines()
    # A later kernel may round differently.
    numbers = [[float(number) for number in DECIMAL.findall(text)] for text in (output, expected)]
    assert numbers[0] == pytest.approx(numbers[1], abs=0.02)


def interface_probe():
    """C that redeclares each frozen function, and prints each constant and each field's place."""
    functions = re.findall(r"^(?!typedef)\w[^;{#]*\([^;]*\);", FROZEN, re.MULTILINE)
    facts = re.findall(r"^  (THIMBLE_\w+) =", FROZEN, re.MULTILINE)
    facts += re.findall(
        r"^#define (THIMBLE_(?:ALL|NO_|ALIGN|SELF|MAX_(?:ID|PARTS)|\w+_COUNT)\w*)",
        FROZEN,
        re.MULTILINE,
    )
    for body, name in re.findall(
        r"^typedef struct [\w ]+\{(.*?)^\} (\w+);", FROZEN, re.MULTILINE | re.DOTALL
    ):
        if "struct_size" not in body and not re.search(
            rf"\(\*visit\)\([^)]*const {name}\*", FROZEN
        ):
            facts.append(f"sizeof({name})")
        for field in body.split(";")[:-1]:
            member = re.search(r"\(\*(\w+)\)|(\w+)(?:\[.*\])?$", field.strip())
            member = member[1] or member[2]
            pointer = re.sub(rf"\b{member}\b", "(*)", field.strip(), count=1)
            facts.append(f"offsetof({name}, {member})")
            facts.append(f"_Generic(&(({name}*)0)->{member}, {' '.join(pointer.split())}: 1)")
    assert len(functions) > 60
    assert len(facts) > 450
    prints = [f'printf("%s %llu\\n", "{fact}", (unsigned long long){fact});' for fact in facts]
    return "\n".join(["#include <stdio.h>", *functions, "int main(void) {", *prints, "}"])


def describe(header, folder):
    """Nothing if the probe does not compile."""
    command = [os.environ["CC"], "-x", "c", "-", "-o", folder / "probe"]
    source = (header + interface_probe()).encode()
    if subprocess.run(command, input=source, check=False).returncode == 0:
        return subprocess.check_output([folder / "probe"], text=True).splitlines()
    return None


def test_the_header_has_only_grown(tmp_path):
    frozen = describe(FROZEN, tmp_path)
    assert frozen is not None
    assert describe(TODAY, tmp_path) == frozen


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("THIMBLE_ERROR_IO = 2", "THIMBLE_ERROR_IO = 20"),
        ("  float top_p;", "  float typical_p;\n  float top_p;"),
        ("  float min_p;", "  uint32_t min_p;"),
        ("  size_t image_count;", "  size_t image_count;\n  const char* name;"),
        ("uint64_t first_position", "uint32_t first_position"),
    ],
)
def test_a_break_is_caught(old, new, tmp_path):
    assert old in TODAY
    assert describe(TODAY.replace(old, new), tmp_path) != describe(FROZEN, tmp_path)
