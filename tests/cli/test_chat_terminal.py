"""chat, as someone types into it through a pseudo-terminal."""

import fcntl
import json
import os
import re
import select
import shutil
import signal
import subprocess
import termios

import pytest

GREEDY = ["--temp", 0, "-n", 8]
UP, LEFT, DELETE, BACKSPACE = "\x1b[A", "\x1b[D", "\x1b[3~", "\x7f"
CTRL_A, CTRL_C, CTRL_D, CTRL_E, CTRL_W = "\x01", "\x03", "\x04", "\x05", "\x17"
PATIENCE_SECONDS = 120


class Terminal:
    def __init__(self, argv, home, stderr=None):
        self.keyboard, self.device = os.openpty()
        termios.tcsetwinsize(self.device, (24, 80))
        self.modes = termios.tcgetattr(self.device)
        # A terminal sends its signal first. Then it would drop, and echo into, what that brings.
        # Plain lines rely on the dropping.
        self.modes[3] |= 0 if stderr else termios.NOFLSH
        termios.tcsetattr(self.device, termios.TCSANOW, self.modes)
        self.unread = b""
        self.process = subprocess.Popen(
            argv,
            stdin=self.device,
            stdout=self.device,
            stderr=stderr or self.device,
            env={**os.environ, "TERM": "xterm", "LC_ALL": "C", "HOME": str(home)},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )

    def type(self, keys):
        os.write(self.keyboard, keys.encode())

    def read_until(self, pattern):
        while not (found := re.search(pattern, self.unread)):
            assert select.select([self.keyboard], [], [], PATIENCE_SECONDS)[0], self.unread[-500:]
            self.unread = (self.unread + os.read(self.keyboard, 65536)).replace(b"^C", b"")
        shown, self.unread = self.unread[: found.end()], self.unread[found.end() :]
        return shown

    def await_prompt(self):
        """Keys are edited only once the terminal has left its own line mode."""
        shown = self.read_until(rb"\n> $")
        assert not termios.tcgetattr(self.device)[3] & termios.ICANON
        return shown

    def ask(self, keys):
        """Needs --json."""
        self.type(keys + "\r")
        return json.loads(re.search(rb'\{"text".*\}', self.await_prompt())[0])

    def end(self):
        self.type(CTRL_D)
        assert self.process.wait(PATIENCE_SECONDS) == 0
        assert termios.tcgetattr(self.device) == self.modes


@pytest.fixture
def start(thimble, model, tmp_path):
    terminals = []

    def start(*flags, model=model, **streams):
        terminals.append(Terminal(thimble.argv("chat", model, *flags), tmp_path, **streams))
        return terminals[-1]

    yield start
    for terminal in terminals:
        terminal.process.kill()
        terminal.process.wait()
        os.close(terminal.keyboard)
        os.close(terminal.device)


@pytest.fixture
def piped(thimble, model):
    def piped(*lines):
        done = thimble("chat", model, *GREEDY, "--json", stdin="\n".join(lines).encode())
        return [outcome(json.loads(line)) for line in done.stdout.splitlines()]

    return piped


def outcome(reply):
    return reply["prompt_tokens"], reply["tokens"]


def test_editing_keys_and_history(start, piped):
    terminal = start(*GREEDY, "--json")
    terminal.await_prompt()
    typing = {
        f"himble{CTRL_A}the t{CTRL_E} holds": "the thimble holds",
        f"caféé{BACKSPACE} 日x本{LEFT}{LEFT}{DELETE}": "café 日本",
        f"a\tlittle less{CTRL_W}more": "a\tlittle more",
        f"{UP}{UP}?": "café 日本?",
    }
    assert [outcome(terminal.ask(keys)) for keys in typing] == piped(*typing.values())
    terminal.end()


def test_ctrl_c_at_the_prompt_drops_the_line_or_the_block(start, piped):
    terminal = start(*GREEDY, "--json")
    terminal.await_prompt()
    for keys in ("never mind", '"""one\rnever mind'):
        terminal.type(keys)
        terminal.read_until(b"never mind")
        terminal.type(CTRL_C)
        terminal.await_prompt()
    assert [outcome(terminal.ask("the thimble"))] == piped("the thimble")
    terminal.end()


def test_editing_goes_on_after_a_suspension(start, piped):
    terminal = start(*GREEDY, "--json")
    terminal.await_prompt()
    terminal.type("himble")
    terminal.read_until(b"himble")
    terminal.process.send_signal(signal.SIGSTOP)
    termios.tcsetattr(terminal.device, termios.TCSANOW, terminal.modes)  # As a shell does.
    terminal.process.send_signal(signal.SIGCONT)
    terminal.read_until(b"> himble")
    assert not termios.tcgetattr(terminal.device)[3] & termios.ICANON
    assert [outcome(terminal.ask(f"{CTRL_A}t"))] == piped("thimble")
    terminal.end()


