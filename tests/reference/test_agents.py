"""Agent libraries each complete a call, a result and an answer, with a real model.

The suite's model is too small to decide when to call, so it is told. THIMBLE_TEST_TOOL_MODEL names
a converted model that can, such as granite-4.0-350m: every client then keeps its defaults.
"""

import asyncio
import json
import os
from typing import Literal

import openai
import pytest
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from openai.types.responses import ResponseStreamEvent
from pydantic import BaseModel, TypeAdapter
from pydantic_ai import Agent
from serving import user

CAPABLE_MODEL = os.environ.get("THIMBLE_TEST_TOOL_MODEL")
FIRST, SECOND = [{} if CAPABLE_MODEL else {"tool_choice": each} for each in ("required", "none")]
SETTINGS = {} if CAPABLE_MODEL else {"temperature": 0, "parallel_tool_calls": False}
QUESTION = "What is the temperature in Paris?"
DEGREES = "23"
EVENT = TypeAdapter(ResponseStreamEvent)
asked = []  # The cities that the tool was called with.

streamed_or_not = pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])


class Place(BaseModel):
    city: Literal["Paris", "Rome"]


def get_temperature(city: Literal["Paris", "Rome"]) -> str:
    """Get the current temperature in a city."""
    asked.append(city)
    return f"The temperature in {city} is {DEGREES} degrees."


def check(answer):
    """What the small model says depends on how it was quantized."""
    assert (len(asked), bool(answer.strip())) == (1, True)
    if CAPABLE_MODEL:
        assert (asked, DEGREES in answer) == (["Paris"], True)


TOOL = openai.pydantic_function_tool(
    Place, name=get_temperature.__name__, description=get_temperature.__doc__
)


@pytest.fixture(scope="module")
def server(serve, request):
    with serve(CAPABLE_MODEL or request.getfixturevalue("int4_model")) as running:
        yield running


@pytest.fixture(autouse=True)
def _fresh_client(server, monkeypatch):
    asked.clear()
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "any")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")


@streamed_or_not
def test_openai_chat_completions(streamed):
    def reply(**fields):
        fields |= {"model": "any", "messages": messages, "tools": [TOOL]} | SETTINGS
        if not streamed:
            whole = client.chat.completions.create(**fields)
            return type(whole).model_validate(whole.to_dict()).choices[0]
        with client.chat.completions.stream(**fields) as stream:
            return stream.get_final_completion().choices[0]

    messages = [user(QUESTION)]
    with openai.OpenAI(max_retries=0) as client:
        first = reply(**FIRST)
        [call] = first.message.tool_calls
        result = get_temperature(**json.loads(call.function.arguments))
        messages += [first.message, {"role": "tool", "tool_call_id": call.id, "content": result}]
        second = reply(**SECOND)
    assert first.finish_reason == "tool_calls" != second.finish_reason
    check(second.message.content)


@streamed_or_not
def test_openai_responses(streamed):
    def reply(**fields):
        tools = [{"type": "function"} | TOOL["function"]]
        fields |= {"model": "any", "input": items, "tools": tools} | SETTINGS
        if not streamed:
            whole = client.responses.create(**fields)
            return type(whole).model_validate(whole.to_dict())
        with client.responses.stream(**fields) as stream:
            for event in stream:
                EVENT.validate_python(event.to_dict(warnings=False))
            return stream.get_final_response()

    items = [user(QUESTION)]
    with openai.OpenAI(max_retries=0) as client:
        [call] = reply(**FIRST).output
        result = get_temperature(**json.loads(call.arguments))
        items += [call, {"type": "function_call_output", "call_id": call.call_id, "output": result}]
        check(reply(**SECOND).output_text)


@streamed_or_not
@pytest.mark.parametrize("responses", [False, True], ids=["chat", "responses"])
def test_langchain(responses, streamed):
    def reply(**fields):
        bound = model.bind_tools([thermometer], **fields, **SETTINGS)
        if not streamed:
            return bound.invoke(messages)
        first, *rest = bound.stream(messages)
        return sum(rest, first)

    model = ChatOpenAI(model="any", use_responses_api=responses, max_retries=0)
    thermometer = tool(get_temperature)
    messages = [HumanMessage(QUESTION)]
    first = reply(**FIRST)
    [call] = first.tool_calls
    messages += [first, thermometer.invoke(call)]
    check(reply(**SECOND).text)


@streamed_or_not
@pytest.mark.parametrize("name", ["openai:any", "openai-chat:any"])
def test_pydantic_ai(name, streamed):
    def settings(context):
        return SETTINGS | (FIRST if context.run_step == 1 else SECOND)

    async def run():
        async with Agent(name, tools=[get_temperature], model_settings=settings) as agent:
            if not streamed:
                return (await agent.run(QUESTION)).output
            async with agent.run_stream(QUESTION) as stream:
                return await stream.get_output()

    check(asyncio.run(run()))


@pytest.mark.parametrize("name", ["openai:any", "openai-chat:any"])
def test_pydantic_ai_fills_in_a_type_with_a_tool_of_its_own(name):
    async def run():
        async with Agent(name, output_type=Place, model_settings=SETTINGS) as agent:
            return (await agent.run("What is the capital of France?")).output

    assert isinstance(asyncio.run(run()), Place)
