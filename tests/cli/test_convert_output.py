"""What `thimble convert` does to the file that it is told to write."""

import resource
import shutil
import signal
import subprocess

import pytest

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
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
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
        (["--threads", "0"], 2, "--threads"),
        (["--calibration", "no such\nfile"], 1, "no such file"),
    ],
)
def test_a_bad_flag_gets_one_line(thimble, checkpoint, tmp_path, flags, status, cause):
    output = tmp_path / "model.thm"
    assert cause in thimble.error("convert", checkpoint, "-o", output, *flags, status=status)
    assert not output.exists()
