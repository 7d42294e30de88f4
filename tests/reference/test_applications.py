"""Requests in the shapes that Home Assistant 2026.12 and Open WebUI 0.12 send by default.

The fields, the kinds of schema and the sizes are theirs, and the words are ours. The server has its
default flags.
"""

import json

import openai
import pytest
from serving import system, user

TEXT, NUMBER = {"type": "string"}, {"type": "integer", "minimum": 0}
PERCENT = NUMBER | {"maximum": 100}
KINDS = [
    "awning",
    "blind",
    "curtain",
    "door",
    "garage",
    "gate",
    "outlet",
    "speaker",
    "tv",
    "window",
]
TARGET = {"name": TEXT, "area": TEXT, "floor": TEXT, "domain": {"type": "array", "items": TEXT}}
DEVICE = TARGET | {"device_class": {"type": "array", "items": {"type": "string", "enum": KINDS}}}
SPAN = dict.fromkeys(["hours", "minutes", "seconds"], NUMBER)
ANY_SPAN = {"anyOf": [{"required": [unit]} for unit in SPAN]}
COLOUR = {
    "type": "array",
    "items": {"type": "number"},
    "minItems": 3,
    "maxItems": 3,
    "format": "RGB",
}
ROOMS = {"type": "array", "items": {"type": "string", "enum": ["hall", "den"]}, "uniqueItems": True}


def function(name, properties, description=None, **more):
    parameters = {"type": "object", "properties": properties, "additionalProperties": False} | more
    return {"name": name, "description": description or f"Runs {name}.", "parameters": parameters}


ASSIST = [
    function("intent__HassTurnOn", DEVICE),
    function("intent__HassTurnOff", DEVICE),
    function("intent__HassSetPosition", DEVICE | {"position": PERCENT}, required=["position"]),
    function("intent__HassCancelAllTimers", {"area": TEXT}),
    function("intent__HassStartTimer", SPAN, **ANY_SPAN),
    function("intent__HassIncreaseTimer", SPAN | {"name": TEXT, "area": TEXT}, **ANY_SPAN),
    function(
        "intent__schedule_command", SPAN | {"command": TEXT}, required=["command"], **ANY_SPAN
    ),
    function("light__HassLightSet", TARGET | {"color": TEXT, "brightness": PERCENT}),
    function("climate__HassClimateSetTemperature", {"temperature": {"type": "number"}}),
    *(function(f"media_player__HassMedia{verb}", TARGET) for verb in ("Pause", "Next", "Previous")),
    function(
        "media_player__HassSetVolumeRelative",
        {"volume_step": {"anyOf": [{"enum": ["up", "down"]}, PERCENT | {"minimum": -100}]}},
    ),
    function("todo__get_items", {"status": {"enum": ["completed", "all"], "default": "all"}}),
    function("calendar__get_events", {"range": {"type": "string", "enum": ["today", "week"]}}),
    function("assist_satellite__broadcast", {"message": TEXT | {"minLength": 1}}),
    function("homeassistant__GetLiveContext", {"domain": {"anyOf": [TEXT, TARGET["domain"]]}}),
    function("llm__GetDateTime", {}),
    function(
        "script__welcome",
        {
            "lamp": TEXT | {"format": "entity_id"},
            "colour": COLOUR,
            "rooms": ROOMS,
            "at": TEXT | {"format": "time"},
            "backup": TEXT | {"pattern": r"^(?:\/backup|\w+)$"},
            "data": {"type": "object", "additionalProperties": True},
            "value": {},
        },
        dependentRequired={"colour": ["lamp"], "lamp": ["colour"]},
        allOf=[{"not": {"required": ["rooms", "lamp"]}}],
    ),
]
HOME = "You are a voice assistant for a home. These are its devices:\n" + "".join(
    f"- names: {room} {kind}\n  domain: cover\n  areas: {room}\n"
    for room in ("Kitchen", "Hall")
    for kind in KINDS
)
COMMAND = "Start a timer for five minutes."
RESULT = json.dumps({"data": {"response_type": "action_done"}, "error": False})
BRIEF = 12  # Tokens of a reply. Their own limits are in the thousands.


def wrapped(functions):
    return [{"type": "function", "function": each} for each in functions]


@pytest.fixture(scope="module")
def client(serve, int4_model):
    with (
        serve(int4_model) as server,
        openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=0) as opened,
    ):
        yield opened


def finish_of(chunks):
    return [chunk for chunk in chunks if chunk.choices][-1].choices[0].finish_reason


def test_home_assistants_set_up(client):
    [model] = client.models.list()
    probe = {
        "model": model.id,
        "messages": [system("Be helpful."), user("What is the capital of Peru?")],
        "tools": wrapped([{"name": "probe", "parameters": {"type": "object", "properties": {}}}]),
        "max_tokens": 3,
    }
    assert client.chat.completions.create(**probe, stream=False).usage.completion_tokens > 0
    assert finish_of(client.chat.completions.create(**probe, stream=True)) in ("length", "stop")


