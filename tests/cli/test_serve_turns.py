"""Long requests give way to short ones, and still end with the reply that they would get alone."""

import json
import select
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from scenes import scene
from serving import (
    CHAT,
    ENDLESS,
    PATIENCE_SECONDS,
    TEXT,
    Answer,
    picture_part,
    post_bytes,
    prose,
    user,
    wait_until,
)

VAST = ["--max-prompt", "16MiB"]


def interminable(seed):
    return post_bytes({"messages": [user(prose(seed, 1000) * 250)]})


@pytest.mark.parametrize(
    ("path", "prompt"),
    [
        (CHAT, {"messages": [user("a" * 10**6)]}),
        (CHAT, {"messages": [user([{"type": "text", "text": "a" * 1000}] * 1000)]}),
        (CHAT, {"messages": [user("")] * 40000}),
        (TEXT, {"prompt": "a" * 10**6}),
        (TEXT, {"prompt": [7] * 200000}),
    ],
    ids=["message", "parts", "messages", "text", "ids"],
)
def test_a_prompt_past_the_limit_is_refused_before_any_work(serve, model, path, prompt):
    with serve(model) as server:
        answer = server.ask(path, prompt)
        assert "--max-prompt" in answer.error(400)
        assert json.loads(answer.body)["error"]["code"] == "context_length_exceeded"
        assert server.metric("steps_total") == 0


def test_the_limit_is_the_flag(serve, model):
    with serve(model, "--max-prompt", 100) as server:
        assert server.complete("a" * 100).tokens > 0
        server.ask(TEXT, {"prompt": "a" * 101}).error(400)


@pytest.mark.parametrize("active", [1, 4])
def test_a_short_prompt_passes_long_ones_that_fill_the_sessions_and_the_queue(serve, model, active):
    with serve(model, *VAST, "--active", active, "--queue", 2) as server, ExitStack() as stack:
        long = []
        for seed in range(active + 2):
            long.append(stack.enter_context(server.connect(interminable(seed))))
            server.wait_for("active_requests", min(seed + 1, active))
            server.wait_for("queued_requests", max(seed + 1 - active, 0))
        for _ in range(6):
            assert server.chat("Hello").tokens > 0
        [turned_away], _, _ = select.select(long, [], [], PATIENCE_SECONDS)
        assert "queue" in Answer.on(turned_away).error(429)
        assert server.metric("replies_total") == 6


@pytest.mark.parametrize(
    "flags",
    [["--active", 1], ["--sessions", 1], ["--active", 1, "--reuse", "off"]],
    ids=["resumes", "is forgotten", "reuses nothing"],
)
@pytest.mark.parametrize("pictures", [False, True], ids=["text", "pictures"])
def test_a_long_prompt_ends_as_it_would_alone_among_endless_short_ones(
    serve, vision_model, flags, pictures
):
    content = [picture_part(scene(seed)) for seed in range(20)] if pictures else prose(1, 2500)
    settings = {"temperature": 1, "seed": 3, "max_tokens": 30}
    with serve(vision_model, *flags, "--threads", 1) as server, ThreadPoolExecutor(4) as pool:
        alone = server.chat([user(content)], prompt_cache_key="alone", **settings)
        long = pool.submit(server.chat, [user(content)], **settings)

        def pester():
            while not long.done():
                server.chat("Hello", max_tokens=1)

        for client in [pool.submit(pester) for _ in range(3)]:
            client.result()
        assert server.metric("gave_way_total") > 1
        assert long.result().gist() == alone.gist()
        assert long.result().cached_tokens == 0


def check_that_a_preempted_stream_goes_on_unbroken(serve, model, endless):
    body = endless | {"stream": True, "seed": 1, "temperature": 1}

    def words_of(delta):
        functions = [call["function"] for call in delta.get("tool_calls", [])]
        return delta.get("content", "") + "".join("".join(each.values()) for each in functions)

    def text_of(stream):
        lines = stream.split(b"\n")[:-1]
        events = [json.loads(line[6:]) for line in lines if line.startswith(b"data: {")]
        return "".join(words_of(event["choices"][0]["delta"]) for event in events)

    def listen(connection, stream):
        while data := connection.recv(2**16):
            stream += data

    with serve(model, "--active", 2, "--threads", 1) as server, ThreadPoolExecutor(2) as pool:
        streams = [bytearray(), bytearray()]
        with server.connect(post_bytes(body)) as one, server.connect(post_bytes(body)) as other:
            for connection, stream in zip((one, other), streams, strict=True):
                pool.submit(listen, connection, stream)
            server.wait_for("active_requests", 2)
            assert server.chat("Hello").tokens > 0
            assert server.metric("gave_way_total") == 1
            heard = [len(stream) for stream in streams]
            wait_until(lambda: all(len(s) > n + 10**5 for s, n in zip(streams, heard, strict=True)))
            for connection in (one, other):
                connection.shutdown(socket.SHUT_RDWR)
    shorter, longer = sorted((text_of(bytes(stream)) for stream in streams), key=len)
    assert longer.startswith(shorter)
    assert len(shorter) > 1000


def test_a_runaway_text_or_call_is_preempted_and_its_stream_goes_on_unbroken(serve, long_model):
    parameters = {"properties": {"a": {"type": "string", "minLength": 2**31}}, "required": ["a"]}
    tools = [{"type": "function", "function": {"name": "f", "parameters": parameters}}]
    calling = ENDLESS | {"response_format": None, "tools": tools, "tool_choice": "required"}
    check = check_that_a_preempted_stream_goes_on_unbroken
    with ThreadPoolExecutor(2) as pool:  # Each takes five seconds to give way.
        list(pool.map(lambda body: check(serve, long_model, body), (ENDLESS, calling)))
