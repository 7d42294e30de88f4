"""What parking, rewinding, restarting and damage do to the real model."""

import json
import shutil
from pathlib import Path

import pytest
from damage import check_refusals


@pytest.fixture
def divergence(thimble, fp32_model, prose):
    # Quantized activations would round a small change up to their own step, and hide the cache.
    def divergence(first, *flags):
        command = ["eval", fp32_model, "-f", "-", "--from", first, "--tokens", first + 96]
        return thimble.json(*command, *flags, stdin=prose.encode())["kl"]

    return divergence


@pytest.mark.parametrize(("tokens", "cache_type"), [(64, "tiered"), (512, "tiered"), (256, "fp16")])
def test_precision_parking_costs_little(divergence, tokens, cache_type):
    assert 0 < divergence(tokens, "--park", "precision", "--cache-type", cache_type) < 0.005


def test_a_cheap_rewind_costs_little(divergence):
    assert 0 < divergence(384, "--rewind", 200) < 0.005


def test_save_restart_continue_equals_an_unbroken_chat(thimble, int4_model, prose, tmp_path):
    turns = [" ".join(prose.split()[:500]), "What is this text?", "Who wrote it?"]
    flags = ["--cache", "4MiB", "--temp", 0.8, "--seed", 1, "-n", 24]
    unbroken = thimble("chat", int4_model, *flags, "--json", stdin="\n".join(turns).encode())
    for turn, line in zip(turns, unbroken.stdout.splitlines(), strict=True):
        session = ["--session", tmp_path / "talk.ths", "--continue"]
        reply = thimble.json("run", int4_model, *flags, *session, "-p", turn)
        assert reply["tokens"] == json.loads(line)["tokens"]
    assert reply["evicted_slots"] > 0
    assert reply["computed_tokens"] < 20 and reply["reused_tokens"] > 500


def test_a_resent_transcript_gives_the_reply_of_a_cold_run(thimble, int4_model, tmp_path):
    def run(*flags):
        command = ["run", int4_model, "--messages", "-", "--temp", 0, "-n", 24, *flags]
        return thimble.json(*command, stdin=json.dumps(transcript).encode())

    transcript = [{"role": "user", "content": "What is the capital of France?"}]
    first = run("--session", tmp_path / "talk.ths")
    transcript.append({"role": "assistant", "content": first["text"]})
    transcript.append({"role": "user", "content": "And of Italy?"})
    second, cold = run("--session", tmp_path / "talk.ths"), run()
    assert (second["tokens"], second["prompt_tokens"]) == (cold["tokens"], cold["prompt_tokens"])
    assert second["reused_tokens"] >= first["prompt_tokens"] + len(first["tokens"]) - 1


def test_damage_is_refused(thimble, int4_model, prose, tmp_path):
    model, session = Path(shutil.copy(int4_model, tmp_path)), tmp_path / "talk.ths"
    command = ["run", model, "-p", prose[:1500], "-n", 1, "--session", session]
    thimble(*command)
    for path in (model, session):
        check_refusals(thimble, path, command, samples=40)
