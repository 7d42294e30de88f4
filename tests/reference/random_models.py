"""Small checkpoints that transformers writes, with seeded weights."""

import json
import random

import torch
from transformers import AutoConfig, AutoModelForCausalLM
from vocabularies import PIPELINES, SIZE

TOLERANCE = 0.0005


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
        "eos_token_id": None,
        "initializer_range": 0.15,  # Large enough for attention to be sharp, so that RoPE matters.
    }
    torch.manual_seed(1)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(family, **settings | changes))
    for name, weight in model.named_parameters():
        if "norm" in name:
            weight.data.uniform_(0.5, 1.5)
        elif "bias" in name:
            weight.data.normal_(0, 0.7)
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
