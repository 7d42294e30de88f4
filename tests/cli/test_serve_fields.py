"""A field that would change the reply is honoured, or refused by name."""

import itertools
import json
import math

import pytest
from scenes import scene
from serving import CHAT, RESPONSES, TEXT, assistant, held_to, picture_part, prose, system, user

SAMPLED = {"temperature": 1, "seed": 3, "max_tokens": 20}
PROMPTS = {CHAT: {"messages": [user("Hello")]}, TEXT: {"prompt": "Hello"}}


def byte_token(byte):
    return 3 + byte


A, B = (str(byte_token(ord(letter))) for letter in "ab")


@pytest.fixture(scope="module")
def server(serve, model):
    with serve(model) as running:
        yield running


def ask(server, path=CHAT, **fields):
    return server.ask(path, PROMPTS[path] | SAMPLED | fields)


def text_of(choice):
    if "text" in choice:
        return choice["text"]
    return (choice.get("message") or choice["delta"]).get("content", "")


def texts(server, path=CHAT, **fields):
    choices = ask(server, path, **fields).json()["choices"]
    assert [choice["index"] for choice in choices] == list(range(len(choices)))
    return [text_of(choice) for choice in choices]


def streamed_choices(server, path, **fields):
    """The chunks of each choice, by its index."""
    pieces = [chunk["choices"][0] for chunk in ask(server, path, stream=True, **fields).events()]
    indices = range(1 + max(piece["index"] for piece in pieces))
    return [[piece for piece in pieces if piece["index"] == index] for index in indices]


@pytest.mark.parametrize("path", [CHAT, TEXT])
def test_each_of_n_choices_has_the_next_seed(server, path):
    alone = [ask(server, path, seed=seed).json() for seed in (3, 4, 5)]
    expected = [text_of(each["choices"][0]) for each in alone]
    assert texts(server, path, n=3) == expected
    assert len(set(expected)) == len(set(texts(server, path, n=3, seed=None))) == 3

    usage = ask(server, path, n=3).json()["usage"]
    assert usage["prompt_tokens"] == alone[0]["usage"]["prompt_tokens"]
    assert usage["completion_tokens"] == sum(each["usage"]["completion_tokens"] for each in alone)
    choices = streamed_choices(server, path, n=3)
    assert ["".join(map(text_of, pieces)) for pieces in choices] == expected
    assert all(pieces[-1]["finish_reason"] for pieces in choices)


def test_n_choices_compute_their_prompt_once(server):
    before = server.metric("cached_tokens_total")
    usage = ask(server, TEXT, prompt=prose(9, 60), n=3, max_tokens=2).json()["usage"]
    assert server.metric("cached_tokens_total") - before >= 2 * (usage["prompt_tokens"] - 32) > 0


def test_a_list_of_prompts_gives_the_choices_of_each_in_turn(thimble, model, server):
    prompts = ["the thimble", "holds a little"]
    alone = [ask(server, TEXT, prompt=prompt, n=2).json() for prompt in prompts]
    expected = [text_of(choice) for each in alone for choice in each["choices"]]
    for listed in (prompts, [thimble.tokenize(model, prompt) for prompt in prompts]):
        assert texts(server, TEXT, prompt=listed, n=2) == expected
    choices = streamed_choices(server, TEXT, prompt=prompts, n=2)
    assert ["".join(map(text_of, pieces)) for pieces in choices] == expected
    usage = ask(server, TEXT, prompt=prompts, n=2).json()["usage"]
    assert usage["total_tokens"] == sum(each["usage"]["total_tokens"] for each in alone)

    assert "1024 choices" in ask(server, TEXT, prompt=["a"] * 9, n=128).error(400)
    assert "--max-prompt" in ask(server, TEXT, prompt=["a" * 300_000] * 2).error(400)


def test_echo_puts_the_prompt_first(server):
    [text] = texts(server, TEXT)
    assert texts(server, TEXT, echo=True) == ["Hello" + text]
    [pieces] = streamed_choices(server, TEXT, echo=True)
    assert "".join(map(text_of, pieces)) == "Hello" + text
    assert texts(server, TEXT, prompt=[int(B), int(A)], echo=True)[0].startswith("ba")
    assert "echo" in ask(server, TEXT, echo=True, logprobs=0).error(400)


