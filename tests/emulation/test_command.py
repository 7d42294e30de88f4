"""One baseline thimble for each architecture, on emulated CPUs."""

import json
import os
import random
import subprocess
from pathlib import Path

import pytest
from machines import (
    CORTEX_A7,
    CORTEX_A53,
    CORTEX_A76,
    NEHALEM,
    QEMU_MACHINES,
    TIMEOUT_SECONDS,
    built,
)
from PIL import Image
from serving import Server

BOARDS = [NEHALEM, CORTEX_A53, CORTEX_A76, CORTEX_A7]


def run(machine, *args, status=0):
    argv = [*machine.argv("bin/thimble"), *map(str, args)]
    done = subprocess.run(
        argv,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
        check=False,
    )
    assert done.returncode == status, done.stderr
    return done


def report(machine, *args):
    return json.loads(run(machine, *args, "--json").stdout)


@pytest.mark.parametrize("machine", QEMU_MACHINES, ids=str)
def test_info_says_what_was_chosen_and_why(machine):
    info = report(machine, "info")
    assert info["chosen_kernels"] == machine.kernels
    assert info["chosen_because"].endswith(("which this CPU lacks", "no set is faster"))


@pytest.mark.parametrize(
    ("machine", "kernels", "message"),
    [
        (NEHALEM, "avx2", "avx2 needs AVX2 and F16C, which this CPU lacks; choose from scalar"),
        (CORTEX_A53, "neon-dotprod", "which this CPU lacks; choose from neon, scalar"),
        (CORTEX_A76, "neon-i8mm", "which this CPU lacks; choose from neon-dotprod, neon, scalar"),
        (CORTEX_A7, "avx512", "this CPU has no 'avx512' kernels; choose from neon, scalar"),
    ],
)
def test_a_set_that_the_cpu_lacks_is_refused(machine, kernels, message, tiny_model):
    done = run(machine, "run", tiny_model, "-p", "hello", "--kernels", kernels, status=2)
    assert done.stderr.endswith(f"{message}\n")


@pytest.mark.parametrize("machine", BOARDS, ids=str)
def test_plans_and_threaded_replies_are_the_hosts(machine, thimble, tiny_model):
    for flags in [["--budget", "2MiB"], ["--cache", "6GiB", "--batch", 512]]:
        assert report(machine, "plan", tiny_model, *flags) == thimble.json(
            "plan", tiny_model, *flags
        )
    command = ["run", tiny_model, "-p", "hello café", "-n", 20, "--seed", 3, "--threads", 3]
    assert report(machine, *command)["tokens"] == thimble.json(*command)["tokens"]


@pytest.mark.parametrize("machine", [CORTEX_A53, CORTEX_A7], ids=str)
def test_the_measuring_commands_agree_with_the_hosts(machine, thimble, tiny_model, tmp_path):
    text = tmp_path / "text.txt"
    text.write_text("the thimble holds a little and then more " * 4)
    for name, key in [("tokenize", "tokens"), ("eval", "perplexity")]:
        command = [name, tiny_model, "-f", text]
        assert report(machine, *command)[key] == pytest.approx(thimble.json(*command)[key])
    assert report(machine, "bench", tiny_model, "-p", 8, "-n", 2)["kernels"] == "neon"
    assert report(machine, "selfcheck")["sets"][-1] == thimble.json("selfcheck")["sets"][-1]


@pytest.mark.parametrize("machine", [CORTEX_A53, CORTEX_A7], ids=str)
@pytest.mark.parametrize("encoding", ["utf-16", "utf-32", "shift_jis"])
def test_text_is_decoded_as_on_the_host(machine, thimble, tiny_model, tmp_path, encoding):
    text = "指ぬき" if encoding == "shift_jis" else "café 😀"
    (tmp_path / "text").write_text(text, encoding)
    ours = report(machine, "tokenize", tiny_model, "-f", tmp_path / "text", "--encoding", encoding)
    assert ours["tokens"] == thimble.tokenize(tiny_model, text)


def test_the_static_program_needs_no_loader_and_has_no_converter():
    assert b"ld-linux" not in Path(CORTEX_A53.argv("bin/thimble")[-1]).read_bytes()[:4096]
    assert "no converter" in run(CORTEX_A53, "convert", status=2).stderr


