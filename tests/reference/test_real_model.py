"""SmolLM2-135M-Instruct against transformers, and the promises that need a real model."""

import os

import pytest
import torch
from measures import distance, mean_kl, reference_logits, thimble_logits
from transformers import AutoModelForCausalLM, AutoTokenizer

MIB = 2**20


@pytest.fixture(scope="module")
def ids(reference_tokenizer, prose):
    return reference_tokenizer(prose, add_special_tokens=False).input_ids


@pytest.fixture(scope="module")
def expected_logits(reference_model, ids):
    return reference_logits(reference_model, ids[:512])


@pytest.mark.parametrize("first", [0, 2000])
def test_fp32_matches(thimble, fp32_model, reference_model, ids, first):
    kl = distance(thimble, fp32_model, reference_model, ids[: first + 100], first)
    print(f"KL from position {first}: {kl:.7f}")
    assert kl < 0.0005


def test_int4_stays_close(thimble, int4_model, ids, expected_logits):
    logits = thimble_logits(thimble, int4_model, ids[:512], first=256)
    assert mean_kl(expected_logits[256:], logits) < 0.05
    assert int4_model.stat().st_size <= 76 * MIB


@pytest.mark.parametrize("system", [None, "Answer in one sentence."])
def test_a_chat_gets_the_same_greedy_reply(
    thimble, fp32_model, reference_model, reference_tokenizer, system
):
    question = "What is the capital of France?"
    turns = [{"role": "system", "content": system}] if system else []
    prompt = reference_tokenizer.apply_chat_template(
        [*turns, {"role": "user", "content": question}],
        add_generation_prompt=True,
        return_dict=True,
    ).input_ids
    generated = reference_model.generate(torch.tensor([prompt]), max_new_tokens=24, do_sample=False)
    expected = generated[0, len(prompt) :].tolist()
    if expected[-1] == reference_tokenizer.eos_token_id:
        expected.pop()

    flags = [
        "--temp",
        0,
        "-n",
        24,
        "--cache-type",
        "fp16",
        *(["--system", system] if system else []),
    ]
    reply = thimble.json("run", fp32_model, "-p", question, *flags)
    assert reply["prompt_tokens"] == len(prompt)
    assert reply["tokens"] == expected
    assert reply["text"] == reference_tokenizer.decode(expected)


def test_tiers_cost_little_while_nothing_is_evicted(thimble, fp32_model, prose):
    # Quantized activations would round a small change up to their own step, and hide the cache.
    flags = ["--tokens", 1024, "--from", 768, "--against", fp32_model]
    report = thimble.json("eval", fp32_model, "-f", "-", *flags, stdin=prose.encode())
    assert report["evicted_slots"] == 0
    assert 0 < report["kl"] < 0.001


def test_the_same_bits_while_evicting(thimble, int4_model, ids):
    flags = ["--cache", "4MiB", "--evict-ratio", 0.3, "--from", 280]
    expected = thimble.logits(int4_model, ids[:300], *flags)
    for variation in (["--kernels", "scalar"], ["--threads", 1], ["--threads", 3, "--batch", 37]):
        assert thimble.logits(int4_model, ids[:300], *flags, *variation) == expected, variation


def test_a_small_cache_recalls_what_a_window_forgets(thimble, int4_model, prose):
    def recall(*flags):
        command = ["eval", int4_model, "-f", "-", "--recall", "--tokens", 3000, "--cache", "6MiB"]
        return thimble.json(*command, *flags, stdin=prose.encode())

    ours, window = recall(), recall("--policy", "window")
    assert ours["recalled_unevicted"] >= 16
    assert ours["recalled"] >= 0.7 * ours["recalled_unevicted"] > 2 * window["recalled"]


def test_a_long_prompt_stays_under_100_mib(thimble, int4_model, prose):
    prompt = (prose + prose[:9000]).encode()
    reply = thimble.json("run", int4_model, "--budget", "88MiB", "-n", 16, stdin=prompt)
    assert reply["prompt_tokens"] > 8192  # Past the trained context.
    assert reply["evicted_slots"] > 0
    assert 0.9 * reply["arena_bytes"] < reply["peak_resident_bytes"] < 100 * MIB


def test_trained_granite_matches(thimble, prose, tmp_path):
    folder = os.environ.get("THIMBLE_TEST_GRANITE")
    if not folder:
        pytest.skip("THIMBLE_TEST_GRANITE does not name a copy of ibm-granite/granite-4.0-350m")
    path, text = tmp_path / "model.thm", prose[:1500]
    thimble("convert", folder, "-o", path, "--weights", "fp32")
    ids = AutoTokenizer.from_pretrained(folder)(text).input_ids
    assert thimble.tokenize(path, text) == ids
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()
    kl = distance(thimble, path, model, ids[:200])
    print(f"KL: {kl:.7f}")
    assert kl < 0.0005
