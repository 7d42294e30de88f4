"""docs/examples/mps3-an547, built against the installed library as docs/guide/firmware.md says."""

import json
import os
import re
import shutil
import subprocess

import pytest
from board import ROOT, boot, built

CACHE = "192KiB"


@pytest.fixture(scope="module")
def image(thimble, model, tmp_path_factory):
    """Follows the page in a stand-in for the checkout, and then makes the cache small."""
    folder = tmp_path_factory.mktemp("example")
    for name in ["docs", "toolchains"]:
        (folder / name).symlink_to(ROOT / name)
    install = ["cmake", "--install", built("cortex-m55"), "--prefix", folder / "build/board"]
    subprocess.run(install, check=True)
    (folder / "build/smol.thm").symlink_to(model)

    page = (ROOT / "docs/guide/firmware.md").read_text()
    [commands] = re.findall(r"```sh\n(cmake -S .*?)```", page, re.DOTALL)
    commands += f"rm bank?.bin; cmake . -DCACHE_SIZE={CACHE} -DCMAKE_BUILD_TYPE=MinSizeRel; ninja"
    environment = os.environ | {"PATH": f"{thimble.path.parent}:{os.environ['PATH']}"}
    subprocess.run(["bash", "-ec", commands], cwd=folder, env=environment, check=True)
    return folder / "build/chat/chat.elf"


def test_it_chats_as_the_host_does_across_restarts(image, thimble, model, long_text, tmp_path):
    questions = ["hello café", long_text, "and then", "a little more"]
    flags = ["--session", tmp_path / "host.ths", "--continue", "--temp", 0, "-n", 32]
    flags += ["--in-place", "--batch", 16, "--cache", CACHE]
    turns = [thimble.json("run", model, "-p", question, *flags) for question in questions]
    answers = [turn["text"] + "\n" for turn in turns]
    assert turns[-1]["evicted_slots"] > 0
    assert len(set(answers)) > 1

    first = boot(image, tmp_path, text=f"{questions[0]}\n\n{questions[1]}\n")
    assert "restored" not in first.stderr
    assert first.stdout == answers[0] + answers[1]
    for question, answer in zip(questions[2:], answers[2:], strict=True):
        later = boot(image, tmp_path, text=question)
        assert "restored" in later.stderr
        assert later.stdout == answer


def test_damaged_flash_starts_a_new_chat(image, tmp_path):
    fresh = boot(image, tmp_path, text="hello\n")
    [bank] = tmp_path.glob("bank?.bin")
    bank.write_bytes(bank.read_bytes()[:-100])
    again = boot(image, tmp_path, text="hello\n")
    assert "damaged" in again.stderr
    assert again.stdout == fresh.stdout


def test_a_sentence_calls_a_function_and_gets_an_answer(image, thimble, model, tmp_path):
    """The tiny model spells its prompt byte by byte, so it needs a longer context and cache."""
    source = shutil.copytree(model.with_name("source"), tmp_path / "source")
    config = json.loads((source / "config.json").read_text()) | {"max_position_embeddings": 4096}
    (source / "config.json").write_text(json.dumps(config))
    thimble("convert", source, "-o", tmp_path / "long.thm", "--calibration", "none")
    board = image.parents[1] / "board"
    configure = ["cmake", "-S", ROOT / "docs/examples/mps3-an547", "-B", tmp_path, "-G", "Ninja"]
    configure += ["--toolchain", ROOT / "toolchains/cortex-m55.cmake", "-DCACHE_SIZE=1MiB"]
    configure += [f"-DCMAKE_PREFIX_PATH={board}", f"-DMODEL={tmp_path / 'long.thm'}"]
    subprocess.run([*configure, f"-DTHIMBLE_COMMAND={thimble.path}"], check=True)
    subprocess.run(["ninja", "-C", tmp_path, "lamps.elf"], check=True)

    done = boot(tmp_path / "lamps.elf", tmp_path, text="Light the hall.\nNow the kitchen.\n")
    assert re.fullmatch(r"(the (hall|kitchen)'s lamp is (on|off)\n){2}", done.stderr)
    assert done.stdout.count("\n") >= 2
    assert "<tool_call>" not in done.stdout


@pytest.mark.parametrize("name", ["chat.elf", "lamps.elf"])
def test_the_image_has_no_heap_or_stdio(image, name):
    symbols = subprocess.check_output(["arm-none-eabi-nm", image.with_name(name)], text=True)
    assert "thimble_step" in symbols
    assert re.findall(r"\w*(?:malloc|sbrk|printf|__cxa)\w*", symbols) == []
