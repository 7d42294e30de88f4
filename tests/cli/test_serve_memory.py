"""What requests take outside the arena stays within the stated bound."""

import json
import random
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest
from control_group import MIB, control_group
from PIL import Image
from scenes import scene
from serving import (
    CHAT,
    ENDLESS,
    EXHAUSTIVE,
    TEXT,
    Answer,
    Server,
    held_to,
    picture_part,
    post_bytes,
    user,
    wait_until,
)

BUDGET, BOUND, PROCESS = 8 * MIB, 64 * MIB, 32 * MIB
PHONE = (4032, 3024)
HELLO = {"messages": [user("Hello")], "max_tokens": 1}
FULL = 16 * MIB - 200  # With what surrounds it, the largest body.


def showing(image, *kind, **options):
    return HELLO | {"messages": [user([picture_part(image, *kind, **options)])]}


@cache
def grain():
    """As a JPEG it has about as many bytes as a phone's photograph."""
    noise = Image.frombytes("RGB", (504, 378), random.Random(1).randbytes(504 * 378 * 3))
    return noise.resize(PHONE, Image.Resampling.BILINEAR)


def photograph(**options):
    sideways = Image.Exif()
    sideways[0x0112] = 6
    return showing(grain(), "JPEG", quality=85, exif=sideways.tobytes(), **options)


def raw(fields):
    return json.dumps(HELLO).encode()[:-1] + b", " + fields + b"}"


def in_chunks(body):
    head = f"POST {CHAT} HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n{len(body):x}\r\n"
    return head.encode() + body + b"\r\n0\r\n\r\n"


# Each gives the status that it gets alone, and a request.
KINDS = {
    "80,001 messages": (400, lambda: post_bytes({"messages": [user("a")] * 80001, "n": 1})),
    "a long message": (400, lambda: post_bytes({"messages": [user("a" * FULL)]})),
    "a long string": (200, lambda: post_bytes(raw(b'"a": "%s"' % (b"a" * FULL)))),
    "a long string in chunks": (200, lambda: in_chunks(raw(b'"a": "%s"' % (b"a" * FULL)))),
    "a long key": (413, lambda: post_bytes(raw(b'"%s": 1' % (b"a" * FULL)))),
    "blank lines before a fault": (400, lambda: post_bytes(b"\n" * 3 * MIB + b"x")),
    "many strings": (200, lambda: post_bytes({"a": ["a" * 2000] * 5000} | HELLO)),
    "deep JSON": (
        200,
        lambda: post_bytes(
            raw(b'"a": [%s1]' % ((b'{"":' * 120 + b"1" + b"}" * 120 + b",") * 1500))
        ),
    ),
    "wide JSON": (200, lambda: post_bytes({"a": [[[], ""]] * 60000} | HELLO)),
    "token ids": (400, lambda: post_bytes({"prompt": [7] * 130000 + [-1]}, TEXT)),
    "a big schema": (
        400,
        lambda: post_bytes(HELLO | {"response_format": held_to({"enum": [1 / 3] * 100000})}),
    ),
    "a baseline JPEG": (200, lambda: post_bytes(photograph())),
    "a progressive JPEG": (200, lambda: post_bytes(photograph(progressive=True))),
    "a progressive JPEG in full colour": (
        413,
        lambda: post_bytes(showing(scene(1, PHONE), "JPEG", progressive=True, subsampling=0)),
    ),
    "a PNG with alpha": (
        200,
        lambda: post_bytes(showing(Image.new("RGBA", (4000, 3500)), compress_level=1)),
    ),
    "a lossy WebP": (200, lambda: post_bytes(showing(Image.new("RGB", PHONE), "WEBP", method=0))),
    "a lossless WebP with alpha": (
        200,
        lambda: post_bytes(showing(Image.new("RGBA", (2400, 2000)), "WEBP", lossless=True)),
    ),
    "a PNG of 33 megapixels": (413, lambda: post_bytes(showing(Image.new("1", (5700, 5700))))),
}
# A crowd takes seconds to clear, so the rest come alone unless the run is exhaustive.
ALWAYS_CROWDED = {"80,001 messages", "a long string", "a progressive JPEG"}


