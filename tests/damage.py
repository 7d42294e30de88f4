"""Holds a command to refusing a file that is cut short, or has a bit flipped."""

import os
import random


def check_refusals(thimble, path, command, samples=None):
    """Damages `path` in place, in every way or in a sample of them, and then mends it."""
    whole = path.read_bytes()

    def choose(count):
        if samples is None:
            return range(count)
        # Half are near the start, since a header has more kinds of field than all that follows.
        generator = random.Random(count)
        return [generator.randrange(min(count, most)) for most in (4096, count) * (samples // 2)]

    def check(what):
        assert str(path) in thimble.error(*command, status=1), what

    with path.open("r+b", buffering=0) as file:
        for bit in choose(8 * len(whole)):
            at = bit // 8
            os.pwrite(file.fileno(), bytes([whole[at] ^ 1 << bit % 8]), at)
            check(f"bit {bit} flipped")
            os.pwrite(file.fileno(), whole[at : at + 1], at)
        for length in sorted({len(whole) - 1, *choose(len(whole)), 0}, reverse=True):
            file.truncate(length)
            check(f"cut to {length} bytes")
    path.write_bytes(whole)
    thimble(*command)
