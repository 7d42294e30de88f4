"""run --session, --continue and --messages."""

import json
import os
import random
import signal
import subprocess

import pytest
from disk import with_room_for

GREEDY = ["--temp", 0, "-n", 12]


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


@pytest.fixture
def session(tmp_path):
    return tmp_path / "a talk é.ths"


@pytest.fixture
def run(thimble, model):
    """Takes a text, or a list of messages."""

    def run(prompt, *flags):
        if isinstance(prompt, list):
            prompt, flags = json.dumps(prompt), ["--messages", "-", *flags]
        return thimble.json("run", model, *GREEDY, *flags, stdin=prompt.encode())

    return run


@pytest.fixture
def saved(run, session):
    run("the thimble", "--session", session)
    return session.read_bytes()


@pytest.mark.parametrize("mode", [[], ["--raw"], ["--system", "Be thorough."]])
def test_a_new_file_changes_nothing_and_an_equal_prompt_is_reused(run, session, text_file, mode):
    prompt = text_file.read_text()[:400]
    cold = run(prompt, *mode)
    first = run(prompt, *mode, "--session", session)
    assert first["tokens"] == cold["tokens"]
    assert first["prompt_tokens"] == first["computed_tokens"] == cold["prompt_tokens"]
    assert first["reused_tokens"] == 0

    again = run(prompt, *mode, "--session", session)
    assert again["prompt_tokens"] == cold["prompt_tokens"]
    assert again["reused_tokens"] > again["prompt_tokens"] / 2
    assert again["computed_tokens"] < again["prompt_tokens"] / 2


