"""A `thimble serve` of the tests' own, on a free port of loopback, and plain clients for it."""

import base64
import http.client
import io
import json
import os
import random
import socket
import subprocess
import tempfile
import time
from pathlib import Path

CHAT = "/v1/chat/completions"
TEXT = "/v1/completions"
RESPONSES = "/v1/responses"
PATIENCE_SECONDS = 120
EXHAUSTIVE = bool(os.environ.get("THIMBLE_TEST_EXHAUSTIVE"))


def user(content):
    return {"role": "user", "content": content}


def system(content):
    return {"role": "system", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


def held_to(schema):
    return {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}


def prose(seed, words):
    vocabulary = ["the", "thimble", "holds", "a", "little", "and", "then", "more.", "café", "42\n"]
    return " ".join(random.Random(seed).choices(vocabulary, k=words))


def picture_part(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    url = f"data:image/{kind.lower()};base64," + base64.b64encode(file.getvalue()).decode()
    return {"type": "image_url", "image_url": {"url": url}}


# Its reply goes on for as long as anybody listens.
ENDLESS = {
    "messages": [user("Go on.")],
    "max_tokens": 2**32 - 1,
    "response_format": held_to({"minLength": 2**31}),
}


def post_bytes(body, path=CHAT):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return f"POST {path} HTTP/1.1\r\nContent-Length: {len(data)}\r\n\r\n".encode() + data


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


class Answer:
    def __init__(self, response):
        self.status, self.headers, self.body = response.status, response.headers, response.read()

    @classmethod
    def on(cls, connection):
        response = http.client.HTTPResponse(connection)
        response.begin()
        return cls(response)

    def json(self):
        assert self.status == 200, self.body
        return json.loads(self.body)

    def events(self):
        assert self.headers["Content-Type"] == "text/event-stream"
        *events, done, rest = self.body.decode().split("\n\n")
        assert (done, rest) == ("data: [DONE]", "")
        return [json.loads(event.removeprefix("data: ")) for event in events]

    def error(self, status):
        """Checks OpenAI's shape, and returns the message."""
        assert self.status == status, self.body
        error = json.loads(self.body)["error"]
        assert error.keys() == {"message", "type", "param", "code"}
        return error["message"]

    def parameter(self):
        """The field that an error blames."""
        return json.loads(self.body)["error"]["param"]


class Reply:
    def __init__(self, document):
        [choice] = document["choices"]
        self.text = choice["text"] if "text" in choice else choice["message"]["content"]
        self.finish = choice["finish_reason"]
        self.prompt_tokens = document["usage"]["prompt_tokens"]
        self.tokens = document["usage"]["completion_tokens"]
        self.cached_tokens = document["usage"]["prompt_tokens_details"]["cached_tokens"]
        self.evicted_slots = document["usage"]["evicted_slots"]

    def gist(self):
        """All that must not depend on earlier requests."""
        return self.text, self.finish, self.prompt_tokens, self.tokens, self.evicted_slots


class Server:
    def __init__(self, argv):
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [*argv, "--port", "0", "--json"], stdout=subprocess.PIPE, stderr=self.log
        )
        self.facts = json.loads(self.process.stdout.readline() or "null")
        assert self.facts, self.errors()
        self.url, self.port = self.facts["url"], self.facts["port"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        """A sanitizer's finding shows in the status too."""
        self.process.terminate()
        try:
            assert self.process.wait(PATIENCE_SECONDS) == 0, self.errors()
        finally:
            self.process.kill()
            self.process.stdout.close()
            self.log.close()

    def errors(self):
        self.log.seek(0)
        return self.log.read().decode()

    def connect(self, data=b""):
        connection = socket.create_connection(("127.0.0.1", self.port), PATIENCE_SECONDS)
        connection.sendall(data)
        return connection

    def send(self, data):
        with self.connect(data) as connection:
            return Answer.on(connection)

    def ask(self, path, body=None, method=None, source="127.0.0.1", **headers):
        """POSTs a body, or GETs. An underscore in a header's name stands for a hyphen."""
        connection = http.client.HTTPConnection(
            "127.0.0.1", self.port, PATIENCE_SECONDS, (source, 0)
        )
        try:
            connection.request(
                method or ("GET" if body is None else "POST"),
                path,
                json.dumps(body) if isinstance(body, dict) else body,
                {name.replace("_", "-"): value for name, value in headers.items()},
            )
            return Answer(connection.getresponse())
        finally:
            connection.close()

    def chat(self, messages, **fields):
        messages = [user(messages)] if isinstance(messages, str) else messages
        body = {"messages": messages, "temperature": 0, "max_tokens": 12} | fields
        return Reply(self.ask(CHAT, body).json())

    def complete(self, prompt, **fields):
        body = {"prompt": prompt, "temperature": 0, "max_tokens": 12} | fields
        return Reply(self.ask(TEXT, body).json())

    def metrics(self):
        lines = self.ask("/metrics").body.decode().splitlines()
        pairs = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {name.removeprefix("thimble_"): float(value) for name, value in pairs}

    def metric(self, name):
        return self.metrics()[name]

    def wait_for(self, name, value):
        wait_until(lambda: self.metric(name) == value)

    def resident_bytes(self):
        return int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]) * 4096
