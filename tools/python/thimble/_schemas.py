"""JSON Schemas of Python's types. Pydantic is slow to import, so only a type brings it in."""

import json
from collections.abc import Mapping
from typing import Any


def to_json(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, default=dict).encode()


class Shape:
    """A JSON Schema, or anything that Pydantic can make one of, a function included."""

    def __init__(self, given: Any) -> None:
        self.schema: dict[str, Any]
        self._adapter: Any = None
        if isinstance(given, Mapping):
            self.schema = dict(given)
            return
        if isinstance(given, str | bytes):
            raise TypeError("a schema is a dict or a type; parse a text with json.loads first")

        from pydantic import TypeAdapter
        from pydantic.json_schema import GenerateJsonSchema

        class WithoutTitles(GenerateJsonSchema):
            """A title repeats its field's name, at the cost of a prompt's tokens."""

            def field_title_should_be_set(self, schema: object) -> bool:
                return False

        self._adapter = TypeAdapter(given)
        self.schema = self._adapter.json_schema(schema_generator=WithoutTitles)

    def parse(self, text: str) -> Any:
        """For a function, this calls it."""
        return json.loads(text) if self._adapter is None else self._adapter.validate_json(text)
