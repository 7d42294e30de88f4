"""Small shapes of each family, in which every feature matters."""

from random_models import llama3_rope
from vocabularies import SIZE

GROUPED = {"num_attention_heads": 4, "num_key_value_heads": 2}
UNTIED = {"tie_word_embeddings": False}
LATE_WINDOW = {"use_sliding_window": True, "sliding_window": 50, "max_window_layers": 1}


def rope(kind="default", **settings):
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 1e6, **settings}}


YARN = rope("yarn", factor=4.0, original_max_position_embeddings=2048)
FULL, SLIDING = "full_attention", "sliding_attention"


def longrope(pairs, original=1024, **settings):
    return {"original_max_position_embeddings": original} | rope(
        "longrope",
        rope_theta=1e4,
        short_factor=[1 + pair / 8 for pair in range(pairs)],
        long_factor=[1.0 + pair for pair in range(pairs)],
        **settings,
    )


def two_ropes(sliding_base, kind="default", **settings):
    sliding = {"rope_type": "default", "rope_theta": sliding_base}
    return {"rope_parameters": {SLIDING: sliding, FULL: rope(kind, **settings)["rope_parameters"]}}


def layers(*types):
    return {"num_hidden_layers": len(types), "layer_types": list(types)}


GRANITE = {
    **GROUPED,
    "head_dim": 32,
    "embedding_multiplier": 3.0,
    "attention_multiplier": 0.11,
    "residual_multiplier": 0.263,
    "logits_scaling": 0.8,
}
GRANITE_SCALARS = [
    {"embedding_multiplier": 1.0},
    {"attention_multiplier": 32**-0.5},
    {"residual_multiplier": 1.0},
    {"logits_scaling": 1.0},
]
DENSE = {
    **layers("attention", "attention"),
    "num_local_experts": 0,
    "num_experts_per_tok": 0,
    "shared_intermediate_size": 160,
}
GEMMA4 = {"sliding_window": 50, "vocab_size_per_layer_input": SIZE, "num_attention_heads": 4}
QWEN3_5 = {
    **GROUPED,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
}

