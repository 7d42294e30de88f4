"""Every flag, choice, JSON key, route and metric in surface.txt is still there.

A new one must be listed too, which THIMBLE_TEST_RECORD=1 does. No line is ever taken out."""

import json
import os
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from PIL import Image
from serving import CHAT, RESPONSES, TEXT, user

HERE = Path(__file__).resolve().parent
SURFACE = HERE / "surface.txt"
RUNS = {
    "run": "run llama.thm -p Hi -n 3 --seed 1",
    "chat": "chat llama.thm -n 3 --seed 1",
    "watch": "watch vision.thm frames --ask Who -n 2 --seed 1 --dump logits --stats",
    "watch geometry": "watch geometry.thm frames --stats",
    "follow": "follow llama.thm text.txt --once --ask Who -n 2 --seed 1 --when Is --echo --stats"
    " --threshold 0.000001",
    "plan": "plan llama.thm --check limits.txt --workload text.txt",
    "info": "info vision.thm",
    "tokenize": "tokenize llama.thm -p Hi",
    "eval": "eval llama.thm -f text.txt --against windowed.thm --report-every 99",
    "eval --image": "eval vision.thm --image frames/0.png -p What -n 2 --against vision.thm",
    "eval --park": "eval llama.thm -f text.txt --from 99 --park hybrid",
    "eval --rewind": "eval llama.thm -f text.txt --from 99 --rewind 40",
    "eval --recall": "eval windowed.thm -f text.txt --recall --facts 2",
    "bench": "bench llama.thm -p 8 -n 2 --repeat 1 --profile",
    "bench --schema": "bench llama.thm --schema schema.json -n 4 --repeat 1",
    "bench --prompts": "bench llama.thm --prompts prompts.jsonl -n 4 --draft lookup",
    "bench --store": "bench llama.thm --store --depth 100 -n 2 --repeat 1",
    "eval --show-stream": "eval windowed.thm -f text.txt --recall --facts 2 --show-stream",
    "selfcheck": "selfcheck --kernels scalar",
    "convert": "convert checkpoint -o new.thm --calibration none",
    "models --add": "models --add checkpoint",
    "models": "models",
    "models --remove": "models --remove checkpoint",
}


# Each is given a name that it does not know, and lists those that it does.
CHOICES = [
    "run llama.thm --paging",
    "run llama.thm --cache-type",
    "run llama.thm --policy",
    "run llama.thm --reuse",
    "watch vision.thm frames --mode",
    "watch geometry.thm frames --compute",
    "eval llama.thm --park",
    "serve llama.thm --park",
]


# Each is refused with status 2 if it is not known, and otherwise for want of the checkpoint.
CONVERT_CHOICES = {
    "--weights": "int4 int4-fine int4:32 int4:64 int4:128 int8 fp16 fp32",
    "--encoder-weights": "int4 int8 fp16 fp32",
    "--group": "32 64 128",
    "--chat-format": "chatml llama3 zephyr llama2 mistral smolvlm none",
}


