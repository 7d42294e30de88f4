"""Where convert finds an adapter, and what it says of one that it cannot merge."""

import json
import re
import shutil

import pytest
from adapters import MODULE, write_adapter


def converting(source, output, *flags):
    return "convert", source, "-o", output, "--weights", "fp32", *flags


def test_each_way_to_give_one_merges_it(thimble, checkpoint, fp32_model, tmp_path):
    lora = write_adapter(tmp_path / "lora", base_model_name_or_path=str(checkpoint), novel=3)
    beside = shutil.copytree(
        lora, shutil.copytree(checkpoint, tmp_path / "both"), dirs_exist_ok=True
    )
    output = tmp_path / "model.thm"

    def logits(source, *flags):
        notes = thimble(*converting(source, output, *flags)).stderr
        assert "merging the adapter" in notes
        assert '"novel" to 3, which Thimble does not know' in notes
        return thimble.logits(output, [5, 6, 7])

    merged = logits(checkpoint, "--adapter", lora)
    assert merged != thimble.logits(fp32_model, [5, 6, 7])
    assert merged == logits(lora) == logits(beside)
    assert merged != logits(beside, "--adapter", lora)
    protected = lora / "adapter_config.json"
    assert "adapter" in thimble.error(
        *converting(checkpoint, protected, "--adapter", lora), status=1
    )
    assert json.loads(protected.read_text())["r"] == 2


@pytest.mark.parametrize(
    ("shapes", "settings", "message"),
    [
        ({}, {"peft_type": "IA3"}, "peft_type.*merge_and_unload"),
        ({}, {"init_lora_weights": "pissa"}, "pissa.*changes the base"),
        ({}, {"alora_invocation_tokens": [1]}, "alora_invocation_tokens"),
        ({}, {"r": 3}, "rank 3, but its tensors have 2"),
        ({}, {"lora_alpha": "big"}, "lora_alpha"),
        ({}, {"alpha_pattern": {"(?<=a)b": 1}}, "pattern.*cannot read"),
        ({}, {"use_dora": True}, "lacks the tensor .*lora_magnitude_vector"),
        ({f"{MODULE}.lora_B.weight": None}, {}, "lacks the tensor .*lora_B"),
        ({f"{MODULE}.lora_A.weight": None}, {}, "lora_B.weight, which is no part"),
        ({f"{MODULE}.lora_E": [2, 1]}, {}, "lora_E, which is no part"),
        (
            {f"{MODULE}.lora_A.weight": [2, 64]},
            {},
            r"\[2, 64\], where the model calls for \[2, 72\]",
        ),
        ({f"{MODULE}.lora_A.weight": [0]}, {}, r"shape \[0\]"),
        ({f"{MODULE}.lora_B.bias": [128]}, {}, "q_proj.bias, which the model lacks"),
        ({"score.weight": [2, 72]}, {}, "score.weight, which the model lacks"),
    ],
)
def test_a_faulty_one_is_named(thimble, checkpoint, tmp_path, shapes, settings, message):
    lora = write_adapter(tmp_path / "lora", shapes, **settings)
    command = converting(checkpoint, tmp_path / "model.thm", "--adapter", lora)
    assert re.search(message, thimble.error(*command, status=1))
    assert list(tmp_path.iterdir()) == [lora]


def test_what_is_missing_is_named(thimble, checkpoint, tmp_path):
    lora = write_adapter(tmp_path / "lora", base_model_name_or_path="/gone/base")
    output = tmp_path / "model.thm"

    def refusal(source, *flags):
        return thimble.error(*converting(source, output, *flags), status=1)

    assert re.search("/gone/base.*no such folder.*--adapter", refusal(lora))
    assert "adapter_config.json" in refusal(checkpoint, "--adapter", checkpoint)
    (lora / "adapter_model.safetensors").rename(lora / "adapter_model.bin")
    assert "no adapter_model.safetensors" in refusal(checkpoint, "--adapter", lora)
