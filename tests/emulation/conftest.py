import subprocess

import pytest
from machines import built

# Every type of weight, and every size of group.
TENSORS = ["k_proj=fp32", "o_proj=fp16", "v_proj=int8", "gate_proj=int4:64", "up_proj=int4:128"]


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that cannot run")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.skipped and item.config.getoption("--no-skips", default=False):
        *_, reason = report.longrepr
        report.outcome, report.longrepr = "failed", reason


@pytest.fixture(scope="session")
def make_tiny_model(thimble, tmp_path_factory):
    def make(source_flags, convert_flags):
        folder = tmp_path_factory.mktemp("tiny")
        source, model = folder / "source", folder / "tiny.thm"
        maker = built("release", "tests/make_tiny_checkpoint")
        subprocess.run([maker, source, *source_flags], check=True)
        thimble("convert", source, "-o", model, "--calibration", "none", *convert_flags)
        return model

    return make


@pytest.fixture(scope="session")
def tiny_model(make_tiny_model):
    return make_tiny_model([], [word for rule in TENSORS for word in ("--tensor", rule)])
