"""The C fragments in the docs, each put into the whole program of guide/library.md."""

import json
import re

from outside import BUILD, PROMPT, listing, run


def output_with(replacements, prefix, folder, model):
    """Each pattern stands for some lines of the program."""
    source = listing("guide/library.md", "c")
    for pattern, lines in replacements.items():
        source, count = re.subn(pattern, lambda _, lines=lines: lines, source, flags=re.DOTALL)
        assert count == 1
    (folder / "app.c").write_text(source)
    [library] = prefix.glob("**/libthimble.a")
    flags = ["-std=c11", "-Wall", "-Werror", f"-I{prefix}/include"]
    run("cc", *flags, "app.c", library, "-llz4", "-pthread", cwd=folder)
    return run(folder / "a.out", model, PROMPT)


def test_the_store(prefix, tmp_path, model, answer):
    setting, request, closing = re.split(r"/\*.*?\*/", listing("guide/sessions.md", "c"))
    replacements = {
        r"(?=  thimble_plan plan)": setting,
        r"check\(thimble_session_open.*?\n": "",
        r"check\(thimble_prompt_chat.*?\n": request,
        r"thimble_session_close.*?\n": closing,
    }
    assert output_with(replacements, prefix, tmp_path, model) == answer


def test_a_call(thimble, prefix, tmp_path):
    """The tiny model spells its prompt byte by byte, so it needs a longer context."""
    run(BUILD / "tests/make_tiny_checkpoint", tmp_path / "source")
    config = tmp_path / "source/config.json"
    config.write_text(
        json.dumps(json.loads(config.read_text()) | {"max_position_embeddings": 4096})
    )
    thimble("convert", tmp_path / "source", "-o", tmp_path / "long.thm", "--calibration", "none")
    replacements = {
        r"(?=  thimble_plan plan)": "config.schema_bytes = 32 << 10;\n",
        r"thimble_message question.*?IDLE\);": listing(
            "guide/library.md", "c", "thimble_set_tools"
        ),
    }
    output = output_with(replacements, prefix, tmp_path, tmp_path / "long.thm")
    name, arguments = output.split(" ", 1)
    assert name == "set_fan"
    assert json.loads(arguments) in [{"speed": speed} for speed in range(3)]


def test_a_camera(thimble, prefix, tmp_path):
    run(BUILD / "tests/make_tiny_checkpoint", tmp_path / "source", "--vision")
    model = tmp_path / "vision.thm"
    thimble("convert", tmp_path / "source", "-o", model, "--calibration", "none")
    camera = "static uint8_t pixels[640 * 480 * 2]; uint64_t uptime_milliseconds = 0;\n"
    replacements = {
        r"thimble_message question.*?&sampling\)\);": camera + listing("guide/vision.md", "c")
    }
    assert output_with(replacements, prefix, tmp_path, model).strip()


def test_geometry(thimble, prefix, tmp_path):
    run(BUILD / "tests/make_tiny_checkpoint", tmp_path / "source", "--stream3r")
    model = tmp_path / "stream3r.thm"
    thimble("convert", tmp_path / "source", "-o", model)
    camera = "static uint8_t pixels[640 * 480 * 2];\n"
    replacements = {
        r"thimble_plan plan.*?free\(arena\);": camera + listing("guide/geometry.md", "c")
    }
    assert float(output_with(replacements, prefix, tmp_path, model).split()[0]) > 0