def test_a_bias_forces_or_bans_a_token(server):
    assert texts(server, logit_bias={A: 100}) == texts(server, logit_bias=[[int(A), 100]])
    assert texts(server, logit_bias={A: 100}) == ["a" * 20]
    assert texts(server, logit_bias=[[int(A), 100], [int(B), 50], [int(A), False]]) == ["b" * 20]


def test_the_penalties_count_the_replys_tokens(server):
    def length_of_a(**penalties):
        fields = {"temperature": 0, "max_tokens": 60, "logit_bias": {A: 100, B: 70}}
        return texts(server, **fields, **penalties)[0].count("a")

    assert length_of_a() == length_of_a(presence_penalty=2) == 60
    assert length_of_a(frequency_penalty=2) < length_of_a(frequency_penalty=1) < 60
    hot = {"temperature": 2, "top_k": 0, "max_tokens": 100, "ignore_eos": True}
    assert len({texts(server, **hot, presence_penalty=each)[0] for each in (-2, 0, 2)}) == 3


def test_other_servers_names_for_a_setting(server):
    def text(**fields):
        return texts(server, **{"temperature": 0, "max_tokens": 40} | fields)

    assert text(repeat_penalty=3) == text(repetition_penalty=3) != text()
    assert text(repeat_penalty=3, repeat_last_n=0) == text()
    assert text(repeat_penalty=3, repeat_last_n=1) != text(repeat_penalty=3)
    for name in ("n_predict", "num_predict"):
        assert text(max_tokens=None, **{name: 3}) == text(max_tokens=3) != text()
    assert len(text(n_cmpl=2)) == 2


def test_minus_one_lifts_the_limit_on_tokens(server):
    schema = {"type": "string", "minLength": 600, "maxLength": 600}
    fields = {"response_format": held_to(schema), "logit_bias": {A: 100}}
    for limit, finish in [(None, "length"), (-1, "stop")]:
        [choice] = ask(server, max_tokens=limit, **fields).json()["choices"]
        assert choice["finish_reason"] == finish


def test_ignore_eos_goes_on_past_the_end_of_the_turn(server):
    def tokens(**fields):
        return ask(server, logit_bias={"2": 100}, **fields).json()["usage"]["completion_tokens"]

    assert (tokens(), tokens(ignore_eos=True)) == (0, 20)


def test_cache_salt_is_part_of_the_scope(server):
    def cached(salt):
        return server.complete(prose(4, 60), cache_salt=salt).cached_tokens

    assert cached("one") == cached("other") == 0 < cached("one")


def test_logprobs_in_a_chat(server):
    fields = {"logprobs": True, "top_logprobs": 20, "ignore_eos": True}
    [choice] = ask(server, **fields, temperature=0).json()["choices"]
    entries = choice["logprobs"]["content"]
    assert len(entries) == 20
    for entry in entries:
        top = entry.pop("top_logprobs")
        values = [other["logprob"] for other in top]
        assert (len(top), top[0], values) == (20, entry, sorted(values, reverse=True))
        assert 0 < sum(map(math.exp, values)) <= 1.001

    [choice] = ask(server, **fields).json()["choices"]
    [pieces] = streamed_choices(server, CHAT, **fields)
    streamed = [
        entry for each in pieces if each["logprobs"] for entry in each["logprobs"]["content"]
    ]
    assert streamed == choice["logprobs"]["content"]
    assert ask(server).json()["choices"][0]["logprobs"] is None


def test_a_token_that_is_part_of_a_character_is_spelled_as_bytes(server):
    fields = {"logprobs": True, "logit_bias": {str(byte_token(0xC3)): 100}, "max_tokens": 1}
    [entry] = ask(server, **fields).json()["choices"][0]["logprobs"]["content"]
    assert (entry["token"], entry["bytes"], entry["top_logprobs"]) == (r"bytes:\xc3", [0xC3], [])
    assert entry["logprob"] < -1  # It is the model's own, before the bias.


