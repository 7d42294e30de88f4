#!/usr/bin/env python3
"""Write a checkpoint with the shape of a family's smallest real model, and random weights.

It is for timing a model whose weights are not to hand. Its tokens are arbitrary strings. Run it
with the Python that `tools/setup.sh reference` installs.
"""

import argparse
import json
from itertools import islice, product
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, AutoConfig

# Weights repeat after this many, which is quick to make. It is prime, so that rows differ.
NOISE_VALUES = 4_194_301


def every(period: int, layers: int, usual: str) -> list[str]:
    return ["full_attention" if (i + 1) % period == 0 else usual for i in range(layers)]


def sizes(hidden: int, intermediate: int, layers: int, heads: int, kv_heads: int) -> dict[str, Any]:
    return {
        "hidden_size": hidden,
        "intermediate_size": intermediate,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
    }


# What differs from transformers' defaults for each model type.
SHAPES: dict[str, dict[str, Any]] = {
    "lfm2-350m": sizes(1024, 6656, 16, 16, 8)
    | {"model_type": "lfm2", "vocab_size": 65536, "full_attn_idxs": [2, 5, 8, 10, 12, 14]},
    "gemma-3-270m": sizes(640, 2048, 18, 4, 1)
    | {"model_type": "gemma3_text", "vocab_size": 262144, "sliding_window": 512},
    "qwen3.5-0.8b": sizes(1024, 3584, 24, 8, 2)
    | {"model_type": "qwen3_5_text", "linear_num_value_heads": 16},
    "lfm3-1.7b": {"model_type": "lfm3"},
    "gemma-4-e2b": sizes(1536, 6144, 35, 8, 1)
    | {
        "model_type": "gemma4_text",
        "layer_types": every(5, 35, "sliding_attention"),
        "num_kv_shared_layers": 20,
        "use_double_wide_mlp": True,
        "final_logit_softcapping": 30.0,
    },
    "phi-4-mini": sizes(3072, 8192, 32, 24, 8)
    | {"model_type": "phi3", "vocab_size": 200064, "partial_rotary_factor": 0.75},
}


def write_weights(config: Any, folder: Path) -> None:
    model_class = MODEL_FOR_CAUSAL_LM_MAPPING[type(config)]
    with torch.device("meta"):
        model = model_class(config)
    torch.manual_seed(1)
    noise = (0.02 * torch.randn(NOISE_VALUES)).bfloat16()
    weights = {}
    for name, weight in model.state_dict().items():
        if name == "lm_head.weight":
            continue
        if weight.dim() == 1:
            weights[name] = torch.full(weight.shape, 0.5, dtype=torch.bfloat16)
        else:
            values = noise.repeat(weight.numel() // NOISE_VALUES + 1)
            weights[name] = values[: weight.numel()].view(weight.shape)
    save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})
    config.architectures = [model_class.__name__]
    config.save_pretrained(folder)


def write_tokenizer(size: int, folder: Path) -> None:
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    strings = (text for count in (2, 3) for text in product(alphabet, repeat=count))
    merges = [("".join(text[:-1]), text[-1]) for text in islice(strings, size - len(alphabet))]
    tokens = alphabet + ["".join(merge) for merge in merges]
    tokenizer = Tokenizer(models.BPE({token: id_ for id_, token in enumerate(tokens)}, merges))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    no_tokens = dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"))
    config = AutoConfig.for_model(**SHAPES[options.shape], **no_tokens, tie_word_embeddings=True)
    options.folder.mkdir(parents=True)
    write_weights(config, options.folder)
    write_tokenizer(config.vocab_size, options.folder)


if __name__ == "__main__":
    main()
