"""Replies that are held to a JSON Schema, checked by the jsonschema package."""

import json

import pytest
from jsonschema import Draft202012Validator
from random_schemas import random_schema
from scenes import fill
from serving import held_to

PERSON = {
    "type": "object",
    "properties": {
        "nom é": {"type": "string", "maxLength": 6},
        "age": {"type": "integer", "minimum": 18, "maximum": 99},
    },
    "required": ["nom é", "age"],
}


def check_fits(text, schema=PERSON):
    Draft202012Validator(schema).validate(json.loads(text))


@pytest.fixture
def person(tmp_path):
    path = tmp_path / "person.json"
    path.write_text(json.dumps(PERSON, indent=2, ensure_ascii=False))
    return path


def test_every_finished_reply_fits_its_random_schema(serve, model):
    finishes = []
    with serve(model, "--threads", 1) as server:
        for seed in range(400):
            schema = random_schema(seed)
            sampling = {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0, "seed": seed}
            reply = server.chat("Go.", response_format=held_to(schema), max_tokens=100, **sampling)
            finishes.append(reply.finish)
            if reply.finish == "stop":
                check_fits(reply.text, schema)
            else:
                assert (reply.finish, reply.tokens) == ("length", 100)
    assert finishes.count("stop") > 280
    assert "length" in finishes


def test_every_command_that_generates_takes_a_schema(thimble, model, watch, person, tmp_path):
    flags = ["--schema", person, "--temp", 1, "-n", 200]
    check_fits(thimble("run", model, "-p", "Who?", *flags).stdout)
    check_fits(thimble("run", model, "--raw", "-p", "Who?", *flags).stdout)

    turns = thimble("chat", model, *flags, "--json", stdin=b"One\n/reset\nTwo\n/undo\nThree\n")
    texts = [json.loads(line)["text"] for line in turns.stdout.splitlines()]
    watched = watch(fill(tmp_path / "frames", [1, 2]), "--ask", "Who?", "--every", 1, *flags)
    texts += [line["answer"] for line in watched.answers]
    assert len(texts) == 5
    for text in texts:
        check_fits(text)


def test_a_saved_session_goes_on_with_a_schema_or_without(thimble, model, person, tmp_path):
    command = ["run", model, "-p", "Who?", "--session", tmp_path / "talk.ths", "--continue"]
    thimble(*command, "-n", 4)
    check_fits(thimble(*command, "--schema", person).stdout)
    assert not thimble(*command, "-n", 4, "--temp", 0).stdout.lstrip().startswith(b"{")


def test_a_servers_schema_is_the_default_of_its_requests(serve, model, person):
    with serve(model, "--schema", person) as server:
        check_fits(server.chat("Who?", max_tokens=200).text)
        assert server.chat("Who?", response_format=held_to({"const": 1})).text.strip() == "1"
        assert "{" not in server.chat("Who?", response_format={"type": "text"}).text[:2]


def test_a_reply_that_is_cut_gives_status_3(thimble, model, watch, person, tmp_path):
    cut = ["--schema", person, "-n", 3]
    assert "raise -n" in thimble("run", model, "-p", "Who?", *cut, status=3).stderr
    thimble("run", model, "-p", "Who?", *cut, "-n", 0)

    flags = [*cut, "--json", "--session", tmp_path / "talk.ths"]
    first = json.loads(thimble("run", model, "-p", "Who?", *flags, "--continue", status=3).stdout)
    assert (first["finish"], len(first["tokens"])) == ("length", 3)
    turns = thimble("chat", model, *flags, stdin=b"One\nTwo\n", status=3).stdout.splitlines()
    assert [json.loads(turn)["reused_tokens"] > 0 for turn in turns] == [True, True]

    flags = [fill(tmp_path / "frames", [1, 2]), "--session", tmp_path / "frames.ths"]
    watched = watch(*flags, "--ask", "Who?", "--every", 1, *cut, status=3)
    assert [answer["finish"] for answer in watched.answers] == ["length", "length"]
    assert watch(*flags).frames == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_schema_as_people_save_it(thimble, model, person, encoding):
    command = ["run", model, "-p", "Who?", "--schema", person, "--seed", 1]
    clean = thimble(*command).stdout
    person.write_text(person.read_text(), encoding=encoding, newline="\r\n")
    assert thimble(*command).stdout == clean


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"items":\n{"pattern": "(a"}}', ['"pattern"', "not enforced", "line 2"]),
        ('{"$ref": "http://example.invalid/a.json"}', ["$ref", "#/"]),
        ('{"type": "object",}', ["not JSON"]),
        ("", ["not JSON"]),
        ('{"minimum": 2, "maximum": 1}', ["no value"]),
    ],
)
def test_a_schema_that_cannot_be_kept_is_refused(thimble, model, person, text, words):
    person.write_text(text)
    message = thimble.error("run", model, "-p", "Who?", "--schema", person, status=1)
    assert [word for word in words if word not in message] == []


def test_a_schema_takes_no_stop_string(thimble, model, person):
    command = ["run", model, "-p", "Who?", "--schema", person, "--stop", "}"]
    assert "--stop" in thimble.error(*command, status=2)


def test_a_schema_is_in_the_plan(thimble, model, person):
    plan = thimble.json("plan", model, "--schema", person)
    assert thimble.json("plan", model)["parts"]["schemas"] == 0 < plan["parts"]["schemas"]
    reply = thimble.json("run", model, "-p", "Who?", "--schema", person)
    assert reply["arena_bytes"] == plan["arena_bytes"]


def test_the_benchmark_compares_decoding_with_a_schema_and_without(thimble, model, person):
    result = thimble.json("bench", model, "--schema", person, "-n", 30, "--repeat", 1)
    ratio = result["schema_decode_tokens_per_s"] / result["decode_tokens_per_s"]
    assert result["schema_cost_share"] == pytest.approx(1 - ratio, abs=1e-3)
    assert "-n must be" in thimble.error("bench", model, "--schema", person, "-n", 1, status=2)