@pytest.fixture
def endless_model(thimble, checkpoint, tmp_path):
    """The logits of its three control tokens are zero, so none of them is ever the likeliest."""
    folder = shutil.copytree(checkpoint, tmp_path / "endless")
    weights = bytearray((folder / "model.safetensors").read_bytes())
    data = 8 + int.from_bytes(weights[:8], "little")
    table = json.loads(weights[8:data])["model.embed_tokens.weight"]
    first, end = table["data_offsets"]
    zeros = bytes(3 * (end - first) // table["shape"][0])
    weights[data + first : data + first + len(zeros)] = zeros
    (folder / "model.safetensors").write_bytes(weights)
    thimble("convert", folder, "-o", tmp_path / "endless.thm", "--calibration", "none")
    return tmp_path / "endless.thm"


def test_ctrl_c_stops_a_reply_and_the_chat_goes_on(thimble, endless_model, start, tmp_path):
    model, session = endless_model, tmp_path / "talk.ths"
    # Greedy, this model never stops, and it cannot write more than the terminal has room for.
    terminal = start("--temp", 0, "-n", 10**9, "--session", session, "--stats", model=model)
    terminal.await_prompt()
    position = 0
    for question in ("the thimble", "and then?"):
        terminal.type(f"{question}\r")
        terminal.read_until(rb"(?s)\n.{20}")
        terminal.type(CTRL_C)
        shown = terminal.await_prompt().decode(errors="replace")
        figures = re.search(r"prompt (\d+) tokens(?:, (\d+) reused)?.*reply (\d+).*cancel", shown)
        prompt_tokens, reused_tokens, reply_tokens = map(int, figures.groups(0))
        assert reused_tokens == position and reply_tokens > 0 and "(Stopped.)" in shown
        position = prompt_tokens + reply_tokens
    terminal.end()

    # The stopped turn is closed just as one that was cut at -n.
    _, cut = map(
        json.loads, thimble("chat", model, *GREEDY, "--json", stdin=b"a\nb").stdout.splitlines()
    )
    reply = thimble.json("run", model, "--session", session, "--continue", "-p", "b", "-n", 0)
    assert reply["reused_tokens"] == position
    assert reply["prompt_tokens"] - position == cut["prompt_tokens"] - cut["reused_tokens"]


def test_ctrl_c_while_a_message_is_read_forgets_it(start, piped):
    rule = "1" * 100_000  # A token each, and at one token a step.
    terminal = start(*GREEDY, "--json", "--batch", 1)
    terminal.await_prompt()
    for _ in range(0, len(rule), 1000):
        terminal.type(rule[:1000])
        terminal.read_until(rb"(?:1[^1]*){1000}")
    terminal.type("?\r")
    terminal.read_until(rb"\?.*\n")
    terminal.type(CTRL_C)
    assert b"that message is forgotten" in terminal.await_prompt()
    assert [outcome(terminal.ask("the thimble"))] == piped("the thimble")
    terminal.end()


def test_a_reply_cannot_drive_the_terminal(thimble, model, start):
    flags = ["--temp", 100, "--top-k", 0, "--top-p", 1, "--min-p", 0, "-n", 200]
    seed = next(
        seed
        for seed in range(100)
        if "\x1b" in thimble.json("run", model, "-p", "Hi", *flags, "--seed", seed)["text"]
    )
    terminal = start(*flags, "--seed", seed)
    terminal.await_prompt()
    terminal.type("Hi\r")
    terminal.read_until(b"\n")
    shown = terminal.await_prompt()
    assert b"\\x1b" in shown
    assert not re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]", shown.decode())
    terminal.end()


def test_plain_lines_serve_where_the_editor_cannot(start, piped):
    terminal = start(*GREEDY, "--json", stderr=subprocess.PIPE)
    while terminal.process.stderr.read(1) not in (b">", b""):
        pass
    terminal.type("never mind")
    terminal.read_until(b"never mind")
    terminal.type(CTRL_C)
    assert terminal.process.stderr.read(4) == b" \n> "
    terminal.type(f"the thimblex{BACKSPACE}\r")
    reply = json.loads(re.search(rb"\{.*\}", terminal.read_until(rb"\}\r\n"))[0])
    assert [outcome(reply)] == piped("the thimble")
    terminal.end()


def test_no_command_pays_for_the_editor_by_linking_it(thimble):
    needed = subprocess.check_output(["ldd", thimble.path], text=True)
    assert "libc." in needed and "libedit" not in needed
