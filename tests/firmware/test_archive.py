"""What the Cortex-M55 archive asks of firmware, and what it costs when it is not used."""

import re
import subprocess

import footprint
import pytest
from board import built

# All that it may ask for. So there is no heap, stdio, exception or constructor to look for.
FROM_THE_TOOLCHAIN = re.compile(
    r"mem(chr|cmp|cpy|move|set)|str(n?cmp|len)|__aeabi_(u?ldivmod|u?l2[fd]|[fd]2u?lz)"
    r"|__(popcount|ctz|clz)[sd]i2"
)


def symbols(*flags):
    command = ["arm-none-eabi-nm", "--just-symbols", *flags, built("cortex-m55/lib/libthimble.a")]
    return set(subprocess.check_output(command, text=True).split())


def test_it_needs_only_memory_functions_and_arithmetic():
    needed = symbols("--undefined-only") - symbols("--defined-only", "--extern-only")
    assert "memcpy" in needed
    assert sorted(name for name in needed if not FROM_THE_TOOLCHAIN.fullmatch(name)) == []


def test_it_has_no_global_constructors():
    assert [name for name in symbols() if name.startswith("_GLOBAL__")] == []


@pytest.mark.parametrize(
    ("marks", "with_it", "without_it"),
    [
        (["WordMerger::merge_word", "Splitter::step"], footprint.TEXT, footprint.TOKENS),
        (["LZ4_", "FrameWriter", "FrameReader"], footprint.SNAPSHOTS, footprint.TEXT),
        (["store::Parker", "store::Catalog"], footprint.STORE, footprint.SNAPSHOTS),
        (["Encoder::encode", "Resampler::take", "encode_tile"], footprint.VISION, footprint.STORE),
        (["json_schema::add_schema", "Constraint::mask"], footprint.SCHEMAS, footprint.STORE),
        (["compile_toolset", "CallFilter::mask"], footprint.TOOLS, footprint.SCHEMAS),
    ],
    ids=["tokenizer", "snapshots", "store", "vision", "schemas", "tools"],
)
def test_a_part_that_is_not_called_is_not_linked(marks, with_it, without_it, tmp_path):
    def found(calls):
        linked = footprint.footprint(calls, tmp_path).symbols
        return [mark for mark in marks if mark in linked]

    assert found(with_it) == marks
    assert found(without_it) == []
