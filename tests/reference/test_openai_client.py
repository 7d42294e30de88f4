"""The server with real models, through OpenAI's own client and Prometheus's own parser."""

import json
from typing import Literal

import openai
import pytest
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families
from pydantic import BaseModel, Field
from serving import assistant, held_to, picture_part, user

KEY = "open-sesame"
CAPITAL = {"model": "any", "messages": [user("What is the capital of France?")], "temperature": 0}


def client_of(server, key=KEY):
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key=key, max_retries=0)


@pytest.fixture(scope="module")
def server(serve, int4_model):
    with serve(int4_model, "--api-key", KEY, "--budget", "256MiB") as running:
        yield running


@pytest.fixture
def client(server):
    with client_of(server) as opened:
        yield opened


def test_plain_and_streamed(client):
    whole = client.chat.completions.create(**CAPITAL)
    type(whole).model_validate(whole.to_dict())
    assert "Paris" in whole.choices[0].message.content
    assert whole.choices[0].finish_reason == "stop"

    with client.chat.completions.stream(
        **CAPITAL, stream_options={"include_usage": True}
    ) as stream:
        streamed = stream.get_final_completion()
    assert streamed.choices[0].message.content == whole.choices[0].message.content
    assert streamed.usage.total_tokens == whole.usage.total_tokens


def test_completions(client):
    request = {"model": "any", "prompt": "1, 2, 3, 4,", "temperature": 0, "stop": " 8"}
    assert client.completions.create(**request).choices[0].text == " 5, 6, 7,"
    chunks = client.completions.create(**request, stream=True)
    assert "".join(chunk.choices[0].text for chunk in chunks) == " 5, 6, 7,"


def test_models_and_metrics(client, server):
    [model] = client.models.list()
    assert client.models.retrieve(model.id) == model
    text = server.ask("/metrics", Authorization=f"Bearer {KEY}").body.decode()
    families = {family.name: family for family in text_string_to_metric_families(text)}
    assert {family.type for family in families.values()} == {"counter", "gauge", "summary"}
    parts = families["thimble_arena_bytes"].samples
    assert sum(part.value for part in parts) == server.facts["arena_bytes"]


class Pet(BaseModel):
    """An animal that lives with somebody."""

    kind: Literal["cat", "dog"]
    name: str = Field(min_length=1, max_length=12, description="What it answers to")


class Person(BaseModel):
    name: str = Field(max_length=20)
    age: int = Field(ge=0, lt=120)
    metres: float | None = Field(default=None, gt=0, le=2.5)
    pets: list[Pet] = Field(max_length=2)
    favourite: Pet = Field(description="One of them")
    married: bool = False


def test_a_pydantic_model_is_filled_in(client):
    request = {"model": "any", "messages": [user("Describe Ann, 31, and her cat Tom, in JSON.")]}
    for seed in range(2):
        reply = client.chat.completions.parse(**request, response_format=Person, seed=seed)
        assert isinstance(reply.choices[0].message.parsed, Person)
    own_schema = held_to(Person.model_json_schema())
    reply = client.chat.completions.create(**request, response_format=own_schema, seed=1)
    Person.model_validate_json(reply.choices[0].message.content, strict=True)

    with pytest.raises(openai.LengthFinishReasonError):
        client.chat.completions.parse(**request, response_format=Person, max_tokens=5)


def test_json_mode(client):
    question = [user('Write {"capital": "..."} for France, and nothing else.')]
    request = CAPITAL | {"messages": question, "response_format": {"type": "json_object"}}
    reply = client.chat.completions.create(**request)
    assert isinstance(json.loads(reply.choices[0].message.content), dict)


def test_a_photograph(serve, convert_vision_model):
    photograph = Image.open("/usr/share/doc/opencv-doc/examples/data/messi5.jpg")
    content = [picture_part(photograph), {"type": "text", "text": "What sport is this?"}]
    content[0]["image_url"]["detail"] = "low"
    model = convert_vision_model("fp32-e8", "--encoder-weights", "int8")
    with serve(model, "--active", 1) as server, client_of(server) as client:
        reply = client.chat.completions.create(
            model="any", messages=[user(content)], temperature=0, max_tokens=16
        )
    assert {"soccer", "football"} & set(reply.choices[0].message.content.lower().strip(".").split())


def test_errors(client, server):
    with pytest.raises(openai.AuthenticationError) as caught:
        client_of(server, "wrong").chat.completions.create(**CAPITAL)
    assert caught.value.code == "invalid_api_key"
    with pytest.raises(openai.BadRequestError, match="pattern") as caught:
        client.chat.completions.create(
            **CAPITAL, response_format=held_to({"pattern": r"(a)\1"}), stream=True
        )
    assert (caught.value.param, caught.value.type) == ("response_format", "invalid_request_error")
    with pytest.raises(openai.NotFoundError):
        client.embeddings.create(model="any", input="a")


@pytest.mark.parametrize("settings", [{"seed": 1}, {"temperature": 0}, {}], ids=str)
def test_ten_turns_compute_little_of_what_they_send(client, prose, settings):
    words, messages, sent, computed = prose.split(), [], 0, 0
    for turn in range(10):
        messages.append(user("Summarize: " + " ".join(words[40 * turn : 40 * turn + 40])))
        reply = client.chat.completions.create(
            model="any",
            messages=messages,
            max_tokens=32,
            prompt_cache_key=str(settings),
            **settings,
        )
        messages.append(assistant(reply.choices[0].message.content))
        sent += reply.usage.prompt_tokens
        computed += reply.usage.prompt_tokens - reply.usage.prompt_tokens_details.cached_tokens
    print(f"sent {sent} tokens, computed {computed}")
    assert sent >= 5.5 * computed


@pytest.mark.parametrize("role", ["user", "system"])
def test_a_second_question_reuses_a_document_exactly(serve, thimble, int4_model, prose, role):
    document = prose[:9300]
    tokens = len(thimble.tokenize(int4_model, document))

    def ask(question, key):
        apart = [{"role": "system", "content": document}, user(question)]
        messages = apart if role == "system" else [user(f"{document}\n\n{question}")]
        return server.chat(messages, max_tokens=None, stop=".", prompt_cache_key=key)

    with serve(int4_model) as server:
        ask("Who may copy this?", "reader")
        second, fresh = (ask("What is source code?", key) for key in ("reader", "stranger"))
    print(f"reused {second.cached_tokens} of {second.prompt_tokens}; the document has {tokens}")
    assert (fresh.cached_tokens, fresh.gist()) == (0, second.gist())
    assert second.cached_tokens >= 0.9 * tokens >= 1800
