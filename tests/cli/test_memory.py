"""The plan, and that runs keep to it."""

import re

import pytest

CONFIGURATIONS = [
    "",
    "--in-place",
    "--cache-type fp16",
    "--batch 7 --threads 3 --kernels scalar",
    "--policy window --evict-ratio 0.3",
    "--layer-shares 1,3",
]


@pytest.mark.parametrize("flags", CONFIGURATIONS)
def test_the_minimum_runs_and_one_byte_less_does_not(thimble, model, text_file, flags):
    flags = flags.split()
    plan = thimble.json("plan", model, *flags)
    assert sum(plan["parts"].values()) == plan["arena_bytes"]
    least = plan["minimum_bytes"]

    reply = thimble.json("run", model, *flags, "--budget", least, "-f", text_file, "-n", 8)
    assert reply["arena_bytes"] == least
    assert reply["evicted_slots"] > 0
    for command in (["plan"], ["run", "-p", "Hi"]):
        error = thimble.error(*command, model, *flags, "--budget", least - 1, status=3)
        assert f"needs {least} bytes" in error


def test_sizes_bound_the_plan_and_the_run_takes_what_was_planned(thimble, model, least_budget):
    budget = least_budget + 50_000
    plan = thimble.json("plan", model, "--budget", budget)
    assert budget - 10_000 < plan["arena_bytes"] <= budget
    reply = thimble.json("run", model, "--budget", budget, "-p", "Hi", "-n", 1)
    assert reply["arena_bytes"] == plan["arena_bytes"]
    assert 140_000 < thimble.json("plan", model, "--cache", "150kB")["cache_bytes"] <= 150_000


def test_the_table_shows_every_part(thimble, model):
    plan = thimble.json("plan", model)
    table = thimble("plan", model).stdout.decode()
    for purpose, size in [*plan["parts"].items(), ("arena", plan["arena_bytes"])]:
        assert re.search(rf"^{purpose} +{size} bytes", table, re.MULTILINE)


def test_weights_in_place_leave_the_arena(thimble, model):
    assert thimble.json("plan", model)["parts"]["weights"] > 0
    assert thimble.json("plan", model, "--in-place")["parts"].get("weights", 0) == 0


def test_a_pin_too_large_is_refused_with_the_bytes_that_hold_it(
    thimble, model, least_budget, text_file
):
    run = ["run", model, "-f", text_file, "-n", 1, "--pin", "10:200"]
    error = thimble.error(*run, "--budget", least_budget, status=3)
    needed = re.search(r"--pin 10:200: .*needs (\d+) bytes", error)[1]

    cache = thimble.json(*run, "--cache", needed)["cache"]
    assert cache["evicted_slots"] > 0
    assert cache["mean_slots"] > 200
    budget = re.search(r"--budget (\d+)", error)[1]
    assert thimble.json(*run, "--budget", budget)["cache"]["mean_slots"] > 200


def test_cache_statistics_add_up(thimble, model, least_budget, text_file, shape):
    run = ["run", model, "--budget", least_budget, "-f", text_file, "-n", 0]
    reply = thimble.json(*run)
    cache = reply["cache"]
    assert len(cache["layers"]) == shape["layers"]
    for key in ("slots", "bytes"):
        assert sum(tier[key] for tier in cache["tiers"].values()) == cache[key]
        assert sum(layer[key] for layer in cache["layers"]) == cache[key]
    assert cache["mean_slots"] == cache["slots"] / shape["layers"] / shape["kv_heads"]
    assert cache["evicted_slots"] == reply["evicted_slots"] > 0
    assert cache["requantized_slots"] > 0
    assert cache["saved_bytes"] > 0

    table = thimble(*run, "--stats").stderr
    assert re.search(rf"^total .* {cache['slots']} ", table, re.MULTILINE)
    assert f"{cache['evicted_slots']} cache slots evicted" in table.splitlines()[-1]
