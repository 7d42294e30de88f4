"""info, eval and bench."""

import array
import json
import math
import xml.etree.ElementTree as ElementTree
from statistics import mean

import pytest


def log_probabilities(dump, vocabulary):
    values = array.array("f", dump)
    rows = [values[at : at + vocabulary] for at in range(0, len(values), vocabulary)]
    totals = [math.log(sum(map(math.exp, row))) for row in rows]
    return [[logit - total for logit in row] for row, total in zip(rows, totals, strict=True)]


def divergence(reference, row):
    return sum(math.exp(p) * (p - q) for p, q in zip(reference, row, strict=True))


def likeliest(row):
    return row.index(max(row))


def test_info_matches_the_checkpoint(thimble, model, checkpoint, shape):
    config = json.loads((checkpoint / "config.json").read_text())
    assert shape["layers"] == config["num_hidden_layers"]
    assert shape["width"] == config["hidden_size"]
    assert shape["vocabulary"] == config["vocab_size"]
    assert shape["file_bytes"] == model.stat().st_size
    assert shape["kernels"][-1] == "scalar"
    assert ("int4", 32) in {
        (tensor["type"], tensor["group_columns"]) for tensor in shape["tensors"]
    }
    table = thimble("info", model).stdout.decode()
    assert all(tensor["name"] in table for tensor in shape["tensors"])


def test_metrics_follow_from_the_dumped_logits(thimble, model, fp32_model, text_file, ids, shape):
    ours = log_probabilities(thimble.logits(model, ids[:90], "--from", 20), shape["vocabulary"])
    theirs = log_probabilities(
        thimble.logits(fp32_model, ids[:90], "--from", 20, "--cache-type", "fp16"),
        shape["vocabulary"],
    )
    loss = -mean(row[token] for row, token in zip(ours[:-1], ids[21:90], strict=True))
    pairs = list(zip(theirs, ours, strict=True))

    command = ["eval", model, "-f", text_file, "--tokens", 90, "--from", 20]
    report = thimble.json(*command, "--against", fp32_model)
    assert (report["tokens"], report["scored_tokens"]) == (90, 69)
    assert report["perplexity"] == pytest.approx(math.exp(loss), rel=1e-5)
    assert report["kl"] == pytest.approx(mean(divergence(*pair) for pair in pairs), rel=1e-3)
    assert report["top1_agreement"] == mean(likeliest(a) == likeliest(b) for a, b in pairs)
    assert f"perplexity  {report['perplexity']:.4f}" in thimble(*command).stdout.decode()


def test_logits_have_the_same_bits_however_they_are_computed(thimble, model, ids, shape):
    flags = ["--cache", "200KiB"]
    assert thimble.json("eval", model, "--ids", "-", *flags, stdin=b"7 " * 800)["evicted_slots"] > 0
    expected = thimble.logits(model, ids[:800], *flags)
    assert len(expected) == 800 * 4 * shape["vocabulary"]
    variations = [["--kernels", name] for name in shape["kernels"]]
    variations += [["--threads", count] for count in (1, 2, 3)]
    variations += [["--batch", count] for count in (1, 5, 37, 512)]
    variations += [["--in-place"], ["--report-every", 33]]
    for variation in variations:
        assert thimble.logits(model, ids[:800], *flags, *variation) == expected, variation
    assert (
        thimble.logits(model, ids[:800], *flags, "--from", 700)
        == expected[len(expected) * 7 // 8 :]
    )


def test_each_piece_is_a_stream_of_its_own(thimble, model, ids):
    pieces = [thimble.logits(model, ids[at:100][:40], "--from", 15) for at in (0, 40, 80)]
    assert thimble.logits(model, ids[:100], "--piece", 40, "--from", 15) == b"".join(pieces)


def test_stretches_cover_the_stream(thimble, model, text_file):
    command = ["eval", model, "-f", text_file, "--tokens", 251, "--report-every", 100]
    report = thimble.json(*command)
    stretches = report["stretches"]
    assert [(row["first"], row["end"]) for row in stretches] == [(0, 100), (100, 200), (200, 251)]
    first, second, last = (row["loss"] for row in stretches)
    assert (100 * first + 100 * second + 50 * last) / 250 == pytest.approx(report["loss"])
    assert stretches[-1]["cache_bytes"] == report["cache"]["bytes"]
    assert f"{second:.4f}" in thimble(*command).stdout.decode()


def test_ids_as_editors_save_them(thimble, model):
    def loss(data):
        return thimble.json("eval", model, "--ids", "-", stdin=data)["loss"]

    assert loss(b"\xef\xbb\xbf5\r\n6\t 7\r\n\r\n") == loss(b"5 6 7")
    assert loss(b"5") is None


@pytest.mark.parametrize("word", ["x", "-1", "1,2", "1.5", "300000", "4294967296", "0" * 30 + "1"])
def test_a_word_that_is_no_id(thimble, model, word):
    error = thimble.error("eval", model, "--ids", "-", stdin=f"1\n2 {word}\n".encode(), status=1)
    assert f"line 2: '{word[:10]}" in error


def test_a_failure_leaves_an_older_dump_alone(thimble, model, text_file, tmp_path):
    dump = tmp_path / "logits.bin"
    dump.write_text("older")
    command = ["eval", model, "-f", text_file, "--tokens", 8]
    assert "--from 8" in thimble.error(*command, "--from", 8, "--svg", dump, status=1)
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(dump, "older")]
    assert "No space left" in thimble.error(*command, "--dump", "/dev/full", status=1)


