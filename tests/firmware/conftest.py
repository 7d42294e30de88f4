import random
import subprocess

import pytest
from board import built

# Every type of weight, and every size of group.
TENSORS = ["k_proj=fp32", "o_proj=fp16", "v_proj=int8", "gate_proj=int4:64", "up_proj=int4:128"]


@pytest.fixture(scope="session")
def model(thimble, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    subprocess.run([built("release/tests/make_tiny_checkpoint"), folder / "source"], check=True)
    flags = [word for rule in TENSORS for word in ("--tensor", rule)]
    path = folder / "tiny.thm"
    thimble("convert", folder / "source", "-o", path, "--calibration", "none", *flags)
    return path


@pytest.fixture(scope="session")
def long_text():
    """More tokens than a small cache holds, and than the model's context."""
    words = ["the", "thimble", "holds", "a", "little", "and", "then", "more.", "café", "42"]
    return " ".join(random.Random(1).choices(words, k=400))
