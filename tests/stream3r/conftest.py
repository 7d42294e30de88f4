"""A reduced STream3R with seeded weights, made by the real converter."""

import os
import subprocess

import pytest
from runs import Run, write_frames
from street import EXPECTED_FRAMES, frames


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoint") / "tiny"
    subprocess.run([os.environ["THIMBLE_MAKE_TINY_CHECKPOINT"], folder, "--stream3r"], check=True)
    return folder


@pytest.fixture(scope="session")
def model(thimble, checkpoint):
    path = checkpoint.parent / "fp32.thm"
    thimble("convert", checkpoint, "-o", path, "--weights", "fp32")
    return path


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    return write_frames(tmp_path_factory.mktemp("street"), frames(EXPECTED_FRAMES))


@pytest.fixture(scope="session")
def watch(thimble, tmp_path_factory):
    def run(model, source, *flags):
        folder = tmp_path_factory.mktemp("scenes")
        common = ["-o", folder, "--arrays", "--json", "--stats", "--threads", 1]
        return Run(folder, thimble("watch", model, source, *common, *flags))

    return run
