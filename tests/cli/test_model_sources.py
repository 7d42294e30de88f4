"""A hub's name, a GGUF file or a folder in place of a model, and the cache of their conversions."""

import os
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from adapters import write_adapter
from mock_hub import running_hub
from serving import PATIENCE_SECONDS, wait_until
from tiny_gguf import gguf_parts

NAME = "hf:owner/tiny"
FILE = "hf:owner/tiny/t.gguf"
ASK = ("--raw", "-p", "a a", "-n", 4, "--temp", 0)


def listed(thimble):
    return [(item["kind"], item["source"]) for item in thimble.json("models")["items"]]


def path_of(thimble, source):
    return Path(thimble.json("models", "--add", source)["path"])


def write_gguf(folder, **options):
    """It converts sooner than the checkpoint does."""
    path = folder / "t.gguf"
    path.write_bytes(gguf_parts("t", **options)[path.name])
    return path


def start(thimble, *words):
    return subprocess.Popen(thimble.argv(*words), stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def child_of(parent):
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            if f"\nPPid:\t{parent}\n".encode() in status.read_bytes():
                return status.parent
    raise AssertionError("it has no child")


@pytest.fixture(scope="module")
def first_run(thimble, checkpoint, tmp_path_factory):
    """The cache that it leaves, and what it printed."""
    folder = tmp_path_factory.mktemp("first")
    with pytest.MonkeyPatch.context() as patch, running_hub(checkpoint, thimble, folder, patch):
        return folder / "cache", thimble("run", NAME, *ASK[:1], *ASK[3:], stdin=b"a a")


@pytest.fixture
def filled(hub, first_run):
    shutil.copytree(first_run[0], hub.cache)
    return hub


def test_the_model_is_that_of_convert_and_the_prompt_stays_in_its_pipe(
    thimble, filled, first_run, checkpoint
):
    thimble("convert", checkpoint, "-o", filled.output)
    assert path_of(thimble, NAME).read_bytes() == filled.output.read_bytes()
    assert first_run[1].stdout == thimble("run", filled.output, *ASK).stdout
    assert "100%" in first_run[1].stderr


def test_every_command_then_needs_neither_the_hub_nor_the_converter(
    thimble, filled, serve, text_file, tmp_path
):
    alone = type(thimble)(shutil.copy(thimble.path, tmp_path))
    for command, *flags in [
        ["run", *ASK, "--draft", NAME + "@main"],
        ["chat"],
        ["info"],
        ["tokenize", "-p", "Hi"],
        ["eval", "-f", text_file, "--tokens", 8, "--against", NAME],
    ]:
        assert "convert" not in alone(command, NAME, *flags).stderr
    assert alone.json("plan", NAME) == thimble.json("plan", path_of(thimble, NAME))
    assert f"{NAME} takes only text" in alone.error("plan", NAME, "--watch", status=1)
    with serve(NAME) as server:
        assert server.ask("/v1/models").json()["data"][0]["id"] == "tiny"
    assert not filled.front.requests

    message = alone.error("run", NAME, *ASK, "--draft", "hf:owner/other", status=2)
    assert "--draft: hf:owner/other must be converted: no converter is installed" in message
    assert "no converter is installed" in alone.error("convert", status=2)
    assert "no server is installed" in alone.error("serve", NAME, status=2)


def test_a_failure_is_the_commands_own_and_leaves_nothing(thimble, hub, tmp_path, monkeypatch):
    assert "has no model owner/absent" in thimble.error("run", "hf:owner/absent", *ASK, status=1)
    assert "hf:OWNER/NAME" in thimble.error("run", "hf:absent", *ASK, status=2)
    assert "no config.json" in thimble.error("run", tmp_path, *ASK, status=1)
    assert not list(hub.cache.glob("thimble/*/*"))
    monkeypatch.chdir(tmp_path)
    for typed in ["owner/tiny", "hf.co/owner/tiny", "https://huggingface.co/owner/tiny"]:
        assert "write hf:owner/tiny" in thimble.error("run", typed, *ASK, status=1)
    assert "write hf:OWNER/NAME" in thimble.error("run", "llama3.2:1b", *ASK, status=1)
    assert "hf:" not in thimble.error("run", "./tiny", *ASK, status=1)


@pytest.mark.usefixtures("hub")
def test_a_changed_file_is_converted_again_and_sessions_keep_their_model(thimble, tmp_path):
    folder = tmp_path / os.fsdecode(b'a "b\n\xff')
    folder.mkdir()
    source, session = write_gguf(folder), ("--session", tmp_path / "talk.ths")
    (link := tmp_path / "link").symlink_to(folder)
    thimble("run", link / source.name, *ASK, *session, "--continue")
    first = path_of(thimble, source)

    write_gguf(folder)
    assert thimble("info", source).stderr == ""
    assert [kind for kind, _ in listed(thimble)] == ["model"]

    before = source.stat()
    write_gguf(folder, seed=2)
    os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert [kind for kind, _ in listed(thimble)] == ["stale"]
    assert f"stays as {first}" in thimble("info", source).stderr
    assert path_of(thimble, source) != first
    assert [kind for kind, _ in listed(thimble)] == ["model", "earlier"]
    assert str(first) in thimble.error("run", source, *ASK, *session, "--continue", status=1)
    thimble("run", first, *ASK, *session, "--continue")

    thimble("models", "--remove", first)
    assert [kind for kind, _ in listed(thimble)] == ["model"]


@pytest.mark.usefixtures("hub")
def test_a_folder_changes_with_its_own_files_and_its_bases(thimble, checkpoint, tmp_path):
    base = shutil.copytree(checkpoint, tmp_path / "base")
    lora = write_adapter(tmp_path / "lora", base_model_name_or_path=str(base))
    thimble("info", lora)
    (lora / "trainer_state.json").write_text("{}")
    assert listed(thimble) == [("model", str(lora))]
    (added := lora / "chat_template.jinja").write_text("")
    assert listed(thimble) == [("stale", str(lora))]
    added.unlink()
    assert listed(thimble) == [("model", str(lora))]
    (base / "config.json").write_text("{}")
    assert "model_type" in thimble("info", f"{lora}/", status=1).stderr
    assert "which is the model" in thimble.error(
        "plan", base, "--svg", base / "config.json", status=1
    )


@pytest.mark.usefixtures("hub")
def test_a_base_may_be_a_link_that_moves(thimble, checkpoint, tmp_path):
    (base := tmp_path / "base").symlink_to(checkpoint)
    lora = write_adapter(tmp_path / "lora", base_model_name_or_path=str(base))
    thimble("info", lora)
    other = shutil.copytree(checkpoint, tmp_path / "other")
    (other / "config.json").write_text("{}")
    base.unlink()
    base.symlink_to(other)
    assert "model_type" in thimble("info", lora, status=1).stderr


@pytest.mark.parametrize("flag", ["-f", "--image"])
def test_a_missing_file_is_reported_before_any_download(thimble, hub, tmp_path, flag):
    assert "absent" in thimble.error("run", NAME, "-p", "a", flag, tmp_path / "absent", status=1)
    assert not hub.front.requests


def test_hugging_faces_own_spellings_work_or_get_a_hint(thimble, hub):
    assert thimble.json("models", "--add", "hf://owner/tiny")["source"] == NAME
    pasted = "https://huggingface.co/owner/tiny"
    assert f"write {NAME}" in thimble.error("models", "--add", pasted, status=1)


def test_a_folder_stands_for_its_one_gguf_model_whatever_lies_beside_it(thimble, tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    for name, data in (gguf_parts("t", 2) | {"mmproj-t.gguf": b"", "._t.gguf": b""}).items():
        (folder / name).write_bytes(data)
    convert = ("convert", folder, "-o", tmp_path / "t.thm", "--calibration", "none")
    thimble(*convert)
    (folder / "other.gguf").touch()
    assert "several GGUF" in thimble.error(*convert, status=1)


def test_a_hubs_model_changes_only_when_asked(thimble, hub, monkeypatch):
    hub.files = gguf_parts("t")
    first = path_of(thimble, FILE)
    kept = first.read_bytes()
    hub.files = gguf_parts("t", seed=2)
    hub.convert(FILE)
    assert path_of(thimble, FILE) == first

    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert "HF_HUB_OFFLINE" in thimble.error("models", "--update", FILE, status=1)
    monkeypatch.delenv("HF_HUB_OFFLINE")
    thimble("models", "--update", FILE)
    assert path_of(thimble, FILE) != first
    assert first.read_bytes() == kept


@pytest.mark.usefixtures("hub")
def test_a_cached_model_is_no_output_and_a_damaged_one_is_mended(thimble, tmp_path):
    source = write_gguf(tmp_path)
    path = path_of(thimble, source)
    whole = path.read_bytes()
    (link := tmp_path / "link.thm").symlink_to(path)
    assert "in the cache" in thimble.error("convert", source, "-o", link, status=1)
    path.write_bytes(whole[:-64] + bytes(63) + b"!")
    assert f"models --remove {path}" in thimble.error("run", source, *ASK, status=1)
    path.write_bytes(whole[:-1])
    thimble("run", source, *ASK)
    assert path.read_bytes() == whole


@pytest.mark.parametrize("killed", [False, True])
def test_one_process_converts_and_another_waits(thimble, hub, killed):
    hub.files = gguf_parts("t")
    hub.released.clear()
    with start(thimble, "run", FILE, *ASK) as first:
        assert hub.asked.wait(PATIENCE_SECONDS)
        with start(thimble, "run", FILE, *ASK) as second:
            try:
                assert b"waiting for another process" in second.stderr.readline()
                assert listed(thimble) == [("partial", FILE)]
                assert "another process" in thimble.error("models", "--remove-all", status=1)
                if killed:
                    first.kill()
                    first.communicate()  # Its converter shares the pipe, so that has ended too.
            finally:
                hub.released.set()
            reply, notes = second.communicate()
        assert second.returncode == 0, notes
        assert (b"later commands" in notes) == killed
        assert killed or first.communicate()[0] == reply
    assert listed(thimble) == [("model", FILE), ("download", FILE)]


def test_a_download_that_is_being_read_stays_and_the_rest_goes(thimble, filled, tmp_path):
    os.mkfifo(text := tmp_path / "text")  # The conversion waits for it, after the download.
    writers = []

    def is_being_read():
        with suppress(OSError):
            writers.append(os.open(text, os.O_WRONLY | os.O_NONBLOCK))
        return writers

    with start(thimble, "convert", NAME, "-o", filled.output, "--calibration", text) as convert:
        try:
            wait_until(is_being_read)
            done = thimble("models", "--remove-all", status=1)
        finally:
            convert.kill()
    os.close(*writers)
    assert done.stdout.decode().split()[::3] == ["model", NAME] and "another process" in done.stderr
    assert listed(thimble) == [("download", NAME)]


def test_a_killed_converter_is_reported_and_leaves_no_model(thimble, hub):
    hub.released.clear()
    with start(thimble, "run", NAME, *ASK) as run:
        assert hub.asked.wait(PATIENCE_SECONDS)
        converter = child_of(run.pid)
        assert b"made-up" not in (converter / "cmdline").read_bytes()
        os.kill(int(converter.name), signal.SIGKILL)
        assert b"ended by signal 9" in run.communicate()[1] and run.returncode == 1
    (entry,) = hub.cache.glob("thimble/models/*")
    (entry / f"{0:016x}.thm.thimble-draft").write_text("half")
    assert listed(thimble) == [("partial", NAME)]
    thimble("models", "--remove-all")
    assert not list(hub.cache.glob("thimble/*/*"))


def test_only_what_is_the_caches_own_is_removed(thimble, filled, tmp_path):
    root, model = filled.cache / "thimble", path_of(thimble, NAME)
    download = root / "hub/owner/tiny/main"
    others = [root / "venv/config.json", download / "notes.txt", model.with_name("mine.thm")]
    others += [tmp_path / "blob", tmp_path / "linked/main/config.json"]
    for path in others:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    (download / "tokenizer.model").symlink_to(tmp_path / "blob")
    (root / "hub/owner/linked").symlink_to(tmp_path / "linked")
    sizes = [item["bytes"] for item in thimble.json("models")["items"]]
    assert sizes == [model.stat().st_size, sum(map(len, filled.files.values()))]

    words = ("models", "--remove", NAME, "--remove", tmp_path / "blob")
    assert "nothing of" in thimble.error(*words, status=1)
    assert listed(thimble) == [("model", NAME), ("download", NAME)]
    thimble("models", "--remove-downloads")
    thimble("run", NAME, *ASK)
    assert thimble("models").stdout.decode().split()[::3] == ["model", NAME]
    assert [one["path"] for one in thimble.json(*words[:3])["removed"]] == [str(model)]
    thimble("models", "--remove-all")
    assert listed(thimble) == [] and not filled.front.requests
    assert all(path.read_text() == "mine" for path in others)
    assert {path for path in root.rglob("*") if path.is_file()} == set(others[:3])


@pytest.mark.usefixtures("hub")
def test_the_conversions_memory_is_not_the_runs(thimble, tmp_path):
    source = write_gguf(tmp_path)
    first, second = (thimble.json("run", source, *ASK) for _ in range(2))
    assert first["arena_bytes"] == second["arena_bytes"]
    assert first["peak_resident_bytes"] < second["peak_resident_bytes"] * 1.1 + (1 << 20)
