"""Tools, and a model's calls of them."""

import inspect
import json
import re
import textwrap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from thimble._schemas import Shape

Tool = Callable[..., object] | Mapping[str, Any]
"""A function with type hints, or a tool's description in OpenAI's shape."""

Message = Mapping[str, Any]


def _as_plain_value(value: Any) -> object:
    """The text of a NumPy array leaves out its middle, and that of a number is no number."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments_json: str

    @property
    def arguments(self) -> dict[str, Any]:
        arguments: dict[str, Any] = json.loads(self.arguments_json)
        return arguments

    def result(self, value: object) -> Message:
        """The message that answers this call. A value other than a string is written as JSON."""
        if not isinstance(value, str):
            from pydantic_core import to_json

            value = to_json(value, fallback=_as_plain_value).decode()
        return {"role": "tool", "tool_call_id": self.id, "name": self.name, "content": value}


def _read_docstring(function: Callable[..., object]) -> tuple[str, dict[str, str]]:
    """Gives its description, and those of the parameters under `Args:`."""
    text = inspect.getdoc(function) or ""
    description, *rest = re.split(r"^(Args|Returns|Raises):\s*?\n", text, flags=re.MULTILINE)
    section = textwrap.dedent(dict(zip(rest[::2], rest[1::2], strict=True)).get("Args", ""))
    entries = re.findall(r"^(\w+)(?: \(.*?\))?:(.*(?:\n .*)*)", section, flags=re.MULTILINE)
    return description.strip(), {name: " ".join(words.split()) for name, words in entries}


def _async_error(name: str) -> TypeError:
    return TypeError(f"the tool {name} is async, and nothing here would await it")


def _check_callable(name: str, function: Callable[..., object]) -> None:
    if not inspect.isfunction(function) and not inspect.ismethod(function):
        raise TypeError(f"a tool is a function, a method or a dict, not {function!r}")
    if inspect.iscoroutinefunction(function):
        raise _async_error(name)
    if not name.isidentifier():
        raise TypeError(f"the model needs a tool's name, so {name} cannot be one; use def")
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL):
            raise TypeError(f"the tool {name} must take {parameter.name} by its name")


class Toolbox:
    def __init__(self, tools: Iterable[Tool]) -> None:
        self._functions: dict[str, Shape] = {}
        self.listing = [tool if isinstance(tool, Mapping) else self._add(tool) for tool in tools]

    def _add(self, function: Callable[..., object]) -> Mapping[str, Any]:
        name = getattr(function, "__name__", "")
        _check_callable(name, function)
        shape = self._functions[name] = Shape(function)
        description, parameters = _read_docstring(function)
        for parameter, schema in shape.schema["properties"].items():
            if parameter in parameters:
                schema.setdefault("description", parameters[parameter])
        return {"name": name, "description": description, "parameters": shape.schema}

    def can_run(self, calls: Iterable[ToolCall]) -> bool:
        return all(call.name in self._functions for call in calls)

    def run(self, call: ToolCall) -> object:
        result = self._functions[call.name].parse(call.arguments_json)
        if inspect.iscoroutine(result):  # A decorator can hide that until now.
            result.close()
            raise _async_error(call.name)
        return result
