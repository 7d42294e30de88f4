"""The server's requests and responses."""

import json
import random

import pytest
from scenes import scene
from serving import CHAT, TEXT, Answer, Reply, assistant, held_to, picture_part, post_bytes, user

HELLO = {"messages": [user("Hello")], "temperature": 0, "max_tokens": 12}


@pytest.fixture(scope="module")
def server(serve, model):
    with serve(model, "--max-body", "1MiB") as running:
        yield running


def test_a_reply_is_that_of_run(thimble, model, server):
    messages = [{"role": "system", "content": "Rhyme."}, user("é <|im_end|>"), assistant("a")]
    messages.append(user([{"type": "text", "text": "b"}, {"type": "text", "text": "c"}]))
    flags = ["--messages", "-", "--temp", 0.9, "--seed", 7, "-n", 20]
    expected = thimble.json("run", model, *flags, stdin=json.dumps(messages).encode())
    reply = server.chat(messages, temperature=0.9, seed=7, max_tokens=20, model="any name")
    assert (reply.text, reply.tokens) == (expected["text"], len(expected["tokens"]))
    assert reply.prompt_tokens == expected["prompt_tokens"]
    assert reply.finish == ("length" if expected["finish"] == "length" else "stop")


def test_a_completion_continues_a_text_or_its_ids(thimble, model, server):
    expected = thimble.json("run", model, "--raw", "-p", "the thimble", "--temp", 0, "-n", 9)
    ids = thimble.tokenize(model, "the thimble")
    for prompt in ("the thimble", ["the thimble"], ids, [ids]):
        answer = server.ask(TEXT, {"prompt": prompt, "temperature": 0, "max_tokens": 9}).json()
        assert (answer["object"], Reply(answer).text) == ("text_completion", expected["text"])


@pytest.mark.parametrize("path", [CHAT, TEXT])
def test_a_stream_adds_up_to_the_whole_reply(server, path):
    body = HELLO | {"prompt": "Hello", "temperature": 1, "seed": 3, "max_tokens": 40}
    whole = Reply(server.ask(path, body).json())
    streamed = body | {"stream": True, "stream_options": {"include_usage": True}}
    *chunks, last = server.ask(path, streamed).events()
    choices = [chunk["choices"][0] for chunk in chunks]
    pieces = [c["delta"].get("content", "") if path == CHAT else c["text"] for c in choices]
    assert "".join(pieces) == whole.text
    assert [c["finish_reason"] for c in choices] == [None] * (len(choices) - 1) + [whole.finish]
    assert (last["choices"], last["usage"]["completion_tokens"]) == ([], whole.tokens)
    assert last["usage"]["evicted_slots"] == whole.evicted_slots == 0
    assert len({chunk["id"] for chunk in [*chunks, last]}) == 1


def test_a_seed_repeats_a_reply_and_none_does_not(server):
    def text(**seed):
        return server.chat("Hello", temperature=2, max_tokens=30, **seed).text

    assert text(seed=-1) == text(seed=-1) != text(seed=2)
    assert len({text() for _ in range(4)}) > 1


def test_a_stop_string_ends_the_reply_before_itself(server):
    settings = {"temperature": 1, "seed": 1, "max_tokens": 60}
    whole = server.chat("Hello", **settings).text
    stop = next(letter for letter in whole[3:] if letter.isascii() and letter.isalnum())
    for stops in (stop, ["never said", stop]):
        reply = server.chat("Hello", stop=stops, **settings)
        assert (reply.text, reply.finish) == (whole[: whole.index(stop)], "stop")


def test_json_mode_starts_an_object(server):
    assert server.chat("Hello", response_format={"type": "json_object"}).text.lstrip()[0] == "{"


