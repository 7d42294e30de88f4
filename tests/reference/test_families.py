"""Each family's decoder against transformers, on checkpoints in which every feature matters."""

import pytest
import torch
from measures import distance, mean_kl, reference_logits, thimble_logits
from random_models import TOLERANCE, llama3_rope, random_ids, random_model

GROUPED = {"num_attention_heads": 4, "num_key_value_heads": 2}
UNTIED = {"tie_word_embeddings": False}
LATE_WINDOW = {"use_sliding_window": True, "sliding_window": 50, "max_window_layers": 1}


def rope(kind="default", **settings):
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 1e6, **settings}}


YARN = rope("yarn", factor=4.0, original_max_position_embeddings=2048)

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
}
LATE = 2000


def without(feature, family, settings):
    weights = random_model(family, **settings).state_dict()
    model = random_model(family, **settings | (feature if isinstance(feature, dict) else {}))
    for name, weight in model.named_parameters():
        reset = isinstance(feature, str) and feature in name
        weight.data = torch.full_like(weight, float("norm" in name)) if reset else weights[name]
    return model


@pytest.mark.parametrize("case", CASES)
def test_a_family_matches_early_and_late(thimble, converted, case):
    family, settings, features = CASES[case]
    model, ids = random_model(family, **settings), random_ids(LATE + 100)
    path = converted(model)
    assert thimble.json("info", path)["architecture"] == family
    expected = reference_logits(model, ids)
    logits = thimble_logits(thimble, path, ids, "--cache-type", "fp16")
    early, late = mean_kl(expected[:100], logits[:100]), mean_kl(expected[LATE:], logits[LATE:])
    aged = mean_kl(expected[LATE:], thimble_logits(thimble, path, ids, first=LATE))
    off = [
        mean_kl(reference_logits(without(one, family, settings), ids, LATE), logits[LATE:])
        for one in features
    ]
    print(f"{case}: early {early:.1e}, late {late:.1e}, aged {aged:.1e}, off {min(off):.1e}")
    assert max(early, late) < TOLERANCE
    assert min(off) > 4 * TOLERANCE
    assert aged < 0.02  # These weights make attention far sharper than a trained model's.


def respell_as_before_layer_types(config):
    del config["layer_types"]
    config["rope_theta"] = config.pop("rope_parameters")["rope_theta"]


def test_an_older_spelling_of_windows(thimble, converted):
    model = random_model("qwen2", **LATE_WINDOW)
    path = converted(model, edit_config=respell_as_before_layer_types)
    assert distance(thimble, path, model, random_ids(200)) < TOLERANCE


@pytest.mark.parametrize("family", ["mistral", "qwen2", "qwen3"])
def test_within_a_window_nothing_is_lost_to_eviction_and_folds(thimble, converted, family):
    """RoPE is relative, so with a window transformers is right past the trained context too."""
    window = {"sliding_window": 200, "use_sliding_window": True, "max_window_layers": 0}
    model, ids = random_model(family, max_position_embeddings=512, **window), random_ids(2000)
    path = converted(model)
    assert distance(thimble, path, model, ids, first=1500) < TOLERANCE
    cache = thimble.json("eval", path, "--ids", "-", stdin=" ".join(map(str, ids)).encode())[
        "cache"
    ]
    assert cache["folds"] > 0
    assert cache["mean_slots"] < 300


def test_keys_with_a_huge_bias_survive_ageing(thimble, converted):
    model, ids = random_model("qwen2", **rope()), random_ids(600)
    model.model.layers[0].self_attn.k_proj.bias.data[31::32] = 150  # As Qwen's first layer has.
    logits = thimble_logits(thimble, converted(model), ids, first=500)
    assert mean_kl(reference_logits(model, ids, 500), logits) < 0.02


def test_the_reports_kl_is_what_transformers_finds_on_other_tokens(thimble, converted):
    model, ids = random_model("qwen3", **UNTIED), random_ids(128)
    path = converted(model)
    reported = thimble.json("convert", path.parent, "-o", path, "--calibration", "none")["kl"]
    assert reported == pytest.approx(distance(thimble, path, model, ids, first=64), rel=0.3)
