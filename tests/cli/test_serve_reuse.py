"""How much is reused, between whom, and what a client can learn from that."""

import pytest
from serving import CHAT, TEXT, Reply, assistant, prose, system, user

SECRET = prose(1, 70)
OPENINGS = {
    "a message": (CHAT, {"messages": [user(SECRET)]}),
    "a system prompt": (CHAT, {"messages": [system(SECRET), user("Hello")]}),
    "a text": (TEXT, {"prompt": SECRET}),
    "token ids": (TEXT, {"prompt": list(range(40, 240))}),
}


@pytest.mark.parametrize("flags", [[], ["--reuse", "cheap"]], ids=str)
def test_nothing_passes_between_scopes(serve, long_model, flags):
    def cached_tokens(key="one", token="one", source="127.0.0.1"):
        fields = body | {"max_tokens": 1, "prompt_cache_key": key and f"{key} {name}"}
        answer = server.ask(path, fields, source=source, Authorization=f"Bearer {token} {name}")
        return Reply(answer.json()).cached_tokens

    with serve(long_model, *flags) as server:
        for name, (path, body) in OPENINGS.items():  # noqa: B007
            assert cached_tokens() == 0
            for other in ({"key": "two"}, {"key": None}, {"token": "two"}, {"source": "127.0.0.2"}):
                assert cached_tokens(**other) == 0, (name, other)
            assert cached_tokens() > 128, name


@pytest.mark.parametrize("flags", [[], ["--reuse", "cheap"]], ids=str)
@pytest.mark.parametrize("settings", [{"temperature": 0}, {"temperature": 1}], ids=str)
def test_within_a_scope_one_more_right_token_confirms_nothing(serve, model, flags, settings):
    secret, counts = list(range(40, 240)), []
    with serve(model, *flags) as server:
        for right in range(128, 192):
            key = {"prompt_cache_key": str(right)}
            server.complete(secret, **key)
            counts.append(server.complete([*secret[:right], 7], **key, **settings).cached_tokens)
    assert counts == [128] * 32 + [160] * 32


def test_a_seeded_second_turn_is_the_same_each_time(serve, model):
    with serve(model) as server:
        for seed in range(10):
            settings = {"temperature": 1, "seed": seed, "max_tokens": 30}
            chat = [user("Hello"), assistant(server.chat("Hello", **settings).text), user("And?")]
            assert server.chat(chat, **settings).gist() == server.chat(chat, **settings).gist()


@pytest.mark.parametrize("max_tokens", [12, 100_000])
def test_a_second_question_reuses_a_document_exactly(thimble, serve, long_model, max_tokens):
    document = prose(1, 520)
    tokens = len(thimble.tokenize(long_model, document))
    settings = {"temperature": 1, "seed": 1, "max_tokens": max_tokens, "stop": list("aeiou")}
    with serve(long_model) as server:
        server.chat(f"{document} Who?")
        second = server.chat(f"{document} Where?", **settings)
        fresh = server.chat(f"{document} Where?", prompt_cache_key="another", **settings)
    assert (fresh.cached_tokens, fresh.gist()) == (0, second.gist())
    assert second.cached_tokens >= 0.9 * tokens >= 1800


@pytest.mark.parametrize("temperature", [0, 1], ids=["greedy", "unseeded"])
def test_ten_turns_compute_little_of_what_they_send(serve, long_model, temperature):
    chat, sent, computed = [], 0, 0
    with serve(long_model) as server:
        for turn in range(10):
            chat.append(user(prose(turn, 100 if turn == 0 else 20)))
            reply = server.chat(chat, temperature=temperature, max_tokens=8)
            chat.append(assistant(reply.text))
            sent += reply.prompt_tokens
            computed += reply.prompt_tokens - reply.cached_tokens
    assert sent >= 5.5 * computed


def test_an_unseeded_chat_goes_on_past_evictions_without_starting_again(serve, model):
    chat = [user(prose(1, 400))]
    with serve(model) as server:
        earlier = server.chat(chat, temperature=1)
        for _ in range(3):
            chat += [assistant(earlier.text), user("And?")]
            later = server.chat(chat, temperature=1)
            assert later.evicted_slots > 0
            assert later.cached_tokens > earlier.prompt_tokens - 256
            earlier = later


