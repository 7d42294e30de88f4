"""Each family's decoder against transformers, on checkpoints in which every feature matters."""

import re

import pytest
import torch
from family_cases import CASES, FIRST_OF_EACH, LATE_WINDOW, UNTIED, longrope, rope
from measures import distance, mean_kl, reference_logits, thimble_logits
from random_models import (
    OLDER_FAMILIES,
    TOLERANCE,
    neutral_value,
    random_ids,
    random_model,
    randomize,
    write_checkpoint,
)
from transformers import AutoConfig, AutoModelForImageTextToText


def without(feature, family, settings):
    weights = random_model(family, **settings).state_dict()
    model = random_model(family, **settings | (feature if isinstance(feature, dict) else {}))
    for name, weight in model.state_dict().items():
        if isinstance(feature, str) and feature in name:
            weight.fill_(neutral_value(model, name))
        elif name in weights and not (name == "lm_head.weight" and is_tied(model)):
            weight.copy_(weights[name])
    return model


def is_tied(model):
    return model.config.tie_word_embeddings


@pytest.mark.parametrize("case", CASES)
def test_a_family_matches_early_and_late(thimble, converted, case):
    family, settings, features = CASES[case]
    start = 2000 if family in OLDER_FAMILIES else 300  # Past every window.
    model, ids = random_model(family, **settings), random_ids(start + 100)
    path = converted(model)
    assert thimble.json("info", path)["architecture"] == family
    expected = reference_logits(model, ids)
    logits = thimble_logits(thimble, path, ids, "--cache-type", "fp16")
    early, late = mean_kl(expected[:100], logits[:100]), mean_kl(expected[start:], logits[start:])
    aged = mean_kl(expected[start:], thimble_logits(thimble, path, ids, first=start))
    off = {
        str(one): mean_kl(
            reference_logits(without(one, family, settings), ids, start), logits[start:]
        )
        for one in features
    }
    least = min(off, key=off.get)
    print(f"{case}: early {early:.1e}, late {late:.1e}, aged {aged:.1e}, off {off[least]:.1e}")
    assert max(early, late) < TOLERANCE
    assert off[least] > 4 * TOLERANCE, least
    assert aged < 0.02  # These weights make attention far sharper than a trained model's.


def favour_some_directions(model):
    """As a trained model's residual stream does. Without that, GPTQ has little to gain."""
    size = model.config.hidden_size
    directions = torch.linalg.qr(torch.randn(size, size)).Q
    mixing = directions * (3 / (1 + torch.arange(size) / 4)) @ directions.T
    for name, weight in model.named_parameters():
        if "embed_tokens.weight" in name:
            weight.data @= mixing
        elif re.search(r"\.(o_proj|out_proj|down_proj|output_linear|w2)\.weight", name):
            weight.data = mixing @ weight.data
    return model


@pytest.mark.parametrize("case", FIRST_OF_EACH)
def test_calibration_beats_rounding(thimble, tmp_path, case):
    family, settings, _ = CASES[case]
    model = favour_some_directions(random_model(family, **settings | {"initializer_range": 0.08}))
    write_checkpoint(tmp_path, model)
    ids, path, found = random_ids(512), tmp_path / "model.thm", {}
    for route, flags in [("none", ["--calibration", "none"]), ("gptq", [])]:
        thimble("convert", tmp_path, "-o", path, *flags)
        found[route] = distance(thimble, path, model, ids, first=64)
    print(f"{case}: KL {found['none']:.4f} without calibration, and {found['gptq']:.4f} with it")
    assert found["gptq"] < min(found["none"], 0.1)
    # The report compares the whole model with the layers that calibration runs one at a time.
    assert thimble.json("convert", tmp_path, "-o", path, "--weights", "fp16")["kl"] < TOLERANCE


