"""`watch` through ffmpeg: files, pipes and live sources."""

import base64
import contextlib
import fcntl
import http.server
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import termios
import threading
import time
from pathlib import Path

import cameras
import pytest
from PIL import Image
from scenes import FFMPEG, fill, film, needs_ffmpeg, scene

# Stands in for ffmpeg. Its nth run records itself, and then follows the nth script.
FAKE_FFMPEG = """#!{python}
import json, os, pathlib, random, sys, time
runs = pathlib.Path(sys.argv[0]).with_name("runs")
with runs.open("a") as log:
    print(json.dumps([os.getpid(), sys.argv[1:]]), file=log)
def send(data):
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
def frame(count=1, size=8):
    header = b"P6\\n%d %d\\n255\\n" % (size, size)
    send(b"".join(header + random.randbytes(3 * size * size) for _ in range(count)))
def hang():
    time.sleep(600)
exec({scripts!r}[len(runs.read_text().splitlines()) - 1])
"""


@pytest.fixture
def fake_ffmpeg(tmp_path, monkeypatch):
    """Returns a function that gives the arguments of each run. No run may outlive the test."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", str(folder))
    (folder / "runs").touch()

    def runs():
        return [json.loads(line) for line in (folder / "runs").read_text().splitlines()]

    def install(*scripts):
        (folder / "ffmpeg").write_text(FAKE_FFMPEG.format(python=sys.executable, scripts=scripts))
        (folder / "ffmpeg").chmod(0o755)
        return lambda: [arguments for _, arguments in runs()]

    yield install
    assert not [pid for pid, _ in runs() if Path(f"/proc/{pid}").exists()]


@pytest.fixture
def start(thimble, vision_model):
    """Starts `watch --json`. Its read(key) gives the next line that has that key."""
    with contextlib.ExitStack() as stack:

        def run(*args, **options):
            argv = thimble.argv("watch", vision_model, "--json", "-n", 4, *args)
            pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
            process = stack.enter_context(subprocess.Popen(argv, **pipes | options))
            deadline = threading.Timer(120, process.kill)
            deadline.start()
            stack.callback(deadline.cancel)
            stack.callback(process.terminate)
            lines = map(json.loads, process.stdout)
            process.read = lambda key: next(line for line in lines if key in line)
            return process

        yield run


def unread_bytes(pipe):
    return int.from_bytes(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)), sys.byteorder)


def command_lines(pid):
    """Of a process and its children, as any user may read them."""
    lines = b""
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            parent = (folder / "stat").read_text().rpartition(")")[2].split()[1]
            if str(pid) in (folder.name, parent):
                lines += (folder / "cmdline").read_bytes()
    return lines


def drawn(folder):
    return [Image.open(path).tobytes() for path in sorted(folder.glob("*.png"))]


@needs_ffmpeg
def test_a_file_and_a_pipe_give_the_frame_at_each_tick(watch, tmp_path):
    video = tmp_path / "video"
    video.write_bytes(film(range(9), fps=4))
    for name, source in enumerate([video, "-", "/dev/stdin"]):
        flags = ["--fps", 2, "--show-evicted", tmp_path / str(name)]
        seen = watch(source, *flags, stdin=b"" if source == video else video.read_bytes())
        assert seen.column("timestamp_seconds") == [0, 0.5, 1, 1.5, 2]
        assert drawn(tmp_path / str(name)) == [scene(seed).tobytes() for seed in range(0, 9, 2)]
        assert seen.answers == []


@needs_ffmpeg
@pytest.mark.parametrize(
    "name", ["-x", "concat:a|b", "a%d.png", "12:30:00.avi", "$(touch x) 'é\n*", "rtsp://a"]
)
def test_a_name_is_only_a_name(watch, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    for decoy in ("a1.png", "a2.png"):
        scene(9).save(decoy)
    Path(name).parent.mkdir(exist_ok=True)
    scene(1).save(name, "PNG")
    watch("--show-evicted", "seen", "--", name)
    assert drawn(tmp_path / "seen") == [scene(1).tobytes()]


@needs_ffmpeg
def test_a_bad_frame_is_reported_and_a_bad_video_refused(thimble, vision_model, watch, tmp_path):
    video = tmp_path / "video.avi"
    pieces = film(range(5)).split(b"IHDR")
    video.write_bytes(b"IHDR".join(pieces[:3]) + b"junk" + b"IHDR".join(pieces[3:]))
    seen = watch(video)
    assert seen.column("work") == ["whole", "whole", "skipped", "whole", "whole"]
    assert "ffmpeg: " in seen.stderr

    for contents in (b"", b"no video" * 99):
        video.write_bytes(contents)
        error = thimble.error("watch", vision_model, video, status=1)
        assert error.startswith(f"thimble: cannot watch {video}: ffmpeg says")


@needs_ffmpeg
def test_a_session_goes_on_in_the_same_video_only(watch, tmp_path):
    video = tmp_path / "video.nut"
    video.write_bytes(film(range(4), fps=2))
    flags = [video, "--session", tmp_path / "s.ths", "--show-evicted", tmp_path / "seen"]
    watch(*flags, "--frames", 1)
    assert watch(*flags, "--fps", 2).column("frame") == [1, 2]
    assert len(watch(*flags, "--ask", "What?").lines) == 1
    video.write_bytes(film([20]))
    watch(*flags)
    assert drawn(tmp_path / "seen") == [scene(seed).tobytes() for seed in (0, 2, 3, 20)]


@needs_ffmpeg
@pytest.mark.parametrize("codec", ["mjpeg", "png", "ppm"])
def test_piped_pictures_are_a_frame_each(watch, codec):
    pictures = film(range(6), codec=codec, container="image2pipe")
    assert watch("-", "--fps", 2, stdin=pictures).column("work") == ["whole"] * 6


@needs_ffmpeg
def test_a_piped_pictures_transparency_is_laid_on_white(watch, tmp_path):
    picture = scene(1)
    picture.putalpha(scene(2).convert("L"))
    picture.save(tmp_path / "picture.png")
    watch("-", "--show-evicted", tmp_path / "seen", stdin=(tmp_path / "picture.png").read_bytes())
    on_white = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture)
    assert drawn(tmp_path / "seen") == [on_white.convert("RGB").tobytes()]


@needs_ffmpeg
def test_a_session_goes_on_past_a_change_of_size(watch, tmp_path):
    video = tmp_path / "video"
    with video.open("wb") as out:
        for seed in range(8):
            scene(seed, (48, 36) if seed < 4 else (32, 24)).save(out, "JPEG")
    flags = [video, "--session", tmp_path / "s.ths"]
    assert watch(*flags, "--frames", 5).column("frame") == [0, 1, 2, 3, 4]
    assert watch(*flags).column("frame") == [5, 6, 7]


@needs_ffmpeg
def test_a_slow_camera_is_seen_before_it_has_sent_many_frames(start):
    process = start("-", "--live", "--fps", 1000, start_new_session=True)
    for seed in range(4):
        scene(seed, (1280, 960)).save(process.stdin, "JPEG", quality=95)
        process.stdin.flush()
    assert process.read("frame")["frame"] == 0


def test_a_damaged_original_costs_only_its_own_picture(watch, tmp_path):
    flags = [fill(tmp_path / "in", [1, 2]), "--session", tmp_path / "s.ths"]
    flags += ["--show-evicted", tmp_path / "seen", "--ask", "What?"]
    watch(*flags)
    (tmp_path / "seen/.originals/evicted-000000.png").write_bytes(b"")
    again = watch(*flags)
    assert "Skipped a picture" in again.stderr
    assert len(again.answers) == 1


@needs_ffmpeg
def test_a_camera_on_the_network_is_reconnected_and_its_secrets_kept(start, watch):
    jpegs, requests = film(range(3), codec="mjpeg", container="mpjpeg"), []

    class Camera(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_response(200 if self.path.startswith("/live") else 404)
            self.send_header("Content-Type", "multipart/x-mixed-replace;boundary=ffmpeg")
            self.end_headers()
            self.wfile.write(jpegs)

    with (
        http.server.HTTPServer(("127.0.0.1", 0), Camera) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        host = f"127.0.0.1:{server.server_port}"
        process = start(f"http://admin:hunter2@{host}/live?key=sesame")
        while len(requests) < 2:
            process.read("frame")
        process.terminate()
        stderr = process.stderr.read().decode()
        refused = watch(f"http://admin:hunter2@{host}/absent?key=sesame", status=1).stderr
        server.shutdown()
    assert f"Lost http://{host} " in stderr
    assert f"cannot watch http://{host}: " in refused
    assert not any(secret in stderr + refused for secret in ("admin", "hunter2", "sesame"))


@needs_ffmpeg
def test_a_cameras_password_reaches_the_camera_and_no_process_list(start, monkeypatch, tmp_path):
    jpegs, requests = film(range(9), codec="mjpeg", container="mpjpeg"), []
    started, seen, listings = threading.Event(), threading.Event(), []

    class Camera(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            # Only while it waits for this answer is ffmpeg sure to be running.
            started.wait()
            listings.append(command_lines(process.pid))
            requests.append((self.path, self.headers["Authorization"]))
            self.send_response(200 if self.headers["Authorization"] else 401)
            self.send_header("WWW-Authenticate", 'Basic realm="camera"')
            self.send_header("Content-Type", "multipart/x-mixed-replace;boundary=ffmpeg")
            self.end_headers()
            while self.headers["Authorization"] and not seen.wait(0.05):
                self.wfile.write(jpegs)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Camera) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        host = f"127.0.0.1:{server.server_port}"
        flags = ["--session", tmp_path / "s.ths", "--show-evicted", tmp_path / "seen"]
        process = start(f"http://admin:hunter2'$\\@{host}/live?key=sesame", *flags)
        started.set()
        process.read("frame")
        listed = b"".join([*listings, command_lines(process.pid)])
        seen.set()
        process.terminate()
        said = b"".join(process.communicate())
        server.shutdown()
    credentials = base64.b64encode(b"admin:hunter2'$\\").decode()
    assert ("/live?key=sesame", f"Basic {credentials}") in requests
    assert f"\0http://{host}\0".encode() in listed
    assert b"ffmpeg\0" in listed
    written = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert not re.search(b"admin|hunter2|sesame", listed + said + written)


@pytest.fixture
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@needs_ffmpeg
def test_a_camera_whose_udp_never_arrives_is_watched(watch):
    with cameras.camera(cameras.rtsp_without_udp()) as host:
        assert len(watch(f"rtsp://{host}/live", "--frames", 1, "--stall", 7).frames) == 1


@needs_ffmpeg
def test_a_live_stream_may_start_with_its_sound(watch, no_proxy):
    stream = cameras.flv_with_sound_first()
    assert len(watch("-", "--live", "--frames", 1, stdin=stream).frames) == 1
    with cameras.camera(cameras.http(stream)) as host:
        assert len(watch(f"http://{host}/live", "--frames", 1).frames) == 1
    sound = cameras.encode("-f", "lavfi", "-i", "sine=duration=1", "-vn", "-f", "flv")
    assert "found no video" in watch("-", stdin=sound, status=1).stderr


@needs_ffmpeg
@pytest.mark.skipif(not shutil.which("openssl"), reason="no openssl to make a certificate")
def test_a_self_signed_camera_is_trusted_as_asked(watch, no_proxy, tmp_path):
    (tmp_path / "other").mkdir()
    tls, certificate = cameras.self_signed(tmp_path)
    other = cameras.self_signed(tmp_path / "other")[1]
    with cameras.camera(cameras.http(cameras.encode("-f", "flv")), tls) as host:
        flags = [f"https://{host}/live", "--frames", 1]
        assert len(watch(*flags, "--insecure").frames) == 1
        assert len(watch(*flags, "--ca-file", certificate).frames) == 1
        assert "is not trusted" in watch(*flags, "--ca-file", other, status=1).stderr
        assert "absent" in watch(*flags, "--ca-file", tmp_path / "absent", status=1).stderr


def test_a_certificate_is_not_given_to_an_ffmpeg_that_would_ignore_it(watch, fake_ffmpeg, tmp_path):
    (tmp_path / "camera.pem").touch()
    flags = ["rtsps://127.0.0.1/live", "--ca-file", tmp_path / "camera.pem", "--frames", 1]
    runs = fake_ffmpeg("print('-rtsp_flags')", "print('-ca_file')", "frame(); hang()")
    assert "cannot check" in watch(*flags, status=1).stderr
    assert len(runs()) == 1
    assert len(watch(*flags).frames) == 1


def test_an_event_of_a_live_source_has_the_time_of_day(watch, fake_ffmpeg):
    fake_ffmpeg("frame(); hang()")
    flags = ["--frames", 1, "--when", "Is there a cat?", "--threshold", 1e-6]
    before = time.time()
    [event] = watch("rtsp://127.0.0.1/live", *flags).events
    assert before <= event["unix_seconds"] <= time.time()


@needs_ffmpeg
def test_a_piped_mp4_needs_its_index_first(watch, tmp_path):
    def mp4(*flags):
        source = ["-f", "lavfi", "-i", "testsrc=size=320x240:rate=10:duration=3"]
        command = [FFMPEG, "-v", "error", "-y", *source, "-c:v", "mjpeg", "-q:v", "1", *flags]
        subprocess.run([*command, tmp_path / "video.mp4"], check=True)
        return (tmp_path / "video.mp4").read_bytes()

    assert len(watch("-", stdin=mp4("-movflags", "+faststart")).frames) == 3
    late_index = mp4()
    for live in ([], ["--live"]):
        assert "+faststart" in watch("-", *live, stdin=late_index, status=1).stderr
    assert len(watch(tmp_path / "video.mp4").frames) == 3


def test_ffmpeg_gets_only_flags_that_5_1_to_9_know(watch, fake_ffmpeg):
    fake_ffmpeg(
        "sys.exit(\"Unrecognized option 'vsync'.\") if '-vsync' in sys.argv else frame()",
        "sys.exit(\"Unrecognized option 'fps_mode'.\\nError splitting the argument list\")",
    )
    assert len(watch("-").frames) == 1
    assert "5.1 or later" in watch("-", status=1).stderr


def test_a_misplaced_url_is_not_quoted(thimble, vision_model, fake_ffmpeg):
    url = "rtsp://me:hunter2@camera/1"
    for words, status in [
        ([url, vision_model], 1),
        ([vision_model, url, url], 2),
        ([vision_model, "--fps", url], 2),
        ([vision_model, url + "'\nfile 'other"], 1),
    ]:
        error = thimble.error("watch", *words, status=status)
        assert "rtsp://camera" in error
        assert "hunter2" not in error


def test_only_a_folder_needs_no_ffmpeg(thimble, vision_model, watch, fake_ffmpeg, tmp_path):
    folder = fill(tmp_path / "folder", [1])
    assert len(watch(folder).frames) == 1
    for source in (folder / "1.png", "-", "/dev/null"):
        assert "needs the ffmpeg program" in thimble.error("watch", vision_model, source, status=1)


def test_a_url_must_be_a_streams(thimble, vision_model, fake_ffmpeg):
    for name in ("concat://a|b", "file:///a", "cache:http://me:hunter2@camera"):
        error = thimble.error("watch", vision_model, name, status=1)
        assert "is no file" in error
        assert "hunter2" not in error


@pytest.mark.parametrize("address", ["camera/live?key=open@sesame", "me:sesame/1@camera/live"])
def test_an_at_sign_after_a_slash_gives_away_no_secret(thimble, vision_model, fake_ffmpeg, address):
    fake_ffmpeg(f"sys.exit('cannot open rtsp://{address} now')")
    error = thimble.error("watch", vision_model, f"rtsp://{address}", status=1)
    assert error.startswith("thimble: cannot watch rtsp://***: ")
    assert "sesame" not in error


def test_a_lost_or_stalled_source_is_opened_again(watch, fake_ffmpeg):
    runs = fake_ffmpeg(
        "frame(); send(b'P6\\n8 8\\n255\\nhalf')",
        "sys.exit('No such device')",
        "frame(size=5); hang()",
        "frame(); hang()",
    )
    seen = watch("/dev/null", "--frames", 3, "--fps", 50, "--stall", 2)
    losses = [line for line in seen.stderr.splitlines() if line.startswith("Lost")]
    assert losses == [
        "Lost /dev/null (the stream ended); reconnecting in 0.5 s.",
        "Lost /dev/null (ffmpeg says: No such device); reconnecting in 1 s.",
        "Lost /dev/null (no frame came for 2.0 s); reconnecting in 0.5 s.",
    ]
    assert seen.column("timestamp_seconds") == sorted(set(seen.column("timestamp_seconds")))
    assert all("v4l2" in arguments for arguments in runs())


@pytest.mark.parametrize(
    ("script", "fault"),
    [
        ("hang()", "no frame came"),
        ("pass", "holds no frames"),
        ("os.kill(os.getpid(), 9)", "signal 9"),
        ("send(b'P6\\n60000 60000\\n255\\n'); hang()", "claims 60000 x 60000"),
        ("send(b'noise' * 99); hang()", "other than a picture"),
        ("sys.exit('tcp://camera?x=sesame: hunter2 is wrong')", "tcp://camera *** is wrong"),
    ],
)
def test_a_source_that_never_opened_is_an_error(thimble, vision_model, fake_ffmpeg, script, fault):
    runs = fake_ffmpeg(script)
    source = ["rtsp://me:hunter2@camera/1", "--stall", 0.5 if script == "hang()" else 60]
    error = thimble.error("watch", vision_model, *source, status=1)
    assert error.startswith("thimble: cannot watch rtsp://camera: ")
    assert fault in error
    assert len(runs()) == 1


def test_a_live_source_drops_frames_and_a_plain_pipe_waits(watch, fake_ffmpeg):
    fake_ffmpeg("frame(300)", "frame(30)")
    live = watch("-", "--live", "--every-patch", "--stats", "--ask", "What?", "--every", 1)
    assert len(live.frames) + live.summary["dropped_frames"] == 300
    assert live.summary["dropped_frames"] == sum(live.column("dropped_frames")) > 0
    assert watch("-").column("dropped_frames") == [0] * 30


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_saves_and_only_ctrl_c_answers(start, watch, fake_ffmpeg, tmp_path, number):
    fake_ffmpeg("frame(); hang()", "frame(); hang()")
    flags = ["/dev/null", "--session", tmp_path / "s.ths"]
    hangs_up = {"preexec_fn": lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)}
    process = start(*flags, "--ask", "What?", **hangs_up)
    process.read("frame")
    process.send_signal(number)
    assert (b'"answer"' in process.stdout.read()) == (number == signal.SIGINT)
    assert process.wait() == -number
    assert watch(*flags, "--frames", 1).column("timestamp_seconds") == [1]


def test_typed_questions_and_saves_go_on_while_a_source_is_silent(start, fake_ffmpeg, tmp_path):
    fake_ffmpeg("frame(); hang()")
    process = start("/dev/null", "--session", tmp_path / "s.ths", "--save-every", 0)
    process.read("frame")
    for question in ("Who?", "Where?"):
        os.write(process.stdin.fileno(), question.encode() + b"\n")
        assert process.read("answer")["question"] == question
    assert (tmp_path / "s.ths").exists()
    process.terminate()
    process.wait()


def test_with_a_pipe_questions_come_from_the_terminal(start, fake_ffmpeg):
    fake_ffmpeg("frame(); hang()")
    keyboard, terminal = os.openpty()

    def attach():
        fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)

    process = start("-", start_new_session=True, preexec_fn=attach)
    os.write(process.stdin.fileno(), b"video")
    os.write(keyboard, b"Who?\n")
    assert process.read("answer")["question"] == "Who?"
    os.write(keyboard, b"\x03")
    assert process.wait() == -signal.SIGINT
    os.close(keyboard)
    os.close(terminal)


def test_a_reader_that_leaves_ends_the_watch(start, fake_ffmpeg, tmp_path):
    fake_ffmpeg("while True: frame(); time.sleep(0.05)")
    process = start("/dev/null", "--session", tmp_path / "s.ths")
    process.read("frame")
    process.stdout.close()
    assert process.wait() == 0
    assert (tmp_path / "s.ths").exists()


def test_a_reader_that_stalls_does_not_hold_up_a_signal(start, fake_ffmpeg, tmp_path):
    fake_ffmpeg("while True: frame()")
    process = start("/dev/null", "--session", tmp_path / "s.ths")
    fcntl.fcntl(process.stdout, fcntl.F_SETPIPE_SZ, 4096)
    while unread_bytes(process.stdout) < 4096 - 300:
        assert process.poll() is None
        time.sleep(0.02)
    time.sleep(0.3)
    process.terminate()
    assert process.wait() in (0, -signal.SIGTERM)
    assert (tmp_path / "s.ths").exists()
