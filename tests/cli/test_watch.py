"""`watch` on folders: frames, questions, memory, sessions and pictures of what is left."""

import json
import math
import re

import pytest
from PIL import Image
from scenes import fill, scene

LONG = 150  # More frames than the least cache holds, and than --show-evicted always draws.


@pytest.fixture(scope="module")
def short(tmp_path_factory):
    return fill(tmp_path_factory.mktemp("short"), range(6))


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    return fill(tmp_path_factory.mktemp("long"), range(LONG))


@pytest.fixture(scope="module")
def least(thimble, vision_model):
    return ["--budget", thimble.json("plan", vision_model, "--watch")["minimum_bytes"]]


@pytest.fixture
def logits(watch, tmp_path):
    """Of a fixed answer at the end: they differ if anything in the stream does."""

    def run(*args, answers=1):
        (tmp_path / "ids.txt").write_text("5 6 7\n" * answers)
        dump = tmp_path / "logits.bin"
        watch(*args, "--ask", "What?", "--answer-ids", tmp_path / "ids.txt", "--dump", dump)
        data = dump.read_bytes()
        return data[-len(data) // answers :]

    return run


def test_each_line_is_a_frame_or_an_answer(watch, short, vision_shape):
    seen = watch(short, "--fps", 4, "--ask", "One?", "--ask", "Two?", "--every", 4)
    kinds = "".join("f" if "frame" in line else "a" for line in seen.lines)
    assert kinds == "ffffaaffaa"
    assert seen.column("frame") == seen.column("stream_frame") == list(range(6))
    assert seen.column("timestamp_seconds") == [0, 0.25, 0.5, 0.75, 1, 1.25]
    assert set(seen.column("encoded_patches")) == {vision_shape["encoder"]["tile_patches"]}
    assert all(0 < frame["encoding_seconds"] <= frame["seconds"] for frame in seen.frames)
    asked = [(answer["question"], answer["after_frames"]) for answer in seen.answers]
    assert asked == [("One?", 4), ("Two?", 4), ("One?", 6), ("Two?", 6)]
    assert len(watch(short, "--ask", "One?", "--every", 3).answers) == 2
    assert len(watch(short, "--frames", 2).frames) == 2


def test_as_text_only_answers_reach_standard_output(thimble, vision_model, watch, short):
    expected = watch(short, "--ask", "What?").answers[0]["answer"]
    command = ["watch", vision_model, short, "--ask", "What?", "-n", 6, "--temp", 0]
    done = thimble(*command, "--stats")
    assert done.stdout.decode(errors="replace").rstrip("\n") == expected.rstrip("\n")
    assert len(re.findall(r"^frame \d+ at ", done.stderr, re.MULTILINE)) == 6
    assert re.search(r"^frame +text +patch +special\n0 ", done.stderr, re.MULTILINE)
    assert "specials retired" in done.stderr
    assert "frame 0" not in thimble(*command, "--quiet").stderr


def test_a_folder_in_natural_order_with_bad_pictures(watch, tmp_path):
    folder = tmp_path / "mixed"
    folder.mkdir()
    sizes = {"a1.png": (97, 1), "a2.JPG": (30, 90), "a10.png": (64, 48)}
    for seed, (name, size) in enumerate(sizes.items()):
        scene(seed, size).save(folder / name)
    (folder / "a3\x1b.png").write_bytes((folder / "a10.png").read_bytes()[:60])
    (folder / "notes.txt").write_text("no picture")

    seen = watch(folder, "--show-evicted", tmp_path / "seen")
    drawn = sorted((tmp_path / "seen").iterdir())
    assert [Image.open(path).size for path in drawn] == list(sizes.values())
    assert seen.column("timestamp_seconds") == [0, 1, 3]
    assert "a3\\x1b.png: the PNG is cut short" in seen.stderr
    assert "notes" not in seen.stderr


def test_what_is_no_source(thimble, vision_model, watch, tmp_path):
    assert "No such file" in thimble.error("watch", vision_model, tmp_path / "absent", status=1)
    assert "holds no pictures" in thimble.error("watch", vision_model, tmp_path, status=1)
    (tmp_path / "1.png").write_text("text")
    assert "no picture that can be read" in watch(tmp_path, status=1).stderr


def test_a_still_frame_is_skipped_unless_every_patch_is_wanted(watch, tmp_path):
    for name, seed in enumerate([1, 1, 2]):
        scene(seed).save(tmp_path / f"{name}.png")
    seen = watch(tmp_path)
    assert seen.column("work") == ["whole", "skipped", "whole"]
    assert seen.column("frame") == [0, 1, 2]
    assert seen.column("stream_frame") == [0, None, 1]
    assert seen.column("encoded_patches")[1] == 0
    assert watch(tmp_path, "--every-patch").column("work") == ["whole"] * 3


def test_questions_leave_the_stream_as_it_was(logits, short):
    assert logits(short, "--every", 2, answers=3) == logits(short) != logits(short, "--frames", 5)


def test_piped_questions_are_answered_in_order(watch, short):
    seen = watch(short, "--frames", 2, questions="\ufeffOne?\r\n \nTwo?\nThree?\nFoür?".encode())
    assert [answer["question"] for answer in seen.answers] == ["One?", "Two?", "Three?", "Foür?"]


def test_given_answers_score_as_generated_ones(watch, short, vision_shape, tmp_path):
    ids, dump = tmp_path / "ids.txt", tmp_path / "logits.bin"
    flags = [short, "--ask", "What?", "--every", 3, "--dump", dump]
    answers = [answer["tokens"] for answer in watch(*flags).answers]
    generated = dump.read_bytes()
    assert len(generated) == 4 * vision_shape["vocabulary"] * sum(map(len, answers)) > 0

    ids.write_text("\n".join(" ".join(map(str, tokens)) for tokens in answers))
    assert [answer["tokens"] for answer in watch(*flags, "--answer-ids", ids).answers] == answers
    assert dump.read_bytes() == generated
    ids.write_text("5 6\n\n")
    assert [answer["tokens"] for answer in watch(*flags, "--answer-ids", ids).answers] == [
        [5, 6],
        [],
    ]
    ids.write_text("5 6\n")
    assert "too few lines" in watch(*flags, "--answer-ids", ids, status=1).stderr


@pytest.mark.parametrize("flags", ["--watch", "--every-patch", "--window 2", "--special-tokens 9"])
def test_the_plan_is_what_watch_takes(thimble, vision_model, watch, short, flags):
    plan = thimble.json("plan", vision_model, *flags.split())
    flags = flags.removeprefix("--watch").split()
    summary = watch(short, *flags, "--stats").summary
    assert summary["arena_bytes"] == plan["arena_bytes"]
    assert summary["remembers_patches"] == plan["remembers_patches"] == (flags != ["--every-patch"])

    least = plan["minimum_bytes"]
    seen = watch(short, *flags, "--budget", least, "--ask", "What?")
    assert seen.stderr.count("no room to remember") == (flags != ["--every-patch"])
    assert f"needs {least} bytes" in watch(short, *flags, "--budget", least - 1, status=3).stderr


def test_a_long_question_keeps_its_middle_or_says_how_to(watch, short):
    question = "Who is there? " * 40
    for about in ("stream", "latest"):
        asked = watch(short, "--ask", question, "--about", about)
        assert (asked.answers[0]["evicted_slots"], "too long" in asked.stderr) == (0, False)
    typed = watch(short, questions=question.encode() + b"\n")
    assert typed.answers[0]["evicted_slots"] > 0
    assert "too long to be held whole" in typed.stderr
    roomy = watch(short, "--question-tokens", 600, questions=question.encode() + b"\n")
    assert roomy.answers[0]["evicted_slots"] == 0


def test_a_window_keeps_the_anchor_and_the_latest(watch, long):
    summary = watch(long, "--frames", 60, "--mode", "window", "--stats").summary
    with_patches = {row["stream_frame"] for row in summary["slots_by_frame"] if row["patch"]}
    assert with_patches >= {0, *range(55, 60)}
    assert not with_patches & set(range(1, 40))


def test_a_long_stream_is_counted_and_drawn(watch, long, least, vision_shape, tmp_path):
    (tmp_path / "evicted-000999.png").write_text("not ours")
    seen = watch(long, *least, "--special-tokens", 6, "--show-evicted", tmp_path, "--stats")
    summary = seen.summary
    assert sum(seen.column("evicted_slots")) == summary["cache"]["evicted_slots"] > 0
    assert max(seen.column("slots")[100:]) <= 1.1 * max(seen.column("slots")[:100])
    assert summary["retired_specials"] > summary["protected_specials"]
    assert sum(summary["slots_by_kind"].values()) == seen.frames[-1]["slots"]
    for table in ("slots_by_layer", "slots_by_frame"):
        assert sum(row["patch"] for row in summary[table]) == summary["slots_by_kind"]["patch"]

    patches = {row["stream_frame"]: row["patch"] for row in summary["slots_by_frame"]}
    drawn = {frame for frame in range(LONG) if patches.get(frame) or frame >= LONG - 100}
    assert len(drawn) < LONG
    names = {f"evicted-{frame:06}.png" for frame in drawn}
    assert {path.name for path in tmp_path.iterdir()} == names | {"evicted-000999.png"}

    tokens = vision_shape["encoder"]["tile_tokens"]
    whole = tokens * vision_shape["layers"] * vision_shape["kv_heads"]
    assert patches[0] == whole
    side = math.isqrt(tokens)
    middles = [
        (48 * (2 * x + 1) // (2 * side), 36 * (2 * y + 1) // (2 * side))
        for x in range(side)
        for y in range(side)
    ]
    for frame in drawn:
        ours, original = Image.open(tmp_path / f"evicted-{frame:06}.png"), scene(frame)
        light = sum(sum(ours.getpixel(at)) / sum(original.getpixel(at)) for at in middles) / tokens
        assert light == pytest.approx(0.156 + 0.844 * patches.get(frame, 0) / whole, abs=0.02)


def test_a_session_goes_on_as_an_unbroken_run(watch, logits, short, tmp_path):
    flags = ["--every-patch", "--session", tmp_path / "s.ths", "--show-evicted", tmp_path / "seen"]
    watch(short, *flags, "--frames", 2)
    seen = watch(short, *flags)
    assert seen.column("frame") == seen.column("timestamp_seconds") == [2, 3, 4, 5]
    assert len(list((tmp_path / "seen").glob("*.png"))) == 6
    assert logits(short, *flags) == logits(short, "--every-patch")


def test_a_session_knows_what_is_new_in_a_folder(watch, short, tmp_path):
    folder, session = fill(tmp_path / "inbox", [8, 9]), ["--session", tmp_path / "s.ths"]
    watch(folder, *session)
    (folder / "9.png").unlink()
    assert watch(fill(folder, [10]), *session).column("frame") == [2]
    assert watch(folder, *session).frames == []
    scene(11, (20, 20)).save(folder / "10.png")
    assert watch(folder, *session).column("frame") == [3, 4]
    assert watch(short, *session).column("timestamp_seconds") == list(range(5, 11))


def test_frames_and_conversations_keep_their_own_files(
    thimble, vision_model, watch, short, tmp_path
):
    frames, talk = tmp_path / "frames.ths", tmp_path / "talk.ths"
    watch(short, "--session", frames)
    thimble("run", vision_model, "-p", "Hi", "-n", 1, "--session", talk)
    before = frames.read_bytes(), talk.read_bytes()
    for command in (["run", "-p", "Hi"], ["chat"]):
        error = thimble.error(*command, vision_model, "--session", frames, status=1)
        assert "holds frames" in error
    assert "holds a conversation" in watch(short, "--session", talk, status=1).stderr
    assert (frames.read_bytes(), talk.read_bytes()) == before


def test_a_failure_costs_no_frames(thimble, vision_model, watch, short, tmp_path):
    (tmp_path / "ids.txt").write_text("")
    session = ["--session", tmp_path / "s.ths"]
    asking = ["--ask", "What?", "--every", 2, "--answer-ids", tmp_path / "ids.txt"]
    watch(short, *session, *asking, status=1)
    done = thimble("watch", vision_model, short, *session, "--json")
    assert json.loads(done.stdout.splitlines()[0])["frame"] == 2


def test_a_kill_between_the_two_files_repeats_no_frame_and_skips_none(watch, short, tmp_path):
    session, other = tmp_path / "s.ths", fill(tmp_path / "other", [9])
    watch(short, "--session", session, "--frames", 2)
    # The bookmark goes first, so this is what such a kill leaves. It may happen again and again.
    before = session.read_bytes()
    for source in (short, other, short):
        watch(source, "--session", session, "--frames", 3)
        session.write_bytes(before)
    assert watch(short, "--session", session).column("frame") == [2, 3, 4, 5]


def test_no_stream_is_saved_without_its_bookmark(watch, short, tmp_path):
    session, obstacle = tmp_path / "s.ths", tmp_path / "s.ths.bookmark.thimble-draft"
    watch(short, "--session", session, "--frames", 2)
    obstacle.mkdir()
    watch(short, "--session", session, "--frames", 2, status=1)
    obstacle.rmdir()
    (tmp_path / "link.ths").symlink_to(session)
    assert watch(short, "--session", tmp_path / "link.ths").column("frame") == [2, 3, 4, 5]


def test_a_link_in_the_bookmarks_place_is_not_written_through(watch, short, tmp_path):
    other = tmp_path / "other.ths"
    watch(short, "--session", other, "--frames", 1)
    before = other.read_bytes()
    (tmp_path / "s.ths.bookmark").symlink_to(other)
    watch(short, "--session", tmp_path / "s.ths", "--frames", 2)
    assert other.read_bytes() == before
    assert watch(short, "--session", tmp_path / "s.ths").column("frame") == [2, 3, 4, 5]


def test_a_bookmark_of_release_1_is_read(watch, short, tmp_path):
    watch(short, "--session", tmp_path / "s.ths", "--frames", 2)
    last = (short / "1.png").resolve()
    seconds, nanoseconds = divmod(last.stat().st_mtime_ns, 10**9)
    place = f"{last.stat().st_size} bytes at {seconds}.{nanoseconds:09}\n{last}"
    (tmp_path / "s.ths.bookmark").write_text(place)
    assert watch(short, "--session", tmp_path / "s.ths").column("frame") == [2, 3, 4, 5]
