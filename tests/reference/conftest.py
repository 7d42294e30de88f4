"""The real model, as transformers and as Thimble see it.

Conversions are made afresh, since the converter is under test too. THIMBLE_TEST_MODELS names a
folder in which to keep them between runs, and THIMBLE_TEST_CHECKPOINT a copy of the checkpoint.
"""

import os
from pathlib import Path

import pytest
import torch
from huggingface_hub import snapshot_download
from random_models import write_checkpoint
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL_NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
VISION_MODEL_NAME = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"


@pytest.fixture(scope="session")
def checkpoint():
    """The folder that holds the real model's Hugging Face files."""
    folder = os.environ.get("THIMBLE_TEST_CHECKPOINT") or snapshot_download(
        MODEL_NAME, allow_patterns=["*.json", "*.jinja", "model.safetensors"]
    )
    return Path(folder)


@pytest.fixture(scope="session")
def convert_real_model(thimble, checkpoint, tmp_path_factory):
    folder = Path(os.environ.get("THIMBLE_TEST_MODELS") or tmp_path_factory.mktemp("models"))

    def convert(weights):
        model = folder / f"135M-{weights}.thm"
        if not model.exists():
            thimble("convert", checkpoint, "-o", model, "--weights", weights)
        return model

    return convert


@pytest.fixture(scope="session")
def fp32_model(convert_real_model):
    return convert_real_model("fp32")


@pytest.fixture(scope="session")
def int4_model(convert_real_model):
    return convert_real_model("int4")


@pytest.fixture(scope="session")
def vision_checkpoint():
    """THIMBLE_TEST_VISION_CHECKPOINT names a copy, as THIMBLE_TEST_CHECKPOINT does for text."""
    folder = os.environ.get("THIMBLE_TEST_VISION_CHECKPOINT") or snapshot_download(
        VISION_MODEL_NAME, allow_patterns=["*.json", "*.jinja", "model.safetensors"]
    )
    return Path(folder)


@pytest.fixture(scope="session")
def convert_vision_model(thimble, vision_checkpoint, tmp_path_factory):
    folder = Path(os.environ.get("THIMBLE_TEST_MODELS") or tmp_path_factory.mktemp("models"))

    def convert(name, *flags):
        model = folder / f"vlm2-{name}.thm"
        if not model.exists():
            thimble("convert", vision_checkpoint, "-o", model, "--weights", "fp32", *flags)
        return model

    return convert


@pytest.fixture(scope="session")
def reference_tokenizer(checkpoint):
    return AutoTokenizer.from_pretrained(checkpoint)


@pytest.fixture(scope="session")
def reference_model(checkpoint):
    return AutoModelForCausalLM.from_pretrained(checkpoint, dtype=torch.float32).eval()


@pytest.fixture(scope="session")
def prose():
    """About 7,000 tokens of English that every Debian system has."""
    return Path("/usr/share/common-licenses/GPL-3").read_text()


@pytest.fixture(scope="session")
def converted(thimble, tmp_path_factory):
    """Converts a model of transformers' at fp32. The checkpoint is left beside the result."""

    def convert(model, **options):
        folder = write_checkpoint(tmp_path_factory.mktemp("random"), model, **options)
        thimble("convert", folder, "-o", folder / "model.thm", "--weights", "fp32")
        return folder / "model.thm"

    return convert
