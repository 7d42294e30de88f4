"""Keyword options. Each becomes a flag of the command, whose code checks it and has its default."""

import json
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Literal, TypedDict

FilePath = str | os.PathLike[str]
Size = int | str
"""Bytes, or a text such as "88MiB"."""


class ModelOptions(TypedDict, total=False):
    """As the flags of `thimble plan`."""

    budget: Size | None
    cache: Size | None
    in_place: bool
    paging: Literal["none", "per-layer", "all"] | None
    batch: int | None
    threads: int | None
    kernels: str | None
    cache_type: Literal["tiered", "fp16"] | None
    policy: Literal["default", "sum", "max", "mean", "window"] | None
    evict_ratio: float | None
    layer_shares: Sequence[float] | None
    checkpoints: int | None
    draft: FilePath | None
    watch: bool
    mode: Literal["causal", "window"] | None
    window: int | None
    special_tokens: int | None
    every_patch: bool
    question_tokens: int | None
    schema_bytes: Size | None


class Sampling(TypedDict, total=False):
    """As the flags of `thimble run`."""

    max_tokens: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repeat_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    logit_bias: Mapping[int, float] | None
    seed: int | None
    stop: str | Sequence[str] | None
    template_args: Mapping[str, object] | None
    special: bool


class ConvertOptions(TypedDict, total=False):
    """As the flags of `thimble convert`."""

    weights: str | None
    encoder_weights: str | None
    group: int | None
    tensors: Mapping[str, str] | None
    max_size: Size | None
    adapter: FilePath | None
    long_context: bool
    chat_format: str | None
    calibration: FilePath | None
    encoding: str | None
    threads: int | None


_SWITCHES = {"in_place", "watch", "every_patch", "special", "long_context"}
_FLAGS = {
    name: "--" + name.replace("_", "-")
    for options in (ModelOptions, Sampling, ConvertOptions)
    for name in options.__annotations__
} | {"temperature": "--temp", "template_args": "--template-arg", "tensors": "--tensor"}
_KEYWORDS = {flag: name for name, flag in _FLAGS.items()}


def with_keywords(message: str) -> str:
    """A message of the command's, with our names for its flags."""
    message = re.sub(r"; see `thimble[ -]\w+ --help`$", "", message)
    return re.sub(r"(?<![\w/-])--[a-z-]+", lambda flag: _KEYWORDS.get(flag[0], flag[0]), message)


def word(value: object) -> bytes:
    """One argument of a command."""
    encoded = os.fsencode(value if isinstance(value, str | bytes | os.PathLike) else str(value))
    if b"\0" in encoded:
        raise ValueError(f"{value!r} has a null character")
    return encoded


def path_word(path: FilePath) -> bytes:
    """Raises TypeError for what is no path, such as None."""
    return word(os.fspath(path))


def _values(name: str, value: Any) -> Iterator[object]:
    """Of a flag, which is given once for each."""
    match name:
        case "layer_shares":
            yield ",".join(map(str, value))
        case "stop":  # In UTF-8, whatever the locale.
            yield from map(str.encode, [value] if isinstance(value, str) else value)
        case "logit_bias":
            yield from (f"{token}{float(bias):+}" for token, bias in value.items())
        case "template_args":
            yield from (f"{key}={json.dumps(given)}" for key, given in value.items())
        case "tensors":
            yield from (f"{glob}={kind}" for glob, kind in value.items())
        case _:
            yield value


def flags(options: Mapping[str, object], known: Collection[str]) -> list[bytes]:
    """An option that is None is left at its default."""
    words: list[object] = []
    for name, value in options.items():
        if name not in known:
            raise TypeError(f"there is no option {name!r}; choose from {', '.join(known)}")
        if name in _SWITCHES:
            words += [_FLAGS[name]] if value else []
        elif value is not None:
            words += [part for one in _values(name, value) for part in (_FLAGS[name], one)]
    return [word(one) for one in words]


def flags_by_option(sampling: Mapping[str, object]) -> dict[str, list[bytes]]:
    """In this form a reply's options can be laid over its chat's. None leaves the chat's."""
    words = {name: flags({name: sampling[name]}, Sampling.__annotations__) for name in sampling}
    return {name: words[name] for name in sampling if sampling[name] is not None}
