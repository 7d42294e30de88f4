"""With eviction on, against a naive implementation of the same rule."""

import pytest
from naive import Rule, Stream
from runs import read_config, read_weights, relative_error, with_unit_quaternions, write_frames
from street import frames

LAYERS = 5
TOKENS = 35  # Of a frame of 84 by 70.
FLAGS = ("--size", "84x70", "--cache-type", "fp16", "--compute", "pose,features")


@pytest.fixture(scope="module")
def long_walk(tmp_path_factory):
    return write_frames(tmp_path_factory.mktemp("walk"), frames(100, 84, 70))


def follow(run, checkpoint, rule):
    naive = Stream(read_weights(checkpoint), read_config(checkpoint), rule)
    for features, held, pose in zip(run["features"], run.each("slots"), run["pose"], strict=True):
        assert relative_error(pose, with_unit_quaternions(naive.watch(features, held))) <= 2e-3
    return naive


@pytest.fixture
def compare(thimble, watch, model, checkpoint, long_walk):
    def run(memory, count=14, shares=None, **choices):
        flags = [*FLAGS, "--cache", memory, "--policy", choices.get("policy", "default")]
        flags += ["--evict-ratio", choices.get("ratio", 0)]
        for name in ("window", "special_tokens"):
            flags += [f"--{name.replace('_', '-')}", choices[name]] if name in choices else []
        flags += ["--layer-shares", ",".join(map(str, shares))] if shares else []
        mean = thimble.json("plan", model, *flags)["cache_tokens"]
        run = watch(model, long_walk, *flags, "--slots", "--frames", count)

        # Layers that have filled show their own capacity.
        layers = run.summary["cache"]["layers"]
        capacity = [int(layer["mean_slots"]) for layer in layers] if shares else [mean] * LAYERS
        assert sum(capacity) // LAYERS == mean
        camera_slots = choices["window"] + 2 if "window" in choices else mean // TOKENS * 32
        naive = follow(run, checkpoint, Rule(capacity, camera_slots, **choices))
        print(capacity, naive.evictions, naive.swaps)
        assert naive.evictions > 200
        assert naive.swaps <= naive.evictions / 50
        assert (
            sum(frame["evicted_slots"] for frame in run.frames)
            == run.summary["cache"]["evicted_slots"]
        )
        return run, capacity

    return run


@pytest.mark.parametrize("policy", ["default", "sum", "max", "mean", "window"])
def test_by_budget(compare, policy):
    run, capacity = compare("2MiB", policy=policy)
    assert run.summary["cache"]["mean_slots"] == capacity[0] < 14 * TOKENS
    assert run.summary["retired_specials"] > 0


@pytest.mark.parametrize("policy", ["default", "sum", "max", "mean"])
def test_by_ratio(compare, policy):
    run, _ = compare("8MiB", policy=policy, ratio=0.75)
    assert run.summary["cache"]["mean_slots"] == 14 * TOKENS - 12 * 30 * 3 // 4


def test_the_ratio_chooses_before_the_window_is_cut(compare):
    run, _ = compare("8MiB", policy="mean", ratio=0.5, window=3)
    assert [row["stream_frame"] for row in run.summary["slots_by_frame"]] == [0, 11, 12, 13]


def test_a_window_that_does_not_fit(compare):
    run, _ = compare("640KiB", policy="sum", window=12, count=16)
    assert run.summary["cache"]["mean_slots"] < 13 * TOKENS


def test_special_tokens_are_protected_up_to_their_cap(compare):
    run, _ = compare("2MiB", policy="max", special_tokens=45)
    specials = {row["stream_frame"]: row["special"] for row in run.summary["slots_by_frame"]}
    assert {specials[frame] for frame in (0, *range(4, 14))} == {5 * LAYERS * 2}
    assert (run.summary["protected_specials"], run.summary["retired_specials"]) == (50, 15)


def test_layers_divide_the_cache_by_their_shares(compare):
    _, capacity = compare("2MiB", shares=[1, 0, 2, 1, 1])
    assert capacity[1] < capacity[0] == capacity[3] < capacity[2]


def test_past_a_half_life_and_the_camera_ring(compare):
    _, capacity = compare("900KiB", count=80, policy="mean")
    assert capacity[0] // TOKENS * 32 < 80


def test_the_naive_rule_notices_another_policy(watch, model, checkpoint, long_walk, thimble):
    flags = (*FLAGS, "--cache", "2MiB")
    slots = thimble.json("plan", model, *flags)["cache_tokens"]
    run = watch(model, long_walk, *flags, "--slots", "--frames", 14, "--policy", "mean")
    with pytest.raises(AssertionError):
        follow(run, checkpoint, Rule([slots] * LAYERS, 100, "default"))


def test_the_int8_cache_evicts_as_the_fp16_one_does(watch, model, long_walk):
    flags = ["--size", "84x70", "--frames", 12, "--cache", "8MiB", "--policy", "window"]
    exact, rounded, whole = (
        watch(model, long_walk, *flags, "--cache-type", kind, "--evict-ratio", ratio)["points"][-1]
        for kind, ratio in [("fp16", 0.75), ("tiered", 0.75), ("tiered", 0)]
    )
    print(relative_error(rounded, exact), relative_error(whole, exact))
    assert relative_error(rounded, exact) < 0.003 < relative_error(whole, exact) / 3
