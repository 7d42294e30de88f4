"""Writes the newer families as GGUF, with the names, settings and reorderings of llama.cpp."""

import re
import sys
from pathlib import Path

import gguf
import numpy as np

ARCHITECTURES = {
    "granitemoehybrid": "granite",
    "gemma3_text": "gemma3",
    "gemma4_text": "gemma4",
    "qwen3_5_text": "qwen35",
}
NAMES = {
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "model.embedding_norm": "output_norm",
    "lm_head": "output",
    "model.embed_tokens_per_layer": "per_layer_token_embd",
    "model.per_layer_model_projection": "per_layer_model_proj",
    "model.per_layer_projection_norm": "per_layer_proj_norm",
    "input_layernorm": "attn_norm",
    "operator_norm": "attn_norm",
    "post_attention_layernorm": "post_attention_norm",
    "post_operator_norm": "post_attention_norm",
    "pre_feedforward_layernorm": "ffn_norm",
    "ffn_norm": "ffn_norm",
    "post_feedforward_layernorm": "post_ffw_norm",
    "post_ffn_norm": "post_ffw_norm",
    **{f"self_attn.{part}_proj": f"attn_{part}" for part in ["q", "k", "v", "qkv"]},
    **{
        f"self_attn.{part}_{norm}": f"attn_{part}_norm"
        for part in "qk"
        for norm in ["norm", "layernorm"]
    },
    "self_attn.o_proj": "attn_output",
    "self_attn.out_proj": "attn_output",
    "self_attn.g_proj": "attn_gate",
    **{f"mlp.{part}_proj": f"ffn_{part}" for part in ["gate", "up", "down"]},
    "mlp.gate_up_proj": "ffn_up",
    "shared_mlp.output_linear": "ffn_down",
    "feed_forward.w1": "ffn_gate",
    "feed_forward.w3": "ffn_up",
    "feed_forward.w2": "ffn_down",
    **{f"conv.{part}": f"shortconv.{part}" for part in ["conv", "in_proj", "out_proj"]},
    "linear_attn.in_proj_qkv": "attn_qkv",
    "linear_attn.in_proj_z": "attn_gate",
    "linear_attn.in_proj_b": "ssm_beta",
    "linear_attn.in_proj_a": "ssm_alpha",
    "linear_attn.conv1d": "ssm_conv1d",
    "linear_attn.dt_bias": "ssm_dt.bias",
    "linear_attn.A_log": "ssm_a",
    "linear_attn.norm": "ssm_norm",
    "linear_attn.out_proj": "ssm_out",
    "per_layer_input_gate": "inp_gate",
    "per_layer_projection": "proj",
    "post_per_layer_input_norm": "post_norm",
    "layer_scalar": "layer_output_scale.weight",
}
OWN_NAMES = {
    "lfm2": {"model.embedding_norm": "token_embd_norm"},
    **{name: {"post_attention_layernorm": "ffn_norm"} for name in ["granite", "smollm3", "phi3"]},
}
# From config.json's keys.
SETTINGS = {
    "num_hidden_layers": "block_count",
    "max_position_embeddings": "context_length",
    "hidden_size": "embedding_length",
    "intermediate_size": "feed_forward_length",
    "shared_intermediate_size": "feed_forward_length",
    "num_attention_heads": "attention.head_count",
    "num_key_value_heads": "attention.head_count_kv",
    "head_dim": "attention.key_length",
    "rms_norm_eps": "attention.layer_norm_rms_epsilon",
    "norm_eps": "attention.layer_norm_rms_epsilon",
    "sliding_window": "attention.sliding_window",
    "embedding_multiplier": "embedding_scale",
    "residual_multiplier": "residual_scale",
    "attention_multiplier": "attention.scale",
    "logits_scaling": "logit_scale",
    "original_max_position_embeddings": "rope.scaling.original_context_length",
    "conv_L_cache": "shortconv.l_cache",
    "final_logit_softcapping": "final_logit_softcapping",
    "num_kv_shared_layers": "attention.shared_kv_layers",
    "hidden_size_per_layer_input": "embedding_length_per_layer_input",
    "linear_conv_kernel_dim": "ssm.conv_kernel",
    "linear_key_head_dim": "ssm.state_size",
    "linear_num_key_heads": "ssm.group_count",
    "linear_num_value_heads": "ssm.time_step_rank",
}


