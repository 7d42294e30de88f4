"""Planning and converting. The commands do both, so a fault in a file cannot reach this process."""

import json
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Unpack

from thimble import _native
from thimble._commands import CONVERTER, PROGRAMS
from thimble._errors import call, error_for, log
from thimble._options import ConvertOptions, FilePath, ModelOptions, flags, with_keywords, word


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


def run_plan(source: FilePath, options: ModelOptions, *more: object) -> Plan:
    words = [*flags(options, ModelOptions.__annotations__), *map(word, more), b"--", word(source)]
    command = [word(PROGRAMS / "thimble"), b"plan", b"--json", *words]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    lines = done.stderr.splitlines()
    if done.returncode != 0:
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
    """Gives the memory that a model needs, without loading it or downloading its weights."""
    return run_plan(source, options)


def convert(
    source: FilePath, output: FilePath, *, quiet: bool = False, **options: Unpack[ConvertOptions]
) -> Conversion:
    """Makes a .thm file from `hf:OWNER/NAME`, a GGUF file or a checkpoint's folder."""
    words = [b"--json", b"--output", word(output), *flags(options, ConvertOptions.__annotations__)]
    arguments = [*words, b"--", word(source)]
    report = json.loads(call(_native.convert, arguments, CONVERTER, bool(quiet)))
    return Conversion(Path(output), report["bytes"], report["kl"], report)
