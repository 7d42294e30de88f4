"""Commands in a control group that cannot hold what they would like."""

import json
import re
import shutil

import pytest
from control_group import MIB, control_group
from scenes import fill, scene

LIMIT = 24 * MIB
ASK = ["-p", "the thimble", "--temp", 0, "-n", 4, "--json"]
LARGE = ["--batch", 4096, "--cache-type", "fp16"]


def limit_that_cuts(plan):
    """Three quarters of it lie halfway between the least arena and the usual one."""
    return (plan["arena_bytes"] + plan["minimum_bytes"]) * 2 // 3 + MIB


@pytest.fixture(scope="module")
def roomy_model(thimble, checkpoint, tmp_path_factory):
    """Its context is so long that its cache can have any size."""
    folder = shutil.copytree(checkpoint, tmp_path_factory.mktemp("roomy") / "roomy")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"max_position_embeddings": 1 << 17}))
    thimble("convert", folder, "-o", folder / "roomy.thm", "--calibration", "none")
    return folder / "roomy.thm"


@pytest.fixture
def group():
    with control_group(LIMIT) as made:
        yield made


@pytest.mark.parametrize("size", ["--budget", "--cache"])
def test_a_size_that_the_group_cannot_hold_is_refused(thimble, roomy_model, text_file, group, size):
    need = thimble.json("plan", roomy_model, size, "40MiB")["arena_bytes"]
    assert need > LIMIT
    for command in (["run", "-p", "Hi"], ["chat"], ["eval", "-f", text_file], ["bench"]):
        done = group.run(thimble.argv(*command, roomy_model, size, "40MiB"))
        assert (done.returncode, done.stdout) == (3, b""), done.stderr
        assert f"needs {need} bytes" in done.stderr
        assert 0 < int(re.search(r"supply only (\d+)", done.stderr)[1]) < LIMIT
    assert group.run(thimble.argv("plan", roomy_model, size, "40MiB")).returncode == 0


def test_the_server_and_watch_are_refused_too(thimble, roomy_model, vision_model, group, tmp_path):
    for command in (
        ["serve", roomy_model, "--port", 0, "--budget", "40MiB"],
        ["watch", vision_model, fill(tmp_path / "frames", [1]), "--batch", 4096],
    ):
        group.limit(LIMIT if command[0] == "serve" else 4 * MIB)
        done = group.run(thimble.argv(*command))
        assert done.returncode == 3 and "supply only" in done.stderr, done.stderr


def test_with_no_size_given_none_is_blamed(thimble, roomy_model, group):
    group.limit(6 * MIB)
    flags = (roomy_model, "--batch", 4096)
    done = group.run(thimble.argv("run", *flags, "-p", "Hi"))
    assert done.returncode == 3 and "choose a smaller model" in done.stderr, done.stderr
    assert "--budget" not in done.stderr
    assert b"It does not fit" in group.run(thimble.argv("plan", *flags)).stdout


def test_a_picture_is_counted(thimble, vision_model, group, tmp_path):
    scene(1, (4000, 3000)).save(tmp_path / "large.jpg")
    done = group.run(thimble.argv("run", vision_model, *ASK, "--image", tmp_path / "large.jpg"))
    assert done.returncode == 3 and "out of memory" in done.stderr, done.stderr


def test_two_models_are_counted_together(thimble, roomy_model, text_file, group):
    command = ["eval", roomy_model, "-f", text_file, "--tokens", 64, "--budget", "12MiB"]
    assert group.run(thimble.argv(*command)).returncode == 0
    done = group.run(thimble.argv(*command, "--from", 40, "--rewind", 8))
    assert done.returncode == 3 and "supply only" in done.stderr, done.stderr


def test_a_default_cache_that_is_cut_says_how_to_get_it_again(thimble, roomy_model, group):
    usual = thimble.json("plan", roomy_model, *LARGE)
    group.limit(limit_that_cuts(usual))
    cut = group.run(thimble.argv("run", roomy_model, *ASK, *LARGE))
    assert cut.returncode == 0, cut.stderr
    size = re.search(r"short of memory.*--cache (\d+)", cut.stderr)[1]
    assert int(size) < usual["cache_bytes"]
    again = thimble("run", roomy_model, *ASK, *LARGE, "--cache", size)
    assert json.loads(again.stdout)["arena_bytes"] == json.loads(cut.stdout)["arena_bytes"]
    assert "short" not in again.stderr


@pytest.mark.parametrize("turn", [[], ["--continue"]])
def test_the_same_default_command_gets_the_same_size(thimble, roomy_model, group, tmp_path, turn):
    usual = thimble.json("plan", roomy_model, *LARGE)
    limit = limit_that_cuts(usual)
    argv = thimble.argv("run", roomy_model, *ASK, *LARGE, "--session", tmp_path / "s.ths", *turn)
    sizes = set()
    for change in (0, -MIB // 4, MIB // 4):
        group.limit(limit + change)
        sizes.add(json.loads(group.run(argv).stdout)["arena_bytes"])
    assert len(sizes) == 1 and sizes.pop() < usual["arena_bytes"]


def test_a_session_opens_at_its_size_or_at_what_there_is(thimble, roomy_model, group, tmp_path):
    command = ["run", roomy_model, *ASK, "--session", tmp_path / "talk.ths", "--continue"]
    # This is more than a default would take of the group.
    first = json.loads(thimble(*command, "--budget", "18MiB").stdout)
    second = json.loads(group.run(thimble.argv(*command)).stdout)
    assert second["arena_bytes"] == first["arena_bytes"]

    thimble(*command, "--budget", "40MiB")
    done = group.run(thimble.argv(*command))
    assert done.returncode == 0 and "too short of memory" in done.stderr
    last = json.loads(done.stdout)
    assert last["reused_tokens"] > second["prompt_tokens"] and last["evicted_slots"] == 0
    assert LIMIT / 2 < last["arena_bytes"] < LIMIT


def test_cached_files_do_not_count_against_the_group(thimble, roomy_model, group, tmp_path):
    # A file that is read again becomes active, as a model does in its second run.
    script = 'head -c 16M /dev/zero > "$0" && sync "$0" && cat "$0" "$0" "$0" > /dev/null'
    assert group.run(["sh", "-c", script, tmp_path / "filler"]).returncode == 0
    done = group.run(thimble.argv("run", roomy_model, *ASK, "--budget", "14MiB"))
    assert done.returncode == 0, done.stderr
