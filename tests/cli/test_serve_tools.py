"""Tool calls in /v1/chat/completions."""

import json

import pytest
from scripted import ANSWER, REASONING, token_of
from served_calls import (
    ARGUMENTS,
    ENDLESS_CALLS,
    FAN,
    LAMP,
    UNENFORCEABLE,
    convert_calling_model,
    function,
    tool,
)
from serving import CHAT, held_to, system, user

TOOLS = [tool(FAN), tool(LAMP)]
REQUEST = {"messages": [user("Hi")], "tools": TOOLS, "temperature": 0, "max_tokens": 200}


@pytest.fixture(scope="module")
def server(serve, thimble, checkpoint, tmp_path_factory):
    folder = tmp_path_factory.mktemp("calling") / "model"
    with serve(convert_calling_model(thimble, checkpoint, folder)) as running:
        yield running


def ask(server, **fields):
    return server.ask(CHAT, REQUEST | fields)


def choice(server, **fields):
    [only] = ask(server, **fields).json()["choices"]
    return only


def calls_of(message):
    functions = [call["function"] for call in message.get("tool_calls", [])]
    return [(each["name"], json.loads(each["arguments"])) for each in functions]


def joined(chunks):
    """The message and the reason, as a client makes them: it joins every string."""
    message, calls = {}, []
    *middle, last = (chunk["choices"][0] for chunk in chunks)
    assert last["delta"] == {}
    for piece in middle:
        assert piece["finish_reason"] is None
        for delta in piece["delta"].pop("tool_calls", []):
            if delta["index"] == len(calls):
                assert delta["type"] == "function"
                calls.append({"id": delta["id"], "function": delta["function"]})
            else:
                assert delta.keys() == {"index", "function"}
                [(key, more)] = delta["function"].items()
                calls[delta["index"]]["function"][key] += more
        for key, more in piece["delta"].items():
            message[key] = message.get(key, "") + more
    return message | {"tool_calls": calls}, last["finish_reason"]


def named(name):
    return {"type": "function", "function": {"name": name}}


def test_a_call_follows_the_reasoning_and_the_text(server):
    whole = choice(server)
    for message, finish in [
        (whole["message"], whole["finish_reason"]),
        joined(ask(server, stream=True).events()),
    ]:
        assert (message["reasoning_content"], message["content"]) == (REASONING, ANSWER)
        assert (calls_of(message), finish) == ([("fan", ARGUMENTS["fan"])], "tool_calls")
    [call] = whole["message"]["tool_calls"]
    assert call.keys() == {"id", "type", "function"}


@pytest.mark.parametrize(
    ("tool_choice", "content", "names"),
    [
        ("auto", ANSWER, ["fan"]),
        ("required", None, ["fan"]),
        (named("lamp"), None, ["lamp"]),
        (
            {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [named("lamp")]}},
            ANSWER,
            ["lamp"],
        ),
    ],
    ids=["auto", "required", "named", "allowed"],
)
def test_tool_choice(server, tool_choice, content, names):
    message = choice(server, tool_choice=tool_choice)["message"]
    assert message["content"] == content
    assert calls_of(message) == [(name, ARGUMENTS[name]) for name in names]


def test_none_allows_no_call(server):
    reply = choice(server, tool_choice="none", max_tokens=30)
    assert reply["message"]["content"].startswith(ANSWER)
    assert "tool_calls" not in reply["message"]
    assert reply["finish_reason"] != "tool_calls"


def test_parallel_calls_have_their_own_ids_and_can_be_turned_off(server):
    fields = {"tool_choice": "required", "temperature": 1, "seed": 1, "n": 8, "max_tokens": 999}
    messages = [each["message"] for each in ask(server, **fields).json()["choices"]]
    assert max(len(message["tool_calls"]) for message in messages) > 1
    ids = [call["id"] for message in messages for call in message["tool_calls"]]
    assert len(set(ids)) == len(ids)
    assert all(ARGUMENTS[name] == given for each in messages for name, given in calls_of(each))

    chunks = ask(server, **fields, stream=True).events()
    for index, message in enumerate(messages):
        streamed, _ = joined([chunk for chunk in chunks if chunk["choices"][0]["index"] == index])
        assert calls_of(streamed) == calls_of(message)

    single = choice(server, logit_bias=ENDLESS_CALLS, parallel_tool_calls=False)
    assert (len(single["message"]["tool_calls"]), single["finish_reason"]) == (1, "tool_calls")


def test_a_call_that_is_cut_is_never_given_as_whole(server):
    counts = set()
    for limit in range(1, 100, 5):
        reply = choice(server, tool_choice="required", logit_bias=ENDLESS_CALLS, max_tokens=limit)
        calls = calls_of(reply["message"])
        assert (reply["finish_reason"], calls) == (
            "length",
            [("fan", ARGUMENTS["fan"])] * len(calls),
        )
        counts.add(len(calls))
    assert {0, 1, 2} <= counts
    cut = ask(server, tool_choice="required", max_tokens=8, stream=True)
    assert joined(cut.events())[1] == "length"