def describe(architecture, config, weights):
    """The settings, and the tensors that hold some of them."""
    settings = {ours: config[key] for key, ours in SETTINGS.items() if config.get(key) is not None}
    tensors, types, both = {}, config.get("layer_types") or [], config["rope_parameters"]
    rope, head_size = both.get("full_attention", both), config["head_dim"]
    settings["rope.freq_base"] = rope["rope_theta"]
    if "sliding_attention" in both:
        settings["rope.freq_base_swa"] = both["sliding_attention"]["rope_theta"]
        settings["attention.sliding_window_pattern"] = [t == "sliding_attention" for t in types]
    if architecture.startswith("lfm"):
        heads = config["num_key_value_heads"]
        settings["attention.head_count_kv"] = [0 if t == "conv" else heads for t in types]
        settings["feed_forward_length"] = len(weights["model.layers.0.feed_forward.w1.weight"])
    if architecture == "gemma4":
        layers = [f"model.layers.{index}." for index in range(len(types))]
        settings["attention.key_length_swa"] = head_size
        head_size = len(weights[layers[-1] + "self_attn.q_norm.weight"])
        settings["attention.key_length"] = head_size
        settings["feed_forward_length"] = [len(weights[at + "mlp.up_proj.weight"]) for at in layers]
    if architecture == "qwen35":
        heads = config["linear_num_value_heads"]
        settings["ssm.inner_size"] = heads * config["linear_value_head_dim"]

    rotating = int(head_size * rope.get("partial_rotary_factor", 1))
    if rope["rope_type"] == "proportional":
        tensors["rope_freqs.weight"] = np.where(np.arange(head_size // 2) < rotating // 2, 1, 1e30)
    else:
        settings["rope.dimension_count"] = rotating
    if rope["rope_type"] == "linear":
        settings |= {"rope.scaling.type": "linear", "rope.scaling.factor": rope["factor"]}
    if rope["rope_type"] == "longrope":
        for kind in ["short", "long"]:
            tensors[f"rope_factors_{kind}.weight"] = np.array(rope[f"{kind}_factor"])
    return settings, tensors


def tile_value_heads(config, name, values):
    """llama.cpp has the first value head of every key head, then the second."""
    key_heads, heads = config["linear_num_key_heads"], config["linear_num_value_heads"]
    if "out_proj" in name:
        return tile_value_heads(config, "", values.T).T
    first = 2 * key_heads * config["linear_key_head_dim"] if re.search("qkv|conv", name) else 0
    rest = values[first:]
    tiled = rest.reshape(key_heads, heads // key_heads, -1).swapaxes(0, 1).reshape(rest.shape)
    return np.concatenate([values[:first], tiled])


def transform(architecture, config, name, values):
    if values.ndim == 3:
        values = values[:, 0]
    if architecture in ["granite", "smollm3"] and re.search("[qk]_proj", name):
        halves = values.reshape(len(values) // config["head_dim"], 2, config["head_dim"] // 2, -1)
        return halves.swapaxes(1, 2).reshape(values.shape)
    if "linear_attn" in name and "norm" not in name:
        return tile_value_heads(config, name, -np.exp(values) if "A_log" in name else values)
    from_one = architecture in ["gemma3", "qwen35"] and "linear_attn" not in name
    return values + 1 if from_one and name.endswith("norm.weight") else values


def write_family(path, model, add_tokenizer, change=lambda settings, tensors: None):
    config = model.config.to_dict()
    architecture = ARCHITECTURES.get(config["model_type"], config["model_type"])
    weights = {name: weight.numpy() for name, weight in model.state_dict().items()}
    if config["tie_word_embeddings"]:
        del weights["lm_head.weight"]
    settings, tensors = describe(architecture, config, weights)
    names = NAMES | OWN_NAMES.get(architecture, {})
    for name, values in weights.items():
        layer, part, suffix = re.fullmatch(
            r"(?:model\.layers\.(\d+)\.)?(.*?)(\.weight|\.bias|)", name
        ).groups()
        root = f"blk.{layer}." if layer else ""
        if part == "shared_mlp.input_linear":
            tensors[root + "ffn_gate.weight"], tensors[root + "ffn_up.weight"] = np.split(values, 2)
        else:
            tensors[root + names[part] + suffix] = transform(architecture, config, name, values)
    change(settings, tensors)

    writer = gguf.GGUFWriter(path, architecture)
    adders = {list: writer.add_array, str: writer.add_string, float: writer.add_float32}
    for key, value in settings.items():
        adders.get(type(value), writer.add_uint32)(f"{architecture}.{key}", value)
    add_tokenizer(writer)
    for name, values in tensors.items():
        writer.add_tensor(name, np.ascontiguousarray(values, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def run_llama_cpps_converter(script, folder, path):
    """It knows only published tokenizers, so it is handed ours. Its gguf package must be first."""
    from test_gguf import add_byte_level  # noqa: PLC0415

    sys.path.insert(0, str(Path(script).parent))
    import conversion  # noqa: PLC0415

    settings = conversion.ModelBase.load_hparams(Path(folder), False)
    family = conversion.get_model_class(settings["architectures"][0])
    family.no_mtp = True
    family.set_vocab = lambda self: add_byte_level(self.gguf_writer)
    family(Path(folder), gguf.LlamaFileType.ALL_F32, Path(path)).write()


if __name__ == "__main__":
    run_llama_cpps_converter(*sys.argv[1:])