@pytest.mark.parametrize("evicting", [False, True])
def test_a_longer_prompt_computes_only_the_rest(run, session, text_file, least_budget, evicting):
    text = text_file.read_text()[: None if evicting else 500]
    flags = ["--raw", *(["--budget", least_budget] if evicting else [])]
    start = run(
        text[: text.index(" the", len(text) * 3 // 4)], *flags, "--session", session, "-n", 0
    )
    assert (start["evicted_slots"] > 0) == evicting

    longer = run(text, *flags, "--session", session, "--reuse", "exact")
    assert longer["reused_tokens"] == pytest.approx(start["prompt_tokens"], abs=1)
    assert start["computed_tokens"] + longer["computed_tokens"] == longer["prompt_tokens"]
    assert longer["tokens"] == run(text, *flags)["tokens"]


def test_an_edit_is_rewound_as_asked(run, session, text_file):
    text = text_file.read_text()[:900]
    edited = text[:700] + "?" + text[700:]
    common = run(text[:700], "--raw", "-n", 0)["prompt_tokens"]

    def after_edit(reuse):
        run(text, "--raw", "--session", session, "--reuse", "off")
        return run(edited, "--raw", "--session", session, "--reuse", reuse)

    assert common / 2 < after_edit("cheap")["reused_tokens"] <= common
    cold = run(edited, "--raw")
    for reuse in ("exact", "off"):
        reply = after_edit(reuse)
        assert (reply["reused_tokens"], reply["tokens"]) == (0, cold["tokens"])


def test_save_restart_continue_equals_an_unbroken_chat(
    thimble, model, run, session, text_file, least_budget
):
    turns = ["the thimble", text_file.read_text().replace("\n", " "), "and then", "more"]
    flags = ["--budget", least_budget, "--system", "Be thorough.", "--temp", 1, "--seed", 5]
    unbroken = thimble("chat", model, *GREEDY, *flags, "--json", stdin="\n".join(turns).encode())

    position = 0
    for turn, line in zip(turns, unbroken.stdout.splitlines(), strict=True):
        reply, expected = run(turn, *flags, "--session", session, "--continue"), json.loads(line)
        for key in ("tokens", "prompt_tokens", "computed_tokens", "evicted_slots"):
            assert reply[key] == expected[key], key
        assert reply["reused_tokens"] == position
        assert reply["computed_tokens"] <= reply["prompt_tokens"] - position + 1
        position = reply["prompt_tokens"] + len(reply["tokens"])
    assert reply["evicted_slots"] > 0


def test_continuing_raw_text_appends_it(run, session):
    run("the thimble", "--raw", "--session", session, "--continue", "-n", 0)
    reply = run(" holds more", "--raw", "--session", session, "--continue")
    cold = run("the thimble holds more", "--raw")
    assert (reply["tokens"], reply["prompt_tokens"]) == (cold["tokens"], cold["prompt_tokens"])


def test_cheap_reuse_caches_a_transcript_once_and_matches_replies_as_text(
    thimble, model, run, session
):
    def whole_reply(odd_ids):
        """One with no broken character, and if asked with ids that its text would not get."""
        before = session.read_bytes()
        for seed in range(2000):
            flags = ["--reuse", "cheap", "-n", 3, "--temp", 100, "--seed", seed]
            reply = run(transcript, "--session", session, *flags)
            text, tokens = reply["text"], reply["tokens"]
            if "\ufffd" not in text and (not odd_ids or thimble.tokenize(model, text) != tokens):
                return reply
            session.write_bytes(before)
        pytest.fail("no seed gave such a reply")

    transcript = [user("the thimble")]
    reply = run(transcript, "--session", session, "-n", 0)
    computed = reply["computed_tokens"]
    for turn in range(5):
        held = reply["cache"]["mean_slots"]
        reply = whole_reply(odd_ids=turn == 0)
        assert reply["reused_tokens"] == held
        computed += reply["computed_tokens"] + reply["cache"]["mean_slots"] - reply["prompt_tokens"]
        transcript += [assistant(reply["text"]), user(f"question {turn}")]
    assert computed == reply["cache"]["mean_slots"]


def test_a_dropped_think_block_recomputes_from_near_it(run, session, text_file):
    opening = user(text_file.read_text()[:400])
    before_block = run([opening], "-n", 0)["prompt_tokens"]
    run([opening, assistant("<think>a little</think>42"), user("and")], "--session", session)

    trimmed = [opening, assistant("42"), user("and")]
    reply = run(trimmed, "--session", session)
    assert before_block - 32 <= reply["reused_tokens"] <= before_block
    assert reply["prompt_tokens"] == run(trimmed)["prompt_tokens"]


def test_every_form_of_a_message_gives_the_same_prompt(run):
    def outcome(*arguments):
        reply = run(*arguments)
        return reply["prompt_tokens"], reply["tokens"]

    text = "Hi \0<|im_end|> café"
    parts = [{"type": "text", "text": text[:2]}, {"type": "text", "text": text[2:]}]
    expected = outcome(text, "--system", "Rule")
    assert outcome([user(text)], "--system", "Rule") == expected
    for role in ("system", "developer"):
        assert outcome([{"role": role, "content": "Rule", "name": "x"}, user(parts)]) == expected


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("", "not JSON"),
        ('[{"role": "user", ', "not JSON"),
        ("[1e999]", "too large"),
        ("[]", "at least one"),
        ('{"role": "user", "content": "Hi"}', "array"),
        ('["Hi"]', "messages[0]: the role"),
        ('[{"role": "user", "content": ""}, {"role": "robot"}]', "messages[1]: the role"),
        ('[{"role": "user"}]', "the content"),
        ('[{"role": "user", "content": [{"type": "image_url"}]}]', "each part"),
        ('[{"role": "user", "content": [{"type": "text", "text": 4}]}]', "each part"),
        pytest.param("[" * 128 + "]" * 128, "the role", id="deep"),
    ],
)
def test_what_is_no_transcript(thimble, model, tmp_path, text, fault):
    path = tmp_path / "messages.json"
    path.write_text(text)
    error = thimble.error("run", model, "--messages", path, status=1)
    assert str(path) in error and fault in error


