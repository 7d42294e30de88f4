"""Seeded pictures and videos, and a look at what `watch` made of them."""

import json
import random
import shutil
import subprocess

import pytest
from PIL import Image

FFMPEG = shutil.which("ffmpeg")
needs_ffmpeg = pytest.mark.skipif(not FFMPEG, reason="no ffmpeg; run tools/setup.sh video")


def scene(seed, size=(48, 36)):
    """Patches of colour, none dark, unlike those of any other seed."""
    colours = bytes(random.Random(seed).choices(range(64, 256), k=6 * 6 * 3))
    return Image.frombytes("RGB", (6, 6), colours).resize(size, Image.Resampling.NEAREST)


def fill(folder, seeds):
    folder.mkdir(exist_ok=True)
    for seed in seeds:
        scene(seed).save(folder / f"{seed}.png")
    return folder


def film(seeds, fps=1, codec="png", container="nut"):
    """A video of those scenes, as bytes. The default codec loses nothing."""
    source = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "48x36", "-r", str(fps), "-i", "-"]
    return subprocess.run(
        [FFMPEG, "-loglevel", "error", *source, "-c:v", codec, "-f", container, "-"],
        input=b"".join(scene(seed).tobytes() for seed in seeds),
        stdout=subprocess.PIPE,
        check=True,
    ).stdout


class Watched:
    def __init__(self, done):
        self.lines = [json.loads(line) for line in done.stdout.splitlines()]
        self.frames = [line for line in self.lines if "slots" in line]
        self.events = [line for line in self.lines if "event" in line]
        self.answers = [line for line in self.lines if "answer" in line]
        self.summary = self.lines[-1].get("summary") if self.lines else None
        self.stderr = done.stderr

    def column(self, key):
        return [frame[key] for frame in self.frames]
