"""The commands that pip installs. Outside the package, they need not wait for its import."""

import os
import sys

# pathlib and typing would take longer to import than the interpreter takes to start.
PROGRAMS = os.path.dirname(os.path.realpath(__file__)) + "/thimble/bin"  # noqa: PTH120


def _become(name: str) -> None:
    path = f"{PROGRAMS}/{name}"
    try:
        os.execv(path, [path, *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"thimble: cannot start {path}: {error.strerror}")


def thimble() -> None:
    _become("thimble")


def thimble_convert() -> None:
    _become("thimble-convert")


def thimble_serve() -> None:
    _become("thimble-serve")
