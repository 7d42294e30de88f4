"""LoRA adapters that PEFT writes, against PEFT's own forward pass with the adapter unmerged."""

import copy
import json
import shutil

import pytest
import torch
from measures import distance, mean_kl, reference_logits
from peft import LoraConfig, get_peft_model
from random_models import TOLERANCE, random_ids, random_model, write_checkpoint
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer
from vocabularies import SIZE

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
IDS = random_ids(60)


def tuned(model, **options):
    """All that PEFT would train is changed, by enough to matter."""
    settings = {"r": 4, "lora_alpha": 6, "target_modules": "all-linear"} | options
    adapted = get_peft_model(copy.deepcopy(model), LoraConfig(**settings))
    torch.manual_seed(2)
    for weight in adapted.parameters():
        if weight.requires_grad:
            weight.data += 0.1 * torch.randn_like(weight)
    assert mean_kl(reference_logits(model, IDS), reference_logits(adapted.eval(), IDS)) > 0.02
    return adapted


def convert(thimble, source, *flags):
    output = source.with_suffix(".thm")
    thimble("convert", source, "-o", output, "--weights", "fp32", *flags)
    return output


def edit_config(folder, **changes):
    file = folder / "adapter_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


ALPHAS = {r"layers\.1\..*_proj": 20, "^model.layers.0.mlp.up_proj": 1, r"\d+.(?:mlp).\w+": 11}
EMBEDDINGS = ["embed_tokens", "lm_head"]
UNTIED = {"tie_word_embeddings": False}
BIASED = {"attention_bias": True}


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ({}, {}),
        ({}, {"use_rslora": True, "fan_in_fan_out": True}),
        ({}, {"rank_pattern": {"q_proj": 2, "1.mlp.up_proj": 7}, "alpha_pattern": ALPHAS}),
        (
            {},
            {"use_dora": True, "layers_to_transform": [1], "target_modules": ["up_proj", "o_proj"]},
        ),
        ({}, {"target_modules": ["embed_tokens"]}),
        ({}, {"target_modules": ["lm_head"]}),
        ({}, {"target_modules": ["embed_tokens"], "ensure_weight_tying": True}),
        (UNTIED, {"target_modules": EMBEDDINGS}),
        ({}, {"modules_to_save": ["embed_tokens", "input_layernorm"]}),
        ({}, {"modules_to_save": EMBEDDINGS}),
        ({}, {"modules_to_save": ["embed_tokens"], "ensure_weight_tying": True}),
        (BIASED, {"bias": "all", "target_modules": ["q_proj"]}),
        (BIASED, {"lora_bias": True, "target_modules": ["v_proj"]}),
        ({"family": "phi3", "pad_token_id": None}, {"use_dora": True}),
        ({"family": "gemma3_text"}, {"target_modules": ["q_proj", "embed_tokens"]}),
    ],
    ids=lambda value: " ".join(value) or "plain",
)
def test_a_merge_gives_what_was_trained(thimble, tmp_path, shape, options):
    model = random_model(**shape)
    adapted = tuned(model, **options)
    adapted.save_pretrained(tmp_path / "lora")
    path = convert(
        thimble, write_checkpoint(tmp_path / "base", model), "--adapter", tmp_path / "lora"
    )
    assert distance(thimble, path, adapted, IDS) < TOLERANCE


@pytest.fixture
def saved(tmp_path):
    """A base, an adapter beside it, and the two as PEFT runs them."""
    model = random_model(**UNTIED)
    adapted = tuned(model, use_dora=True, modules_to_save=["lm_head"])
    adapted.save_pretrained(tmp_path / "lora")
    return write_checkpoint(tmp_path / "base", model), tmp_path / "lora", adapted


def test_an_adapter_beside_its_weights_is_merged_once(thimble, saved):
    base, lora, adapted = saved
    shutil.copytree(lora, base, dirs_exist_ok=True)
    for flags in [[], ["--adapter", base / "adapter_model.safetensors"]]:
        assert distance(thimble, convert(thimble, base, *flags), adapted, IDS) < TOLERANCE
    bare = convert(thimble, base, "--adapter", "none")
    assert distance(thimble, bare, random_model(**UNTIED), IDS) < TOLERANCE


def test_an_adapter_alone_finds_its_base(thimble, saved):
    base, lora, adapted = saved
    for name in [str(base), "../base"]:
        edit_config(lora, base_model_name_or_path=name)
        assert distance(thimble, convert(thimble, lora), adapted, IDS) < TOLERANCE


@pytest.mark.parametrize("wrapped", [True, False])
def test_weights_that_were_saved_unmerged(thimble, saved, wrapped):
    base, lora, adapted = saved
    save_file(
        (adapted if wrapped else adapted.get_base_model()).state_dict(), base / "model.safetensors"
    )
    refusal = thimble.error("convert", base, "-o", base / "model.thm", status=1)
    assert "unmerged adapter" in refusal
    shutil.copy(lora / "adapter_config.json", base)
    assert distance(thimble, convert(thimble, base), adapted, IDS) < TOLERANCE


def test_a_base_whose_names_have_no_prefix(thimble, tmp_path):
    model = random_model()
    base = write_checkpoint(tmp_path / "base", model)
    save_file(model.model.state_dict(), base / "model.safetensors")
    assert "embed_tokens.weight" in load_file(base / "model.safetensors")
    assert distance(thimble, convert(thimble, base), model, IDS) < TOLERANCE
    adapted = tuned(model)
    adapted.save_pretrained(tmp_path / "lora")
    path = convert(thimble, base, "--adapter", tmp_path / "lora")
    assert distance(thimble, path, adapted, IDS) < TOLERANCE


def test_an_adapter_brings_its_added_tokens_and_its_template(thimble, tmp_path):
    model = random_model()
    base, lora = write_checkpoint(tmp_path / "base", model), tmp_path / "lora"
    model.resize_token_embeddings(SIZE + 8)
    adapted = tuned(model)
    adapted.save_pretrained(lora, save_embedding_layers=True)
    tokenizer = Tokenizer.from_file(str(base / "tokenizer.json"))
    tokenizer.add_tokens([f"<new{index}>" for index in range(tokenizer.get_vocab_size(), SIZE + 8)])
    tokenizer.save(str(lora / "tokenizer.json"))
    (lora / "chat_template.jinja").write_text("{{ messages[-1].content }}")

    path = convert(thimble, base, "--adapter", lora)
    assert distance(thimble, path, adapted, [*IDS, SIZE + 7, 5]) < TOLERANCE
    assert thimble.tokenize(path, f"<new{SIZE + 7}>") == [SIZE + 7]
    assert thimble.json("info", path)["chat_templates"] == ["default"]
