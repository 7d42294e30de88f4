"""Which session a request gets, and how requests share the server."""

import json
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from serving import CHAT, ENDLESS, Answer, assistant, post_bytes, user, wait_until

STORY = "the thimble holds a little and then more. " * 8


def follow_up(messages, reply, text="And then?"):
    return [*messages, assistant(reply.text), user(text)]


def has_continued(later, earlier):
    """A reply that comes back as other tokens is computed again, from the start of its page."""
    return later.cached_tokens >= earlier.prompt_tokens - 32


def test_interleaved_chats_each_continue_their_own_session(serve, model):
    with serve(model, "--active", 1) as server:
        chats = [[user(f"Chat {number} {STORY[:99]}")] for number in range(3)]
        replies = [server.chat(chat) for chat in chats]
        for _ in range(3):
            for i in range(3):
                chats[i] = follow_up(chats[i], replies[i])
                earlier, replies[i] = replies[i], server.chat(chats[i], max_tokens=5)
                assert has_continued(replies[i], earlier)
        assert server.metric("stored_sessions") == 3


def test_a_shared_prefix_is_copied_and_the_other_chat_is_not_rewound(serve, model):
    ann, bob = [user(STORY + "Who?")], [user(STORY + "Where?")]
    with serve(model) as server:
        alone = server.chat(follow_up(ann, server.chat(ann)))
    with serve(model) as server:
        first = server.chat(ann)
        assert server.chat(bob).cached_tokens > first.prompt_tokens // 2
        assert server.metric("sessions_copied_total") == 1
        second = server.chat(follow_up(ann, first))
        assert has_continued(second, first)
        assert second.text == alone.text


def test_a_padded_or_trimmed_reply_extends_a_chat_and_a_longer_one_does_not(serve, model):
    with serve(model) as server:
        text = server.chat(STORY).text
        server.chat([user(STORY), assistant(text + " and more"), user("And?")])
        assert server.metric("sessions_continued_total") == 0
        server.chat([user(STORY), assistant(text.strip(" \t\r\n") + "\n"), user("And?")], seed=1)
        assert server.metric("sessions_continued_total") == 1


def test_a_chat_that_was_forgotten_is_computed_again(serve, model):
    with serve(model, "--sessions", 2) as server:
        chat = follow_up([user("First")], server.chat("First"))
        for other in ("Second", "Third"):
            server.chat(other)
        assert server.chat(chat).cached_tokens < 25  # The system prompt.
        assert server.metric("stored_sessions") == 2


def test_an_idle_chat_is_parked_and_goes_on(serve, model):
    chat = [user(STORY)]
    with serve(model, "--park", "lossless", "--park-after", 0.01) as server:
        first = server.chat(chat)
        server.wait_for("parked_sessions", 1)
        assert has_continued(server.chat(follow_up(chat, first)), first)


def test_replies_in_one_batch_are_those_given_alone(serve, model):
    def ask(number):
        return server.chat(f"{number} " + STORY * number, temperature=1, seed=5, max_tokens=80).text

    with serve(model) as server:
        alone = [ask(number) for number in range(6)]
    with serve(model) as server, server.connect(post_bytes(ENDLESS)):
        server.wait_for("active_requests", 1)
        with ThreadPoolExecutor(6) as pool:
            assert list(pool.map(ask, range(6))) == alone
        assert server.metric("session_steps_total") > server.metric("steps_total")


def test_tokens_keep_coming_while_a_long_prompt_is_tokenized(serve, model):
    long = post_bytes({"messages": [user(STORY * 1500)], "max_tokens": 1})
    with serve(model, "--threads", 1) as server, server.connect(post_bytes(ENDLESS)):

        def tokens_seen_meanwhile():
            seen = set()
            server.wait_for("active_requests", 1)
            with server.connect(long):
                while (now := server.metrics())["active_requests"] == 1:
                    if now["preparing_requests"] == 1:
                        seen.add(now["completion_tokens_total"])
            return seen

        wait_until(lambda: len(tokens_seen_meanwhile()) > 1)


@pytest.mark.parametrize("stream", [False, True])
def test_hanging_up_stops_the_work(serve, model, stream):
    with serve(model, "--active", 1) as server:
        with server.connect(post_bytes(ENDLESS | {"stream": stream})):
            server.wait_for("active_requests", 1)
            with server.connect(post_bytes(ENDLESS)):
                server.wait_for("queued_requests", 1)
            server.wait_for("queued_requests", 0)
        server.wait_for("abandoned_total", 1)
        assert server.metric("active_requests") == 0
        assert server.chat("Hello").tokens > 0


def test_a_full_queue_refuses_and_then_drains(serve, model):
    hello = {"messages": [user("Hello")], "max_tokens": 1}
    with serve(model, "--active", 1, "--queue", 2) as server, ExitStack() as stack:
        with server.connect(post_bytes(ENDLESS)):
            server.wait_for("active_requests", 1)
            waiting = [stack.enter_context(server.connect(post_bytes(hello))) for _ in range(2)]
            server.wait_for("queued_requests", 2)
            refusal = server.ask(CHAT, hello)
            assert "queue" in refusal.error(429)
            assert refusal.headers["Retry-After"] == "1"
            assert server.ask("/health").status == 200
        assert [Answer.on(connection).status for connection in waiting] == [200, 200]


def test_a_full_queue_refuses_no_later_choice(serve, model):
    hello = {"messages": [user("Hello")], "max_tokens": 1}
    with serve(model, "--active", 1, "--queue", 0) as server, ThreadPoolExecutor(1) as pool:
        with server.connect(post_bytes(hello | {"n": 128, "stream": True})) as connection:
            connection.recv(1, socket.MSG_PEEK)
            choices = pool.submit(Answer.on, connection)
            while not choices.done():
                assert server.ask(CHAT, hello).status in (200, 429)
        assert choices.result().events()[-1]["choices"][0]["index"] == 127


def test_a_request_that_never_arrives_times_out(serve, model):
    with serve(model, "--timeout", 0.2) as server:
        for part in (b"POST /v1", post_bytes(ENDLESS)[:-5]):
            server.send(part).error(408)


def test_idle_connections_make_way(serve, model):
    with serve(model, "--queue", 0, "--timeout", 1000) as server, ExitStack() as stack:
        for _ in range(200):
            stack.enter_context(server.connect(b"POST "))
        body = {"messages": [user("Hello")], "max_tokens": 1}
        assert any(server.ask(CHAT, body).status == 200 for _ in range(10000))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_it_cleanly_and_tells_each_client(serve, model, number):
    streamed = post_bytes(ENDLESS | {"stream": True})
    with serve(model, "--active", 1) as server, server.connect(), server.connect(streamed) as first:
        server.wait_for("active_requests", 1)
        with server.connect(streamed) as second:
            server.wait_for("queued_requests", 1)
            server.process.send_signal(number)
            assert "stopping" in Answer.on(second).error(503)
        last_event = Answer.on(first).body.split(b"data: ")[-1]
        assert "stopping" in json.loads(last_event)["error"]["message"]
        assert server.process.wait() == 0
