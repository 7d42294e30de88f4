"""Downloads, against a hub on the loopback interface."""

import hashlib
import json
import time
from email.utils import formatdate

import pytest
from adapters import write_adapter
from mock_hub import WEIGHTS, Handler
from tiny_gguf import gguf_parts

BUSY = (503, {"Retry-After": 0})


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
    assert "the adapter's base is" in hub.convert()  # And not the weights that were there before.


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
    hub.refusal = BUSY
    assert "cannot download" in hub.convert(status=1)
    hub.refusal = hub.cut = None
    hub.convert()
    for refusal in [(503,), (401, {"X-Error-Code": "GatedRepo"})]:
        hub.refusal = refusal
        assert "using the copy" in hub.convert()


def test_a_template_for_tools_is_downloaded_and_removed(hub):
    hub.files["additional_chat_templates/tool_use.jinja"] = b"{{ 'Only with tools' }}"
    hub.files["chat_template.jinja"] = b"{{ messages[0].content }}"
    hub.convert()
    assert b"Only with tools" in hub.output.read_bytes()
    hub.thimble("models", "--remove-downloads")
    assert not list(hub.cache.rglob("*.jinja"))


def test_a_commit_in_mid_download_is_noticed(hub):
    hub.commits = iter(["a"] + ["b"] * 99)
    assert "changed during the download" in hub.convert(status=1)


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
    "source",
    [
        "hf:",
        "hf:tiny",
        "hf:../tiny",
        "hf:a/b/c",
        "hf:a/b@",
        "hf:a/b@..",
        "hf:a/b/../c.gguf",
        "hf:a/b@main/c.gguf",
    ],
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


@pytest.mark.parametrize(
    ("variables", "token"),
    [
        ({}, "saved"),
        ({"HF_TOKEN": " \n"}, "saved"),
        ({"HF_TOKEN": "new", "HUGGING_FACE_HUB_TOKEN": "old"}, "new"),
        ({"HUGGING_FACE_HUB_TOKEN": "old"}, "old"),
        ({"HF_HOME": "~/$PART"}, "moved"),
        ({"HF_TOKEN_PATH": "${HOME}/else/token"}, "moved"),
        ({"HF_HOME": "~/absent"}, None),
        ({"HF_TOKEN": "new", "HF_HUB_DISABLE_IMPLICIT_TOKEN": "Yes"}, None),
    ],
)
def test_the_token_is_the_one_that_hugging_faces_tools_would_send(
    hub, monkeypatch, tmp_path, variables, token
):
    for folder, text in {hub.cache / "huggingface": "saved", tmp_path / "else": "moved"}.items():
        folder.mkdir(parents=True)
        (folder / "token").write_text(f" {text}\r\n")
    monkeypatch.delenv("HF_TOKEN")
    for name, value in (variables | {"HOME": str(tmp_path), "PART": "else"}).items():
        monkeypatch.setenv(name, value)
    hub.thimble("plan", "hf:owner/tiny")
    sent = {headers["Authorization"] for *_, headers in hub.front.requests}
    assert sent == {token and f"Bearer {token}"}
    assert {headers["Authorization"] for *_, headers in hub.storage.requests} == {None}


def test_a_refused_token_is_named_by_its_place(hub):
    hub.refusal = (401,)
    message = hub.convert(status=1)
    assert "the token in HF_TOKEN" in message and "made-up" not in message


@pytest.mark.parametrize(
    ("variables", "blamed"),
    [
        *(({"HF_HUB_OFFLINE": word}, "HF_HUB_OFFLINE") for word in ["True", "ON", "yes"]),
        ({"HF_HUB_OFFLINE": "", "TRANSFORMERS_OFFLINE": "1"}, "TRANSFORMERS_OFFLINE"),
        ({"HF_HUB_OFFLINE": "0", "TRANSFORMERS_OFFLINE": "1"}, None),
    ],
)
def test_offline_is_spelled_as_hugging_faces_tools_have_it(hub, monkeypatch, variables, blamed):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    message = hub.convert("hf:owner/absent", status=1)
    assert (f"unset {blamed}" if blamed else "has no model") in message
    assert bool(hub.front.requests) == (blamed is None)
    assert not list(hub.cache.glob("thimble/hub/*"))


@pytest.mark.parametrize("variable", ["HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"])
def test_hugging_faces_cache_may_be_elsewhere(hub, repository, monkeypatch, tmp_path, variable):
    repository.parent.rename(tmp_path / "else")
    for name, value in {variable: "~/else", "HOME": tmp_path, "HF_HUB_OFFLINE": 1}.items():
        monkeypatch.setenv(name, str(value))
    assert "else/models--owner--tiny/snapshots" in hub.convert()


