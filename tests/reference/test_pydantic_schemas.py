"""Every walk through the schema of a Pydantic type ends in a value that Pydantic reads."""

import datetime
import enum
import ipaddress
import json
import subprocess
import uuid
from typing import Annotated, Literal

import pytest
from pydantic import UUID4, AnyUrl, BaseModel, Field, TypeAdapter


class Colour(enum.Enum):
    RED = "red"
    GREEN = "green"


class Cat(BaseModel):
    pet: Literal["cat"] = "cat"
    lives: int = Field(9, ge=0, le=9, multiple_of=3)


class Dog(BaseModel):
    pet: Literal["dog", "puppy"]
    born: datetime.date | None = None


TYPES = [
    *(datetime.date, datetime.time, datetime.datetime, datetime.timedelta),
    *(uuid.UUID, UUID4, AnyUrl, ipaddress.IPv4Address, ipaddress.IPv6Address),
    *(tuple[int, str], set[str], set[int], set[Colour], dict[Colour, int]),
    Annotated[set[str], Field(min_length=3)],
    Annotated[str, Field(pattern=r"^\p{Lu}\w+-\d{2}$", max_length=9)],
    Annotated[float, Field(multiple_of=0.01, gt=0, lt=100)],
    dict[Annotated[str, Field(pattern="^[a-z]+$")], bool],
    list[Annotated[Cat | Dog, Field(discriminator="pet")]],
]


@pytest.mark.parametrize("kind", TYPES, ids=str)
def test_pydantic_reads_every_reply(thimble, kind):
    adapter = TypeAdapter(kind)
    program = thimble.path.parent.parent / "tests/walk_schemas"
    output = subprocess.check_output(
        [program, "300"], input=json.dumps(adapter.json_schema()).encode()
    )
    replies = json.loads(output)["replies"]
    assert len(replies) > 250
    for reply in replies:
        adapter.validate_json(reply)
