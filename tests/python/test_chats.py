"""Replies, options, errors and saved sessions, against the command."""

import json
import logging
import shutil

import pytest
import thimble

SHORT = {"temperature": 0, "max_tokens": 12}
FLAGS = ["--temp", 0, "-n", 12]


def test_the_one_line_answers_as_the_command_does(command, path):
    reply = thimble.Model(path, budget="88MiB").chat().send("café?", temperature=0, max_tokens=24)
    theirs = command.json("run", path, "--budget", "88MiB", "-p", "café?", "--temp", 0, "-n", 24)
    assert reply.text
    for key in ("text", "tokens", "finish", "prompt_tokens", "drafted_tokens"):
        assert getattr(reply, key) == theirs[key]


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({}, []),
        ({"top_k": None, "special": False}, []),
        ({"temperature": 2, "top_k": 3}, ["--temp", 2, "--top-k", 3]),
        ({"temperature": 2, "top_p": 0.3, "min_p": 0}, ["--temp", 2, "--top-p", 0.3, "--min-p", 0]),
        ({"repeat_penalty": 9}, ["--repeat-penalty", 9]),
        ({"presence_penalty": -2}, ["--presence-penalty", -2]),
        ({"frequency_penalty": -2}, ["--frequency-penalty", -2]),
        ({"logit_bias": {100: 100}}, ["--logit-bias", "100+100"]),
        (
            {"logit_bias": {100: 100}, "stop": ["--x", "aaa"]},
            ["--logit-bias=100+100", "--stop=aaa"],
        ),
    ],
)
def test_sampling_and_its_defaults_are_the_commands(command, path, model, options, flags):
    reply = model.chat().send("hello", seed=7, max_tokens=40, **options)
    theirs = command.json("run", path, "-p", "hello", "--seed", 7, "-n", 40, *flags)
    assert (reply.tokens, reply.finish) == (theirs["tokens"], theirs["finish"])


def test_a_reply_is_the_commands_through_eviction(command, path):
    budget, text = thimble.plan(path).minimum_bytes + 100_000, "the thimble holds a little " * 400
    model = thimble.Model(path, budget=budget, schema_bytes=0)
    reply = model.chat().send(text, **SHORT)
    theirs = command.json("run", path, "--budget", budget, "-p", text, *FLAGS)
    assert reply.evicted_slots > 0
    assert (reply.tokens, model.arena_bytes) == (theirs["tokens"], theirs["arena_bytes"])


def test_a_chats_options_last_and_none_leaves_them(model):
    free = model.chat(temperature=0, max_tokens=12)
    whole = free.send("one", max_tokens=None)
    assert len(whole.tokens) == 12
    stop = next(letter for letter in whole.text if letter.isalnum())
    stopping = model.chat(temperature=0, max_tokens=12, stop=iter([stop]))
    assert stopping.send("one").finish == "stop_string"


def test_a_chat_loads_once_its_models_file_has_gone(path, tmp_path):
    copy, saved = tmp_path / "copy.thm", tmp_path / "talk.ths"
    copy.write_bytes(path.read_bytes())
    model = thimble.Model(copy, threads=1)
    copy.unlink()
    first, second = model.chat(**SHORT), model.chat(**SHORT)
    first.send("one")
    first.save(saved)
    second.load(saved)
    assert second.send("two").tokens == first.send("two").tokens


def test_turns_and_streams_are_the_commands(command, path, model):
    lines = command("chat", path, "--json", "--system", "Be brief.", *FLAGS, stdin=b"one\ntwo\n")
    first, second = map(json.loads, lines.stdout.splitlines())
    chat = model.chat("Be brief.", temperature=0, max_tokens=99)
    assert chat.send("one", max_tokens=12).tokens == first["tokens"]
    stream = chat.stream("two", max_tokens=12)
    pieces = list(stream)
    assert len(pieces) > 1
    assert "".join(pieces) == stream.reply().text == second["text"]
    assert list(stream) == []


def test_messages_raw_text_and_tokens_are_the_commands(command, path, model, tmp_path):
    messages = [{"role": role, "content": role} for role in ("user", "assistant", "user")]
    (tmp_path / "chat.json").write_text(json.dumps(messages))
    theirs = command.json("run", path, "--messages", tmp_path / "chat.json", *FLAGS)
    assert model.chat().send(messages, **SHORT).tokens == theirs["tokens"]
    theirs = command.json("run", path, "--raw", "-p", "Once", *FLAGS)
    assert model.complete("Once", **SHORT).tokens == theirs["tokens"]
    assert model.tokenize("a\0<|im_end|>é") == command.tokenize(path, "a\0<|im_end|>é")


def test_reasoning_is_kept_apart(scripted):
    stream = scripted.chat().stream("hi", temperature=0)
    reasoning, text = map("".join, zip(*stream.deltas(), strict=True))
    assert (reasoning, text) == (stream.reply().reasoning, stream.reply().text) == ("hm", "ok")


def test_chats_that_take_turns_go_on_exactly(model):
    def alone(words):
        chat = model.chat(**SHORT)
        return [chat.send(word).tokens for word in words]

    one, other = model.chat(**SHORT), model.chat(**SHORT)
    streams = [chat.stream(word) for word in "abc" for chat in (one, other)[: 1 + (word != "b")]]
    tokens = [stream.reply().tokens for stream in streams]
    assert [tokens[0], tokens[2], tokens[3]] == alone("abc")
    assert [tokens[1], tokens[4]] == alone("ac")


