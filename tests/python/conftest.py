"""Tiny models for the package. `tools/test.sh python` puts the package on the path."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import thimble as package

sys.path.append(str(Path(__file__).resolve().parents[1] / "cli"))
from mock_hub import running_hub  # noqa: E402
from scripted import write_scripted_checkpoint  # noqa: E402

# The scripted model thinks, says "ok" and then writes <loc>, which here opens a call.
CALLING = r"""
{%- if tools %}<|im_start|>tools {{ tools | tojson }}<|im_end|>{% endif %}
{%- for turn in messages %}
    {{- '<|im_start|>' + turn.role + ':' + turn.content.split('</think>')[-1] }}
    {%- for call in turn.tool_calls %}
        {{- '<loc>' + call.function.name + '=' + call.function.arguments | tojson + ';' }}
    {%- endfor %}
    {{- '<|im_end|>' }}
{%- endfor %}
{{- '<|im_start|>assistant:' if add_generation_prompt }}"""


def make_checkpoint(folder, *flags):
    subprocess.run([os.environ["THIMBLE_MAKE_TINY_CHECKPOINT"], folder, *flags], check=True)
    config = json.loads((folder / "config.json").read_text())
    config.get("text_config", config)["max_position_embeddings"] = 8192
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def convert(folder, **options):
    output = folder.with_suffix(".thm")
    return package.convert(folder, output, quiet=True, calibration="none", **options).path


@pytest.fixture(scope="session")
def command(thimble):
    """Under another name, since the tests import the package."""
    return thimble


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    return make_checkpoint(tmp_path_factory.mktemp("text") / "tiny modèle")


@pytest.fixture(scope="session")
def path(checkpoint):
    return convert(checkpoint)


@pytest.fixture(scope="session")
def vision_path(tmp_path_factory):
    return convert(make_checkpoint(tmp_path_factory.mktemp("vision") / "tiny", "--vision"))


@pytest.fixture(scope="session")
def scripted_path(checkpoint):
    folder = checkpoint.with_name("scripted")
    return convert(
        write_scripted_checkpoint(checkpoint, folder, CALLING, ["<loc>"]), weights="fp32"
    )


@pytest.fixture
def hub(checkpoint, thimble, tmp_path, monkeypatch):
    with running_hub(checkpoint, thimble, tmp_path, monkeypatch) as made:
        yield made


@pytest.fixture
def model(path):
    with package.Model(path, threads=1) as loaded:
        yield loaded


@pytest.fixture
def scripted(scripted_path):
    with package.Model(scripted_path, threads=1) as loaded:
        yield loaded


@pytest.fixture
def eyes(vision_path):
    with package.Model(vision_path, threads=1, watch=True) as loaded:
        yield loaded


@pytest.fixture
def script(path):
    """Runs a program that has `model` and `ENDLESS`. It must end well, with nothing on stderr."""

    def run(body):
        head = f"""
            import os, signal, threading, time, thimble
            model = thimble.Model({str(path)!r}, threads=2, cache="256KiB")
            ENDLESS = dict(max_tokens=10**9, logit_bias=dict.fromkeys(range(3), float("-inf")))
        """
        source = textwrap.dedent(head) + textwrap.dedent(body)
        argv = [sys.executable, "-W", "ignore", "-c", source]
        done = subprocess.run(argv, capture_output=True, text=True, timeout=60, check=False)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run
