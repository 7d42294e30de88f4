"""Small checkpoints that transformers writes, with seeded weights."""

import json
import random

import torch
from transformers import AutoConfig, AutoModelForCausalLM
from vocabularies import PIPELINES, SIZE

TOLERANCE = 0.0005
OLDER_FAMILIES = ["llama", "mistral", "qwen2", "qwen3"]
LAST_NORMS = ("model.norm.weight", "model.embedding_norm.weight")


def random_model(family="llama", **changes):
    settings = {
        "vocab_size": SIZE,
        "num_hidden_layers": 2,
        "hidden_size": 128,
        "intermediate_size": 192,
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
        "head_dim": 64,
        "max_position_embeddings": 8192,
        "tie_word_embeddings": True,
        "bos_token_id": None,
        "eos_token_id": None,
        "pad_token_id": None,
        "initializer_range": 0.15,  # Large enough for attention to be sharp, so that RoPE matters.
    }
    torch.manual_seed(1)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(family, **settings | changes))
    return randomize(model)


def neutral_value(model, name):
    """What a weight is when its feature does nothing."""
    from_one = model.config.model_type.startswith(("gemma3", "qwen3_5"))
    is_norm = "norm" in name and not (from_one and "linear_attn" not in name)
    return float(is_norm or "layer_scalar" in name)


def randomize(model):
    """transformers starts these where they do nothing, or very little."""
    for name, weight in model.state_dict().items():
        if "norm" in name or "layer_scalar" in name:
            weight.uniform_(-0.5, 0.5).add_(neutral_value(model, name))
            if "q_norm" in name and model.config.model_type.startswith("gemma4"):
                weight.mul_(0.3)  # Gemma 4 does not scale its scores down.
            if name.endswith(LAST_NORMS) and model.config.model_type not in OLDER_FAMILIES:
                # Or else a tied head all but surely predicts the token that it was just given.
                weight[::2] -= 2
        elif "bias" in name:
            weight.normal_(0, 0.7)
        elif "self_attn.o" in name and model.config.model_type in ["lfm2", "qwen3_5_text"]:
            weight.mul_(4)  # Or else the other mixers drown attention out.
        elif "A_log" in name:
            weight.uniform_(-6, -1)
        elif "conv.conv" in name or "conv1d" in name:
            weight.normal_(0, 0.4)
    return model.eval()


def random_ids(count):
    return random.Random(1).choices(range(SIZE), k=count)


def llama3_rope(factor):
    return {
        "rope_type": "llama3",
        "rope_theta": 500000.0,
        "factor": factor,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 8192,
    }


def write_checkpoint(folder, model, pipeline="gpt2", template=None, edit_config=None):
    """In several shards."""
    model.save_pretrained(folder, max_shard_size="1MB")
    PIPELINES[pipeline]().save(str(folder / "tokenizer.json"))
    settings = {"bos_token": "<s>", "eos_token": "</s>", "chat_template": template}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    if edit_config:
        config = json.loads((folder / "config.json").read_text())
        edit_config(config)
        (folder / "config.json").write_text(json.dumps(config))
    return folder