def test_undo_and_reset(model):
    chat = model.chat("Be brief.", **SHORT)
    first, position = chat.send("one"), chat.position
    second = chat.send("two")
    chat.undo()
    assert chat.position == position
    assert chat.send("two").tokens == second.tokens
    chat.reset()
    with pytest.raises(thimble.UsageError, match="no turn"):
        chat.undo()
    assert chat.send("one").tokens == first.tokens


def test_a_saved_chat_goes_on_here_and_in_the_command(command, path, model, tmp_path):
    chat, later, file = model.chat(**SHORT), model.chat(**SHORT), tmp_path / "talk.ths"
    chat.send("one")
    chat.save(file)
    later.load(file)
    second = chat.send("two").tokens
    assert later.send("two").tokens == second
    theirs = command.json("run", path, "--session", file, "--continue", "-p", "two", *FLAGS)
    assert theirs["tokens"] == second
    later.load(file)
    assert later.send("three").tokens == chat.send("three").tokens


def test_none_leaves_a_default_and_is_no_path(model):
    chat = model.chat(tools=None, parallel_calls=None, **SHORT)
    reply = chat.send("one", images=None, tiles=None, tool_choice=None, lenient_schema=None)
    assert reply.tokens == model.chat(**SHORT).send("one").tokens
    with pytest.raises(TypeError):
        chat.save(None)


def test_a_bad_file_costs_nothing(model, tmp_path):
    chat, notes = model.chat(**SHORT), tmp_path / "notes.txt"
    notes.write_text("precious")
    chat.send("one")
    position = chat.position
    for use, file in [(chat.load, notes), (chat.save, notes), (chat.load, tmp_path / "absent")]:
        with pytest.raises(thimble.Error, match=file.name):
            use(file)
    assert (chat.position, notes.read_text()) == (position, "precious")


def test_a_note_is_logged(path, model, tmp_path, caplog):
    chat = model.chat(**SHORT)
    chat.send("the thimble holds a little " * 200)
    chat.save(tmp_path / "talk.ths")
    with caplog.at_level(logging.WARNING, "thimble"):
        least = thimble.Model(path, budget=thimble.plan(path).minimum_bytes)
        least.chat().load(tmp_path / "talk.ths")
    assert "so loading it evicted" in caplog.text


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"budget": 1000}, thimble.BudgetError, "raise budget or cache"),
        ({"budget": "lots"}, thimble.UsageError, "^budget: "),
        ({"budget": "9MiB", "cache": "1MiB"}, thimble.UsageError, "excludes (cache|budget)$"),
        ({"threads": -1}, thimble.UsageError, "^threads: "),
        ({"schema_bytes": "1GiB"}, thimble.UsageError, "^schema_bytes: the most"),
        ({"watch": True}, thimble.Error, "takes only text"),
        ({"draft": "absent.thm"}, thimble.Error, "^draft: .*absent.thm"),
        ({"n_ctx": 512}, TypeError, "no option 'n_ctx'"),
        ({"kernels": "a\0b"}, ValueError, "null"),
    ],
)
def test_a_bad_option_is_named(path, options, error, words):
    with pytest.raises(error, match=words):
        thimble.Model(path, **options)


@pytest.mark.parametrize(
    ("prompt", "options", "error", "words"),
    [
        ("a", {"temperature": -1}, thimble.UsageError, "^temperature: "),
        ("a", {"temperature": float("nan")}, thimble.UsageError, "^temperature: "),
        ("a", {"max_tokens": 1.5}, thimble.UsageError, "^max_tokens: "),
        ("a", {"stop": ""}, thimble.UsageError, "^stop: .*empty"),
        ("a", {"stop": "x" * 9999}, thimble.UsageError, "stop string"),
        ("a", {"logit_bias": {10**6: 1}}, thimble.UsageError, "vocabulary"),
        ("a", {"temp": 0}, TypeError, "no option 'temp'"),
        ("a", {"images": [b"junk"]}, thimble.Error, "the picture"),
        ("a", {"tool_choice": "required"}, thimble.Error, "no tools"),
        ("", {}, thimble.UsageError, "empty"),
        ("\ud800", {}, UnicodeError, "surrogate"),
        (5, {}, TypeError, "not int"),
        ([], {}, thimble.Error, "at least one"),
        ([{"role": "king", "content": "a"}], {}, thimble.Error, r"messages\[0\]: the role"),
    ],
)
def test_a_refused_prompt_leaves_the_chat_as_it_was(model, prompt, options, error, words):
    chat, twin = model.chat(**SHORT), model.chat(**SHORT)
    for word in ("one", "two"):
        with pytest.raises(error, match=words):
            chat.send(prompt, **options)
        assert chat.send(word).tokens == twin.send(word).tokens


def test_a_hub_name_without_its_prefix_gets_the_hint():
    with pytest.raises(thimble.Error, match=r"write hf:owner/tiny$"):
        thimble.Model("owner/tiny")


def test_a_model_outlives_its_file(path, model, tmp_path):
    copy = shutil.copy(path, tmp_path / "copy.thm")
    loaded = thimble.Model(copy)
    copy.write_bytes(b"")
    assert loaded.chat().send("a", **SHORT).tokens == model.chat().send("a", **SHORT).tokens
    with pytest.raises(thimble.Error, match=r"copy\.thm"):
        thimble.Model(copy)