def test_a_result_goes_on_in_the_session_that_made_the_call(server):
    first = ask(server, prompt_cache_key="result").json()
    message = first["choices"][0]["message"]
    [call] = message["tool_calls"]
    call["function"]["arguments"] = json.dumps(ARGUMENTS["fan"], indent=1)  # Clients write it anew.
    continued = server.metric("sessions_continued_total")

    def usage_after(content):
        result = {"role": "tool", "tool_call_id": call["id"], "content": content}
        messages = [user("Hi"), message, result]
        return ask(server, messages=messages, prompt_cache_key="result").json()["usage"]

    usage = usage_after("7")
    assert server.metric("sessions_continued_total") == continued + 1
    assert usage["prompt_tokens_details"]["cached_tokens"] >= first["usage"]["prompt_tokens"] - 32
    assert usage_after([{"type": "text", "text": "777"}])["prompt_tokens"] == (
        usage["prompt_tokens"] + 2
    )


def test_the_list_is_computed_once(server):
    def usage(*messages, **fields):
        return ask(server, messages=messages, prompt_cache_key="list", **fields).json()["usage"]

    listed = usage(user("a"))["prompt_tokens"] - usage(user("a"), tools=None)["prompt_tokens"]
    assert listed > 200
    assert usage(user("b"))["prompt_tokens_details"]["cached_tokens"] >= listed - 32
    usage(system("It is noon."), user("a"))
    later = usage(system("It is late."), user("b"))
    assert later["prompt_tokens_details"]["cached_tokens"] >= listed - 32


def test_tools_go_with_a_schema(server):
    reply = choice(server, response_format=held_to({"const": "a"}))
    assert (json.loads(reply["message"]["content"]), reply["finish_reason"]) == ("a", "stop")
    reply = choice(
        server, response_format=held_to({"const": "a"}), logit_bias={str(token_of("<loc>")): 100}
    )
    assert calls_of(reply["message"]) == [("fan", ARGUMENTS["fan"])]


def test_only_what_is_strict_is_refused_for_a_keyword(server):
    echo = function("echo", word=UNENFORCEABLE)
    for lenient in (echo, echo | {"strict": False}):
        [(name, given)] = calls_of(choice(server, tools=[tool(lenient)])["message"])
        assert (name, len(given["word"]) <= 2) == ("echo", True)
    answer = ask(server, tools=[tool(FAN), tool(echo | {"strict": True})], stream=True)
    assert all(word in answer.error(400) for word in ("echo", "pattern"))
    assert answer.parameter() == "tools"

    for strict in ({}, {"strict": True}, {"strict": False}):
        held = {"type": "json_schema", "json_schema": {"schema": UNENFORCEABLE} | strict}
        for tools in (None, TOOLS):
            answer = ask(server, tools=tools, response_format=held)
            if strict == {"strict": False}:
                assert answer.status == 200
            else:
                assert "pattern" in answer.error(400)
                assert answer.parameter() == "response_format"


def test_a_tool_may_take_nothing(server):
    for definition in ({"name": "stop"}, {"name": "stop", "parameters": {}}):
        message, _ = joined(ask(server, tools=[tool(definition)], stream=True).events())
        assert calls_of(message) == [("stop", {})]


@pytest.mark.parametrize(
    ("fields", "parameter", "word"),
    [
        ({"tools": {"fan": FAN}}, "tools", "array"),
        ({"tools": [{}]}, "tools", "tools[0]"),
        ({"tools": [tool(FAN), {"type": "web_search"}]}, "tools", "web_search"),
        ({"tools": [tool(FAN), tool(FAN)]}, "tools", "same name"),
        ({"tools": [tool(FAN | {"name": "a fan"})]}, "tools", "name"),
        ({"tools": [tool(FAN | {"description": "a" * 600_000})]}, "messages", "--max-prompt"),
        ({"tools": [tool(FAN | {"description": "a" * 60_000})]}, "messages", "tools"),
        ({"tools": None, "tool_choice": "required"}, "tool_choice", "no tools"),
        ({"tool_choice": "always"}, "tool_choice", "required"),
        ({"tool_choice": named("oven")}, "tool_choice", "oven"),
        ({"tool_choice": {"type": "allowed_tools"}}, "tool_choice", "mode"),
        (
            {"tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [named("oven")]}},
            "tool_choice",
            "not in tools",
        ),
        ({"parallel_tool_calls": "no"}, "parallel_tool_calls", "true or false"),
        ({"functions": [FAN]}, "functions", "tools are"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_field_is_named(server, fields, parameter, word):
    answer = ask(server, **fields)
    assert word in answer.error(400)
    assert answer.parameter() == parameter
