"""/v1/responses, which must agree with a chat of the same content."""

import json

import pytest
from scenes import scene
from scripted import ANSWER, REASONING
from served_calls import ARGUMENTS, ENDLESS_CALLS, FAN, LAMP, convert_calling_model, tool
from serving import CHAT, RESPONSES, assistant, picture_part, system, user

TOOLS = [{"type": "function"} | FAN, {"type": "function"} | LAMP]
REQUEST = {"input": "Hi", "temperature": 0, "max_output_tokens": 200}


@pytest.fixture(scope="module")
def server(serve, thimble, checkpoint, tmp_path_factory):
    folder = tmp_path_factory.mktemp("calling") / "model"
    with serve(convert_calling_model(thimble, checkpoint, folder)) as running:
        yield running


@pytest.fixture(scope="module")
def seeing(serve, vision_model):
    """Its model is random, so a reply tells one prompt from another. It never reasons."""
    with serve(vision_model) as running:
        yield running


def ask(server, **fields):
    return server.ask(RESPONSES, REQUEST | fields)


def stream(server, **fields):
    answer = ask(server, stream=True, **fields)
    assert answer.headers["Content-Type"] == "text/event-stream", answer.body
    *blocks, rest = answer.body.decode("ascii").split("\n\n")
    assert rest == ""
    events = []
    for block in blocks:
        name, data = block.split("\n")
        event = json.loads(data.removeprefix("data: "))
        assert (name, event["sequence_number"]) == (f"event: {event['type']}", len(events))
        events.append(event)
    return events


def kinds_of(events):
    """A run of deltas counts once."""
    kinds = [event["type"].removeprefix("response.") for event in events]
    return [kind for i, kind in enumerate(kinds) if i == 0 or kind != kinds[i - 1]]


def without_ids(items):
    return [{key: item[key] for key in item if not key.endswith("id")} for item in items]


def text_of(item):
    return item.get("arguments") or (item.get("content") or item["summary"])[0]["text"]


def test_a_response_lists_its_reasoning_its_message_and_its_calls(server):
    fields = {"tools": TOOLS, "instructions": "Be kind é.", "metadata": {"a": "b"}}
    response = ask(server, **fields, store=True).json()
    reasoning, message, call = response["output"]
    assert reasoning["content"] == [{"type": "reasoning_text", "text": REASONING}]
    assert (message["role"], text_of(message)) == ("assistant", ANSWER)
    assert (call["name"], json.loads(call["arguments"])) == ("fan", ARGUMENTS["fan"])
    assert {item["status"] for item in [response, *response["output"]]} == {"completed"}
    expected = fields | {"store": False, "temperature": 0, "tool_choice": "auto", "error": None}
    assert {key: response[key] for key in expected} == expected
    usage = response["usage"]
    assert usage["total_tokens"] == usage["input_tokens"] + usage["output_tokens"]
    assert usage["output_tokens_details"] == {"reasoning_tokens": 4}


@pytest.mark.parametrize(
    ("reasoning", "part", "text"),
    [
        (None, "content_part", "reasoning_text"),
        ({"summary": "auto"}, "reasoning_summary_part", "reasoning_summary_text"),
    ],
)
def test_a_stream_has_every_event_and_adds_up(server, reasoning, part, text):
    def item(*inner):
        return ["output_item.added", *inner, "output_item.done"]

    events = stream(server, tools=TOOLS, reasoning=reasoning)
    assert kinds_of(events) == [
        *("created", "in_progress"),
        *item(f"{part}.added", f"{text}.delta", f"{text}.done", f"{part}.done"),
        *item("content_part.added", "output_text.delta", "output_text.done", "content_part.done"),
        *item("function_call_arguments.delta", "function_call_arguments.done"),
        "completed",
    ]
    first, last = events[0]["response"], events[-1]["response"]
    assert (first["id"], first["status"], first["output"]) == (last["id"], "in_progress", [])
    for index, final in enumerate(last["output"]):
        added, *inner, done = (event for event in events if event.get("output_index") == index)
        assert (added["item"]["status"], done["item"]) == ("in_progress", final)
        assert {event["item_id"] for event in inner} == {added["item"]["id"]} == {final["id"]}
        assert "".join(event.get("delta", "") for event in inner) == text_of(final)
    whole = ask(server, tools=TOOLS, reasoning=reasoning).json()
    assert without_ids(last["output"]) == without_ids(whole["output"])


def test_a_reply_that_is_cut_is_incomplete_and_no_client_runs_half_a_call(server):
    fields = {"tools": TOOLS, "tool_choice": "required", "logit_bias": ENDLESS_CALLS}
    one_call = ask(server, tools=TOOLS, tool_choice="required").json()["usage"]["output_tokens"]
    fields["max_output_tokens"] = one_call + 8
    whole = ask(server, **fields).json()
    assert (whole["status"], whole["incomplete_details"]) == (
        "incomplete",
        {"reason": "max_output_tokens"},
    )
    assert [json.loads(item["arguments"]) for item in whole["output"]] == [ARGUMENTS["fan"]]

    events = stream(server, **fields)
    assert kinds_of(events).count("function_call_arguments.done") == 1
    assert events[-1]["type"] == "response.incomplete"
    statuses = [item["status"] for item in events[-1]["response"]["output"]]
    assert statuses == ["completed", "incomplete"]


