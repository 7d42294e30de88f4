"""No walk through a schema's automaton meets a dead end, or ends in an invalid reply."""

import os

import pytest
from jsonschema import Draft202012Validator
from walks import complaints, walk
from wild_schemas import wild_schema

SEEDS = int(os.environ.get("THIMBLE_SCHEMA_SEEDS", "300"))
FORMATS = [
    "date",
    "time",
    "date-time",
    "duration",
    "uuid",
    "email",
    "hostname",
    "ipv4",
    "ipv6",
    "uri",
    "uri-reference",
]
FORMATS += ["uri-template", "json-pointer", "relative-json-pointer", "regex"]


def check_walks(schemas, walks, *flags):
    """Returns the number of replies."""
    results = walk(os.environ["THIMBLE_WALK_SCHEMAS"], schemas, walks, *flags)
    for schema, result in zip(schemas, results, strict=True):
        assert "dead_end" not in result, schema
        assert "--lenient" in flags or complaints(schema, result["replies"]) == [], schema
    return sum(len(result["replies"]) for result in results)


@pytest.mark.parametrize(("part", "flags"), [(0, []), (1, ["--any-order"]), (2, ["--lenient"])])
def test_keywords_that_are_thrown_together(part, flags):
    schemas = [wild_schema(3 * seed + part) for seed in range(SEEDS)]
    assert check_walks(schemas, 4, *flags) > 2 * SEEDS


@pytest.mark.parametrize("name", FORMATS)
def test_a_format(name):
    assert check_walks([{"format": name}], 20) > 15
    if name not in Draft202012Validator.FORMAT_CHECKER.checkers:
        pytest.skip("its replies were not judged, since jsonschema lacks a package for this format")


def test_an_invalid_reply_would_be_noticed():
    assert len(complaints({"format": "date"}, ['"2023-02-28"', '"2023-02-30"'])) == 1
