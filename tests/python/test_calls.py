"""Schemas, and tools."""

import enum
import json
from typing import Literal

import numpy
import pydantic
import pytest
import thimble
from thimble._tools import Toolbox


class Room(enum.Enum):
    HALL = "hall"


class Reading(pydantic.BaseModel, extra="forbid"):
    room: Room
    level: int = pydantic.Field(ge=1, le=5)


def lamp(room: Room) -> dict[str, object]:
    """Lights a lamp."""
    return {"lit": room}


def calling(scripted, *tools, **options):
    """The scripted model makes one call in every reply."""
    return scripted.chat(tools=tools, parallel_calls=False, temperature=0, **options)


def test_a_tool_is_chosen_by_name_or_as_openai_has_it(scripted):
    for choice in ["lamp", {"type": "function", "function": {"name": "lamp"}}]:
        reply = calling(scripted, lamp, max_tool_rounds=0).send("a", tool_choice=choice)
        assert [call.name for call in reply.tool_calls] == ["lamp"]


def test_a_reply_fits_a_type_and_the_next_is_free(command, path, model, tmp_path):
    chat = model.chat(temperature=0)
    assert isinstance(chat.send("a", schema=Reading).parsed, Reading)
    assert chat.send("b", schema=Literal["é"]).parsed == "é"
    assert model.complete("c", schema={"const": [1]}).parsed == [1]

    (tmp_path / "schema.json").write_text(json.dumps(Reading.model_json_schema()))
    theirs = command.json("run", path, "-p", "a", "--temp", 0, "--schema", tmp_path / "schema.json")
    assert model.chat().send("a", temperature=0, schema=Reading).tokens == theirs["tokens"]
    free = model.chat().send("a", temperature=0, max_tokens=9)
    assert free.tokens == command.json("run", path, "-p", "a", "--temp", 0, "-n", 9)["tokens"]
    with pytest.raises(thimble.UsageError, match="no schema"):
        _ = free.parsed


def test_what_a_schema_cannot_have_is_said(path, model):
    with pytest.raises(thimble.BudgetError, match="max_tokens"):
        _ = model.chat().send("a", schema=Reading, max_tokens=2).parsed
    unenforceable = {
        "type": "array",
        "items": {"type": "array", "maxItems": 0},
        "maxItems": 2,
        "uniqueItems": True,
    }
    with pytest.raises(thimble.Error, match="uniqueItems"):
        model.chat().send("a", schema=unenforceable)
    assert len(model.chat().send("a", schema=unenforceable, lenient_schema=True).parsed) <= 2

    with pytest.raises(thimble.BudgetError, match=r"schema_bytes=\d+$") as refusal:
        thimble.Model(path, schema_bytes=0).chat().send("a", schema=Reading)
    enough = int(str(refusal.value).rpartition("=")[2])
    assert thimble.Model(path, schema_bytes=enough).chat().send("a", schema=Reading).parsed.level


def test_a_function_is_described_by_its_hints_and_docstring():
    def fan(speed: Literal[1, 2], note: str = "") -> None:
        """Sets the fan.

        Args:
            speed (int): How fast,
                from slow: 1.
            note: Why.

        Returns:
            note: Nothing.
        """

    properties = {
        "speed": {"enum": [1, 2], "type": "integer", "description": "How fast, from slow: 1."},
        "note": {"default": "", "type": "string", "description": "Why."},
    }
    [tool] = Toolbox([fan]).listing
    assert (tool["name"], tool["description"]) == ("fan", "Sets the fan.")
    assert tool["parameters"]["properties"] == properties
    assert tool["parameters"]["required"] == ["speed"]


def test_what_cannot_be_a_tool_is_refused(model):
    async def waits(): ...
    def spreads(*values: int): ...

    for tool, words in [(waits, "async"), (spreads, "values"), (lambda: 1, "def"), (5, "not 5")]:
        with pytest.raises(TypeError, match=words):
            model.chat(tools=[tool])


