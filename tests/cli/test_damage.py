"""The library's suites try every cut and bit. THIMBLE_TEST_EXHAUSTIVE=1 does that here too."""

import os
import shutil
from pathlib import Path

import pytest
from damage import check_refusals
from PIL import Image

FILES = Path(__file__).resolve().parents[1] / "frozen/files"
SAMPLES = 20
TINY_SAMPLES = None if os.environ.get("THIMBLE_TEST_EXHAUSTIVE") else SAMPLES


def test_a_model(thimble, tmp_path):
    path = Path(shutil.copy(FILES / "llama.thm", tmp_path))
    command = ["run", path, "-p", "Hi", "-n", 1, "--threads", 1]
    check_refusals(thimble, path, command, TINY_SAMPLES)


def test_a_snapshot(thimble, tmp_path):
    path = tmp_path / "session"
    command = ["run", FILES / "llama.thm", "--raw", "-p", "Hi", "-n", 1, "--session", path]
    command += ["--threads", 1]
    thimble(*command)
    check_refusals(thimble, path, command, TINY_SAMPLES)


@pytest.mark.parametrize("name", ["vision.thm", "geometry.thm"])
@pytest.mark.parametrize(
    "words", [["info"], ["watch", "frames", "--in-place"]], ids=["info", "watch"]
)
def test_other_kinds_of_model(thimble, tmp_path, monkeypatch, name, words):
    monkeypatch.chdir(tmp_path)
    Path("frames").mkdir()
    Image.new("L", (9, 9)).save("frames/0.png")
    path = Path(shutil.copy(FILES / name, tmp_path))
    check_refusals(thimble, path, [words[0], path, *words[1:]], SAMPLES // 2)