@pytest.fixture(scope="module")
def confined(thimble, vision_model):
    command = thimble.argv("serve", vision_model, "--budget", BUDGET, "--threads", 1, "--no-tiles")
    with control_group(BUDGET + BOUND + PROCESS) as group, Server(group.inside(command)) as server:
        yield server


def status_of(server, request):
    try:
        return server.send(request).status
    except ConnectionError:  # Refused while it was still being sent.
        return 503


@pytest.mark.parametrize("kind", KINDS)
def test_large_requests_stay_within_the_bound(confined, kind):
    status, make = KINDS[kind]
    request, count = make(), 36 if EXHAUSTIVE or kind in ALWAYS_CROWDED else 1
    Path(f"/proc/{confined.process.pid}/clear_refs").write_text("5")  # Forgets the peak.
    with ThreadPoolExecutor(count) as pool:
        answers = [pool.submit(status_of, confined, request) for _ in range(count)]
        assert confined.ask(CHAT, HELLO).status == 200
        statuses = Counter(answer.result() for answer in answers)
    peak = confined.metric("peak_resident_bytes")
    print(f"\n{kind}: {len(request) / MIB:.1f} MiB, {dict(statuses)}, peak {peak / MIB:.1f} MiB")
    assert status in statuses
    assert statuses.keys() <= {status, 503}
    assert peak < BUDGET + BOUND + PROCESS // 2


def test_idle_connections_keep_nothing_of_their_requests(confined):
    head = f"POST {CHAT} HTTP/1.1\r\n".encode() + b"A: %s\r\n" % (b"b" * 250) * 120
    request = head + post_bytes({"a": [[[], ""]] * 3000} | HELLO).split(b"\r\n", 1)[1]
    before = confined.resident_bytes()
    with ExitStack() as stack:
        for _ in range(96):
            assert Answer.on(stack.enter_context(confined.connect(request))).status == 200
        grown = confined.resident_bytes() - before
    print(f"\neach connection: {grown / 96 / 1024:.0f} KiB")
    assert grown < 11 * MIB


def test_a_request_past_the_bound_is_served_alone_where_there_is_room(serve, vision_model):
    picture = showing(Image.new("1", (1500, 1500)))
    with serve(vision_model, "--budget", BUDGET, "--request-memory", "20MiB") as server:
        with server.connect(post_bytes(ENDLESS | {"messages": picture["messages"]})):
            server.wait_for("active_requests", 1)
            second = server.connect(post_bytes(picture))
            assert server.ask(CHAT, HELLO).status == 200
            wait_until(lambda: server.metric("completion_tokens_total") > 2000)
            assert server.metric("replies_total") == 1
        with second:
            assert Answer.on(second).status == 200


def test_a_request_that_waits_for_memory_hears_of_a_stop(serve, model):
    announced = post_bytes(bytes(3 * MIB))[:100]
    with serve(model, "--request-memory", "20MiB") as server, ExitStack() as stack:
        for _ in range(3):
            stack.enter_context(server.connect(announced))
        assert server.ask(CHAT, HELLO).status == 200
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(8) == 0


def test_a_reply_that_nobody_reads_cannot_grow_for_ever(serve, model):
    with serve(model, "--request-memory", "16MiB", "--threads", 1) as server:
        assert "memory" in server.ask(CHAT, ENDLESS).error(503)
        assert server.ask(CHAT, HELLO).status == 200


def test_a_budget_that_the_container_cannot_hold_is_refused(thimble, long_model):
    with control_group(48 * MIB) as group:
        done = group.run(thimble.argv("serve", long_model, "--port", 0, "--budget", "64MiB"))
    assert (done.returncode, done.stdout) == (3, b"")
    assert "control group" in done.stderr


def test_a_container_with_less_than_the_bound_says_so_and_refuses_what_would_kill_it(
    thimble, vision_model
):
    command = thimble.argv("serve", vision_model, "--budget", BUDGET, "--threads", 1)
    with control_group(BUDGET + PROCESS) as group, Server(group.inside(command)) as server:
        assert "left for requests" in server.errors()
        assert "can spare" in server.ask(CHAT, showing(Image.new("1", PHONE))).error(413)
        assert server.ask(CHAT, HELLO).status == 200
