"""The wheel and the git URL, each in a new environment outside the checkout. It is run by hand."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "tests/cli"))
from mock_hub import running_hub  # noqa: E402

ONE_LINE = """
import sys, thimble
model = thimble.Model("hf:owner/tiny", budget="88MiB")
sys.stdout.write(model.chat().send("hello", temperature=0, max_tokens=24).text)
assert model.chat().send("hello", schema=bool).parsed in (True, False)
"""
# What the manylinux tag lets a wheel expect of any system.
SYSTEM_LIBRARIES = re.compile(r"lib(c|m|z|dl|rt|pthread|resolv|gcc_s|stdc\+\+)\.so")


def built_wheel():
    return max((ROOT / "build/dist").glob("thimble-*.whl"), key=lambda file: file.stat().st_mtime)


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoint") / "tiny"
    subprocess.run([os.environ["THIMBLE_MAKE_TINY_CHECKPOINT"], folder], check=True)
    return folder


@pytest.fixture
def hub(checkpoint, tmp_path, monkeypatch):
    with running_hub(checkpoint, None, tmp_path, monkeypatch) as made:
        yield made


@pytest.fixture(scope="session", params=["wheel", "git"])
def installed(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    subprocess.run(["/usr/bin/python3", "-m", "venv", folder], check=True)
    wanted = [f"git+{ROOT.as_uri()}#subdirectory=tools/python"]
    if request.param == "wheel":
        wanted = ["--only-binary", ":all:", built_wheel()]
    subprocess.run([folder / "bin/pip", "install", "--quiet", *wanted], cwd=folder, check=True)
    return folder


def test_python_and_the_command_answer_from_a_hub_name(installed, hub, tmp_path):
    def run(program, *arguments):
        environment = os.environ | {"PATH": str(installed / "bin"), "PYTHONPATH": ""}
        return subprocess.check_output([program, *arguments], cwd=tmp_path, env=environment)

    text = run("python", "-c", ONE_LINE).decode()
    flags = ["--budget", "88MiB", "-p", "hello", "--temp", "0", "-n", "24", "--json"]
    assert text
    assert json.loads(run("thimble", "run", "hf:owner/tiny", *flags))["text"] == text
    assert b"--port" in run("thimble-serve", "--help")
    run("thimble-convert", "hf:owner/tiny", "-o", "tiny.thm", "--calibration", "none")
    assert (tmp_path / "tiny.thm").exists()
    assert len(list(installed.glob("lib/*/site-packages/thimble/py.typed"))) == 1


@pytest.mark.parametrize("installed", ["wheel"], indirect=True)
def test_the_wheel_brings_its_libraries_and_their_notices(installed):
    [package] = installed.glob("lib/*/site-packages/thimble")
    binaries = [*package.glob("bin/*"), *package.glob("_native*.so")]
    assert len(binaries) == 4
    loaded = re.findall(r"(\S+) => (.*)", subprocess.check_output(["ldd", *binaries], text=True))
    outside = {name for name, path in loaded if not path.startswith(str(installed))}
    assert [name for name in outside if not SYSTEM_LIBRARIES.match(name)] == []
    notices = " ".join(file.name for file in (package / "notices").iterdir())
    assert all(name in notices for name in ("nanobind", "libcurl", "libfmt"))
