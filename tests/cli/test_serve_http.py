"""The server's HTTP, beneath what the requests say."""

import json
import socket

import pytest
from serving import CHAT, Answer, Reply, post_bytes, user

HELLO = {"messages": [user("Hello")], "temperature": 0, "max_tokens": 2}
BODY = json.dumps(HELLO).encode()
POST = f"POST {CHAT} HTTP/1.1\r\n".encode()
CHUNKED = POST + b"Transfer-Encoding: chunked\r\n\r\n"
HEALTH = b"GET /health HTTP/1.1\r\n\r\n"


@pytest.fixture(scope="module")
def server(serve, model):
    with serve(model, "--max-body", "64KiB") as running:
        yield running


def until_closed(server, data):
    with server.connect(data) as connection:
        return b"".join(iter(lambda: connection.recv(65536), b""))


def test_requests_may_come_together_or_a_byte_at_a_time(server):
    chunks = CHUNKED + b"%x;a=b\r\n%s\r\n0\r\nA: b\r\n\r\n" % (len(BODY), BODY)
    last = b"HEAD /health?a=b HTTP/1.1\r\nconnection: close\r\n\r\n"
    answers = until_closed(server, post_bytes(HELLO) + b"\r\n" + chunks + HEALTH + last)
    assert answers.count(b"HTTP/1.1 200 OK\r\n") == 4
    assert answers.count(b'{"status":"ok"}') == 1
    with server.connect() as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in chunks:
            connection.sendall(bytes([byte]))
        assert Reply(Answer.on(connection).json()).gist() == server.chat(**HELLO).gist()


def test_a_body_is_asked_for_only_if_it_will_be_read(server):
    head = POST + b"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n"
    with server.connect(head % len(BODY)) as connection:
        assert connection.recv(99) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(BODY)
        assert Answer.on(connection).status == 200
    assert until_closed(server, head % 10**6).startswith(b"HTTP/1.1 413 ")


def test_a_stream_to_an_old_client_ends_with_the_connection(server):
    request = post_bytes(HELLO | {"stream": True}).replace(b"HTTP/1.1", b"HTTP/1.0")
    head, body = until_closed(server, request).split(b"\r\n\r\n")
    assert b"chunked" not in head
    assert body.startswith(b"data: {")
    assert body.endswith(b"data: [DONE]\n\n")


@pytest.mark.parametrize(
    ("start", "status"),
    [
        (b"GET /health HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % len(HEALTH), 200),
        (b"GET /health HTTP/1.1\r\nTransfer-Encoding: gzip\r\n\r\n", 200),
        (POST + b"Content-Length: 0\r\nTransfer-Encoding: chunked\r\n\r\n", 400),
        (POST + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\n", 400),
        (POST + b"Content-Length: 99999999999999999999999\r\n\r\n", 400),
        (POST + b"Transfer-Encoding: gzip, chunked\r\n\r\n", 400),
        (POST + b"A: b\r\n " + b"c" * 9000 + b"\r\n\r\n", 400),
        (CHUNKED + b"zz\r\n", 400),
        (CHUNKED + b"1;" + b"a" * 50000 + b"\r\n", 431),
        (CHUNKED + b"1\r\na\r\n0\r\n" + b"A: b\r\n" * 9000, 431),
    ],
    ids=range(10),
)
def test_what_follows_a_body_that_was_not_read_is_no_request(server, start, status):
    answers = until_closed(server, start + HEALTH)
    assert answers.startswith(b"HTTP/1.1 %d " % status)
    assert answers.count(b"\r\nContent-Type: ") == 1


def test_a_request_that_is_cut_short_is_told_so(server):
    for data in (POST, post_bytes(HELLO)[:-5]):
        with server.connect(data) as connection:
            connection.shutdown(socket.SHUT_WR)
            assert "cut short" in Answer.on(connection).error(400)
