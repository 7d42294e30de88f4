"""The command's failures as exceptions, and its notes as log records."""

import logging
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from thimble import _native
from thimble._options import with_keywords

P = ParamSpec("P")
T = TypeVar("T")

log = logging.getLogger("thimble")


class Error(Exception):
    """Bad input, or a file that cannot be used. Every error of Thimble's own is one."""


class UsageError(Error, ValueError):
    """A wrong option, or a call that cannot be made now."""


class BudgetError(Error):
    """The memory is too small, or a limit was exceeded."""


def error_for(status: int, message: bytes) -> Error:
    """Takes what the command would exit with, and say."""
    kind = {2: UsageError, 3: BudgetError}.get(status, Error)
    return kind(with_keywords(message.decode(errors="backslashreplace")))


def call(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Calls the extension module."""
    try:
        return function(*args, **kwargs)
    except _native.Failure as failure:
        raise error_for(*failure.args) from None
    finally:
        for note in _native.take_notes():
            log.warning("%s", with_keywords(note))
