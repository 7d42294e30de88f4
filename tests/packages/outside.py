"""What a project outside the checkout does."""

import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build/release"
PROMPT = "hello café"


def run(*command, cwd=None, status=0, **environment):
    """Returns both of its outputs as one text."""
    done = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in environment.items()},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        check=False,
    )
    output = done.stdout.decode()
    assert done.returncode == status, output
    return output


def listing(page, language, containing=""):
    """The first such block of code in a page of the docs."""
    blocks = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    return next(block for block in blocks if containing in block)


def configure(project, languages, body, *options):
    head = f"cmake_minimum_required(VERSION 3.25)\nproject(app LANGUAGES {languages})\n"
    (project / "CMakeLists.txt").write_text(head + body)
    run("cmake", "-GNinja", "-S", project, "-B", project / "build", *options)
    return project / "build"


def needed_libraries(binary):
    return re.findall(r"NEEDED +(\S+)", run("objdump", "--private-headers", binary))
