"""Runs the thimble command for the suites in cli/ and reference/."""

import json
import os
import select
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from serving import Server

ROOT = Path(__file__).resolve().parent.parent


class Thimble:
    def __init__(self, path):
        self.path = path

    def argv(self, *args):
        return [str(self.path), *map(str, args)]

    def __call__(self, *args, stdin=b"", status=0):
        """Runs a command and checks its exit status. stdout is bytes and stderr is text."""
        with ExitStack() as stack:
            if isinstance(stdin, bytes) and len(stdin) <= select.PIPE_BUF:
                # It is there from the start, for a command that takes only what has come.
                reader, writer = os.pipe()
                os.write(writer, stdin)
                os.close(writer)
                stdin = stack.enter_context(os.fdopen(reader, "rb"))
            source = {"input" if isinstance(stdin, bytes) else "stdin": stdin}
            done = subprocess.run(self.argv(*args), **source, capture_output=True, check=False)
        done.stderr = done.stderr.decode()
        assert done.returncode == status, done.stderr
        return done

    def json(self, *args, stdin=b""):
        return json.loads(self(*args, "--json", stdin=stdin).stdout)

    def error(self, *args, status, stdin=b""):
        """Runs a command that must fail with one line and no result, and returns the line."""
        done = self(*args, stdin=stdin, status=status)
        assert done.stdout == b""
        assert len(done.stderr.splitlines()) == 1, done.stderr
        return done.stderr

    def tokenize(self, model, text):
        data = text.encode() if isinstance(text, str) else text
        return [int(word) for word in self("tokenize", model, stdin=data).stdout.split()]

    def logits(self, model, ids, *flags):
        """What `eval --dump` writes for these ids: rows of little-endian float32."""
        with tempfile.TemporaryDirectory() as folder:
            ids_file, dump = Path(folder, "ids.txt"), Path(folder, "logits.bin")
            ids_file.write_text(" ".join(map(str, ids)))
            self("eval", model, "--ids", ids_file, "--dump", dump, *flags)
            return dump.read_bytes()


@pytest.fixture(scope="session")
def thimble():
    return Thimble(Path(os.environ.get("THIMBLE", ROOT / "build/release/bin/thimble")))


@pytest.fixture(scope="session")
def serve(thimble):
    return lambda *args: Server(thimble.argv("serve", *args))