# QEMU does not follow an exec, so these two start the programs that `thimble` would.
def test_a_32_bit_converter_writes_the_hosts_file(thimble, tiny_model, tmp_path):
    words = [tiny_model.parent / "source", "-o"]
    argv = [*CORTEX_A7.argv("bin/thimble-convert"), *words, tmp_path / "ours.thm"]
    subprocess.run(argv, timeout=TIMEOUT_SECONDS, check=True)
    thimble("convert", *words, tmp_path / "hosts.thm")
    assert (tmp_path / "ours.thm").read_bytes() == (tmp_path / "hosts.thm").read_bytes()


def test_a_32_bit_server_gives_the_hosts_reply(thimble, tiny_model):
    hosts = thimble.json("run", tiny_model, "-p", "hello café", "-n", 12, "--temp", 0)
    with Server([*map(str, CORTEX_A7.argv("bin/thimble-serve")), str(tiny_model)]) as server:
        reply = server.chat("hello café", max_tokens=12)
    assert reply.text == hosts["text"] != ""


@pytest.fixture(scope="module")
def vision_model(thimble, tmp_path_factory):
    folder = tmp_path_factory.mktemp("vision")
    maker = built("release", "tests/make_tiny_checkpoint")
    subprocess.run([maker, folder / "tiny", "--vision"], check=True)
    thimble("convert", folder / "tiny", "-o", folder / "tiny.thm", "--calibration", "none")
    return folder / "tiny.thm"


@pytest.mark.parametrize("machine", BOARDS, ids=str)
def test_pictures_and_frames_give_the_hosts_logits(machine, thimble, vision_model, tmp_path):
    folder, ours, hosts = tmp_path / "pictures", tmp_path / "ours.bin", tmp_path / "hosts.bin"
    folder.mkdir()
    rng = random.Random(1)
    for name in ("1.jpg", "2.png"):
        Image.frombytes("RGB", (45, 31), rng.randbytes(45 * 31 * 3)).save(folder / name)
    # Both decoders fail by a longjmp.
    for name in ("1.jpg", "2.png"):
        (folder / f"cut-{name}").write_bytes((folder / name).read_bytes()[:-200])

    for command in (
        ["eval", vision_model, "--image", folder / "1.jpg", "-p", "What?", "-n", 4],
        ["watch", vision_model, folder, "--ask", "What?", "-n", 4, "--temp", 0],
    ):
        done = run(machine, *command, "--dump", ours)
        thimble(*command, "--dump", hosts)
        assert ours.read_bytes() == hosts.read_bytes() != b""
    assert done.stderr.count("cut short") == 2


@pytest.mark.parametrize("machine", [CORTEX_A76, CORTEX_A7], ids=str)
def test_a_geometry_model_gives_the_hosts_scenes(machine, thimble, tmp_path):
    maker = built("release", "tests/make_tiny_checkpoint")
    subprocess.run([maker, tmp_path / "tiny", "--stream3r"], check=True)
    thimble("convert", tmp_path / "tiny", "-o", tmp_path / "tiny.thm")
    rng = random.Random(1)
    for number in range(4):
        Image.frombytes("RGB", (45, 31), rng.randbytes(45 * 31 * 3)).save(
            tmp_path / f"{number}.png"
        )
    command = [
        "watch",
        tmp_path / "tiny.thm",
        tmp_path,
        "--evict-ratio",
        0.5,
        "--arrays",
        "--slots",
    ]
    run(machine, *command, "-o", tmp_path / "ours")
    thimble(*command, "-o", tmp_path / "hosts")
    ours, hosts = (
        {path.name: path.read_bytes() for path in (tmp_path / name / "arrays").iterdir()}
        for name in ("ours", "hosts")
    )
    assert len(ours) == 4 * 7
    assert ours == hosts


@pytest.fixture(scope="module")
def real_model():
    path = Path(os.environ.get("THIMBLE_TEST_MODELS", "."), "135M-int4.thm")
    if not path.exists():
        pytest.skip("THIMBLE_TEST_MODELS names no folder that the reference suite has filled")
    return path


@pytest.mark.parametrize("machine", BOARDS, ids=str)
def test_the_real_model_gives_the_hosts_tokens(machine, thimble, real_model):
    prompt = "Rome is the capital of Italy, and the capital of France is"
    command = ["run", real_model, "--raw", "-p", prompt, "-n", 4, "--temp", 0, "--cache", "4MiB"]
    ours = report(machine, *command)
    assert "Paris" in ours["text"]
    assert ours["tokens"] == thimble.json(*command)["tokens"]
