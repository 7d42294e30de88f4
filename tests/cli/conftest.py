"""Tiny seeded models, made by the real converter."""

import fcntl
import json
import os
import random
import shutil
import subprocess

import pytest
from mock_hub import running_hub
from scenes import Watched


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoint") / "tiny"
    subprocess.run([os.environ["THIMBLE_MAKE_TINY_CHECKPOINT"], folder], check=True)
    return folder


@pytest.fixture(scope="session")
def model(thimble, checkpoint):
    path = checkpoint.parent / "tiny modèle.thm"
    thimble("convert", checkpoint, "-o", path, "--calibration", "none")
    return path


@pytest.fixture(scope="session")
def long_model(thimble, checkpoint):
    """With a real model's context, and so with a real choice of cache sizes."""
    folder = shutil.copytree(checkpoint, checkpoint.parent / "long")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"max_position_embeddings": 8192}))
    path = checkpoint.parent / "long.thm"
    thimble("convert", folder, "-o", path, "--calibration", "none")
    return path


@pytest.fixture(scope="session")
def fp32_model(thimble, checkpoint):
    path = checkpoint.parent / "fp32.thm"
    thimble("convert", checkpoint, "-o", path, "--weights", "fp32")
    return path


@pytest.fixture(scope="session")
def vision_checkpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoint") / "tiny-vision"
    subprocess.run([os.environ["THIMBLE_MAKE_TINY_CHECKPOINT"], folder, "--vision"], check=True)
    return folder


@pytest.fixture(scope="session")
def vision_model(thimble, vision_checkpoint):
    path = vision_checkpoint.parent / "vision.thm"
    thimble("convert", vision_checkpoint, "-o", path, "--calibration", "none")
    return path


@pytest.fixture(scope="session")
def vision_shape(thimble, vision_model):
    return thimble.json("info", vision_model)


@pytest.fixture(scope="session")
def watch(thimble, vision_model):
    """Runs `watch --json`, with short greedy answers unless the flags give a length."""

    def run(*args, questions=None, **options):
        command = ["watch", vision_model, "--json", "--temp", 0, "-n", 6, *args]
        if questions is None:
            return Watched(thimble(*command, **options))
        # It waits for no question, so they are all in the pipe before it starts.
        reader, writer = os.pipe()
        with os.fdopen(reader, "rb") as pipe:
            with os.fdopen(writer, "wb") as source:
                fcntl.fcntl(source, fcntl.F_SETPIPE_SZ, 1 << 18)
                source.write(questions)
            return Watched(thimble(*command, stdin=pipe, **options))

    return run


@pytest.fixture(scope="session")
def shape(thimble, model):
    return thimble.json("info", model)


@pytest.fixture(scope="session")
def least_budget(thimble, model):
    return thimble.json("plan", model)["minimum_bytes"]


@pytest.fixture(scope="session")
def text_file(thimble, model, tmp_path_factory):
    """More tokens than the least cache holds, and than the model's context."""
    words = ["the", "thimble", "holds", "a", "little", "and", "then", "more.", "café", "42\n"]
    path = tmp_path_factory.mktemp("text") / "text.txt"
    path.write_text(" ".join(random.Random(1).choices(words, k=400)))
    assert len(thimble.tokenize(model, path.read_bytes())) > 800
    return path


@pytest.fixture(scope="session")
def ids(thimble, model, text_file):
    return thimble.tokenize(model, text_file.read_bytes())


@pytest.fixture
def hub(checkpoint, thimble, tmp_path, monkeypatch):
    """A hub on loopback that has the tiny checkpoint as owner/tiny, and an empty cache."""
    with running_hub(checkpoint, thimble, tmp_path, monkeypatch) as made:
        yield made