def test_the_map_shows_each_tier_and_stays_small(thimble, model, tmp_path, ids, shape):
    svg = tmp_path / "map.svg"
    stream = " ".join(map(str, (ids * 10)[:5000])).encode()
    flags = ["--cache", "200KiB", "--from", 4999, "--svg", svg]
    thimble("eval", model, "--ids", "-", *flags, stdin=stream)
    layers = ElementTree.parse(svg).findall("{*}g")
    assert len(layers) == shape["layers"]
    for layer in layers:
        assert len({path.get("stroke") for path in layer.findall("{*}path")}) == 4
    assert svg.stat().st_size < 4000 + 400 * 12 * shape["layers"] * shape["kv_heads"]


def test_needles_follow_the_seed(thimble, model, text_file):
    def recall(seed, *flags):
        command = ["eval", model, "-f", text_file, "--recall", "--facts", 2, "--tokens", 200]
        report = thimble.json(*command, "--seed", seed, *flags)
        return report["facts"], report["tokens"], report["kl"]

    assert recall(1) == recall(1) != recall(2)
    facts, tokens, kl = recall(1, "--cache-type", "fp16")
    assert (facts, kl) == (2, 0)
    assert tokens > 200


def test_a_needle_counts_when_its_whole_answer_is_predicted(thimble, model, ids, shape, tmp_path):
    def following(stream):
        dump = thimble.logits(model, stream, "--from", len(stream) - 1, "--cache-type", "fp16")
        return likeliest(array.array("f", dump))

    stream = ids[:60]
    for error in (0, 0, 0, 1):
        stream.append((following(stream) + error) % shape["vocabulary"])
    path = tmp_path / "stream.json"
    command = ["eval", model, "--recall", "--ids", path, "--cache-type", "fp16"]

    path.write_text(json.dumps({"ids": stream, "text_end": 50, "answers": [[60, 62], [62, 64]]}))
    report = thimble.json(*command)
    assert (report["facts"], report["recalled"], report["recalled_unevicted"]) == (2, 1, 1)
    for figure in ("recalled", "recalled_unevicted"):
        assert report["words"][figure] + report["numbers"][figure] == 1

    for broken in (
        "[",
        json.dumps({"ids": stream, "answers": []}),
        json.dumps({"ids": [-1], "text_end": 1, "answers": []}),
        json.dumps({"ids": stream, "text_end": 50, "answers": [[60, 65]]}),
    ):
        path.write_text(broken)
        assert "not a recall stream" in thimble.error(*command, status=1)


def test_bench(thimble, model, shape):
    command = ["bench", model, "-p", 20, "-n", 6, "--depth", 30, "--repeat", 2, "--profile"]
    report = thimble.json(*command, "--kernels", "scalar", "--threads", 2)
    assert (report["kernels"], report["threads"]) == ("scalar", 2)
    for rate in (
        "prefill_tokens_per_s",
        "decode_tokens_per_s",
        "read_gb_per_s",
        "multiply_gmac_per_s",
    ):
        assert report[rate] > 0
    assert report["decode_read_roof_share"] > 0 and report["prefill_multiply_roof_share"] > 0
    assert {tensor["kernel"] for tensor in report["tensors"]} == {
        "scalar/int4/32",
        "scalar/int4/64",
    }
    assert 0 <= report["upkeep_share"] < 1
    assert report["cache"]["mean_slots"] == 36
    assert sum(operation["bytes"] for operation in report["decode_profile"]) > 0
    table = thimble(*command).stdout.decode()
    assert all(operation["name"] in table for operation in report["prefill_profile"])


def test_a_shown_recall_stream_runs_as_the_planted_one(thimble, model, text_file, tmp_path):
    planted = ["eval", model, "-f", text_file, "--recall", "--facts", 3]
    stream = tmp_path / "stream.json"
    stream.write_bytes(thimble(*planted, "--show-stream").stdout)
    expected = thimble.json(*planted)
    report = thimble.json("eval", model, "--ids", stream, "--recall")
    assert all(report[key] == expected[key] for key in ("tokens", "facts", "kl"))
