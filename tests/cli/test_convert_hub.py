"""Downloads, against a hub on the loopback interface."""

import hashlib
import json
import os
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from adapters import write_adapter

WEIGHTS = "model.safetensors"


class Handler(BaseHTTPRequestHandler):
    """As on the real hub, large files are redirected to another host."""

    def log_message(self, *args):
        pass

    def answer(self, status, headers=(), body=b"", cut=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:cut])

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        hub, name = self.server.hub, self.path.rpartition("/")[2]
        self.server.requests.append((self.command, self.path, self.headers))
        if hub.refusal:
            return self.answer(*hub.refusal)
        if "/owner/tiny/resolve/" not in self.path or name not in hub.files:
            return self.answer(404)
        data = hub.files[name]
        if not name.endswith(".safetensors"):
            digest = hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
            return self.answer(200, {"ETag": f'W/"{digest}"'}, hub.spoil(name, data))
        if "/blob/" not in self.path:
            digest = hashlib.sha256(data).hexdigest()
            location = f"{hub.storage.url}/owner/tiny/resolve/blob/{name}"
            return self.answer(302, {"X-Linked-Etag": f'"{digest}"', "Location": location})
        data = hub.spoil(name, data)
        if "Range" not in self.headers or not hub.resumes:
            return self.answer(200, {"ETag": '"opaque"'}, data, hub.cut)
        start = int(self.headers["Range"].removeprefix("bytes=").removesuffix("-"))
        if start >= len(data):
            return self.answer(416)
        span = {"Content-Range": f"bytes {start}-{len(data) - 1}/{len(data)}"}
        return self.answer(206, span, data[start:], hub.cut)


@contextmanager
def serve(hub):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.hub, server.requests = hub, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


class Hub:
    refusal = None  # A status and headers for every request.
    cut = None  # Bytes of the weights after which a connection drops.
    resumes = True
    spoiled = None  # A file that is served with the wrong bytes.

    def __init__(self, checkpoint, thimble, folder):
        self.files = {path.name: path.read_bytes() for path in checkpoint.iterdir()}
        self.thimble, self.cache, self.output = thimble, folder / "cache", folder / "model.thm"

    def spoil(self, name, data):
        return data[::-1] if name == self.spoiled else data

    def convert(self, source="hf:owner/tiny", status=0):
        flags = ("-o", self.output, "--calibration", "none")
        return self.thimble("convert", source, *flags, status=status).stderr

    def downloads(self):
        return [path.rpartition("/")[2] for verb, path, _ in self.front.requests if verb == "GET"]


@pytest.fixture
def hub(checkpoint, thimble, tmp_path, monkeypatch):
    hub = Hub(checkpoint, thimble, tmp_path)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with serve(hub) as hub.front, serve(hub) as hub.storage:
        monkeypatch.setenv("HF_ENDPOINT", hub.front.url + "/")
        monkeypatch.setenv("HF_TOKEN", "made-up\n")
        monkeypatch.setenv("XDG_CACHE_HOME", str(hub.cache))
        for name in ["HF_HOME", "HF_HUB_CACHE", "HF_HUB_OFFLINE"]:
            monkeypatch.delenv(name, raising=False)
        yield hub


def test_a_download_gives_the_folders_model_and_keeps_the_token_at_home(hub, model):
    hub.convert()
    assert hub.output.read_bytes() == model.read_bytes()
    assert {headers["Authorization"] for *_, headers in hub.front.requests} == {"Bearer made-up"}
    assert {headers["Authorization"] for *_, headers in hub.storage.requests} == {None}


def test_an_adapter_is_downloaded_alone_or_with_its_weights_or_finds_them(
    hub, checkpoint, model, tmp_path
):
    lora = write_adapter(tmp_path / "lora", base_model_name_or_path="owner/tiny")
    own = {path.name: path.read_bytes() for path in lora.iterdir()}

    def logits(source):
        hub.convert(source)
        return hub.thimble.logits(hub.output, [5, 6, 7])

    merged = logits(lora)
    assert merged != hub.thimble.logits(model, [5, 6, 7])
    hub.files |= own
    assert logits("hf:owner/tiny") == merged
    config = json.loads(own["adapter_config.json"]) | {"base_model_name_or_path": str(checkpoint)}
    hub.files = own | {"adapter_config.json": json.dumps(config).encode()}
    assert logits("hf:owner/tiny@alone") == merged