def test_logprobs_in_a_completion(server):
    fields = {"prompt": "café", "logit_bias": {A: 100, B: 100}, "max_tokens": 8}
    for alternatives in (0, 3):
        [choice] = ask(server, TEXT, logprobs=alternatives, **fields).json()["choices"]
        columns = choice["logprobs"]
        assert "".join(columns["tokens"]) == choice["text"]
        assert columns["text_offset"] == list(range(4, 12))
        rows = zip(
            columns["tokens"], columns["token_logprobs"], columns["top_logprobs"], strict=True
        )
        for token, value, top in rows:
            assert top[token] == value < 0
            assert len(top) in (alternatives, alternatives + 1)
    [pieces] = streamed_choices(server, TEXT, logprobs=3, **fields)
    for name, column in columns.items():
        parts = (piece["logprobs"][name] for piece in pieces if piece["logprobs"])
        assert list(itertools.chain(*parts)) == column


SCHEMA = {"const": {"a": [1]}}


@pytest.mark.parametrize("path", [CHAT, TEXT])
@pytest.mark.parametrize(
    "fields",
    [
        {"json_schema": SCHEMA},
        {"json_schema": SCHEMA, "response_format": {"type": "text"}},
        {"guided_json": SCHEMA},
        {"guided_json": json.dumps(SCHEMA)},
        {"structured_outputs": {"json": SCHEMA, "disable_fallback": False}},
        {"format": SCHEMA},
    ],
    ids=lambda fields: "+".join(fields),
)
def test_other_servers_ways_to_give_a_schema(server, path, fields):
    assert json.loads(texts(server, path, max_tokens=99, **fields)[0]) == {"a": [1]}


@pytest.mark.parametrize(
    "fields", [{"format": "json"}, {"structured_outputs": {"json_object": True}}]
)
def test_other_servers_ways_to_ask_for_an_object(server, fields):
    assert texts(server, **fields) == texts(server, response_format={"type": "json_object"})


def test_a_hand_templated_prompt_can_mean_its_control_tokens(server):
    chat = server.chat([system("a"), user("b")])
    prompt = (
        "<|im_start|>system\na<|im_end|>\n<|im_start|>user\nb<|im_end|>\n<|im_start|>assistant\n"
    )
    meant = server.complete(prompt, parse_special=True, add_special_tokens=False)
    assert meant.prompt_tokens < server.complete(prompt).prompt_tokens
    assert meant.gist() == chat.gist()


def test_a_webp_picture_is_seen_as_the_same_png_is(serve, vision_model):
    with serve(vision_model) as server:
        png = server.chat([user([picture_part(scene(1))])])
        webp = server.chat([user([picture_part(scene(1), "WEBP", lossless=True)])])
        assert webp.gist() == png.gist()


# Each field with a value that asks for something, and one that asks for nothing.
REFUSED = {
    "audio": ({"voice": "a"}, None),
    "best_of": (2, 1),
    "function_call": ({"name": "f"}, "none"),
    "modalities": (["text", "audio"], ["text"]),
    "suffix": ("a", ""),
    "verbosity": ("low", "medium"),
    "web_search_options": ({}, None),
    "grammar": ('root ::= "a"', ""),
    "typical_p": (0.5, 1.0),
    "mirostat": (2, 0),
    "dry_multiplier": (0.8, 0.0),
    "xtc_probability": (0.5, 0),
    "top_n_sigma": (1, -1),
    "samplers": (["top_k"], None),
    "lora": ([{"id": 0}], []),
    "n_probs": (3, 0),
    "guided_regex": ("a+", None),
    "guided_choice": (["a"], None),
    "guided_grammar": ("a", None),
    "structured_outputs": ({"regex": "a"}, {"regex": None}),
    "min_tokens": (5, 0),
    "stop_token_ids": ([7], []),
    "bad_words": (["a"], []),
    "use_beam_search": (True, False),
    "include_stop_str_in_output": (True, False),
    "prompt_logprobs": (0, None),
    "truncate_prompt_tokens": (9, None),
    "chat_template": ("a", None),
    "chat_template_kwargs": ({"a": 1}, {}),
    "reasoning_effort": ("high", None),
    "reasoning": ({"enabled": True}, {}),
    "think": (True, False),
    "enable_thinking": (True, False),
    "options": ({"temperature": 1}, {}),
    "num_ctx": (2048, None),
    "system": ("a", ""),
}
REFUSED_IN = {
    CHAT: {"echo": True, "parse_special": True, "add_special_tokens": True, "top_logprobs": 2},
    TEXT: {"tools": [{}], "tool_choice": "required", "add_special_tokens": False, "logprobs": 21},
}
FAULTY = [
    ("n", 0),
    ("n", 129),
    ("max_tokens", -2),
    ("presence_penalty", 2.5),
    ("frequency_penalty", "1"),
    ("repeat_penalty", 0.5),
    ("repeat_last_n", -1),
    ("logit_bias", "a"),
    ("logit_bias", {"a": 1}),
    ("logit_bias", {"-1": 1}),
    ("logit_bias", {"300": 1}),
    ("logit_bias", {"1": 101}),
    ("logit_bias", [["a", 1]]),
    ("logit_bias", [[1, 1]] * 1025),
    ("json_schema", {"pattern": r"(a)\1"}),
    ("guided_json", "{"),
    ("format", "yaml"),
]