def test_longrope_keeps_one_set_of_factors(thimble, tmp_path):
    """transformers takes the long ones for a whole sequence that outgrows the original context."""
    model = random_model("phi3", **longrope(pairs=32, original=128))
    write_checkpoint(tmp_path, model)
    path, ids = tmp_path / "model.thm", random_ids(200)
    notes = thimble("convert", tmp_path, "-o", path, "--weights", "fp32").stderr
    assert "--long-context gives 8192" in notes
    assert thimble.json("info", path)["context_tokens"] == 128
    assert distance(thimble, path, model, ids[:128]) < TOLERANCE
    thimble("convert", tmp_path, "-o", path, "--weights", "fp32", "--long-context")
    assert thimble.json("info", path)["context_tokens"] == 8192
    assert distance(thimble, path, model, ids) < TOLERANCE
    assert distance(thimble, path, model, ids[:128]) > 4 * TOLERANCE


def test_a_top_level_original_context_wins(thimble, converted):
    def state_another(config):
        config["original_max_position_embeddings"] = 512
        config["rope_parameters"]["original_max_position_embeddings"] = 64

    model = random_model("qwen2", **rope("yarn", factor=4.0, original_max_position_embeddings=512))
    path = converted(model, edit_config=state_another)
    assert distance(thimble, path, model, random_ids(200)) < TOLERANCE


TINY_ENCODER = {
    "num_hidden_layers": 1,
    "depth": 1,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "num_heads": 2,
    "head_dim": 16,
    "out_hidden_size": 128,
}


@pytest.mark.parametrize(
    ("wrapper", "case"),
    [
        ("gemma3", "Gemma 3"),
        ("gemma4", "Gemma 4 E2B"),
        ("qwen3_5", "Qwen3.5"),
        ("lfm2_vl", "LFM2"),
        ("lfm3_vl", "LFM3"),
    ],
)
def test_a_checkpoint_that_also_sees_gives_its_text_model(thimble, tmp_path, wrapper, case):
    family, settings, _ = CASES[case]
    # Gemma 3's wrapper ignores the cap.
    text = random_model(family, **settings | {"final_logit_softcapping": None}).config
    text.pad_token_id = 0
    config = AutoConfig.for_model(
        wrapper, text_config=text.to_dict(), vision_config=TINY_ENCODER, tie_word_embeddings=True
    )
    model = randomize(AutoModelForImageTextToText.from_config(config))
    write_checkpoint(tmp_path, model)
    path = tmp_path / "model.thm"
    notes = thimble("convert", tmp_path, "-o", path, "--weights", "fp32").stderr
    assert "only its text model" in notes
    assert distance(thimble, path, model, random_ids(100)) < TOLERANCE


def respell_gemma3(config):
    both = config.pop("rope_parameters")
    del config["layer_types"]
    config["sliding_window_pattern"] = 3
    config["rope_theta"] = both["full_attention"].pop("rope_theta")
    config["rope_scaling"] = both["full_attention"]
    config["rope_local_base_freq"] = both["sliding_attention"]["rope_theta"]


def respell_gemma4(config):
    del config["per_layer_config"]
    config["global_head_dim"] = 128


def respell_lfm2(config):
    types = config.pop("layer_types")
    config["full_attn_idxs"] = [at for at, kind in enumerate(types) if kind != "conv"]
    config["block_ff_dim"] = config.pop("intermediate_size")
    config["rope_theta"] = config.pop("rope_parameters")["rope_theta"]


def respell_phi3(config):
    scaling = config.pop("rope_parameters")
    config["rope_theta"] = scaling["rope_theta"]
    config["partial_rotary_factor"] = scaling["partial_rotary_factor"]
    config["rope_scaling"] = {"type": "su"} | {
        key: scaling[key] for key in ["short_factor", "long_factor"]
    }


@pytest.mark.parametrize(
    ("case", "respell"),
    [
        ("Gemma 3", respell_gemma3),
        ("Gemma 4 E2B", respell_gemma4),
        ("LFM2", respell_lfm2),
        ("Phi-4-mini", respell_phi3),
    ],
)
def test_the_spelling_of_released_checkpoints(thimble, converted, case, respell):
    family, settings, _ = CASES[case]
    model = random_model(family, **settings)
    path = converted(model, edit_config=respell)
    assert distance(thimble, path, model, random_ids(100)) < TOLERANCE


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