def test_a_reply_says_what_was_evicted(serve, model):
    body = {"messages": [user(prose(1, 400))], "max_tokens": 3, "seed": 1, "stream": True}
    with serve(model) as server:
        assert server.chat("Hello").evicted_slots == 0
        evicted = Reply(server.ask(CHAT, body | {"stream": False}).json()).evicted_slots
        assert evicted == server.metric("evicted_slots_total") > 0
        for asks in (True, False):
            last = server.ask(CHAT, body | {"stream_options": {"include_usage": asks}}).events()[-1]
            assert last["usage"]["evicted_slots"] == evicted
        assert "usage" not in server.ask(CHAT, body | {"messages": [user("Hi")]}).events()[-1]


def test_room_for_one_conversation_comes_before_a_second_session(thimble, serve, long_model):
    def plan(*flags):
        return thimble.json("plan", long_model, "--serve", *flags)

    def active(budget, *flags):
        with serve(long_model, "--budget", budget, *flags) as server:
            return server.facts["active"]

    least, seen = plan()["minimum_bytes"], set()
    for budget in range(least, least + 4_000_000, 400_000):
        sessions = active(budget)
        assert sessions == 1 or plan("--budget", budget)["cache_tokens"] >= 2048
        seen.add(sessions)
    assert {1, 2} <= seen
    assert active(least + 800_000, "--active", 2) == 2


def test_choices_share_a_prompt_that_has_evicted_and_leave_one_session(serve, model):
    body = {"messages": [user(prose(1, 400))], "temperature": 1, "seed": 5, "max_tokens": 6}
    with serve(model) as server:
        answer = server.ask(CHAT, body | {"n": 4}).json()
        assert server.metric("cached_tokens_total") == 3 * (answer["usage"]["prompt_tokens"] - 1)
        assert server.metric("stored_sessions") == 1
        for number, choice in enumerate(answer["choices"]):
            alone = server.chat(**body | {"seed": 5 + number, "prompt_cache_key": str(number)})
            assert (alone.text, alone.evicted_slots > 0) == (choice["message"]["content"], True)


def test_a_long_system_prompt_is_computed_once_whether_or_not_it_can_be_pinned(serve, long_model):
    with serve(long_model) as server:
        for words, pinned in ((1150, True), (1750, False)):
            rules, shared = system(prose(words, words)), server.metric("shared_prefixes")
            first = server.chat([rules, user("Who?")], max_tokens=1)
            assert first.prompt_tokens > 4096
            assert server.metric("shared_prefixes") - shared == pinned
            second = server.chat([rules, user("Where?")], max_tokens=1)
            assert second.cached_tokens >= 0.95 * first.prompt_tokens
            assert second.evicted_slots == 0
            assert server.metric("sessions_copied_total") == (0 if pinned else 1)


def test_a_system_prompt_that_is_mostly_new_becomes_a_prefix_of_its_own(serve, long_model):
    start, rest = prose(1, 100), prose(2, 300)
    with serve(long_model) as server:
        for rules, prefixes, copies in [
            (start, 1, 0),
            (start + rest, 2, 0),
            (start + rest + "!", 2, 1),
        ]:
            server.chat([system(rules), user("Who?")])
            now = server.metrics()
            assert (now["shared_prefixes"], now["sessions_copied_total"]) == (prefixes, copies)


def test_a_system_prompt_whose_prefix_has_gone_is_taken_from_a_chat(serve, long_model):
    rules = system(prose(1, 200))
    with serve(long_model) as server:
        first = server.chat([rules, user("Who?")])
        for others in range(1, 99):
            server.chat([system(f"{others} rules."), user("Who?")], max_tokens=1)
            if server.metric("shared_prefixes") <= others:
                break
        assert server.chat([rules, user("Where?")]).cached_tokens > 0.8 * first.prompt_tokens
        assert server.metric("sessions_copied_total") == 1