@pytest.mark.parametrize("path", [CHAT, TEXT])
def test_what_cannot_be_honoured_is_refused_by_name(serve, thimble, checkpoint, tmp_path, path):
    model = tmp_path / "tables.thm"
    thimble("convert", checkpoint, "-o", model, "--weights", "fp32", "--chat-format", "chatml")
    with serve(model) as server:
        asking = [(name, values[0]) for name, values in REFUSED.items()]
        for name, value in [*asking, *REFUSED_IN[path].items(), *FAULTY]:
            answer = ask(server, path, **{name: value})
            answer.error(400)
            assert answer.parameter().split(".")[0] == name
        idle = {name: values[1] for name, values in REFUSED.items()}
        assert texts(server, path, **idle) == texts(server, path)


def test_a_requests_bias_replaces_the_servers(serve, model):
    with serve(model, "--logit-bias", f"{A}+100") as server:
        assert (texts(server), texts(server, logit_bias={B: 50})) == (["a" * 20], ["b" * 20])


def test_a_reply_that_can_never_be_held_is_not_asked_for_again(serve, model):
    fields = {"logprobs": True, "top_logprobs": 20, "ignore_eos": True}
    with serve(model, "--request-memory", "16MiB") as server:
        answer = ask(server, n=8, **fields)
        assert "--request-memory" in answer.error(413)
        assert "Retry-After" not in answer.headers
        assert len(streamed_choices(server, CHAT, n=8, max_tokens=10, **fields)) == 8

        body = {"input": "a", "stream": True, "max_tokens": 40} | fields
        last = server.ask(RESPONSES, body).body.splitlines()[-2].removeprefix(b"data: ")
        failed = json.loads(last)["response"]
        assert failed["status"] == "failed"
        assert all(item["content"][0]["logprobs"] == [] for item in failed["output"])


def test_an_eviction_counts_once_and_can_be_forbidden(server):
    long = prose(1, 400)
    one, two = (
        server.ask(TEXT, {"prompt": long, "n": n, "temperature": 0, "max_tokens": 1})
        for n in (1, 2)
    )
    assert one.json()["usage"]["evicted_slots"] == two.json()["usage"]["evicted_slots"] > 0
    body = {"max_tokens": 1, "truncation": "disabled"}
    assert server.ask(RESPONSES, body | {"input": "a"}).json()["truncation"] == "disabled"
    assert "truncation" in server.ask(RESPONSES, body | {"input": long}).error(400)


def test_a_faulty_tool_is_blamed_under_the_plain_prompt_too(server):
    assert ask(server, tools=[{"name": "a b"}]).parameter() == "tools"


def test_fields_that_cannot_go_together(server):
    assert "contradicts" in ask(server, reasoning={"effort": "none"}, think=True).error(400)
    spaced = {"skip_special_tokens": False, "spaces_between_special_tokens": True}
    assert "spaces_between" in ask(server, **spaced).error(400)
    assert "one schema" in ask(server, json_schema=SCHEMA, guided_json=SCHEMA).error(400)
    assert "ignore_eos" in ask(server, json_schema=SCHEMA, ignore_eos=True).error(400)
    for key, value in [("images", ["aGk="]), ("prefix", True), ("function_call", {"name": "f"})]:
        assert key in ask(server, messages=[user("a"), assistant("b") | {key: value}]).error(400)