def test_a_mirrors_password_is_not_quoted(hub, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", hub.front.url.replace("//", "//me:hunter2@"))
    assert f"thimble: {hub.front.url} has no model" in hub.convert("hf:owner/absent", status=1)


def test_only_what_changed_or_was_damaged_is_downloaded_again(hub):
    hub.convert()
    hub.front.requests.clear()
    hub.convert()
    assert hub.downloads() == []
    hub.files["config.json"] += b"\n"
    next(hub.cache.rglob(WEIGHTS)).write_text("damaged")
    hub.convert()
    assert hub.downloads() == ["config.json", WEIGHTS]


def test_only_a_whole_copy_serves_when_the_hub_is_down(hub):
    hub.cut = 1000
    hub.convert(status=1)
    hub.refusal = (503,)
    assert "cannot download" in hub.convert(status=1)
    hub.refusal = hub.cut = None
    hub.convert()
    hub.refusal = (503,)
    assert "using the copy" in hub.convert()


@pytest.fixture
def repository(hub):
    """The model, as Hugging Face's own tools keep it."""
    folder = hub.cache / "huggingface/hub/models--owner--tiny"
    for part in ["blobs", "refs", "snapshots/c0ffee"]:
        (folder / part).mkdir(parents=True)
    (folder / "refs/main").write_text("c0ffee")
    for name, data in hub.files.items():
        digest = hashlib.sha256(data).hexdigest()
        (folder / "blobs" / digest).write_bytes(data)
        (folder / "snapshots/c0ffee" / name).symlink_to(f"../../blobs/{digest}")
    return folder


@pytest.mark.parametrize("part", ["", "snapshots/c0ffee"])
def test_a_folder_of_hugging_faces_cache_converts(hub, repository, model, part):
    hub.convert(repository / part)
    assert hub.output.read_bytes() == model.read_bytes()


def test_hugging_faces_cache_spares_a_download_and_serves_offline(
    hub, repository, model, monkeypatch
):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert "snapshots/c0ffee" in hub.convert()
    assert "HF_HUB_OFFLINE" in hub.convert("hf:owner/other", status=1)
    assert not hub.front.requests
    monkeypatch.delenv("HF_HUB_OFFLINE")
    hub.convert()
    assert WEIGHTS not in hub.downloads()
    assert hub.output.read_bytes() == model.read_bytes()


@pytest.mark.parametrize("resumes", [True, False])
def test_a_cut_download_resumes(hub, model, resumes):
    hub.cut = 1000
    assert "cannot download" in hub.convert(status=1)
    hub.cut, hub.resumes = None, resumes
    hub.convert()
    assert hub.storage.requests[-1][2]["Range"] == "bytes=3000-"
    assert hub.output.read_bytes() == model.read_bytes()
    assert not list(hub.cache.rglob("*.part"))


@pytest.mark.parametrize("name", [WEIGHTS, "tokenizer.json"])
def test_wrong_bytes_are_refused_and_not_kept(hub, name):
    hub.spoiled = name
    assert "hash" in hub.convert(status=1)
    assert not list(hub.cache.rglob(name + "*"))


@pytest.mark.parametrize(
    ("refusal", "cause"),
    [
        ((404,), "has no model owner/tiny"),
        ((401,), "HF_TOKEN"),
        ((403, {"X-Error-Code": "GatedRepo"}), "accept its terms"),
        ((200,), "no hash"),
    ],
)
def test_a_refusal_gets_one_line(hub, refusal, cause):
    hub.refusal = refusal
    (line,) = hub.convert(status=1).splitlines()
    assert cause in line


def test_an_unsupported_model_is_refused_before_its_weights(hub):
    hub.files["config.json"] = b'{"model_type": "bert"}'
    assert "bert" in hub.convert(status=1)
    assert hub.downloads() == ["config.json"]


@pytest.mark.parametrize(("shard", "status"), [("a.safetensors", 0), ("../a.safetensors", 1)])
def test_shards_stay_in_the_cache(hub, shard, status):
    hub.files["a.safetensors"] = hub.files.pop(WEIGHTS)
    hub.files[WEIGHTS + ".index.json"] = json.dumps({"weight_map": {"x": shard}}).encode()
    hub.convert(status=status)
    assert ("a.safetensors" in hub.downloads()) == (status == 0)


def test_a_revision_and_a_proxy_are_honoured(hub, monkeypatch):
    monkeypatch.setenv("http_proxy", hub.storage.url)
    hub.convert("hf:owner/tiny@refs/pr/1")
    assert not hub.front.requests
    assert hub.storage.requests[0][1].endswith("/owner/tiny/resolve/refs%2Fpr%2F1/config.json")


@pytest.mark.parametrize(
    "source", ["hf:", "hf:tiny", "hf:../tiny", "hf:a/b/c", "hf:a/b@", "hf:a/b@.."]
)
def test_a_malformed_name_is_wrong_usage(hub, source):
    assert "hf:OWNER/NAME" in hub.convert(source, status=2)
    assert not hub.front.requests


def test_only_the_weights_may_be_of_any_size(hub, monkeypatch):
    answer = Handler.answer

    def overstate(self, status, headers=(), body=b"", cut=None):
        answer(self, status, {**dict(headers), "Content-Length": 1 << 40}, body, cut)

    monkeypatch.setattr(Handler, "answer", overstate)
    assert "config.json of owner/tiny is larger than 256 MiB" in hub.convert(status=1)
    assert not list(hub.cache.rglob("config.json*"))