def keys_of(value, path=""):
    """The path and type of each value. One that is null here may have any type."""
    if isinstance(value, dict):
        return {key for name, item in value.items() for key in keys_of(item, f"{path}.{name}")}
    if isinstance(value, list):
        return {path + "[]"}.union(*(keys_of(item, path + "[]") for item in value))
    kind = {bool: " boolean", str: " string", int: " number", float: " number"}.get(type(value), "")
    return {path + kind}


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(HERE / "files", tmp_path / "files"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    Path("frames").mkdir()
    for number in range(2):
        Image.frombytes("L", (9, 9), random.Random(number).randbytes(81)).save(
            f"frames/{number}.png"
        )
    Path("text.txt").write_text("The thimble holds a little. " * 12)
    Path("limits.txt").write_text("arena 1GiB\npeak_resident 8GiB")
    Path("prompts.jsonl").write_text('{"prompt": "Hi", "kind": "chat"}')
    Path("schema.json").write_text('{"minLength": 9}')
    subprocess.run([os.environ["THIMBLE_MAKE_TINY_CHECKPOINT"], "checkpoint"], check=True)


def command_surface(thimble):
    for command in {"serve", *(label.split()[0] for label in RUNS)}:
        for names in re.findall(r"^  (-[-\w,]+)", thimble(command, "--help").stdout.decode(), re.M):
            yield from (f"{command}: {flag}" for flag in names.split(","))
    for words in map(str.split, CHOICES):
        names = thimble.error(*words, "?", status=2).partition("choose from ")[2].strip()
        yield from (f"{words[0]}: {words[-1]} {name}" for name in names.split(", "))
    for flag, names in CONVERT_CHOICES.items():
        for name in names.split():
            assert "nowhere" in thimble.error("convert", "nowhere", "-o", "x", flag, name, status=1)
            yield f"convert: {flag} {name}"
    yield f"--version: {thimble('--version').stdout.decode().split()[0]}"
    for label, words in RUNS.items():
        for line in thimble(
            *words.split(), "--json", stdin=b"Hi\n" * (label == "chat")
        ).stdout.splitlines():
            yield from (f"{label}: {key}" for key in keys_of(json.loads(line)))


def server_surface(server):
    yield from (f"serve: {key}" for key in keys_of(server.facts))
    for path, body in {CHAT: {"messages": [user("Hi")]}, TEXT: {"prompt": "Hi"}}.items():
        body = {"max_tokens": 3, "temperature": 0, **body}
        streamed = {"stream": True, "stream_options": {"include_usage": True}, **body}
        yield from (f"POST {path}: {key}" for key in keys_of(server.ask(path, body).json()))
        yield from (
            f"POST {path}: events{key}" for key in keys_of(server.ask(path, streamed).events())
        )
    scored = {"max_tokens": 3, "temperature": 0, "logprobs": True, "top_logprobs": 1}
    for path, body in {CHAT: {"messages": [user("Hi")]}, RESPONSES: {"input": "Hi"}}.items():
        yield from (
            f"POST {path}: {key}" for key in keys_of(server.ask(path, scored | body).json())
        )
    for path in ["/health", "/status", "/v1/models", "/v1/models/any"]:
        yield from (f"GET {path}: {key}" for key in keys_of(server.ask(path).json()))
    for answer in (server.ask(CHAT, {"messages": []}), server.ask("/nowhere")):
        yield from (f"status {answer.status}: {key}" for key in keys_of(json.loads(answer.body)))
    metrics = re.findall(r"^# TYPE (.+)", server.ask("/metrics").body.decode(), re.M)
    yield from (f"GET /metrics: {metric}" for metric in metrics)


def test_nothing_has_gone_and_all_is_listed(thimble, serve, files):
    with serve("llama.thm") as server:
        today = {*server_surface(server), *command_surface(thimble)}
    frozen = set(SURFACE.read_text().splitlines())
    untyped = {re.sub(r" (boolean|string|number)$", "", line) for line in today}
    assert sorted(frozen - today - untyped) == []
    if os.environ.get("THIMBLE_TEST_RECORD"):
        SURFACE.write_text("".join(line + "\n" for line in sorted(frozen | today)))
    else:
        assert sorted(today - frozen) == []


# Each has its model, the flags that saved it, and the tokens and evictions that expected.txt gives.
CONVERSATIONS = {
    "folded.ths": ("llama.thm", "", "--budget 255000", 625, 998),
    "fp16.ths": ("llama.thm", "--cache-type fp16 --policy max", "--cache 29056", 625, 998),
    "windowed.ths": ("windowed.thm", "--evict-ratio 0.25", "--cache 70000", 625, 1673),
    "picture.ths": ("vision.thm", "", "--cache 43584", 224, 0),
}


@pytest.mark.parametrize("sized", [False, True])
@pytest.mark.parametrize("name", CONVERSATIONS)
def test_a_session_of_release_1_opens_whole_and_is_no_cache(thimble, files, name, sized):
    model, flags, size, tokens, evicted = CONVERSATIONS[name]
    command = [model, "--session", name, *flags.split(), *size.split() * sized]
    before = Path(name).read_bytes()
    thimble("run", *command, "-p", "Two and two?", "-n", 2)
    said = thimble("chat", *command, stdin=b"/memory").stderr
    assert f"Loaded {tokens} tokens" in said and f" {evicted} slots evicted" in said
    assert Path(name).read_bytes() == before
    reply = thimble.json("run", *command, "-p", "And then?", "-n", 2, "--continue")
    assert reply["reused_tokens"] == tokens


@pytest.mark.parametrize("size", [[], ["--cache", 32832]])
def test_so_does_a_stream_of_frames(thimble, files, size):
    done = thimble("watch", "vision.thm", "frames", "--session", "frames.ths", "--window", 5, *size)
    assert "after the 9 frames" in done.stderr and "loading it evicted" not in done.stderr