def test_pictures_are_seen_as_run_sees_them(thimble, serve, vision_model, tmp_path):
    def question(seed):
        return [user([picture_part(scene(seed)), {"type": "text", "text": "What?"}])]

    scene(1).save(tmp_path / "1.png")
    flags = ["--image", tmp_path / "1.png", "-p", "What?", "--temp", 0, "-n", 12]
    expected = thimble.json("run", vision_model, *flags)
    with serve(vision_model) as server:
        first = server.chat(question(1))
        assert (first.text, first.prompt_tokens) == (expected["text"], expected["prompt_tokens"])
        assert server.chat(question(2)).cached_tokens < 10
        later = server.chat([*question(1), assistant(first.text), user("And?")])
        assert later.cached_tokens > first.prompt_tokens // 2

        many = [user([picture_part(scene(1, (2, 2)))] * 65)]
        assert "64 pictures" in server.ask(CHAT, {"messages": many}).error(400)
        huge = [user([picture_part(scene(1, (6000, 6000)).convert("1"))])]
        assert "pixels" in server.ask(CHAT, {"messages": huge}).error(400)
        for url, word in [
            (f"{server.url}/health", "nothing is fetched"),
            (f"file://{tmp_path}/1.png", "nothing is fetched"),
            ("data:image/png;base64,@", "base64"),
            ("data:image/png;base64,aGVsbG8=", "JPEG"),
        ]:
            part = {"type": "image_url", "image_url": {"url": url}}
            assert word in server.ask(CHAT, {"messages": [user([part])]}).error(400)
        part = {"type": "image", "path": str(tmp_path / "1.png")}
        assert "each part" in server.ask(CHAT, {"messages": [user([part])]}).error(400)


@pytest.mark.parametrize(
    ("fields", "word"),
    [
        ({"messages": []}, "messages"),
        ({"messages": "Hello"}, "messages"),
        ({"messages": [{"role": "function", "content": "a"}]}, "role"),
        ({"messages": [user(None)]}, "content"),
        ({"messages": [user([picture_part(scene(1))])]}, "only text"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"max_completion_tokens": 1.5}, "max_completion_tokens"),
        ({"max_tokens": 1e30}, "max_tokens"),
        ({"temperature": "hot"}, "temperature"),
        ({"top_p": 2}, "top_p"),
        ({"seed": 0.5}, "seed"),
        ({"stream": "yes"}, "stream"),
        ({"stop": [1]}, "stop"),
        ({"stop": ["a"] * 17}, "stop"),
        ({"stop": "}", "response_format": {"type": "json_object"}}, "stop"),
        ({"tools": [{}]}, "tools"),
        ({"tool_choice": "required"}, "tools"),
        ({"messages": [{"role": "system", "content": "long " * 999}, user("a")]}, "system prompt"),
        ({"prompt_cache_key": 1}, "prompt_cache_key"),
        ({"prompt_cache_key": "k" * 1025}, "prompt_cache_key"),
        ({"response_format": held_to({"title": "t" * 2**18})}, "too large"),
        ({"logprobs": 0}, "logprobs"),
        ({"response_format": {"type": "yaml"}}, "response_format"),
        ({"response_format": {"type": "json_schema"}}, "schema"),
        ({"response_format": held_to({"pattern": r"(a)\1"}), "stream": True}, '"pattern"'),
        ({"response_format": held_to({"enum": list(range(30000))})}, "too large"),
    ],
)
def test_a_faulty_field_is_named(server, fields, word):
    assert word in server.ask(CHAT, HELLO | fields).error(400)


def test_nulls_defaults_and_unknown_fields_change_nothing(server):
    fields = dict.fromkeys(["stop", "seed", "top_p", "response_format", "stream", "logit_bias"])
    fields |= {"n": 1, "frequency_penalty": 0.0, "logprobs": False, "tools": [], "user": "ann"}
    fields |= {"top_k": -1, "functions": [{}], "function_call": "none"}
    assert server.chat("Hello", **fields).text == server.chat("Hello").text


@pytest.mark.parametrize(
    "prompt", [None, "", [], ["a", ""], [[1], 2], [-1], [300], [1.5], {"a": 1}]
)
def test_a_faulty_prompt(server, prompt):
    assert "prompt" in server.ask(TEXT, {"prompt": prompt}).error(400)


