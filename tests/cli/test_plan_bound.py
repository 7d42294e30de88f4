"""What `plan` tells a newcomer: a bound before any weights are downloaded, and budgets to try."""

import json
import os
import re
import signal
import struct
import subprocess

import pytest
from mock_hub import WEIGHTS
from tiny_gguf import gguf_parts

NAME = "hf:owner/tiny"
FAMILIES = ["llama", "smollm3", "lfm2", "lfm3", "gemma3", "qwen3_5", "gemma4"]


def assert_bounds(thimble, source, model, *flags, looseness=1.5):
    bound, real = (thimble.json("plan", name, *flags) for name in (source, model))
    assert bound["upper_bound"] and not real["upper_bound"]
    assert sum(bound["parts"].values()) == bound["arena_bytes"]
    assert real["minimum_bytes"] <= bound["minimum_bytes"] <= real["minimum_bytes"] * 1.1, flags
    assert real["arena_bytes"] <= bound["arena_bytes"] <= real["arena_bytes"] * looseness, flags
    return bound


def split_safetensors(data):
    end = 8 + struct.unpack_from("<Q", data)[0]
    return json.loads(data[8:end]), data[end:]


@pytest.mark.parametrize("kind", [*(f"family={name}" for name in FAMILIES), "vision", "stream3r"])
def test_no_conversion_needs_more(thimble, hub, tmp_path, kind):
    folder = tmp_path / "tiny"
    subprocess.run([os.environ["THIMBLE_MAKE_TINY_CHECKPOINT"], folder, f"--{kind}"], check=True)
    hub.offer(folder)
    thimble("convert", folder, "-o", hub.output)

    usual = assert_bounds(thimble, NAME, hub.output)
    assert hub.storage.sent_bytes == len(hub.files[WEIGHTS]) - len(
        split_safetensors(hub.files[WEIGHTS])[1]
    )
    assert not hub.cache.exists()
    between = (usual["minimum_bytes"] + usual["arena_bytes"]) // 2
    assert assert_bounds(thimble, NAME, hub.output, "--budget", between)["arena_bytes"] <= between
    assert_bounds(thimble, NAME, hub.output, "--in-place", "--cache", usual["cache_bytes"] * 2 // 3)
    if kind == "vision":
        assert_bounds(thimble, NAME, hub.output, "--watch")
    elif kind != "stream3r":
        # A store counts its values as INT4, beside which FP16 keys weigh more.
        assert_bounds(thimble, NAME, hub.output, "--serve", looseness=5 / 3)


def test_the_worst_that_weights_can_do(thimble, hub, tmp_path):
    """Huge keys stay in FP16, and a head that differs from the embedding unties them."""
    header, data = split_safetensors(hub.files[WEIGHTS])
    data = bytearray(data)
    for name, entry in header.items():
        if "k_proj" in name or "q_proj" in name:
            first, end = entry["data_offsets"]
            values = struct.unpack(f"<{(end - first) // 4}f", data[first:end])
            data[first:end] = struct.pack(f"<{len(values)}f", *(30 * one for one in values))
    embedding = header["model.embed_tokens.weight"]
    first, end = embedding["data_offsets"]
    header["lm_head.weight"] = embedding | {"data_offsets": [len(data), len(data) + end - first]}
    data += data[first : end - 4] + bytes(4)
    text = json.dumps(header).encode()
    hub.files[WEIGHTS] = struct.pack("<Q", len(text)) + text + data
    config = json.loads(hub.files["config.json"]) | {"max_position_embeddings": 8192}
    hub.files["config.json"] = json.dumps(config).encode()

    model = tmp_path / "worst.thm"
    thimble("convert", NAME, "-o", model)
    for flags in [(), ("--paging", "all"), ("--cache", "1MiB"), ("--sessions", 3)]:
        assert_bounds(thimble, NAME, model, *flags, looseness=1.25)


def test_ctrl_c_leaves_nothing_behind(thimble, hub, tmp_path, monkeypatch):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    hub.released.clear()
    with subprocess.Popen(thimble.argv("plan", NAME), stderr=subprocess.PIPE) as plan:
        assert hub.asked.wait(60) and any(scratch.iterdir())
        plan.send_signal(signal.SIGINT)
        plan.stderr.read()  # The converter shares it, so it ends with both.
    assert plan.returncode == -signal.SIGINT
    assert not any(scratch.iterdir())


@pytest.mark.parametrize("resumes", [True, False])
def test_a_gguf_files_header_is_enough(thimble, hub, resumes):
    hub.files, hub.resumes = gguf_parts("t", 2, comment="long " * 4000), resumes
    source = f"{NAME}/{next(iter(hub.files))}"
    bound = thimble.json("plan", source)
    assert not resumes or hub.storage.sent_bytes < sum(map(len, hub.files.values())) * 0.6
    assert not hub.cache.exists()
    hub.convert(source)
    assert assert_bounds(thimble, source, hub.output) == bound
    command = ("plan", hub.output, "--draft")
    drafted, real = thimble.json(*command, source), thimble.json(*command, hub.output)
    assert drafted["upper_bound"] and drafted["arena_bytes"] >= real["arena_bytes"]


def test_a_bound_is_called_one_and_exact_figures_need_the_model(thimble, hub, tmp_path):
    hub.files, source = gguf_parts("t"), f"{NAME}/t.gguf"
    text = thimble("plan", source).stdout.decode()
    assert "upper bounds" in text and "It fits" in text
    message = thimble("plan", source, "--budget", 1000, status=3).stderr
    assert f"{source}: the budget is too small" in message and "upper bound" in message
    assert not thimble.json("plan", source, "--write-limits", tmp_path / "l.txt")["upper_bound"]
    assert "upper bound" not in thimble("plan", source).stdout.decode()


def test_with_no_budget_some_are_suggested(thimble, long_model):
    text = thimble("plan", long_model).stdout.decode()
    assert "no --budget is needed" in text
    rows = re.findall(r"^  --budget (\d+MiB) +(\d+) tokens$", text, re.MULTILINE)
    assert len(rows) > 1 and rows[-1][1] == "8192"
    for budget, tokens in rows:
        assert thimble.json("plan", long_model, "--budget", budget)["cache_tokens"] == int(tokens)
    assert b"--budget" not in thimble("plan", long_model, "--cache", "1MiB").stdout