# A family and its settings; then the features to turn off, as settings or as weights to reset.
CASES = {
    "Llama 2": (
        "llama",
        {"head_dim": 128, **UNTIED, **rope("linear", factor=2.0)},
        [rope(), {"tie_word_embeddings": True}],
    ),
    "Llama with biases": (
        "llama",
        {"attention_bias": True, **rope("dynamic", factor=2.0)},
        ["o_proj.bias"],
    ),
    "Llama 3": (
        "llama",
        {**GROUPED, "rope_parameters": llama3_rope(32.0), "max_position_embeddings": 131072},
        [rope(rope_theta=5e5)],
    ),
    "Mistral": (
        "mistral",
        {**GROUPED, **UNTIED, "head_dim": 96, "sliding_window": 50},
        [{"sliding_window": None}, {"sliding_window": 51}],
    ),
    "Qwen2": (
        "qwen2",
        {**GROUPED, **LATE_WINDOW},
        [
            "q_proj.bias",
            "k_proj.bias",
            "v_proj.bias",
            {"max_window_layers": 0},
            {"use_sliding_window": False},
        ],
    ),
    "Qwen2.5 with YaRN": (
        "qwen2",
        {**GROUPED, **UNTIED, **YARN},
        [rope(), rope(**YARN["rope_parameters"], attention_factor=1.0)],
    ),
    "Qwen3": ("qwen3", {**GROUPED, "head_dim": 128, **rope()}, ["q_norm", "k_norm"]),
    "Granite 4": (
        "granitemoehybrid",
        {**GRANITE, **DENSE, "position_embedding_type": "rope"},
        [*GRANITE_SCALARS, {"position_embedding_type": "nope"}],
    ),
    "Granite 4 without RoPE": (
        "granitemoehybrid",
        {**GRANITE, **DENSE, **UNTIED, "position_embedding_type": "nope"},
        [{"position_embedding_type": "rope"}],
    ),
    "Granite 3": ("granite", {**GRANITE, "attention_bias": True}, GRANITE_SCALARS),
    "SmolLM3": (
        "smollm3",
        {**GROUPED, "num_hidden_layers": 4, "head_dim": 32},
        [{"no_rope_layers": [1, 1, 1, 1]}],
    ),
    "SmolLM3 with YaRN and a window": (
        "smollm3",
        {**YARN, "no_rope_layers": [0, 1], "use_sliding_window": True, "sliding_window": 50},
        [{"sliding_window": 51}, rope(**YARN["rope_parameters"], attention_factor=1.0)],
    ),
    "Phi-4-mini": (
        "phi3",
        {**GROUPED, "head_dim": 32, **longrope(pairs=12, partial_rotary_factor=0.75)},
        [
            rope(rope_theta=1e4, partial_rotary_factor=0.75),
            longrope(pairs=12, partial_rotary_factor=0.75, attention_factor=1.0),
        ],
    ),
    "Phi-3.5": (
        "phi3",
        {
            **UNTIED,
            **longrope(pairs=48),
            "hidden_size": 192,
            "head_dim": 96,
            "sliding_window": 50,
            "initializer_range": 0.11,
        },
        [{"sliding_window": 51}, rope(rope_theta=1e4)],
    ),
    "LFM2": (
        "lfm2",
        {
            **GROUPED,
            **layers("conv", FULL, "conv"),
            "head_dim": 32,
            "block_multiple_of": 48,
            "initializer_range": 0.08,
        },
        ["q_layernorm", "k_layernorm", "embedding_norm", "operator_norm", "conv.conv"],
    ),
    "LFM2.5 with biases": (
        "lfm2",
        {
            **UNTIED,
            **layers(FULL, "conv"),
            "block_auto_adjust_ff_dim": False,
            "conv_bias": True,
            "conv_L_cache": 4,
            "norm_eps": 0.01,
        },
        ["conv.conv.bias", "in_proj.bias", "out_proj.bias", {"norm_eps": 1e-5}],
    ),
    "LFM3": (
        "lfm3",
        {**GROUPED, **layers("conv", FULL, SLIDING, "conv"), "sliding_window": 50},
        [
            "post_operator_norm",
            "post_ffn_norm",
            "g_proj",
            {"sliding_window": 51},
            two_ropes(1e4, "proportional", partial_rotary_factor=0.25),
        ],
    ),
    "LFM3 with biases, and no norms after its blocks": (
        "lfm3",
        {
            **layers(SLIDING, "conv", FULL),
            "head_dim": 128,
            "sliding_window": 20,
            "use_sandwich_norm": False,
            "attention_bias": True,
        },
        ["q_proj.bias", "g_proj"],
    ),
    "Gemma 3": (
        "gemma3_text",
        {
            **layers(SLIDING, SLIDING, FULL),
            **two_ropes(500.0, "linear", factor=8.0),
            "num_key_value_heads": 1,
            "sliding_window": 50,
            "query_pre_attn_scalar": 64,
            "initializer_range": 0.12,
        },
        [
            "q_norm",
            "post_attention_layernorm",
            "pre_feedforward_layernorm",
            "post_feedforward_layernorm",
            {"sliding_window": 51},
            {"hidden_activation": "silu"},
            two_ropes(1e4, "linear", factor=8.0),
            two_ropes(500.0),
        ],
    ),
    "Gemma 3 with wide heads and a cap": (
        "gemma3_text",
        {
            **UNTIED,
            **layers(FULL, SLIDING),
            "head_dim": 256,
            "sliding_window": 64,
            "query_pre_attn_scalar": 100,
            "final_logit_softcapping": 4.0,
        },
        [{"query_pre_attn_scalar": 256}, {"final_logit_softcapping": None}],
    ),
    "Qwen3.5": (
        "qwen3_5_text",
        {**QWEN3_5, "num_hidden_layers": 4},
        [
            "A_log",
            "dt_bias",
            "in_proj_a",
            "in_proj_b",
            "linear_attn.norm",
            "q_norm",
            {"partial_rotary_factor": 0.5},
        ],
    ),
    "Qwen3.5 with YaRN and unequal heads": (
        "qwen3_5_text",
        {
            **QWEN3_5,
            **UNTIED,
            **layers(FULL, "linear_attention"),
            **rope(**YARN["rope_parameters"], mrope_section=[11, 11, 10]),
            "head_dim": 256,
            "linear_num_value_heads": 2,
            "linear_key_head_dim": 128,
            "linear_value_head_dim": 48,
            "linear_conv_kernel_dim": 3,
        },
        [rope(**YARN["rope_parameters"], attention_factor=1.0)],
    ),
    "Gemma 4 E2B": (
        "gemma4_text",
        {
            **GEMMA4,
            **layers(SLIDING, SLIDING, FULL, SLIDING, FULL),
            "num_key_value_heads": 1,
            "global_head_dim": 128,
            "hidden_size_per_layer_input": 32,
            "num_kv_shared_layers": 2,
            "use_double_wide_mlp": True,
            "final_logit_softcapping": 6.0,
        },
        [
            "layer_scalar",
            "embed_tokens_per_layer",
            "per_layer_model_projection",
            "per_layer_projection_norm",
            "post_per_layer_input_norm",
            "k_norm",
            {"sliding_window": 51},
            {"final_logit_softcapping": None},
            two_ropes(1e4, "proportional", partial_rotary_factor=0.5),
        ],
    ),
    "Gemma 4 E4B, with heads of 512": (
        "gemma4_text",
        {
            **GEMMA4,
            **layers(SLIDING, FULL, FULL),
            "head_dim": 256,
            "hidden_size_per_layer_input": 72,
            "num_kv_shared_layers": 1,
        },
        ["layer_scalar"],
    ),
    "Gemma 4 whose global keys are its values": (
        "gemma4_text",
        {
            **GEMMA4,
            **UNTIED,
            **layers(SLIDING, FULL),
            "global_head_dim": 96,
            "attention_k_eq_v": True,
            "num_global_key_value_heads": 1,
            "hidden_size_per_layer_input": 0,
        },
        ["k_norm"],
    ),
}
FIRST_OF_EACH = [
    "Granite 4",
    "SmolLM3",
    "Phi-4-mini",
    "LFM2",
    "LFM3",
    "Gemma 3",
    "Qwen3.5",
    "Gemma 4 E2B",
]
