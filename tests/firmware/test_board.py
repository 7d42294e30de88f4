"""The library on an emulated Cortex-M55, against this machine."""

import json
import re
import subprocess

import footprint
import pytest
from board import ROOT, boot, built, handoff, run_workload

MEMORY = ["--in-place", "--cache", "192KiB", "--draft", "none"]
REPLY_TOKENS = 48
REPLY = ["--system", "Be brief.", "--temp", 0.8, "--seed", 3, "-n", REPLY_TOKENS]


@pytest.fixture(scope="module")
def host(thimble, model, long_text):
    return thimble.json("run", model, "-p", long_text, *REPLY, *MEMORY)


@pytest.fixture(scope="module")
def workload(host, model, long_text, tmp_path_factory):
    def run(**settings):
        settings = {"budget": host["arena_bytes"], "reply_tokens": REPLY_TOKENS} | settings
        return run_workload(tmp_path_factory.mktemp("board"), model, long_text, **settings)

    return run


@pytest.fixture(scope="module")
def alone(workload):
    return workload()


@pytest.fixture(scope="module")
def with_workers(workload):
    return workload(threads=3, tasks=2)


def test_the_board_gives_the_hosts_tokens_through_eviction_and_a_snapshot(alone, host):
    assert len(host["tokens"]) > 8
    assert alone["tokens"] == host["tokens"]
    assert alone["evicted_slots"] == host["evicted_slots"] > 0
    assert alone["folds"] > 0
    assert alone["arena_bytes"] == host["arena_bytes"]


def test_helium_passes_the_selfcheck_and_gives_the_hosts_logits(model, tmp_path):
    def findings(output):
        found = dict(re.findall(r"probe (.+) (\S+)", output))
        return {key: value for key, value in found.items() if value != "disabled"}

    argv = [built("release/tests/emulation/probe"), model, "scalar"]
    expected = findings(subprocess.check_output(argv, stderr=subprocess.STDOUT, text=True))
    done = boot(built("cortex-m55/tests/firmware/probe.elf"), tmp_path, *handoff(tmp_path, model))
    assert expected["wrong_kernel"] == "none"
    assert findings(done.stderr) == expected | {"default_kernels": "helium", "kernels": "helium"}


def test_a_schema_gives_the_hosts_tokens_and_plan(thimble, model, long_text, workload, tmp_path):
    # Every value has a type and a bound, so that the reply ends whatever the weights.
    properties = {
        "a": {"type": "integer", "minimum": -2.5, "maximum": 99},
        "b": {"type": "string", "maxLength": 2},
        "c": {"type": "array", "items": {"enum": [1, "x"]}, "minItems": 2, "maxItems": 3},
    }
    whole = {"type": "object", "properties": properties, "required": list(properties)}
    schema = json.dumps(whole, separators=(",", ":"))
    (tmp_path / "schema.json").write_text(schema)
    flags = [*REPLY, *MEMORY, "--schema", tmp_path / "schema.json"]
    expected = json.loads(thimble("run", model, "-p", long_text, *flags, "--json").stdout)
    found = workload(budget=expected["arena_bytes"], schema=schema)
    assert (found["tokens"], found["arena_bytes"]) == (expected["tokens"], expected["arena_bytes"])
    assert found["stack_bytes"] <= 6 * 1024


def test_a_call_keeps_to_the_stack(workload, host):
    tools = """[{"name": "f", "parameters": {"required": ["a"],
                 "properties": {"a": {"items": {"enum": [1, "x"]}, "maxItems": 2}}}}]"""
    found = workload(budget=host["arena_bytes"] + 32 * 1024, schema=tools, reply_tokens=160)
    print(found["stack_bytes"])
    assert found["calls"] == 1
    assert found["stack_bytes"] <= 6 * 1024


def test_workers_on_an_rtos_change_nothing_and_end(with_workers, host):
    assert with_workers["tokens"] == host["tokens"]
    assert with_workers["task_wakings"] > 100
    assert with_workers["running_tasks"] == 0


@pytest.mark.parametrize(
    ("tasks", "reason"), [(0, "threads need the port's start_task"), (1, "start_task failed")]
)
def test_workers_that_cannot_start_are_a_status(workload, tasks, reason):
    found = workload(threads=3, tasks=tasks, status=1)
    assert reason in found["log"]
    assert found["running_tasks"] == 0


def test_the_board_needs_exactly_the_least_budget_that_the_host_plans(workload, thimble, model):
    least = thimble.json("plan", model, "--in-place")["minimum_bytes"]
    assert workload(budget=least - 1, status=1)["needed"] == least


def test_memory_keeps_to_its_limits(thimble, model, alone, with_workers, tmp_path):
    text = footprint.footprint(footprint.TEXT, tmp_path)
    measured = {
        "flash": text.flash,
        "flash_with_store": footprint.footprint(footprint.STORE, tmp_path).flash,
        "static_ram": text.static_ram,
        "stack": max(alone["stack_bytes"], with_workers["stack_bytes"]),
        "worker_stack": with_workers["task_stack_bytes"],
    }
    print(measured)
    for calls in ("SNAPSHOTS", "VISION", "SCHEMAS", "TOOLS"):
        print(calls, footprint.footprint(getattr(footprint, calls), tmp_path).flash)
    assert all(measured.values())
    flags = [f"--measured={name}={size}" for name, size in measured.items()]
    thimble("plan", model, *MEMORY, *flags, "--check", ROOT / "tests/firmware/limits.txt")
    assert measured["flash"] <= 128 * 1024
    assert measured["stack"] <= 8 * 1024
