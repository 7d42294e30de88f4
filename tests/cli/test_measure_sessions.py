"""bench --store, and eval's detours."""

import pytest

LEVELS = ["lossless", "precision", "hybrid"]


@pytest.mark.parametrize("cache_type", ["tiered", "fp16"])
def test_bench(thimble, model, shape, tmp_path, monkeypatch, cache_type):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    flags = ["--depth", 400, "-n", 8, "--repeat", 1, "--cache-type", cache_type]
    report = thimble.json("bench", model, "--store", *flags)
    assert list(tmp_path.iterdir()) == []

    assert report["chat"]["with_reuse"]["computed_tokens"] == 1000
    assert report["chat"]["without_reuse"]["computed_tokens"] == 5500
    rows = {(row["tokens"], row["level"]): row for row in report["parking"]}
    assert list(rows) == [(tokens, level) for tokens in (400, 64) for level in LEVELS]
    for (tokens, level), row in rows.items():
        values = 2 * tokens * shape["layers"] * shape["kv_heads"] * shape["head_size"]
        assert row["fp16_bytes"] == 2 * values
        assert 0 < row["bytes_after_parking"] <= row["bytes_before_parking"]
        assert row["lz4_ratio"] is None if level == "precision" else row["lz4_ratio"] >= 1
        assert 0 < row["longest_parking_step_seconds"] <= row["parking_seconds"]
        assert 0 < row["longest_unparking_step_seconds"] <= row["unparking_seconds"]
    deep = rows[400, "lossless"]
    assert (deep["bytes_before_parking"] >= deep["fp16_bytes"]) == (cache_type == "fp16")
    assert report["snapshot"]["bytes"] > deep["bytes_after_parking"] / 2
    assert min(*report["decode"].values(), report["chat"]["speedup"]) > 0


def test_bench_as_a_table(thimble, model):
    table = thimble("bench", model, "--store", "--depth", 64, "--repeat", 1).stdout.decode()
    assert all(word in table for word in ["5500", *LEVELS, "parking is due", "snapshot"])
    assert table.count("lossless") == 1


@pytest.fixture
def evaluate(thimble, fp32_model, text_file):
    return lambda *flags: thimble.json("eval", fp32_model, "-f", text_file, *flags)


def test_lossless_parking_keeps_every_bit_while_evicting(thimble, model, ids):
    flags = ["--from", 600, "--evict-ratio", 0.3]
    expected = thimble.logits(model, ids[:700], *flags)
    assert thimble.logits(model, ids[:700], *flags, "--park", "lossless") == expected


@pytest.mark.parametrize("level", LEVELS)
def test_the_cost_of_parking(evaluate, level):
    report = evaluate("--tokens", 400, "--piece", 200, "--from", 150, "--park", level)
    assert (report["kl"] > 0) == (level != "lossless") and report["kl"] < 0.005
    assert 0 < report["bytes_after_parking"] < report["bytes_before_parking"]


def test_the_cost_of_a_rewind(evaluate):
    flags = ["--tokens", 400, "--from", 300]
    report = evaluate(*flags, "--rewind", 150)
    assert report["cache"]["mean_slots"] == 400
    assert report["scored_tokens"] == evaluate(*flags)["scored_tokens"]
    assert 0 < report["recomputed_tokens"] < 200 and 0 < report["kl"] < 0.005