@pytest.mark.parametrize(
    "fields",
    [
        {"temperature": 0.7, "top_p": 1.0},
        {"extra_body": {"provider": {"require_parameters": True}, "reasoning": {"enabled": False}}},
    ],
    ids=["llama.cpp", "OpenRouter"],
)
def test_home_assistants_conversation(client, fields):
    def reply(**more):
        request = {"model": "any", "messages": messages, "tools": wrapped(ASSIST), "user": "01J"}
        return client.chat.completions.create(**request | fields | more)

    messages = [system(HOME), user(COMMAND)]
    assert finish_of(reply(stream=True, max_tokens=BRIEF)) is not None

    timer = {"type": "function", "function": {"name": "intent__HassStartTimer"}}
    second = reply(tool_choice=timer, temperature=0, max_tokens=3000)
    [call] = second.choices[0].message.tool_calls
    assert json.loads(call.function.arguments).keys() & SPAN.keys()
    assert second.usage.prompt_tokens_details.cached_tokens > 0.9 * second.usage.prompt_tokens

    messages.append({"role": "assistant", "content": None, "tool_calls": [call.to_dict()]})
    messages.append({"role": "tool", "tool_call_id": call.id, "content": RESULT})
    third = reply(max_tokens=BRIEF).usage
    assert third.prompt_tokens > second.usage.total_tokens
    assert third.prompt_tokens_details.cached_tokens > 0.9 * second.usage.prompt_tokens


def test_home_assistants_openai_conversation(client):
    call = {"name": "intent__HassStartTimer", "arguments": '{"minutes":5}', "call_id": "abcDEF123"}
    events = client.responses.create(
        model="any",
        input=[
            {"type": "message", "role": "developer", "content": HOME},
            {"type": "message", "role": "user", "content": COMMAND},
            {"type": "function_call"} | call,
            {"type": "function_call_output", "call_id": call["call_id"], "output": RESULT},
        ],
        tools=[{"type": "function", "strict": False} | each for each in ASSIST[:4]],
        max_output_tokens=BRIEF,
        safety_identifier="01J",
        prompt_cache_key="01K",
        prompt_cache_options={"ttl": "30m"},
        service_tier="auto",
        store=False,
        stream=True,
        reasoning={"effort": "low", "summary": "auto"},
        text={"verbosity": "medium"},
    )
    *_, last = events
    assert last.type in ("response.completed", "response.incomplete")
    assert last.response.output


def test_home_assistants_task_has_a_strict_schema_with_formats_of_its_own(client):
    fields = {"lamp": TEXT | {"format": "entity_id", "maxLength": 9}, "rooms": ROOMS}
    schema = function("task", fields, required=list(fields))["parameters"]
    held = {"type": "json_schema", "json_schema": {"name": "t", "strict": True, "schema": schema}}
    reply = client.chat.completions.create(
        model="any", messages=[user("Choose a lamp.")], response_format=held, temperature=0
    )
    assert json.loads(reply.choices[0].message.content).keys() == fields.keys()


def built_in_tools(prose):
    """Open WebUI offers every chat about three dozen, in 25 KB."""
    words = iter(prose.split())

    def sentence(length):
        return " ".join(next(words) for _ in range(length))

    step = {"type": "object", "properties": {"content": TEXT, "status": {"enum": ["open", "done"]}}}
    kinds = [TEXT, {"type": "integer", "default": 5}, {"type": "boolean", "default": False}]
    kinds += [{"type": "array", "items": each} for each in (TEXT, step)]
    functions = []
    for index in range(36):
        chosen = (kinds[(index + offset) % len(kinds)] for offset in range(3))
        fields = {
            name: kind | {"description": sentence(9)}
            for name, kind in zip(("query", "count", "skip"), chosen, strict=True)
        }
        parameters = {"properties": fields, "required": ["query"], "type": "object"}
        functions.append(
            {"name": f"search_{index}", "description": sentence(26), "parameters": parameters}
        )
    return wrapped(functions)


def test_open_webuis_chat_and_its_tasks(client, prose):
    tools = built_in_tools(prose)
    assert len(json.dumps(tools)) > 25_000
    [model] = client.models.list()
    request = {"model": model.id, "tools": tools, "stream": True, "max_tokens": BRIEF}
    request["stream_options"] = {"include_usage": True}

    def usage_of(question):
        *_, last = client.chat.completions.create(**request, messages=[user(question)])
        assert (last.usage.completion_tokens > 0, last.usage.evicted_slots) == (True, 0)
        return last.usage

    usage_of("Hello!")
    # The title, the tags and the follow-up questions are each a plain chat, between two turns.
    for task in ("a title", "some tags", "three questions"):
        messages = [user(f"### Task:\nGive {task} for this chat, in JSON.\n\nUSER: Hello!")]
        reply = client.chat.completions.create(
            model=model.id, messages=messages, stream=False, max_tokens=BRIEF
        )
        assert reply.choices[0].message.content
    later = usage_of("What is a thimble?")
    assert later.prompt_tokens_details.cached_tokens > later.prompt_tokens - 100
