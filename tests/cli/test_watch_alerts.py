"""`watch --when`, and questions about the latest frame."""

import json
import sys
import time

import pytest
from PIL import Image
from scenes import scene

QUESTION = "Is there a cat?"


def show(folder, seeds):
    """A folder of these scenes in order. One that repeats is a frame that is skipped."""
    folder.mkdir()
    for index, seed in enumerate(seeds):
        scene(seed).save(folder / f"{index}.png")
    return folder


@pytest.fixture
def story(watch, tmp_path):
    """Turns a word of Y and n into the flags for frames that say Yes and No."""
    seen = watch(show(tmp_path / "all", range(24)), "--when", QUESTION, "--every-patch")
    chances = [row[0] for row in seen.column("probabilities")]
    high, low = max(chances), min(chances)
    assert low / (1 - low) < 0.75 * high / (1 - high)
    seeds = {"Y": chances.index(high), "n": chances.index(low)}

    def flags(word):
        folder = show(tmp_path / word, [seeds[letter] for letter in word])
        return [folder, "--when", QUESTION, "--threshold", high * 0.999]

    flags.picture, flags.high, flags.low = scene(seeds["Y"]), high, low
    return flags


def changes(seen):
    return [(event["event"], event["frame"]) for event in seen.events]


def test_an_event_starts_and_ends_once_and_the_anchor_has_no_say(watch, story):
    seen = watch(*story("YnnnYYnYnnn"), "--fps", 2)
    assert changes(seen) == [("start", 0), ("end", 2), ("start", 4), ("end", 9)]
    assert seen.events[2:] == [
        {"event": name, "question": QUESTION, "probability": chance, "frame": frame}
        | {"timestamp_seconds": frame / 2}
        for name, chance, frame in [("start", story.high, 4), ("end", story.low, 9)]
    ]
    skipped = [frame["work"] == "skipped" for frame in seen.frames]
    assert any(skipped)
    assert [seconds == 0 for seconds in seen.column("judging_seconds")] == skipped
    assert watch(*story("nnn")).events == []


def test_quiet_leaves_only_events_and_answers(thimble, vision_model, watch, story):
    flags = [*story("nYnn"), "--quiet"]
    seen = watch(*flags, "--ask", "What?")
    assert seen.lines == seen.events + seen.answers
    assert (len(seen.events), len(seen.answers)) == (2, 1)
    assert thimble("watch", vision_model, *flags).stdout.decode().splitlines() == [
        f"start {story.high:.2f} {QUESTION} | frame 1 at 1.0 s",
        f"end   {story.low:.2f} {QUESTION} | frame 3 at 3.0 s",
    ]


@pytest.mark.parametrize("first_frames", [2, 3, 6])
def test_a_restart_changes_no_event(watch, story, tmp_path, first_frames):
    flags = [*story("nYnYYnnn"), "--session", tmp_path / "s.ths"]
    seen = changes(watch(*flags, "--frames", first_frames)) + changes(watch(*flags))
    assert seen == [("start", 1), ("end", 6)]


def test_a_restart_with_another_question_ends_no_event(watch, story, tmp_path):
    session = ["--session", tmp_path / "s.ths"]
    assert changes(watch(*story("Y"), *session)) == [("start", 0)]
    assert not watch(story("nnn")[0], "--when", "Rain?", "--threshold", 1, *session).events
    assert not watch(*story("nn"), *session).events


def test_questions_are_judged_apart_and_leave_the_session_as_it_was(watch, tmp_path):
    folder = show(tmp_path / "in", range(5))
    both = watch(folder, "--when", "Rain?", "--when", QUESTION, "--session", tmp_path / "a.ths")
    one = watch(folder, "--when", QUESTION)
    assert [row[1:] for row in both.column("probabilities")] == one.column("probabilities")
    plain = watch(folder, "--session", tmp_path / "b.ths")
    assert both.column("slots") == plain.column("slots")
    assert (tmp_path / "a.ths").read_bytes() == (tmp_path / "b.ths").read_bytes()


