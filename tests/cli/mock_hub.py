"""A Hugging Face hub on the loopback interface, with the one repository owner/tiny."""

import hashlib
import itertools
import json
import os
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

WEIGHTS = "model.safetensors"


class Handler(BaseHTTPRequestHandler):
    """As on the real hub, large files are redirected to another host."""

    def log_message(self, *args):
        pass

    def answer(self, status, headers=(), body=b"", cut=None):
        with suppress(ConnectionError):  # The client may have had enough, or been killed.
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **dict(headers)}.items():
                self.send_header(name, value)
            self.end_headers()
            if self.command == "GET":
                self.server.sent_bytes += len(body[:cut])
                self.wfile.write(body[:cut])

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        hub = self.server.hub
        self.server.requests.append((self.command, self.path, self.headers))
        self.server.times.append(time.monotonic())
        if hub.refusal or self.server.refusals:
            return self.answer(*(hub.refusal or self.server.refusals.pop(0)))
        if "/api/models/owner/tiny/revision/" in self.path:
            siblings = [{"rfilename": name} for name in hub.files]
            return self.answer(200, {}, json.dumps({"siblings": siblings}).encode())
        revision, _, name = self.path.partition("/owner/tiny/resolve/")[2].partition("/")
        if name not in hub.files:
            return self.answer(404)
        data = hub.files[name]
        if not name.endswith((".safetensors", ".gguf")):
            digest = hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
            headers = {"ETag": f'W/"{digest}"', "X-Repo-Commit": next(hub.commits)}
            return self.answer(200, headers, hub.spoil(name, data))
        if revision != "blob":
            digest = hashlib.sha256(data).hexdigest()
            location = f"{hub.storage.url}/owner/tiny/resolve/blob/{name}"
            return self.answer(302, {"X-Linked-Etag": f'"{digest}"', "Location": location})
        return self.send_weights(hub, hub.spoil(name, data))

    def send_weights(self, hub, data):
        hub.asked.set()
        hub.released.wait()
        if "Range" not in self.headers or not hub.resumes:
            return self.answer(200, {"ETag": '"opaque"'}, data, hub.cut)
        first, last = self.headers["Range"].removeprefix("bytes=").split("-")
        start, end = int(first), min(int(last or len(data)) + 1, len(data))
        if start >= len(data):
            return self.answer(416)
        span = {"Content-Range": f"bytes {start}-{end - 1}/{len(data)}"}
        return self.answer(206, span, data[start:end], hub.cut)


@contextmanager
def serve(hub):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.hub, server.requests, server.times, server.sent_bytes = hub, [], [], 0
        server.refusals = []  # A status and headers for each of the next requests.
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            hub.released.set()
            server.shutdown()


class Hub:
    refusal = None  # A status and headers for every request.
    cut = None  # Bytes of the weights after which a connection drops.
    resumes = True
    commits = itertools.repeat("c0ffee")  # What each answer says that the revision is.
    spoiled = None  # A file that is served with the wrong bytes.

    def __init__(self, checkpoint, thimble, folder):
        self.offer(checkpoint)
        self.thimble, self.cache, self.output = thimble, folder / "cache", folder / "model.thm"
        # A request for weights sets the first, and waits while the second is clear.
        self.asked, self.released = threading.Event(), threading.Event()
        self.released.set()

    def offer(self, checkpoint):
        self.files = {path.name: path.read_bytes() for path in checkpoint.iterdir()}

    def spoil(self, name, data):
        return data[::-1] if name == self.spoiled else data

    def convert(self, source="hf:owner/tiny", status=0):
        flags = ("-o", self.output, "--calibration", "none")
        return self.thimble("convert", source, *flags, status=status).stderr

    def downloads(self):
        return [path.rpartition("/")[2] for verb, path, _ in self.front.requests if verb == "GET"]


@contextmanager
def running_hub(checkpoint, thimble, folder, monkeypatch):
    """None of the user's own settings, tokens or caches is seen meanwhile."""
    hub = Hub(checkpoint, thimble, folder)
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith(("HF_", "HUGGING", "TRANSFORMERS_")):
            monkeypatch.delenv(name)
    with serve(hub) as hub.front, serve(hub) as hub.storage:
        monkeypatch.setenv("HF_ENDPOINT", hub.front.url + "/")
        monkeypatch.setenv("HF_TOKEN", "made-up\n")
        monkeypatch.setenv("XDG_CACHE_HOME", str(hub.cache))
        yield hub