def test_a_busy_hub_is_waited_for_as_long_as_it_asks(hub, model):
    hub.front.refusals = [(429, {"Retry-After": 1}), BUSY]
    hub.storage.refusals = [(502,), (429, {"RateLimit": '"resolvers";r=0;t=0'})]
    notes = [line for line in hub.convert().splitlines() if "is busy" in line]
    assert notes == [
        f"note: the hub is busy (HTTP {status}); trying again in {seconds} s"
        for status, seconds in [(429, 1), (503, 0), (502, 1), (429, 0)]
    ]
    assert hub.front.times[1] - hub.front.times[0] >= 1
    assert hub.output.read_bytes() == model.read_bytes()


def test_patience_has_an_end(hub):
    hub.refusal = BUSY
    assert "try again later" in hub.convert(status=1)
    assert len(hub.front.requests) == 6
    hub.refusal = (429, {"Retry-After": formatdate(time.time() + 3590, usegmt=True)})
    assert "a wait of 60 minutes" in hub.convert(status=1)
    assert len(hub.front.requests) == 7


@pytest.mark.parametrize(
    ("kept", "missing"), [(["config.json"], "weights"), (["config.json", WEIGHTS], "tokenizer")]
)
def test_a_snapshot_that_is_not_whole_says_so(hub, repository, monkeypatch, kept, missing):
    for file in (repository / "snapshots/c0ffee").iterdir():
        if file.name not in kept:
            file.unlink()
    message = hub.convert(repository, status=1)
    assert f"with no {missing}" in message and "give hf:owner/tiny" in message
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    (line,) = hub.convert(status=1).splitlines()
    assert f"with no {missing}" in line and "unset HF_HUB_OFFLINE" in line
    monkeypatch.delenv("HF_HUB_OFFLINE")
    hub.convert()


@pytest.mark.parametrize("config", [{}, {"config.json": b'{"model_type": "llama"}'}])
def test_a_repository_of_gguf_files_names_them(hub, config):
    names = ["t-Q4_0.gguf", "t-F16.gguf", "mmproj-F16.gguf", "README.md"]
    hub.files = dict.fromkeys(names, b"") | config
    (line,) = hub.convert(status=1).splitlines()
    assert "holds GGUF files" in line
    assert "as in hf:owner/tiny/t-F16.gguf (it has t-F16.gguf, t-Q4_0.gguf)" in line
    assert "has no t.gguf" in hub.convert("hf:owner/tiny/t.gguf", status=1)
    hub.files = {"My model.gguf": b""} | config
    assert "download one, and give its path" in hub.convert(status=1)


def test_part_of_a_file_that_the_hub_has_replaced_is_removed(hub):
    whole = hub.files[WEIGHTS]
    hub.files[WEIGHTS], hub.cut, hub.resumes = whole[:-1] + b"?", 1000, False
    hub.convert(status=1)
    assert list(hub.cache.rglob("*.part"))
    hub.files[WEIGHTS], hub.cut = whole, None
    hub.convert()
    assert not list(hub.cache.rglob("*.part"))


def test_a_gguf_file_is_downloaded_with_its_other_parts(hub, monkeypatch, tmp_path):
    parts = gguf_parts("t", 2)
    for name, data in parts.items():
        (tmp_path / name).write_bytes(data)
    first = next(iter(parts))
    hub.convert(tmp_path / first)
    expected = hub.output.read_bytes()

    hub.files = {f"F32/{name}": data for name, data in parts.items()} | {"other.gguf": b""}
    hub.convert(f"hf:owner/tiny/F32/{first}@v1")
    assert hub.output.read_bytes() == expected
    assert hub.downloads() == list(parts)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert "using the copy" in hub.convert(f"hf:owner/tiny/F32/{first}@v1")
    assert "has not been downloaded" in hub.convert("hf:owner/tiny@v1", status=1)


def test_a_snapshot_does_not_stand_in_too_readily(hub, repository, monkeypatch):
    hub.front.refusals = [BUSY]
    assert "using the copy" not in hub.convert()
    hub.thimble("models", "--remove-all")
    (repository / "snapshots/c0ffee/tokenizer_config.json").unlink()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert "with no tokenizer_config.json" in hub.convert(status=1)
    (absences := repository / ".no_exist/c0ffee").mkdir(parents=True)
    (absences / "tokenizer_config.json").touch()
    assert "using the copy" in hub.convert()
