"""Every kernel set, on an emulated CPU that chooses it, against this machine's scalar set."""

import subprocess

import pytest
from machines import (
    AVX_STATE,
    BOCHS_MACHINES,
    CORTEX_A7,
    CORTEX_A76,
    QEMU_MACHINES,
    SSE_STATE,
    Bochs,
    built,
    findings,
)

# AVX2 runs on the host itself. When denormals are flushed, QEMU 7.2's vcvtph2ps also flushes
# denormal halves, which hardware converts exactly.
MACHINES = [machine for machine in QEMU_MACHINES if machine.kernels != "avx2"] + BOCHS_MACHINES
# The self-check's digest, the plan by purpose and both hashes are among the rest.
DEPENDS_ON_CPU = ["default_kernels", "kernels"]


def probe_here(model, *kernels):
    argv = [built("release", "tests/emulation/probe"), model, *kernels]
    output = subprocess.check_output(argv, stderr=subprocess.STDOUT, text=True)
    return {key: value for key, value in findings(output).items() if value != "disabled"}


@pytest.fixture(scope="module")
def host(tiny_model):
    return probe_here(tiny_model, "scalar")


def test_the_probe_ages_evicts_and_folds(host):
    assert host["wrong_kernel"] == "none"
    for key in ["comparisons", "requantized_slots", "evicted_slots", "folds"]:
        assert int(host[key]) > 0


def test_this_cpus_own_sets_give_the_same_bits(host, tiny_model):
    fastest = host["default_kernels"]
    if fastest == "scalar":
        pytest.skip("this CPU has no AVX2")
    for kernels in {"avx2", fastest}:
        assert probe_here(tiny_model, kernels) == host | {"kernels": kernels}


@pytest.mark.parametrize("machine", MACHINES, ids=str)
def test_every_cpu_gives_the_same_bits(machine, host, tiny_model, tmp_path):
    expected = host | dict.fromkeys(DEPENDS_ON_CPU, machine.kernels)
    assert machine.probe(tiny_model, tmp_path) == expected


# Between them they have every kind of layer. The self-check has tried each kernel on every CPU.
@pytest.mark.parametrize(
    ("family", "machine"),
    [("lfm3", CORTEX_A76), ("qwen3_5", CORTEX_A7), ("gemma4", CORTEX_A76)],
    ids=str,
)
def test_newer_families_give_the_same_bits_on_arm(family, machine, make_tiny_model, tmp_path):
    model = make_tiny_model([f"--family={family}"], [])
    expected = probe_here(model, "scalar") | dict.fromkeys(DEPENDS_ON_CPU, machine.kernels)
    assert machine.probe(model, tmp_path) == expected


@pytest.mark.parametrize(
    ("saved_state", "kernels", "disabled"),
    [
        (AVX_STATE, "avx2", ["avx512-vnni", "avx512"]),
        (SSE_STATE, "scalar", ["avx512-vnni", "avx512", "avx2"]),
    ],
)
def test_registers_that_the_system_does_not_save_stay_unused(
    saved_state, kernels, disabled, tmp_path
):
    found = Bochs("corei7_icelake_u", kernels, saved_state).probe(None, tmp_path)
    assert found == {"default_kernels": kernels, **dict.fromkeys(disabled, "disabled")}
