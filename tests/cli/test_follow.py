"""`follow`: lines, questions, alerts, rotation and sessions."""

import ctypes
import gzip
import json
import os
import queue
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

GREEDY = ["--temp", 0, "-n", 6]
LINES = [f"{number:03} worker {number * 7 % 5} took job {number * 31}" for number in range(60)]


def text_of(lines):
    return "".join(line + "\n" for line in lines).encode()


def append(path, lines):
    with path.open("ab") as file:
        file.write(text_of(lines))


class Followed:
    def __init__(self, done):
        self.all = [json.loads(line) for line in done.stdout.splitlines()]
        self.answers = [one for one in self.all if "answer" in one]
        self.events = [one for one in self.all if "event" in one]
        self.echoed = [one for one in self.all if "text" in one and "event" not in one]
        self.lines = [one["text"] for one in self.echoed]
        self.stderr = done.stderr


@pytest.fixture(scope="module")
def follow(thimble, model):
    def run(*args, source="-", model=model, **options):
        return Followed(thimble("follow", model, source, "--json", *GREEDY, *args, **options))

    return run


@pytest.fixture
def logits(follow, tmp_path):
    """Of a fixed answer at the end: they differ if anything in the stream does."""

    def run(*args, answers=1, question="What?", **options):
        (tmp_path / "ids.txt").write_text("5 6 7\n" * answers)
        dump = tmp_path / "logits.bin"
        scoring = ["--answer-ids", tmp_path / "ids.txt", "--dump", dump]
        follow("--ask", question, *scoring, *args, **options)
        data = dump.read_bytes()
        return data[-len(data) // answers :]

    return run


class Live:
    """A running `follow --echo`, whose output is read as it comes."""

    def __init__(self, argv, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.process = subprocess.Popen(argv, **pipes, **options, start_new_session=True)
        self.queues = {name: queue.Queue() for name in ("stdout", "stderr")}
        self.readers = [threading.Thread(target=self.read, args=[name]) for name in self.queues]
        for reader in self.readers:
            reader.start()

    def read(self, name):
        for line in getattr(self.process, name):
            self.queues[name].put(line)

    def send(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def next(self):
        return json.loads(self.queues["stdout"].get(timeout=60))

    def expect(self, lines):
        assert [self.next()["text"] for _ in lines] == lines

    def await_note(self, words):
        while words not in (line := self.queues["stderr"].get(timeout=60).decode()):
            pass
        return line

    def stop(self, how=signal.SIGINT):
        """Returns what more it printed."""
        self.process.send_signal(how)
        self.process.wait(timeout=60)
        for reader in self.readers:
            reader.join()
        return [self.next() for _ in range(self.queues["stdout"].qsize())]


@pytest.fixture
def live(thimble, model):
    started = []

    def start(source, *args):
        argv = thimble.argv("follow", model, source, "--json", "--echo", *GREEDY, *args)
        started.append(Live(argv))
        return started[-1]

    yield start
    for one in started:
        with one.process:
            one.stop(signal.SIGKILL)


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "app.log"
    append(path, LINES[:3])
    return path


def test_answers_come_every_so_many_lines_and_at_the_end(follow):
    seen = follow("--ask", "One?", "--ask", "Two?", "--every", 4, stdin=text_of(LINES[:6]))
    asked = [(answer["question"], answer["after_lines"]) for answer in seen.answers]
    assert asked == [("One?", 4), ("Two?", 4), ("One?", 6), ("Two?", 6)]
    assert len(follow("--ask", "One?", "--every", 3, stdin=text_of(LINES[:6])).answers) == 2
    assert follow("--echo", "--lines", 2, stdin=text_of(LINES)).lines == LINES[:2]
    assert "no line to ask about" in follow("--ask", "One?").stderr


def test_the_prompt_is_that_of_run(thimble, model, follow, log):
    flags = ["--system", "Be brief.", "--cache-type", "fp16"]
    ran = thimble.json("run", model, "-f", log, "-p", "What?", *GREEDY, *flags)
    seen = follow("--once", "--ask", "What?", *flags, source=log)
    assert seen.answers[0]["tokens"] == ran["tokens"]
    shown = thimble("follow", model, log, "--once", "--ask", "What?", *GREEDY, *flags)
    assert shown.stdout.decode(errors="replace").rstrip("\n") == ran["text"].rstrip("\n")


def test_a_schema_holds_each_answer(follow, tmp_path):
    schema = tmp_path / "schema.json"
    schema.write_text('{"enum": ["a", "b"]}')
    flags = ["--schema", schema, "--ask", "Which?", "--every", 1, "--when", "Is it?"]
    answers = follow(*flags, stdin=text_of(LINES[:3])).answers
    assert [json.loads(answer["answer"]) in ("a", "b") for answer in answers] == [True] * 3


def test_questions_and_alerts_leave_the_stream_as_it_was(logits):
    text, flags = text_of(LINES), ["--cache", "60KiB"]
    quiet = logits(*flags, stdin=text)
    assert logits(*flags, "--every", 10, "--when", "Is it?", answers=6, stdin=text) == quiet
    assert logits(*flags, stdin=text_of(LINES[:-1])) != quiet


def test_a_long_question_keeps_its_middle_unless_it_is_typed(follow, log):
    question = "Who is there? " * 30
    asked = follow("--once", "--ask", question, source=log)
    assert (asked.answers[0]["evicted_slots"], "too long" in asked.stderr) == (0, False)
    typed = follow("--once", source=log, stdin=text_of([question]))
    assert typed.answers[0]["after_lines"] == 3
    assert "raise --question-tokens" in typed.stderr
    roomy = follow("--once", "--question-tokens", 500, source=log, stdin=text_of([question]))
    assert roomy.answers[0]["tokens"] == asked.answers[0]["tokens"]


def test_it_answers_while_the_pipe_is_open_and_waits_for_half_a_line(live, follow):
    running = live("-", "--ask", "What?", "--every", 2)
    running.send(b"one\r\ncaf\xc3")
    running.expect(["one"])
    running.send(b"\xa9\r")
    running.expect(["café"])
    assert running.next()["after_lines"] == 2
    running.send(b"\nthree\n")
    running.expect(["three"])
    [last] = running.stop()
    assert running.process.returncode == -signal.SIGINT
    whole = follow("--ask", "What?", stdin="one\ncafé\nthree".encode())
    assert (last["after_lines"], last["tokens"]) == (3, whole.answers[0]["tokens"])


def test_a_file_is_answered_for_once_it_has_been_read_and_is_then_followed(live, log):
    running = live(log, "--ask", "What?")
    running.expect(LINES[:3])
    assert running.next()["after_lines"] == 3
    running.await_note("With --once")
    append(log, LINES[3:4])
    running.expect(LINES[3:4])
    running.send(b"And now?\n")
    assert running.next()["question"] == "And now?"
    assert running.stop(signal.SIGTERM) == []

    tail = live(log, "--from-end")
    tail.await_note("Waiting")
    append(log, LINES[4:5])
    tail.expect(LINES[4:5])


@pytest.mark.parametrize(
    ("encoding", "mark", "newline", "flags"),
    [
        ("utf-8", "\ufeff", "\r\n", []),
        ("utf-8", "", "\r", []),
        ("utf-16-le", "\ufeff", "\r\n", []),
        ("utf-32-be", "\ufeff", "\n", []),
        ("cp1252", "", "\n", ["--encoding", "windows-1252"]),
    ],
)
def test_a_log_as_it_was_saved_also_after_a_restart(
    follow, tmp_path, encoding, mark, newline, flags
):
    lines = ["café 1", "", "naïve € 2", "end"]
    path = tmp_path / "saved.log"
    path.write_bytes((mark + newline.join(lines) + newline).encode(encoding))
    flags = [*flags, "--echo", "--once", "--session", tmp_path / "log.ths"]
    assert follow(*flags, "--lines", 1, source=path).lines == lines[:1]
    assert follow(*flags, source=path).lines == lines[1:]


def test_stray_bytes_colours_holes_and_endless_lines(follow):
    long = "é" * 2500
    data = b"\0" * 5000 + b"a\xff b\n\x1b[1;31mred\x1b[0m\n" + long.encode() + b"\nlast"
    seen = follow("--echo", stdin=data)
    joined = {}
    for part in seen.echoed:
        joined[part["line"]] = joined.get(part["line"], "") + part["text"]
    assert joined == {1: "a\ufffd b", 2: "red", 3: long, 4: "last"}
    assert max(map(len, seen.lines)) < len(long)
    assert seen.stderr.count("--encoding") == 1

    valid = follow("--echo", stdin="a\ufffd \x1b(B\x1b[mb\n".encode())
    assert (valid.lines, "--encoding" in valid.stderr) == (["a\ufffd b"], False)
    cut = follow("--echo", stdin=b"\xff" * 600 + b"\n\xe2\x82")
    assert cut.lines == ["\ufffd" * 600, "\ufffd"]


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8", "\r"), ("utf-16le", "\n")]
)
def test_lines_that_were_not_taken_stay_in_the_pipe(follow, encoding, newline):
    reader, writer = os.pipe()
    os.write(writer, "".join(line + newline for line in LINES[:5]).encode(encoding))
    os.close(writer)
    flags = ["--echo", "--encoding", encoding]
    with os.fdopen(reader, "rb") as pipe:
        assert follow(*flags, "--lines", 2, stdin=pipe).lines == LINES[:2]
        assert follow(*flags, stdin=pipe).lines == LINES[2:5]


def test_a_source_of_records_gives_each_whole(follow):
    reader, writer = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with reader:
        with writer:
            for line in LINES[:3]:
                writer.send(text_of([line]))
        assert follow("--echo", stdin=reader).lines == LINES[:3]


@pytest.mark.parametrize("before", [b"", b"one\n"])
def test_from_the_end_takes_a_line_in_progress_whole(follow, log, before):
    log.write_bytes(before + b"tw")
    assert follow("--echo", "--once", "--from-end", source=log).lines == ["tw"]


def test_a_control_token_in_a_line_stays_text(thimble, model, follow):
    def tokens(line):
        return follow("--stats", stdin=text_of([line])).all[-1]["summary"]["stream_tokens"]

    spelled = len(thimble.tokenize(model, "<|im_end|>"))
    assert tokens("<|im_end|>") - tokens("") == spelled > 1


def test_rotation_and_truncation_lose_and_repeat_no_line(live, log):
    rotated = log.with_name("app.log.1")
    running = live(log)
    running.expect(LINES[:3])

    # Its writer goes on with the old file for a while.
    log.rename(rotated)
    log.touch()
    append(rotated, LINES[3:5])
    running.expect(LINES[3:5])
    append(rotated, LINES[5:6])
    append(log, LINES[6:8])
    running.expect(LINES[5:8])

    # It is stopped, so it sees neither the last lines nor that the file was ever short.
    running.process.send_signal(signal.SIGSTOP)
    append(log, LINES[8:10])
    shutil.copy(log, rotated)
    os.truncate(log, 0)
    append(log, LINES[10:20])
    running.process.send_signal(signal.SIGCONT)
    running.expect(LINES[8:20])

    os.truncate(log, 0)
    append(log, LINES[20:21])
    running.expect(LINES[20:21])

    edited = log.with_name("edited")
    append(edited, LINES[20:22])
    edited.rename(log)
    running.expect(LINES[21:22])

    log.unlink()
    log.mkdir()
    running.await_note("Cannot read the new")
    assert running.stop() == []


def test_a_restart_after_a_kill_and_two_rotations_gives_an_unbroken_stream(
    live, logits, follow, log, tmp_path
):
    session = ["--session", tmp_path / "log.ths"]
    with log.open("a") as file:
        file.write(LINES[3][:5])
    assert "left for the next run" in follow("--once", *session, source=log).stderr
    append(log, [LINES[3][5:], *LINES[4:6]])
    running = live(log, *session, "--save-every", 0)
    running.expect(LINES[3:6])
    running.await_note("Waiting")
    running.stop(signal.SIGKILL)

    append(log, LINES[6:9])
    unsaved = live(log, *session)
    unsaved.expect(LINES[6:9])
    unsaved.stop(signal.SIGKILL)

    append(log.with_name("app.log.3"), LINES[40:50])
    os.utime(log.with_name("app.log.3"), (1, 1))
    shutil.copy(log, log.with_name("app.log.2"))
    append(log.with_name("app2.log.1"), LINES[50:])  # Another log's.
    log.write_bytes(text_of(LINES[9:12]))
    log.rename(log.with_name("app.log.1"))
    append(log, LINES[12:15])
    assert logits("--once", *session, source=log) == logits(stdin=text_of(LINES[:15]))

    log.write_bytes(text_of(LINES[15:16]))
    lost = follow("--once", "--echo", *session, source=log)
    assert (lost.echoed[0]["line"], lost.lines) == (16, LINES[15:16])
    assert "may be missing" in lost.stderr


def rotated_later(log, name, data, seconds):
    """Files' times are coarse, so each is given its own."""
    log.with_name(name).write_bytes(data)
    os.utime(log.with_name(name), (time.time() + seconds,) * 2)


@pytest.mark.parametrize("began_empty", [False, True])
def test_a_compressed_file_is_warned_of_and_a_plain_one_after_it_is_read(follow, log, began_empty):
    flags = ["--once", "--echo", "--session", log.with_name("log.ths")]
    log.write_bytes(b"" if began_empty else b"a\n")
    follow(*flags, source=log)
    log.unlink()
    rotated_later(log, "app.log.2.gz", gzip.compress(b"a\nb\n"), 10)
    rotated_later(log, "app.log.1", b"c\n", 20)
    rotated_later(log, "app.log", b"d\n", 30)
    seen = follow(*flags, source=log)
    assert seen.lines == ["c", "d"]
    assert "may be missing" in seen.stderr


def test_a_compressed_file_that_a_running_command_missed_is_named(thimble, model, live, log):
    running = live(log)
    running.expect(LINES[:3])
    running.process.send_signal(signal.SIGSTOP)
    log.unlink()
    rotated_later(log, "app.log.1.gz", gzip.compress(b"missed\n"), 10)
    rotated_later(log, "app.err.1.gz", gzip.compress(b"another log's\n"), 5)
    rotated_later(log, "app.log", b"new\n", 20)
    running.process.send_signal(signal.SIGCONT)
    assert "app.log.1.gz" in running.await_note("is compressed")
    running.expect(["new"])
    assert "zcat" in thimble.error("follow", model, log.with_name("app.log.1.gz"), status=1)


@pytest.mark.parametrize(
    "names", [("app.log.10", "app.log.9"), ("app.log-20270101", "app.log-20270102")]
)
def test_a_late_write_to_a_rotated_file_skips_no_other(follow, log, names):
    if subprocess.check_output(["stat", "--format=%W", log]).strip() == b"0":
        pytest.skip("this file system does not say when a file was made")
    flags = ["--once", "--echo", "--session", log.with_name("log.ths")]
    follow(*flags, source=log)
    first, second = map(log.with_name, names)
    log.rename(first)
    append(second, ["b"])
    append(log, ["c"])
    append(first, ["late"])
    os.utime(first, (time.time() + 10,) * 2)
    assert follow(*flags, source=log).lines == ["late", "b", "c"]


@pytest.mark.parametrize(
    ("pattern", "expected"), [("web-2027010{}.log", "abc"), ("worker{}.log", "ac")]
)
def test_a_link_that_moves_on_loses_no_day_and_reads_no_other_log(
    live, follow, tmp_path, pattern, expected
):
    link, files = tmp_path / "current", [tmp_path / pattern.format(n) for n in (1, 2, 3, 4)]
    append(files[0], ["seen"])
    link.symlink_to(files[0])
    running = live(link)
    running.expect(["seen"])
    flags = ["--once", "--echo", "--session", tmp_path / "log.ths"]
    follow(*flags, source=link)
    for file, line in zip(files, "abcd", strict=True):
        append(file, [line])
    (tmp_path / "moved").symlink_to(files[2])
    (tmp_path / "moved").rename(link)
    running.expect(list(expected))
    if "web" in pattern:
        assert follow(*flags, source=link).lines == list(expected)


@pytest.mark.parametrize("name", ["app.log.1", "app.log-20270101", "app.log.2027-01-01"])
def test_a_log_that_began_empty_is_found_in_its_copy(follow, log, name):
    flags = ["--once", "--echo", "--session", log.with_name("log.ths")]
    log.write_bytes(b"")
    follow(*flags, source=log)
    rotated_later(log, name, b"b\n", 10)
    log.write_bytes(b"c\n")
    assert follow(*flags, source=log).lines == ["b", "c"]


@pytest.mark.parametrize(
    ("move", "later", "expected"),
    [
        (shutil.copy, "two\n".encode("utf-16-le"), ["two"]),
        (os.rename, b"two\n", ["two"]),
        (os.rename, b"\1\0\0\0junk\ntwo\n", ["\1junk", "two"]),
    ],
)
def test_only_a_truncated_file_keeps_its_encoding(follow, log, move, later, expected):
    flags = ["--once", "--echo", "--session", log.with_name("log.ths")]
    log.write_bytes("\ufeffone\n".encode("utf-16-le"))
    assert follow(*flags, source=log).lines == ["one"]
    move(log, log.with_name("app.log.1"))
    log.write_bytes(later)
    assert follow(*flags, source=log).lines == expected


@pytest.mark.parametrize("copies", [False, True])
def test_a_rotation_after_an_early_kill_or_during_a_handover_loses_no_line(live, log, copies):
    def rotate(lines):
        first = log.with_name("app.log.1")
        if first.exists():
            first.rename(log.with_name("app.log.2"))
        (shutil.copy if copies else os.rename)(log, first)
        log.write_bytes(text_of(lines))

    session = ["--session", log.with_name("log.ths")]
    unsaved = live(log, *session)
    unsaved.expect(LINES[:3])
    unsaved.await_note("Waiting")
    time.sleep(0.02)  # A file's time is coarse.
    unsaved.stop(signal.SIGKILL)
    rotate(LINES[3:5])
    running = live(log, *session)
    running.expect(LINES[:3])
    time.sleep(0.05)  # It has seen the new file, and waits for the old one's writers.
    rotate(LINES[5:7])
    running.expect(LINES[3:7])


def test_a_session_is_only_for_its_own_kind_of_stream(thimble, model, follow, tmp_path):
    lines, talk = tmp_path / "log.ths", tmp_path / "talk.ths"
    follow("--session", lines, stdin=b"one\n")
    thimble("run", model, "-p", "Hi", "--session", talk, "--continue", *GREEDY)
    before = lines.read_bytes(), talk.read_bytes()
    assert "holds a log" in thimble.error("run", model, "-p", "Hi", "--session", lines, status=1)
    assert "holds a conversation" in thimble.error(
        "follow", model, "-", "--session", talk, status=1
    )
    bookmark = tmp_path / "log.ths.bookmark"
    bookmark.write_bytes(bookmark.read_bytes().replace(b"lines", b"limes"))
    assert "damaged" in thimble.error("follow", model, "-", "--session", lines, status=1)
    assert (lines.read_bytes(), talk.read_bytes()) == before


@pytest.fixture(scope="module")
def alert(follow):
    """A line that the tiny model takes for a Yes, one for a No, and the flags that say so."""
    lines = [*"abcdefghij", "error", "all is well", "42", "ZZZ"]
    seen = follow("--echo", "--when", "?", stdin=text_of(lines))
    ranked = sorted((one["probabilities"][0], one["text"]) for one in seen.echoed)
    (_, no), (highest, yes) = ranked[0], ranked[-1]
    return yes, no, ["--when", "?", "--threshold", f"{highest - 1e-4:.6f}"]


def test_events_follow_the_present_lines_and_do_not_flicker(follow, alert):
    yes, no, flags = alert
    lines = [no, yes, no, no, yes, "", no, no, no, no, yes]
    seen = follow(*flags, "--echo", stdin=text_of(lines))
    events = [(event["event"], event["line"], event["text"]) for event in seen.events]
    assert events == [("start", 2, yes), ("end", 9, no), ("start", 11, yes)]
    assert len({str(one.get("probabilities")) for one in seen.echoed}) == 3
    assert abs(seen.events[0]["timestamp_seconds"] - time.time()) < 600
    assert len(follow(*flags, "--end-after", 1, stdin=text_of(lines)).events) == 5

    grouped = follow("--when", "?", "--every", 4, "--echo", stdin=text_of(LINES[:9]))
    assert [one["line"] for one in grouped.echoed if "probabilities" in one] == [4, 8]
    [long] = follow("--when", "?", "--echo", stdin=text_of(["word " * 150])).echoed
    assert 0 < long["probabilities"][0] < 1


def test_a_line_in_parts_is_one_no(follow, alert):
    yes, no, flags = alert
    long = no + " " * 9000 + no
    seen = follow(*flags, "--end-after", 2, stdin=text_of([yes, long, no]))
    assert [event["line"] for event in seen.events] == [1, 3]


def test_an_event_that_could_not_be_printed_is_delivered_and_comes_again(
    thimble, model, follow, alert, log
):
    yes, _, flags = alert
    log.write_bytes(text_of([yes]))
    flags = [*flags, "--once", "--session", log.with_name("log.ths")]
    copy = log.with_name("events")
    argv = thimble.argv("follow", model, log, *flags, "--exec", "tee", "--exec-arg", copy)
    with Path("/dev/full").open("wb") as full:
        quiet = dict.fromkeys(("stdin", "stderr"), subprocess.DEVNULL)
        assert subprocess.run(argv, stdout=full, **quiet, check=False).returncode == 1
    assert json.loads(copy.read_text())["event"] == "start"
    assert len(follow(*flags, source=log).events) == 1


def test_an_event_outlasts_a_restart(follow, alert, tmp_path):
    yes, no, flags = alert
    flags = [*flags, "--session", tmp_path / "log.ths"]
    assert len(follow(*flags, stdin=text_of([yes, no])).events) == 1
    [event] = follow(*flags, stdin=text_of([no, no])).events
    assert (event["event"], event["line"]) == ("end", 4)


def test_a_program_gets_each_event_in_order_with_no_shell(follow, alert, tmp_path):
    yes, no, flags = alert
    flags, text = [*flags, "--end-after", 1], text_of([yes, no, yes])
    copy = tmp_path / "events; $HOME"
    seen = follow(*flags, "--exec", "tee", "--exec-arg=-a", "--exec-arg", copy, stdin=text)
    assert [json.loads(line) for line in copy.read_text().splitlines()] == seen.events
    assert len(seen.all) == seen.stderr.count('"event"') == 3

    assert follow(*flags, "--exec", "false", stdin=text).stderr.count("failed with status 1") == 3
    hung = ["--exec", "sleep", "--exec-arg", 600, "--exec-timeout", 0.01]
    assert follow(*flags, *hung, stdin=text).stderr.count("was stopped after") == 3


def test_it_says_when_it_falls_behind_and_when_it_has_caught_up(live, tmp_path):
    path = tmp_path / "busy.log"
    path.write_bytes(text_of(LINES) * 20_000)
    running = live(path, "--threads", 1)
    running.await_note("still to read")
    os.truncate(path, 0)
    running.await_note("Caught up")


def refuse_huge_pages():
    """The kernel may gather small pages into one at any time, which would look like growth."""
    pr_set_thp_disable = 41
    ctypes.CDLL(None).prctl(pr_set_thp_disable, *map(ctypes.c_ulong, (1, 0, 0, 0)))


@pytest.mark.skipif(bool(os.environ.get("THIMBLE_SANITIZERS")), reason="sanitizers hold memory")
def test_memory_is_flat_over_a_million_tokens(thimble, model):
    """One process at two times, and not its libraries' pages: those differ from run to run."""
    flags = ["--json", "--stats", "--ask", "What?", "--every", 600, "--threads", 1, *GREEDY]
    running = Live(thimble.argv("follow", model, "-", *flags), preexec_fn=refuse_huge_pages)

    def anonymous_kib_after(answers):
        for _ in range(answers):
            running.send(text_of(LINES) * 10)
            assert "answer" in running.next()
        status = Path(f"/proc/{running.process.pid}/status").read_text()
        return int(status.split("RssAnon:")[1].split()[0])

    with running.process:
        try:
            early, late = anonymous_kib_after(2), anonymous_kib_after(71)
        finally:
            rest = running.stop()
    assert rest[-1]["summary"]["stream_tokens"] > 1_000_000
    assert late - early < 256


def test_bad_sources_and_flags_are_refused(thimble, model, log, tmp_path):
    def error(*args, status):
        return thimble.error("follow", model, *args, status=status)

    assert "No such file" in error(tmp_path / "absent.log", status=1)
    assert "Is a directory" in error(tmp_path, status=1)
    assert "--ask or --when" in error(log, "--every", 2, status=2)
    assert "tail -n 0" in error("-", "--from-end", status=2)
    assert "--exec-arg" in error(log, "--when", "?", "--exec", f"{sys.executable} -V", status=1)
    assert "not a saved session" in error(log, "--session", log, status=1)
    assert "the source" in error(log, "--dump", log, status=1)
    assert "needs" in error(log, "--budget", "1KiB", status=3)
    assert log.read_bytes() == text_of(LINES[:3])
