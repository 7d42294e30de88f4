"""What `thimble convert` does to the file that it is told to write."""

import json
import re
import shutil
import signal
import subprocess

import pytest
from disk import with_room_for

QUICK = ("--calibration", "none")


def test_replaces_through_a_link(thimble, checkpoint, model, tmp_path):
    target, link = tmp_path / "target.thm", tmp_path / "link.thm"
    target.write_text("old")
    mode = target.stat().st_mode
    link.symlink_to(target)
    result = thimble.json("convert", f"{checkpoint}/", "-o", link, *QUICK)
    assert link.is_symlink()
    assert target.read_bytes() == model.read_bytes()
    assert target.stat().st_mode == mode
    assert result["bytes"] == target.stat().st_size
    assert sorted(tmp_path.iterdir()) == [link, target]


@pytest.mark.parametrize("name", ["missing/model.thm", ".", "new/"])
def test_an_unwritable_output_fails_before_any_work(thimble, checkpoint, tmp_path, name):
    line = thimble.error("convert", checkpoint, "-o", f"{tmp_path}/{name}", status=1)
    assert "cannot write" in line
    assert not list(tmp_path.iterdir())


def test_the_checkpoint_is_never_overwritten(thimble, checkpoint, tmp_path):
    weights = shutil.copytree(checkpoint, tmp_path / "copy") / "model.safetensors"
    assert "checkpoint" in thimble.error("convert", weights.parent, "-o", weights, status=1)
    assert weights.read_bytes() == (checkpoint / "model.safetensors").read_bytes()


def test_a_failed_write_keeps_the_old_file(thimble, checkpoint, tmp_path):
    output = tmp_path / "model.thm"
    output.write_text("old")
    done = subprocess.run(
        thimble.argv("convert", checkpoint, "-o", output, *QUICK),
        **with_room_for(50_000),
        capture_output=True,
        check=False,
    )
    assert done.returncode == 1
    assert b"cannot write" in done.stderr
    assert output.read_text() == "old"
    assert list(tmp_path.iterdir()) == [output]


def test_an_interrupt_leaves_nothing_behind(thimble, checkpoint, tmp_path):
    # The calibration text is a pipe that stays open, so the conversion cannot finish first.
    argv = thimble.argv("convert", checkpoint, "-o", tmp_path / "m.thm")
    with subprocess.Popen(
        [*argv, "--calibration", "/dev/stdin"],
        stdin=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdin.write(b"more than a pipe holds " * 50_000)
        process.send_signal(signal.SIGINT)
        assert process.wait() == -signal.SIGINT
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        (["--weights", "int3"], 2, "int3"),
        (["--group", "48"], 2, "48"),
        (["--tensor", "nothing=int8"], 2, "matches no matrix"),
        (["--chat-format", "vicuna"], 2, "llama3"),
        (["--max-size", "big"], 2, "--max-size: 'big'"),
        (["--max-size", "1MiB", "--weights", "int8"], 2, "--weights"),
        (["--max-size", "1KiB"], 3, "at least"),
        (["--threads", "0"], 2, "--threads"),
        (["--calibration", "no such\nfile"], 1, r"no such\x0afile"),
    ],
)
def test_a_bad_flag_gets_one_line(thimble, checkpoint, tmp_path, flags, status, cause):
    output = tmp_path / "model.thm"
    assert cause in thimble.error("convert", checkpoint, "-o", output, *flags, status=status)
    assert not output.exists()


@pytest.mark.parametrize("source", ["checkpoint", "vision_checkpoint"])
def test_max_size_is_kept_and_used(thimble, source, request, tmp_path):
    output = tmp_path / "model.thm"
    convert = ["convert", request.getfixturevalue(source), "-o", output, *QUICK, "--max-size"]
    least = int(re.search(r"at least (\d+)", thimble.error(*convert, 1, status=3))[1])
    limits = [least, least * 115 // 100, least * 4]
    smallest, middle, largest = results = [thimble.json(*convert, limit) for limit in limits]
    assert all(result["bytes"] <= limit for result, limit in zip(results, limits, strict=True))
    assert middle["bytes"] > 0.93 * limits[1]
    assert smallest["kl"] > middle["kl"] > largest["kl"]
    assert (smallest["weights"], largest["weights"]) == ("int4", "fp16")


def test_the_report(thimble, checkpoint, tmp_path):
    convert = ["convert", checkpoint, "-o", tmp_path / "model.thm", *QUICK]
    result, text = thimble.json(*convert), thimble(*convert).stderr
    data = (checkpoint / "model.safetensors").read_bytes()
    assert result["source_bytes"] == len(data) - 8 - int.from_bytes(data[:8], "little")
    assert f"{result['source_bytes'] / result['bytes']:.2f} times" in text
    assert f"{result['kl']:.4f} from the source" in text
    assert thimble.json(*convert, "--weights", "fp32")["kl"] is None


def test_an_unknown_template_is_named_until_a_format_is_given(thimble, checkpoint, tmp_path):
    copy = shutil.copytree(checkpoint, tmp_path / "copy")
    (copy / "chat_template.jinja").write_text(
        "{% for m in messages %}Human: {{ m.content }}{% endfor %}"
    )
    output = tmp_path / "model.thm"
    convert = ["convert", copy, "-o", output, "--weights", "fp32"]
    assert re.search("no built-in format .*chatml.*--chat-format", thimble(*convert).stderr)
    assert thimble.json("run", output, "-p", "Hi", "-n", 1)["prompt_tokens"] > 0  # By the template.
    assert re.search("eot_id.*no token", thimble(*convert, "--chat-format", "llama3").stderr)
    assert "warning" not in thimble(*convert, "--chat-format", "zephyr").stderr
    thimble("run", output, "-p", "Hi", "-n", 1)


def reconfigure(folder, **changes):
    config = folder / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))


def lose_a_shard(folder):
    (folder / "model.safetensors").rename(folder / "a.safetensors")
    index = {"weight_map": {"a": "a.safetensors", "b": "b.safetensors"}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))


def end_in_nan(folder):
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + b"\xff" * 4)


def renaming(old, new):
    return lambda folder: (folder / old).rename(folder / new)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: reconfigure(folder, model_type="gemma"), "gemma.*choose .*qwen3"),
        (lambda folder: reconfigure(folder, model_type="qwen3"), "lacks .*q_norm"),
        (lambda folder: reconfigure(folder, intermediate_size=8), r"gate_proj.*\[8, 72\]; use"),
        (lose_a_shard, "b.safetensors is missing; download"),
        (end_in_nan, "norm.weight holds NaN.*; download"),
        (renaming("config.json", "adapter_config.json"), "adapter.*merge"),
        (renaming("model.safetensors", "pytorch_model.bin"), "save_pretrained"),
        (renaming("model.safetensors", "model-1-of-1.safetensors"), "index.json"),
        (renaming("tokenizer.json", "merges.txt"), "older form.*save_pretrained"),
        (renaming("tokenizer.json", "tokenizer.model"), "not a SentencePiece model; download"),
        (lambda folder: reconfigure(folder, limit=float("inf")), "Infinity.*a number"),
        (lambda folder: (folder / "config.json").write_text("{}", "utf-16-be"), "UTF-16.*UTF-8"),
    ],
)
def test_a_faulty_checkpoint_gets_one_line_and_leaves_nothing(
    thimble, checkpoint, tmp_path, spoil, message
):
    copy = shutil.copytree(checkpoint, tmp_path / "copy")
    spoil(copy)
    assert re.search(message, thimble.error("convert", copy, "-o", tmp_path / "m.thm", status=1))
    assert list(tmp_path.iterdir()) == [copy]
