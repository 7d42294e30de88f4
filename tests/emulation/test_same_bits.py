"""Every kernel set, on an emulated CPU that chooses it, against this machine."""

import subprocess

import pytest
from machines import AVX_STATE, BOCHS_MACHINES, QEMU_MACHINES, SSE_STATE, Bochs, built, findings

# AVX2 runs on the host itself. Its FP16 products fail the self-check under QEMU 7.2, though the
# same program passes on real hardware.
MACHINES = [machine for machine in QEMU_MACHINES if machine.kernels != "avx2"] + BOCHS_MACHINES
# The self-check's digest, the plan by purpose and both hashes are among the rest.
DEPENDS_ON_CPU = ["default_kernels", "kernels"]


@pytest.fixture(scope="module")
def host(tiny_model):
    argv = [built("release", "tests/emulation/probe"), tiny_model]
    output = subprocess.check_output(argv, stderr=subprocess.STDOUT, text=True)
    return {key: value for key, value in findings(output).items() if value != "disabled"}


def test_the_probe_ages_evicts_and_folds(host):
    assert host["wrong_kernel"] == "none"
    for key in ["comparisons", "requantized_slots", "evicted_slots", "folds"]:
        assert int(host[key]) > 0


@pytest.mark.parametrize("machine", MACHINES, ids=str)
def test_every_cpu_gives_the_same_bits(machine, host, tiny_model, tmp_path):
    expected = host | dict.fromkeys(DEPENDS_ON_CPU, machine.kernels)
    assert machine.probe(tiny_model, tmp_path) == expected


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
