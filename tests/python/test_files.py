"""Sources, plans, conversions, budget tests and the commands that the package carries."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import thimble
from thimble.testing import assert_fits, assert_limits

ROOT = Path(__file__).resolve().parents[2]


def test_a_hub_name_is_planned_converted_once_and_then_offline(hub, command, monkeypatch):
    bound = thimble.plan("hf:owner/tiny", cache="1MiB")
    assert assert_fits("hf:owner/tiny", "88MiB").upper_bound
    with pytest.raises(AssertionError) as refusal:
        assert_fits("hf:owner/tiny", 1000)
    assert f"needs {thimble.plan('hf:owner/tiny').minimum_bytes} bytes" in str(refusal.value)
    assert not thimble.plan("hf:owner/tiny").upper_bound
    model = thimble.Model("hf:owner/tiny", budget="88MiB", quiet=True)
    exact = thimble.plan("hf:owner/tiny", cache="1MiB")
    assert (bound.upper_bound, exact.upper_bound) == (True, False)
    assert bound.arena_bytes >= exact.arena_bytes

    hub.front.requests.clear()
    assert thimble.Model("hf:owner/tiny", draft="hf:owner/tiny").path == model.path
    theirs = command.json("run", "hf:owner/tiny", "-p", "a", "--temp", 0, "-n", 24)
    assert model.chat().send("a", temperature=0, max_tokens=24).text == theirs["text"]
    assert hub.front.requests == []
    with pytest.raises(thimble.Error, match="owner/absent"):
        thimble.Model("hf:owner/absent", quiet=True)


def test_a_bad_value_is_refused_before_any_download(hub):
    with pytest.raises(thimble.UsageError, match=r"^budget: "):
        thimble.Model("hf:owner/tiny", budget="88 megs")
    assert not hub.front.requests


def test_a_plan_with_room_for_a_schema_is_the_models(path):
    budget = thimble.plan(path).minimum_bytes + 200_000
    plan = thimble.plan(path, budget=budget, schema_bytes="64KiB")
    model = thimble.Model(path, budget=budget)
    assert (plan.arena_bytes, plan.cache_tokens) == (model.arena_bytes, model.cache_tokens)
    assert plan.cache_tokens < thimble.plan(path, budget=budget).cache_tokens


def test_ctrl_c_ends_a_download(hub, script):
    # A listener that never answers.
    assert (
        script("""
        import socket
        signal.signal(signal.SIGINT, signal.default_int_handler)
        silent = socket.create_server(("127.0.0.1", 0))
        os.environ["HF_ENDPOINT"] = f"http://127.0.0.1:{silent.getsockname()[1]}"
        held = []
        def interrupt():
            held.append(silent.accept())
            os.kill(os.getpid(), signal.SIGINT)
        threading.Thread(target=interrupt).start()
        try:
            thimble.Model("hf:owner/tiny", quiet=True)
        except KeyboardInterrupt:
            try:
                os.wait()
            except ChildProcessError:
                print("no child is left")
    """)
        == "no child is left\n"
    )


def test_a_conversion_is_the_commands(command, checkpoint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = {"weights": "int8", "tensors": {"down_proj": "fp16"}, "calibration": "none"}
    made = thimble.convert(checkpoint, "-ours.thm", quiet=True, **options)
    flags = ["--weights", "int8", "--tensor", "down_proj=fp16", "--calibration", "none"]
    command("convert", checkpoint, "-o", "theirs.thm", *flags)
    assert made.path.read_bytes() == Path("theirs.thm").read_bytes()
    assert made.bytes == made.path.stat().st_size
    assert 0 < made.kl < 0.1
    assert thimble.Model("-ours.thm").arena_bytes > thimble.plan("-ours.thm").minimum_bytes
    with pytest.raises(thimble.UsageError, match="'int3' is not a weight type"):
        thimble.convert(checkpoint, "other.thm", weights="int3")


def test_a_plan_is_the_commands_and_its_least_budget_runs(command, path):
    plan = thimble.plan(path, cache="1MiB", in_place=True, batch=16)
    assert plan.report == command.json("plan", path, "--cache", "1MiB", "--in-place", "--batch", 16)
    assert sum(plan.parts.values()) == plan.arena_bytes
    least = thimble.plan(path).minimum_bytes
    assert thimble.Model(path, budget=least).arena_bytes <= least
    for make in (thimble.plan, thimble.Model):
        with pytest.raises(thimble.BudgetError, match=f"needs {least} bytes"):
            make(path, budget=least - 1)


def test_a_budget_test_passes_and_fails(command, path, tmp_path):
    least = thimble.plan(path).minimum_bytes
    tokens = assert_fits(path, least).cache_tokens
    assert_fits(path, least, cache_tokens=tokens)
    with pytest.raises(AssertionError, match=f"holds {tokens} tokens"):
        assert_fits(path, least, cache_tokens=tokens + 1)
    with pytest.raises(AssertionError, match=f"needs {least} bytes"):
        assert_fits(path, least - 1)
    with pytest.raises(thimble.Error, match="absent"):
        assert_fits("absent.thm", least)

    limits, workload = tmp_path / "limits.txt", tmp_path / "prompt.txt"
    workload.write_text("hello")
    command("plan", path, "--cache", "1MiB", "--write-limits", limits)
    assert_limits(path, limits, cache="1MiB")
    with pytest.raises(AssertionError, match="cache_data"):
        assert_limits(path, limits, cache="2MiB")
    limits.write_text("peak_resident 1KiB")
    with pytest.raises(AssertionError, match="peak_resident"):
        assert_limits(path, limits, workload=workload, cache="1MiB")


def test_each_command_is_carried():
    project = tomllib.loads((ROOT / "tools/python/pyproject.toml").read_text())["project"]
    assert set(project["scripts"]) == {"thimble", "thimble-convert", "thimble-serve"}
    for name, entry in project["scripts"].items():
        module, function = entry.split(":")
        argv = [sys.executable, "-c", f"import {module}; {module}.{function}()", "--help"]
        usage = re.search("Usage: .*", subprocess.check_output(argv, text=True))[0]
        assert usage.replace("-", " ").startswith(f"Usage: {name.replace('-', ' ')} ")
    version = subprocess.check_output([sys.executable, "-m", "thimble", "--version"], text=True)
    assert version == f"thimble {thimble.__version__}\n"


def test_importing_brings_in_no_heavy_package():
    code = "import sys, thimble; print(*{'pydantic', 'numpy', 'PIL'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], env=os.environ) == b"\n"
