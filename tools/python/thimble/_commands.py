"""The programs that the package carries, and the commands that pip makes of them."""

import os
import sys
from pathlib import Path
from typing import NoReturn

PROGRAMS = Path(__file__).resolve().with_name("bin")
CONVERTER = os.fsencode(PROGRAMS / "thimble-convert")


def _become(name: str) -> NoReturn:
    path = str(PROGRAMS / name)
    try:
        os.execv(path, [path, *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"thimble: cannot start {path}: {error.strerror}")


def thimble() -> NoReturn:
    _become("thimble")


def thimble_convert() -> NoReturn:
    _become("thimble-convert")


def thimble_serve() -> NoReturn:
    _become("thimble-serve")