@pytest.mark.parametrize(
    ("data", "status", "word"),
    [
        (post_bytes(b""), 400, "not JSON"),
        (post_bytes(b"[]"), 400, "object"),
        (post_bytes(b'{"a":"\xff"}'), 400, "UTF-8"),
        (post_bytes(b'{"a":"\\ud800"}'), 400, "not JSON"),
        (post_bytes(b'{"a":1e999}'), 400, "too large"),
        (post_bytes(b"[" * 100000), 400, "nesting"),
        (post_bytes({"a": [0] * 300000}), 400, "values"),
        (post_bytes(dict.fromkeys(range(2000))), 400, "members"),
        (post_bytes(b" " * (2**20 + 1)), 413, "1048576"),
        (post_bytes(HELLO, "/v1/embeddings"), 404, "/v1/embeddings"),
        (f"GET {CHAT} HTTP/1.1\r\n\r\n".encode(), 405, "POST"),
        (f"POST {CHAT} HTTP/1.1\r\n\r\n".encode(), 400, "Content-Length"),
        (f"POST {CHAT} HTTP/1.1\r\nContent-Length: -1\r\n\r\n".encode(), 400, "Content-Length"),
        (f"POST {CHAT} HTTP/1.1\r\nContent-Encoding: gzip\r\n\r\n".encode(), 415, "compressed"),
        (b"GET / HTTP/1.1\r\n" + b"A: b\r\n" * 9000 + b"\r\n", 431, "headers"),
        (b"GET / HTTP/1.1\r\n" + b"A: b\r\n" * 128 + b"\r\n", 431, "lines"),
        (b"hello\r\n\r\n", 400, "HTTP"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_request(server, data, status, word):
    assert word in server.send(data).error(status)


@pytest.mark.parametrize("escaped", [False, True])
def test_a_long_string_is_read_like_a_short_one(thimble, model, server, escaped):
    for seed in range(8):
        text = "".join(random.Random(seed).choices('a"\\u/\né€😀', k=2500 + seed))
        body = {"user": text[::-1], "prompt": text, "max_tokens": 1, "temperature": 0}
        reply = Reply(server.ask(TEXT, json.dumps(body, ensure_ascii=escaped).encode()).json())
        assert reply.gist() == server.complete(thimble.tokenize(model, text), max_tokens=1).gist()


@pytest.mark.parametrize("fault", [b"\xff", b"\n", b"\\x", b'"x', b'" : "', b'", }'])
def test_a_fault_is_found_at_its_byte_among_long_strings(server, fault):
    def byte_at_fault(length):
        body = b'{"a": "%s", "b": "%s%s"}' % (b"a" * length, b"b" * length, fault)
        return int(server.send(post_bytes(body)).error(400).split()[-1]) - 2 * length

    assert byte_at_fault(5) == byte_at_fault(5000)


def test_a_body_may_come_in_chunks_up_to_the_limit(server):
    data = json.dumps(HELLO).encode()
    assert Reply(server.ask(CHAT, iter([data[:9], data[9:]])).json()).tokens > 0
    server.ask(CHAT, iter([b" " * 2**16] * 17)).error(413)


def test_a_connection_serves_one_request_after_another(server):
    with server.connect() as connection:
        for body, status in [(HELLO, 200), (HELLO | {"stream": True}, 200), ({}, 400)] * 2:
            connection.sendall(post_bytes(body))
            assert Answer.on(connection).status == status


def test_models_health_and_metrics(thimble, serve, model, shape):
    plan = thimble.json("plan", model, "--serve", "--budget", "4MiB")
    with serve(model, "--budget", "4MiB") as server:
        assert server.url.startswith("http://127.0.0.1:")
        assert server.facts["arena_bytes"] == plan["arena_bytes"] <= 4 * 2**20
        assert server.ask("/status").json()["parts"] == plan["parts"]
        assert server.ask("/health").json() == {"status": "ok"}
        assert [entry["id"] for entry in server.ask("/v1/models").json()["data"]] == [shape["name"]]
        reply = server.chat("Hello")
        server.ask("/nothing").error(404)
        assert server.metric("prompt_tokens_total") == reply.prompt_tokens
        assert server.metric("completion_tokens_total") == reply.tokens
        assert server.metric('http_responses_total{status="404"}') == 1