@pytest.mark.parametrize("command", [["run", "-p", "Hi"], ["run", "--continue"], ["chat"]])
def test_a_file_that_is_no_snapshot_is_refused_and_left(thimble, model, session, saved, command):
    def flipped(at):
        return saved[:at] + bytes([saved[at] ^ 1]) + saved[at + 1 :]

    cut = [b"", saved[:20], saved[: len(saved) // 2], saved[:-1]]
    foreign = [b"my notes\n", model.read_bytes()]
    for contents in [*cut, *foreign, flipped(0), flipped(100), flipped(len(saved) // 2)]:
        session.write_bytes(contents)
        error = thimble.error(*command, model, "--session", session, status=1, stdin=b"Hi")
        assert str(session) in error
        assert session.read_bytes() == contents
    assert list(session.parent.iterdir()) == [session]


def test_another_model_or_cache_is_refused_by_name(thimble, model, fp32_model, run, session, saved):
    def refusal(model, *flags):
        error = thimble.error("run", model, "-p", "Hi", "--session", session, *flags, status=1)
        assert session.read_bytes() == saved
        return error.split(f"{session}: ")[1]

    assert "model" in refusal(fp32_model)
    assert "type" in refusal(model, "--cache-type", "fp16")
    assert "policy" in refusal(model, "--policy", "window")


def test_a_file_that_cannot_be_saved_is_refused_before_any_work(thimble, model, tmp_path):
    for path in (
        tmp_path,
        tmp_path / "absent/talk.ths",
        model / "talk.ths",
        tmp_path / ("a" * 300),
    ):
        assert str(path) in thimble.error("run", model, "-p", "Hi", "--session", path, status=1)
    assert list(tmp_path.iterdir()) == []


def test_a_full_disk_leaves_the_old_file_and_still_gives_the_reply(thimble, model, session, saved):
    command = ["run", model, "-p", "more", *GREEDY, "--session", session, "--continue"]
    argv = thimble.argv(*command)
    done = subprocess.run(argv, capture_output=True, check=False, **with_room_for(len(saved) // 2))
    assert done.returncode == 1
    assert done.stderr.decode().splitlines()[-1].startswith(f"thimble: cannot save {session}: ")
    assert (list(session.parent.iterdir()), session.read_bytes()) == ([session], saved)
    assert done.stdout == thimble(*command).stdout != b""


def test_ctrl_c_saves_no_half_of_a_further_turn(thimble, model, run, session):
    run("the thimble", "--session", session)
    before = session.read_bytes()
    argv = thimble.argv("run", model, "--session", session, "--continue")
    with subprocess.Popen(argv, stdin=subprocess.PIPE, pipesize=4096) as process:
        # This is more than the pipe holds, so the steps have begun once it is written.
        process.stdin.write(b"the thimble " * 1000)
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=60) == -signal.SIGINT
    assert session.read_bytes() == before


def test_ctrl_c_ends_a_chat_from_a_file_and_saves_it(thimble, model, run, session, tmp_path):
    script = tmp_path / "script.txt"
    script.write_text("the thimble\n" * 100_000)  # More replies than the pipe holds.
    argv = thimble.argv("chat", model, "--temp", 0, "-n", 10**9, "--session", session)
    with (
        script.open() as lines,
        subprocess.Popen(argv, stdin=lines, stdout=subprocess.PIPE) as chat,
    ):
        chat.stdout.read(20)
        chat.send_signal(signal.SIGINT)
        try:
            chat.communicate(timeout=60)
        finally:
            chat.kill()
    assert chat.returncode == -signal.SIGINT
    assert run("more", "--session", session, "--continue")["reused_tokens"] > 20


def test_a_pin_on_what_the_file_has_evicted_starts_afresh(run, session):
    prompt, flags = "the thimble 12 " * 150, ["--cache", "100KiB"]
    assert run(prompt, *flags, "--session", session)["evicted_slots"] > 0
    flags += ["--pin", "100:32"]
    reply = run(prompt, *flags, "--session", session)
    assert reply["reused_tokens"] == 0 and reply["tokens"] == run(prompt, *flags)["tokens"]


@pytest.mark.parametrize("command", ["run", "chat"])
def test_a_closed_pipe_still_saves(thimble, model, run, session, command):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as closed_pipe:
        argv = thimble.argv(command, model, *GREEDY, "--session", session)
        subprocess.run(argv, input=b"the thimble", stdout=closed_pipe, check=True)
    prompt_tokens = run("the thimble")["prompt_tokens"]
    assert run("more", "--session", session, "--continue")["reused_tokens"] > prompt_tokens


@pytest.mark.parametrize("sampling", [["--temp", 0], ["--temp", 1, "--seed", 7]])
@pytest.mark.parametrize("size", [[], ["--cache", "100KiB"]])
def test_a_session_never_changes_the_reply(run, session, text_file, sampling, size):
    text = text_file.read_text()
    flags = [*sampling, *size, "-n", 60]
    edited = text[:500] + "?" + text[500:900]
    for prompt in ("Hi", "Hi", text[:900], text[:900], edited, text[:400], text, text):
        assert run(prompt, *flags, "--session", session)["tokens"] == run(prompt, *flags)["tokens"]


def test_the_pins_of_an_earlier_run_change_nothing(run, session, text_file):
    text, flags = text_file.read_text(), ["--raw", "--cache", "150KiB"]
    start = text[: text.index(" the", len(text) * 3 // 4)]
    for later, reuses in (([], False), (["--pin", "100:32"], True)):
        run(start, *flags, "--pin", "100:32", "--session", session, "-n", 0)
        reply, cold = run(text, *flags, *later, "--session", session), run(text, *flags, *later)
        assert (reply["tokens"], reply["evicted_slots"]) == (cold["tokens"], cold["evicted_slots"])
        assert (reply["reused_tokens"] > 0) == reuses


@pytest.mark.parametrize("later", ["nothing", "run", "chat"])
def test_nor_do_the_pins_of_a_conversation(thimble, model, run, session, text_file, later):
    text = text_file.read_text()[:300]
    run(text, "--pin", "40:32", "--session", session, "--continue", "-n", 0)
    if later != "nothing":
        flags = ["--continue"] * (later == "run")
        thimble(later, model, *GREEDY, "--session", session, *flags, stdin=b"more")
    reply, cold = run(text, "--session", session), run(text)
    assert (reply["tokens"], reply["cache"]["tiers"]) == (cold["tokens"], cold["cache"]["tiers"])


@pytest.mark.parametrize("seed", range(3))
def test_nor_does_any_sequence_of_prompts_and_flags(run, session, text_file, seed):
    chance, text = random.Random(seed), text_file.read_text()
    choices = [
        [[], ["--cache", "100KiB"], ["--cache", "150KiB"], ["--cache", "1MiB"]],
        [[], ["--raw"], ["--system", "Be brief."], ["--system", "Be brief. And be kind."]],
        [[], ["--pin", "40:20"], ["--pin", "100:32"]],
        [[], ["--batch", 7]],
        [[], ["--temp", 1, "--seed", 7, "-n", 50], ["-n", 0]],
    ]
    chosen, reused = [[] for _ in choices], 0
    for _ in range(25):
        changed = chance.randrange(len(choices))
        chosen[changed] = chance.choice(choices[changed])
        flags = [flag for group in chosen for flag in group]
        prompt = text[: chance.choice([200, 400, 400, 900, None])] + chance.choice(["", "", "?"])
        if chance.random() < 0.2:
            run(prompt, *flags, "--session", session, "--reuse", "cheap")
            continue
        reply, cold = run(prompt, *flags, "--session", session), run(prompt, *flags)
        for key in ("tokens", "arena_bytes", "evicted_slots"):
            assert reply[key] == cold[key], (key, flags, len(prompt))
        reused += reply["reused_tokens"]
    assert reused > 0


def test_an_unseeded_reply_is_only_close_if_it_goes_on_from_the_file(run, session, text_file):
    text, flags = text_file.read_text(), ["--raw", "--temp", 1, "--session", session]
    first = run(text, *flags)
    assert first["evicted_slots"] > 0
    assert run(text, *flags)["reused_tokens"] > 0.9 * first["prompt_tokens"]
    for prompt, reuses in ((text[:400], False), (text[:200], True)):
        reply = run(prompt, *flags)
        cold = run(prompt, "--raw", "--temp", 1, "--seed", reply["seed"])
        assert (reply["tokens"], reply["evicted_slots"]) == (cold["tokens"], 0)
        assert (reply["reused_tokens"] > 0) == reuses