def test_the_frame_of_each_start_is_saved_and_replaces_nothing(watch, story, tmp_path):
    folder = tmp_path / "events"
    flags = [*story("nYnn"), "--when", QUESTION, "--save-events", folder]
    for name in ("event-000001.png", "event-000001-1.png"):
        events = watch(*flags).events
        assert [event.get("picture") for event in events] == [str(folder / name)] * 2 + [None] * 2
        assert Image.open(folder / name).tobytes() == story.picture.tobytes()
    assert len(list(folder.iterdir())) == 2
    assert "event-000001.png" in watch(*flags[:-1], folder / "event-000001.png", status=1).stderr


def program(code, *arguments):
    words = ["-c", f"import sys, time; {code}", *arguments]
    return ["--exec", sys.executable, *(f"--exec-arg={word}" for word in words)]


def test_a_program_gets_each_event_and_may_fail(watch, story, tmp_path):
    log = tmp_path / "$(touch x); log"
    code = "open(sys.argv[1], 'a').write(sys.stdin.read()); print('noise'); sys.exit(7)"
    seen = watch(*story("YnnY"), "--save-events", tmp_path / "events", *program(code, log))
    assert [json.loads(line) for line in log.read_text().splitlines()] == seen.events
    assert len(seen.events) == seen.stderr.count("failed with status 7") == 3
    assert "is not a program" in watch(*story("n"), "--exec", "echo hi", status=1).stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [(b"#!/bin/sh\r\ntrue\r\n", "Windows line"), (b"\xef\xbb\xbf#!/bin/sh\ntrue\n", "with #!")],
)
def test_a_script_that_cannot_start_is_refused_before_any_event(watch, tmp_path, text, cause):
    script = tmp_path / "notify"
    script.write_bytes(text)
    script.chmod(0o755)
    folder = show(tmp_path / "in", [1])
    assert cause in watch(folder, "--when", QUESTION, "--exec", script, status=1).stderr


def test_a_jpeg_that_was_cut_and_filled_with_zeros_is_refused_alone_too(watch, tmp_path):
    path = tmp_path / "cut.jpg"
    scene(1).save(path)
    data = path.read_bytes()
    path.write_bytes(data[: len(data) * 7 // 10].ljust(len(data), b"\0"))
    assert "cut.jpg" in watch(path, status=1).stderr


def test_a_program_that_hangs_is_stopped(watch, story):
    start = time.monotonic()
    seen = watch(*story("Ynnn"), *program("time.sleep(600)"), "--exec-timeout", 0.2)
    assert len(seen.frames) == 4
    assert seen.stderr.count("was stopped after") == 2
    assert time.monotonic() - start < 300


SUBJECTS = {
    "What is in the LATEST frame of the video?": "latest",
    "What's happening now?": "latest",
    "Is there a monkey?": "latest",
    "What do you see?": "latest",
    "Describe this picture.": "latest",
    "Is the door open?": "latest",
    "Does the camera show a monkey?": "latest",
    "Can a monkey be seen?": "latest",
    "What\u2019s there?": "latest",
    "Does a monkey appear at some point?": "stream",
    "Has anyone visited this morning?": "stream",
    "Have you seen a monkey?": "stream",
    "Do you remember a van?": "stream",
    "Is there a monkey in the video?": "stream",
    "What changed in the latest frame?": "stream",
    "What is in the first frame?": "stream",
    "Was there a van in the picture?": "stream",
    "Who knows?": "stream",
    "Wer ist da?": "stream",
}


def test_a_question_about_the_present_sees_only_the_latest_frame(watch, tmp_path):
    def answers(seeds, *flags):
        folder = tmp_path / str(seeds)
        source = folder if folder.exists() else show(folder, seeds)
        found = watch(source, *(f"--ask={text}" for text in SUBJECTS), *flags).answers
        return [answer["about"] for answer in found], [answer["tokens"] for answer in found]

    subjects, tokens = answers([1, 2, 9])
    assert subjects == list(SUBJECTS.values())
    assert set(answers([1, 2, 9], "--dump", tmp_path / "logits")[0]) == {"stream"}

    forced, alone = answers([9], "--about", "latest")
    assert set(forced) == {"latest"}
    whole = answers([1, 2, 9], "--about", "stream")[1]
    assert alone[:9] != whole[:9]
    assert tokens == alone[:9] + whole[9:]

    session = ["--session", tmp_path / "s.ths"]
    assert answers([1, 2, 9], *session)[1] == answers([1, 2, 9], *session)[1] == tokens
