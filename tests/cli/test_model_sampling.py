"""A model's own sampling is the default of each command, and a flag or a field overrides it."""

import json
import shutil

import pytest
from serving import user

OWN = {"temperature": 1.5, "top_k": 30, "top_p": 0.8, "min_p": 0.01, "repetition_penalty": 1.3}
AS_FLAGS = ["--temp", 1.5, "--top-k", 30, "--top-p", 0.8, "--min-p", 0.01, "--repeat-penalty", 1.3]
SEEDED = ["--seed", 3, "-n", 24]


@pytest.fixture(scope="module")
def opinionated(thimble, checkpoint, tmp_path_factory):
    folder = shutil.copytree(checkpoint, tmp_path_factory.mktemp("own") / "tiny")
    (folder / "generation_config.json").write_text(json.dumps(OWN | {"do_sample": True}))
    thimble("convert", folder, "-o", folder / "model.thm", "--calibration", "none")
    return folder / "model.thm"


def test_info_shows_it(thimble, model, opinionated):
    assert thimble.json("info", opinionated)["sampling"] == OWN
    assert b"temperature 1.5, top_k 30, top_p 0.8" in thimble("info", opinionated).stdout
    assert thimble.json("info", model)["sampling"] == {}


@pytest.mark.parametrize("command", [["run", "-p", "Hi"], ["chat"]], ids=["run", "chat"])
def test_a_command_takes_it_unless_a_flag_says_otherwise(thimble, model, opinionated, command):
    def reply(path, *flags):
        stdin = b"Hi\n" if command == ["chat"] else b""
        return thimble.json(*command, path, *SEEDED, *flags, stdin=stdin)["text"]

    assert reply(opinionated) == reply(model, *AS_FLAGS) != reply(model)
    # The command's own default, given as a flag, still overrides the model's.
    assert reply(opinionated, "--temp", 0.3) == reply(model, "--temp", 0.3, *AS_FLAGS[2:])


def test_the_server_takes_it_unless_a_field_says_otherwise(thimble, serve, opinionated):
    def from_run(*flags):
        return thimble.json("run", opinionated, "-p", "Hi", *SEEDED, *flags)["text"]

    with serve(opinionated) as server:
        own = server.chat([user("Hi")], seed=3, max_tokens=24, temperature=None).text
        cool = server.chat([user("Hi")], seed=3, max_tokens=24, temperature=0.3).text
    assert own == from_run() != cool == from_run("--temp", 0.3)
