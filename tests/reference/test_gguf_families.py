"""A GGUF file of each newer family gives what transformers gives for its checkpoint."""

import json
import os
import subprocess
import sys
from pathlib import Path

import gguf_families
import numpy as np
import pytest
from family_cases import CASES, FIRST_OF_EACH
from gguf_families import write_family
from measures import distance, mean_kl, thimble_logits
from random_models import TOLERANCE, random_ids, random_model, write_checkpoint
from test_gguf import add_byte_level, convert
from vocabularies import SIZE

# Where llama.cpp's files leave a setting out, the model has the value that its released ones have.
RELEASED = {
    "Granite 4": {"shared_intermediate_size": 192},
    "Gemma 3": {"num_hidden_layers": 6, "layer_types": None},
}


def model_of(case):
    family, settings, _ = CASES[case]
    return random_model(family, **settings | RELEASED.get(case, {}))


@pytest.mark.parametrize("case", FIRST_OF_EACH)
def test_the_logits_of_the_safetensors(thimble, converted, tmp_path, case):
    model, ids = model_of(case), random_ids(100)
    path, _ = convert(thimble, write_family(tmp_path / "model.gguf", model, add_byte_level))
    theirs, ours = (
        thimble_logits(thimble, one, ids, "--cache-type", "fp16")
        for one in (converted(model), path)
    )
    assert mean_kl(theirs, ours) < TOLERANCE / 100


def test_qwen3_5_with_fused_matrices_and_a_layer_that_drafts(thimble, tmp_path):
    def fuse(settings, tensors):
        for root in ["blk.0.", "blk.1.", "blk.2."]:
            for whole, parts in [
                ("attn_qkv_gate", ["attn_qkv", "attn_gate"]),
                ("ssm_beta_alpha", ["ssm_beta", "ssm_alpha"]),
            ]:
                halves = [tensors.pop(f"{root}{part}.weight") for part in parts]
                tensors[f"{root}{whole}.weight"] = np.concatenate(halves)
        settings["attention.recurrent_layers"] = [True] * 3 + [False] * 2
        settings |= {"block_count": 5, "nextn_predict_layers": 1}
        tensors["blk.4.nextn.enorm.weight"] = np.ones(128)

    model = model_of("Qwen3.5")
    path, _ = convert(thimble, write_family(tmp_path / "model.gguf", model, add_byte_level, fuse))
    assert distance(thimble, path, model, random_ids(100)) < TOLERANCE


def respell_granite(config):
    """llama.cpp knows only the name that the released checkpoints have."""
    config["layer_types"] = ["attention"] * config["num_hidden_layers"]


@pytest.mark.parametrize("case", [*FIRST_OF_EACH, "Gemma 4 whose global keys are its values"])
def test_a_file_from_llama_cpps_own_converter(thimble, tmp_path, case):
    script = os.environ.get("THIMBLE_TEST_GGUF_CONVERTER")
    if not script:
        pytest.skip("THIMBLE_TEST_GGUF_CONVERTER does not name a convert_hf_to_gguf.py")
    model, source = model_of(case), tmp_path / "model.gguf"
    write_checkpoint(tmp_path, model, edit_config=respell_granite if "Granite" in case else None)
    # It cuts Gemma's embedding to the count of tokens here.
    counted = {"model": {"vocab": [0] * SIZE}, "added_tokens": []}
    (tmp_path / "tokenizer.json").write_text(json.dumps(counted))
    subprocess.run(
        [sys.executable, gguf_families.__file__, script, tmp_path, source],
        env=os.environ | {"PYTHONPATH": str(Path(script).parent / "gguf-py")},
        check=True,
    )
    assert distance(thimble, convert(thimble, source)[0], model, random_ids(100)) < TOLERANCE
