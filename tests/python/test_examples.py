"""The docs' Python, run as written. Tiny models stand in for those of the hub."""

import re
from pathlib import Path

import pytest
import thimble

ROOT = Path(__file__).resolve().parents[2]


def listings(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)


PAGES = [
    page
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")))
    if any(re.search(r"^(import|from) thimble", code, re.MULTILINE) for code in listings(page))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_pages_examples_run(page, checkpoint, path, vision_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    for code in listings(page):
        if "openai" in code:  # The server's clients are the reference suite's.
            continue
        code = re.sub(r'convert\("hf:[^"]*"', f"convert({str(checkpoint)!r}", code)
        code = re.sub(r'"hf:[^"]*VLM[^"]*"', repr(str(vision_path)), code)
        code = re.sub(r'"hf:[^"]*"', repr(str(path)), code)
        exec(compile(code, page.name, "exec"), names)
    for name, value in names.items():
        if name.startswith("test_"):
            value()


def test_the_reference_names_every_option():
    assert ROOT / "docs/guide/python.md" in PAGES
    page = (ROOT / "docs/reference/python.md").read_text()
    kinds = (thimble.ModelOptions, thimble.Sampling, thimble.ConvertOptions)
    assert [
        name for kind in kinds for name in kind.__annotations__ if f"`{name}`" not in page
    ] == []


def test_the_guide_lists_the_packages_that_the_setup_script_installs():
    script = (ROOT / "tools/setup.sh").read_text()
    lists = re.findall(r"(?:product|python)_packages=\((.*?)\)", script, re.DOTALL)
    guide = (ROOT / "docs/guide/python.md").read_text().replace("\\\n", "")
    [line] = re.findall(r"--no-install-recommends (.*)", guide)
    assert sorted(line.split()) == sorted(" ".join(lists).split())
