"""Help, wrong flags, and files that are no model."""

import json
import re
import shutil
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import pytest

COMMANDS = [
    "convert",
    "run",
    "chat",
    "watch",
    "follow",
    "serve",
    "plan",
    "info",
    "models",
    "tokenize",
    "eval",
    "bench",
    "selfcheck",
]
MANUAL = Path(__file__).resolve().parents[2] / "docs/reference/commands.md"


def test_overview_and_version(thimble):
    overview = thimble("--help").stdout.decode()
    assert re.findall(r"^  ([a-z]+)  ", overview, re.MULTILINE) == COMMANDS
    assert re.fullmatch(rb"thimble \d+\.\d+\.\d+\n", thimble("--version").stdout)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_and_the_manual_has_every_flag(thimble, command):
    text = thimble(command, "--help").stdout.decode()
    assert re.search(rf"^ +thimble {command} \S", text, re.MULTILINE)
    assert set(re.findall(r"--[a-z][a-z-]+", text)) <= set(
        re.findall(r"--[a-z][a-z-]+", MANUAL.read_text())
    )


def test_a_command_and_a_model_must_be_named(thimble):
    assert "--help" in thimble.error(status=2)
    assert "walk" in thimble.error("walk", status=2)
    assert "MODEL" in thimble.error("run", status=2)


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        ("run", "--colour"),
        ("run", "-n -1"),
        ("run", "-n 4294967296"),
        ("run", "--temp nan"),
        ("run", "--temp 0,7"),
        ("run", "--top-p 1.5"),
        ("run", "--pin 5"),
        ("run", "--pin 5:0"),
        ("run", "--raw --system a"),
        ("run", "--continue"),
        ("run", "--reuse off"),
        ("run", "--session a --reuse sometimes"),
        ("run", "--session a --continue --reuse exact"),
        ("run", "--messages a -p b"),
        ("run", "--messages a --raw"),
        ("run", "--image a --raw"),
        ("run", "--image a --messages b"),
        ("chat", "--raw"),
        ("watch", ""),
        ("watch", "a --fps 0"),
        ("watch", "a --frames 0"),
        ("watch", "a --every 2"),
        ("watch", "a --mode sideways"),
        ("watch", "a --mode causal --window 3"),
        ("watch", "a --window 0"),
        ("watch", "a --save-every 5"),
        ("watch", ". --show-evicted ./"),
        ("watch", ". --live"),
        ("watch", "a --threshold 0.5"),
        ("watch", "a --when x --threshold 1.5"),
        ("watch", "a --save-events b"),
        ("watch", ". --when x --save-events ./"),
        ("watch", "a --about nothing"),
        ("watch", ". --insecure"),
        ("watch", "rtsps://a --insecure --ca-file b"),
        ("serve", "--port 65536"),
        ("serve", "--active 0"),
        ("serve", "-n 0"),
        ("serve", "--timeout 0"),
        ("serve", "--api-key clé"),
        ("serve", "--api-key a --api-key-file /dev/null"),
        ("plan", "--threads 0"),
        ("plan", "--batch 0"),
        ("plan", "--kernels abacus"),
        ("plan", "--policy oldest"),
        ("plan", "--cache-type int3"),
        ("plan", "--evict-ratio 1"),
        ("plan", "--layer-shares 1,2,3"),
        ("plan", "--layer-shares 0,0"),
        ("plan", "--budget 9M --cache 1M"),
        ("eval", "--tokens 5"),
        ("eval", "-f a --draft lookup"),
        ("eval", "-f a --piece 8 --from 8"),
        ("eval", "-f a --facts 3"),
        ("eval", "-f a --park precision"),
        ("eval", "-f a --from 8 --park none"),
        ("eval", "-f a --from 8 --rewind 0"),
        ("eval", "--image a"),
        ("eval", "-f a -p b"),
        ("eval", "--image a -p b -f c"),
        ("eval", "--image a -p b --ids c -n 4"),
        ("bench", "-p 0 -n 0"),
        ("bench", "--store --depth 0"),
        ("bench", "--store --profile"),
        ("bench", "--store --draft lookup"),
        ("bench", "--prompts a -n 1"),
        ("bench", "--prompts a --depth 9"),
    ],
)
def test_wrong_usage(thimble, model, command, flags):
    assert thimble.error(command, model, *flags.split(), status=2).startswith("thimble: ")


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        ("4096", 4096),
        ("8KiB", 8192),
        ("8k", 8192),
        ("8 kB", 8000),
        ("0.0625M", 65536),
        ("0.0625 mib", 65536),
        ("0.000015 GB", 15000),
        (" 77 B", 77),
        ("8\u00a0Kibibytes", 8192),
        ("0.01 megabyte", 10000),
        ("1,5 KiB", 1536),
        ("65,536", 65536),
        ("65 536 bytes", 65536),
        ("65_536", 65536),
        ("65\t536", 65536),
        ("1e4", 10000),
    ],
)
def test_sizes(thimble, model, size, expected):
    assert f"has {expected};" in thimble.error("plan", model, "--budget", size, status=3)


@pytest.mark.parametrize(
    "size",
    [
        "0",
        "0MiB",
        "-5M",
        "",
        "M",
        "1.5",
        "1,500 MB",
        "65.536",
        "64.000",
        "1 5M",
        "8 MiBs",
        "inf",
        "9" * 30,
        "99999999T",
    ],
)
@pytest.mark.parametrize("flag", ["--budget", "--cache"])
def test_what_is_no_size(thimble, model, flag, size):
    assert f"{flag}: '{size}'" in thimble.error("plan", model, flag, size, status=2)


@pytest.mark.parametrize("kind", ["missing", "directory", "empty", "foreign", "cut", "stub"])
def test_a_file_that_is_no_model(thimble, model, text_file, tmp_path, kind):
    path = tmp_path / "model.thm"
    whole = model.read_bytes()
    contents = {"empty": b"", "foreign": b"GGUF" * 999, "cut": whole[:-1], "stub": whole[:20]}
    if kind == "directory":
        path.mkdir()
    elif kind != "missing":
        path.write_bytes(contents[kind])
    for command, *flags in [
        ["info"],
        ["plan"],
        ["run", "-p", "Hi"],
        ["chat"],
        ["serve", "--port", 0],
        ["tokenize", "-p", "Hi"],
        ["eval", "-f", text_file],
        ["bench"],
    ]:
        assert str(path) in thimble.error(command, path, *flags, status=1)


def test_a_name_cannot_drive_the_terminal_or_break_a_document(thimble, checkpoint, tmp_path):
    name = "a\x1b[2J\x9b<b>&\"'z"
    shutil.copytree(checkpoint, tmp_path / name)
    model, svg = tmp_path / "named.thm", tmp_path / "map.svg"
    thimble("convert", tmp_path / name, "-o", model, "--calibration", "none")

    assert "a\\x1b[2J\\xc2\\x9b<b>" in thimble("info", model).stdout.decode()
    assert json.loads(thimble("info", model, "--json").stdout.decode("ascii"))["name"] == name
    thimble("eval", model, "-f", "-", "--svg", svg, stdin=b"some text")
    assert "a?[2J" in "".join(ElementTree.parse(svg).getroot().itertext())
    assert "\x1b" not in thimble.error("info", tmp_path / name / "config.json", status=1)


def test_habits_from_ollama_get_a_hint(thimble, model):
    assert "models --add" in thimble.error("pull", "smollm2", status=2)
    assert "put -p before" in thimble.error("run", model, "hello", status=2)
    assert "put -p before" not in thimble.error("run", model, "--hello", status=2)
