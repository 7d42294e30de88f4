"""Planning and converting. The commands do both, so a fault in a file cannot reach this process."""

import json
import os
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Unpack

from _thimble_commands import PROGRAMS

from thimble import _native
from thimble._errors import call, error_for, log
from thimble._options import (
    ConvertOptions,
    FilePath,
    ModelOptions,
    flags,
    path_word,
    with_keywords,
    word,
)

CONVERTER = word(f"{PROGRAMS}/thimble-convert")


@dataclass(frozen=True)
class Plan:
    arena_bytes: int
    minimum_bytes: int
    """The least budget that runs."""
    cache_bytes: int
    cache_tokens: int
    upper_bound: bool
    """The model is not converted yet, and may need less."""
    parts: dict[str, int]
    """The arena's bytes, by purpose."""
    report: dict[str, Any] = field(repr=False)
    """All that `thimble plan --json` prints."""


@dataclass(frozen=True)
class Conversion:
    path: Path
    bytes: int
    kl: float | None
    """From the unquantized model, if the converter measured it."""
    report: dict[str, Any] = field(repr=False)
    """All that `thimble convert --json` prints."""


def resolve(source: FilePath, quiet: bool = False) -> Path:
    """Gives the .thm file, which it converts if need be."""
    path = Path(os.fsdecode(call(_native.resolve, path_word(source), CONVERTER, bool(quiet))))
    # The program may change its folder before it loads a session. A wrong name is left as written.
    return path.absolute() if os.access(path, os.R_OK) else path


def run_plan(source: FilePath, options: ModelOptions, *more: object) -> Plan:
    words = [
        *flags(options, ModelOptions.__annotations__),
        *map(word, more),
        b"--",
        path_word(source),
    ]
    if more or not path_word(source).startswith(b"hf:"):
        resolve(source)  # The command would convert it too, but with its progress captured.
    command = [word(f"{PROGRAMS}/thimble"), b"plan", b"--json", *words]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    lines = done.stderr.splitlines()
    # Where SIGCHLD is ignored, the status is lost.
    if done.returncode != 0 or (lines and lines[-1].startswith(b"thimble: ")):
        message = lines[-1] if lines else b"the command ended with status %d" % done.returncode
        raise error_for(done.returncode, message.removeprefix(b"thimble: "))
    for line in lines:
        log.info("%s", with_keywords(line.decode(errors="replace")))
    report = json.loads(done.stdout)
    sizes = (report[key] for key in ("arena_bytes", "minimum_bytes", "cache_bytes", "cache_tokens"))
    arena, minimum, cache, tokens = sizes
    bound = report.get("upper_bound", False)
    return Plan(arena, minimum, cache, tokens, bound, report["parts"], report)


def plan(source: FilePath, **options: Unpack[ModelOptions]) -> Plan:
    """Gives the memory that a model needs, without loading it. Of the hub it fetches no weights."""
    return run_plan(source, options)


def convert(
    source: FilePath, output: FilePath, *, quiet: bool = False, **options: Unpack[ConvertOptions]
) -> Conversion:
    """Makes a .thm file from `hf:OWNER/NAME`, a GGUF file or a checkpoint's folder."""
    words = [
        b"--json",
        b"--output",
        path_word(output),
        *flags(options, ConvertOptions.__annotations__),
    ]
    arguments = [*words, b"--", path_word(source)]
    report = json.loads(call(_native.convert, arguments, CONVERTER, bool(quiet)))
    return Conversion(Path(output), report["bytes"], report["kl"], report)