def test_its_output_can_be_sent_back_with_a_result(server):
    output = ask(server, tools=TOOLS).json()["output"]
    call = output[-1]
    result = {"type": "function_call_output", "call_id": call["call_id"], "output": "done"}
    made = {"id": call["call_id"]} | tool({key: call[key] for key in ("name", "arguments")})
    messages = [
        user("Hi"),
        assistant(ANSWER) | {"reasoning_content": REASONING, "tool_calls": [made]},
        {"role": "tool", "tool_call_id": call["call_id"], "content": "done"},
    ]
    chat = server.chat(messages, tools=[tool(FAN), tool(LAMP)])
    summary = {"type": "reasoning", "summary": [{"type": "summary_text", "text": REASONING}]}
    in_parts = result | {"output": [{"type": "input_text", "text": "done"}]}
    for items in ([*output, result], [*output[1:], summary, in_parts]):
        usage = ask(server, tools=TOOLS, input=[user("Hi"), *items]).json()["usage"]
        assert usage["input_tokens"] == chat.prompt_tokens


def test_tool_choice_format_and_effort(server):
    lamp = {"type": "function", "name": "lamp"}
    for chosen in (lamp, {"type": "allowed_tools", "mode": "required", "tools": [lamp]}):
        [call] = ask(server, tools=TOOLS, tool_choice=chosen).json()["output"]
        assert (call["name"], json.loads(call["arguments"])) == ("lamp", ARGUMENTS["lamp"])
    held = {"format": {"type": "json_schema", "name": "a", "schema": {"const": [1]}}}
    assert json.loads(text_of(ask(server, text=held).json()["output"][-1])) == [1]
    plain = ask(server, reasoning={"effort": "none"}).json()
    assert [item["type"] for item in plain["output"]] == ["message"]
    assert plain["reasoning"]["effort"] == "none"


def test_input_items_are_a_chats_messages(seeing):
    picture = picture_part(scene(1))
    image = {"type": "input_image", "image_url": picture["image_url"]["url"], "detail": "auto"}
    items = [
        {"role": "developer", "content": [{"type": "input_text", "text": "Rhyme."}]},
        {"type": "message", "role": "user", "content": "a"},
        assistant([{"type": "output_text", "text": "b", "annotations": []}]),
        {"type": "reasoning", "summary": [], "encrypted_content": None},
        user([image, {"type": "input_text", "text": "What?"}]),
    ]
    messages = [system("Be kind.\n\nRhyme."), user("a"), assistant("b")]
    messages.append(user([picture, {"type": "text", "text": "What?"}]))
    settings = {"temperature": 1, "seed": 2}
    chat = seeing.chat(messages, **settings)
    response = ask(seeing, input=items, instructions="Be kind.", max_output_tokens=12, **settings)
    [message] = response.json()["output"]
    assert text_of(message) == chat.text
    assert response.json()["usage"]["input_tokens"] == chat.prompt_tokens


def test_logprobs_are_those_of_a_chat(seeing):
    settings = {"temperature": 1, "seed": 2, "top_logprobs": 2, "max_output_tokens": 9}
    chat = seeing.ask(CHAT, {"messages": [user("Hi")], "logprobs": True} | settings).json()
    settings["include"] = ["message.output_text.logprobs"]
    for response in (ask(seeing, **settings).json(), stream(seeing, **settings)[-1]["response"]):
        [part] = response["output"][0]["content"]
        assert part["logprobs"] == chat["choices"][0]["logprobs"]["content"] != []


def test_little_reasoning_may_be_asked_of_a_model_that_has_none(seeing):
    fields = {"reasoning": {"effort": "low", "summary": "auto"}, "max_output_tokens": 1}
    assert ask(seeing, **fields).json()["reasoning"]["effort"] == "none"
    assert "reasoning.effort" in ask(seeing, reasoning={"effort": "high"}).error(400)


@pytest.mark.parametrize(
    ("fields", "word"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
        ({"conversation": "conv_1"}, "conversation"),
        ({"background": True}, "background"),
        ({"prompt": {"id": "pmpt_1"}}, "prompt"),
        ({"n": 2}, "n must be 1"),
        ({"text": {"verbosity": "low"}}, "text.verbosity"),
        ({"text": {"format": {"type": "grammar"}}}, "text.format"),
        ({"tools": [{"type": "web_search"}]}, "web_search"),
        ({"tools": TOOLS, "top_logprobs": 1}, "logprobs"),
        ({"reasoning": {"mode": "pro"}}, "reasoning"),
        ({"instructions": ["a"]}, "instructions"),
        ({"input": None}, "input"),
        ({"input": 7}, "input"),
        ({"input": "a" * 600_000}, "--max-prompt"),
        ({"input": [user("a"), {"type": "item_reference", "id": "a"}]}, "input[1]: item_reference"),
        ({"input": [{"type": "web_search_call"}]}, "input[0]: its type"),
        ({"input": [{"role": "tool", "content": "a"}]}, "role"),
        ({"input": [user(None)]}, "content"),
        ({"input": [user([{"type": "input_file"}])]}, "input_text"),
        ({"input": [user([{"type": "input_image", "file_id": "a"}])]}, "file_id"),
        ({"input": [user([{"type": "input_image", "image_url": "a.png"}])]}, "input: nothing is"),
        ({"input": [{"type": "function_call", "call_id": "a", "name": "f"}]}, "arguments"),
        ({"input": [{"type": "function_call_output", "output": "a"}]}, "call_id"),
        ({"input": [{"type": "reasoning", "content": ["a"]}]}, "text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_field_is_named(server, fields, word):
    assert word in ask(server, **fields).error(400)


def test_nothing_is_stored(server):
    response = ask(server).json()
    assert "stored" in server.ask(f"{RESPONSES}/{response['id']}").error(404)