def test_a_coroutine_behind_a_decorator_is_refused(scripted):
    async def waits(): ...
    def hides():
        return waits()

    with pytest.raises(TypeError, match="hides is async"):
        calling(scripted, hides).send("hi")


def test_numpy_in_a_result_is_whole_and_keeps_its_types():
    value = {"count": numpy.int64(3), "lit": numpy.False_, "levels": numpy.arange(2000)}
    content = thimble.ToolCall("1", "f", "{}").result(value)["content"]
    assert json.loads(content) == {"count": 3, "lit": False, "levels": list(range(2000))}


def test_calls_are_run_with_typed_arguments_until_the_rounds_end(scripted):
    stream = calling(scripted, lamp, max_tool_rounds=2).stream("hi")
    assert "".join(stream) == "ok" * 3
    reply = stream.reply()
    assert [result for _, result in reply.results] == [{"lit": Room.HALL}] * 2
    [left] = reply.tool_calls
    assert (reply.finish, left.name, left.arguments) == ("tool_calls", "lamp", {"room": "hall"})
    assert left.result({"lit": Room.HALL})["content"] == '{"lit":"hall"}'


def test_a_call_and_its_result_are_the_commands(command, scripted_path, scripted, tmp_path):
    tools, file = Toolbox([lamp]).listing, tmp_path / "talk.ths"
    (tmp_path / "tools.json").write_text(json.dumps(tools))
    run = ["run", scripted_path, "--tools", tmp_path / "tools.json", "--no-parallel-calls"]
    run += ["--temp", 0, "--continue", "--session"]
    steps = [["-p", "hi"], ["--tool-result", "done"], ["-p", "more"]]
    theirs = [command.json(*run, tmp_path / "theirs.ths", *step) for step in steps]

    chat = calling(scripted, *tools)
    first = chat.send("hi")
    second = chat.send(first.tool_calls[0].result("done"))
    chat.save(file)
    later = calling(scripted, *tools)
    later.load(file)
    # The tools are listed once, whoever goes on from the file.
    replies = [first, second, chat.send("more"), later.send("more")]
    expected = [(one["tokens"], one["prompt_tokens"]) for one in (*theirs, theirs[-1])]
    assert [(one.tokens, one.prompt_tokens) for one in replies] == expected
    assert command.json(*run, file, *steps[-1])["prompt_tokens"] == theirs[-1]["prompt_tokens"]


def test_tools_that_were_taken_back_are_listed_again(scripted, tmp_path):
    plain = scripted.chat(temperature=0)
    plain.send("hi")
    plain.save(tmp_path / "talk.ths")
    chat = calling(scripted, lamp, max_tool_rounds=0)
    chat.load(tmp_path / "talk.ths")
    listed = chat.send("a").prompt_tokens
    chat.undo()
    assert chat.send("a").prompt_tokens == listed


def test_a_call_is_left_once_the_chat_has_gone_on(scripted):
    chat = calling(scripted, lamp, max_tool_rounds=1)
    first = chat.stream("a")
    assert len(chat.send("b").results) == 1
    assert (first.reply().results, len(first.reply().tool_calls)) == ([], 1)


def test_a_tool_may_raise_use_the_model_or_close_it(scripted):
    def raises() -> None:
        raise ValueError("mine")

    def enters() -> str:
        inner = chat.send("inner", max_tokens=8).text
        return inner + scripted.chat().send("other", temperature=0).text + stream.reply().text

    def closes() -> None:
        scripted.close()

    chat = calling(scripted, raises)
    with pytest.raises(ValueError, match=r"^mine$"):
        chat.send("hi")
    chat.undo()
    assert chat.position == 0

    chat = calling(scripted, enters, max_tool_rounds=1)
    stream = chat.stream("hi")
    assert [result for _, result in stream.reply().results] == ["okokok"]

    with pytest.raises(thimble.UsageError, match="closed"):
        calling(scripted, closes).send("hi")
