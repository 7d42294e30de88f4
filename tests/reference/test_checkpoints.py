"""Small random checkpoints that transformers writes, each with a feature that is easy to miss."""

import pytest
from measures import distance
from random_models import TOLERANCE, llama3_rope, random_ids, random_model


@pytest.mark.parametrize(
    "changes",
    [
        pytest.param({"head_dim": 96}, id="head size is not width over heads"),
        pytest.param(
            {"hidden_size": 192, "num_attention_heads": 6, "head_dim": 32},
            id="six query and two KV heads",
        ),
        pytest.param({"tie_word_embeddings": False}, id="untied head"),
        pytest.param(
            {"hidden_size": 74, "intermediate_size": 131, "head_dim": 32}, id="odd widths"
        ),
        pytest.param({"rms_norm_eps": 0.1}, id="large epsilon"),
    ],
)
def test_shapes(thimble, converted, changes):
    model = random_model(**changes)
    assert distance(thimble, converted(model), model, random_ids(100)) < TOLERANCE


def test_a_base_that_stands_only_under_rope_parameters(thimble, converted):
    model = random_model(rope_parameters={"rope_type": "default", "rope_theta": 300.0})
    path = converted(model, edit_config=lambda config: config.pop("rope_theta", None))
    assert distance(thimble, path, model, random_ids(100)) < TOLERANCE
    assert distance(thimble, path, random_model(), random_ids(100)) > 20 * TOLERANCE


def respell_as_rope_scaling(config):
    config["rope_scaling"] = config.pop("rope_parameters")
    config["rope_theta"] = config["rope_scaling"].pop("rope_theta")


@pytest.mark.parametrize("edit_config", [None, respell_as_rope_scaling])
@pytest.mark.parametrize(("factor", "other_factor"), [(32.0, 8.0), (8.0, 32.0)])
def test_llama3_scaling_at_position_4000(thimble, converted, factor, other_factor, edit_config):
    model, other = (
        random_model(rope_parameters=llama3_rope(value), max_position_embeddings=131072)
        for value in (factor, other_factor)
    )
    path, ids = converted(model, edit_config=edit_config), random_ids(4016)
    assert distance(thimble, path, model, ids, first=4000) < TOLERANCE
    assert distance(thimble, path, other, ids, first=4000) > 4 * TOLERANCE


def test_a_residual_of_90000(thimble, converted):
    model, ids = random_model(tie_word_embeddings=False), random_ids(100)
    model.model.embed_tokens.weight.data[ids[::10], 7] = 90000  # FP16 ends at 65,504.
    assert distance(thimble, converted(model), model, ids) < TOLERANCE
