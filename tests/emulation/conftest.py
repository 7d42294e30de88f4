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
def tiny_model(thimble, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    subprocess.run([built("release", "tests/make_tiny_checkpoint"), folder / "source"], check=True)
    flags = [word for rule in TENSORS for word in ("--tensor", rule)]
    thimble(
        "convert", folder / "source", "-o", folder / "tiny.thm", "--calibration", "none", *flags
    )
    return folder / "tiny.thm"
