"""Tool calls in `run`, and the prompts that are made for them. The templates are ours."""

import json

import pytest
from scripted import ANSWER, REASONING, write_scripted_checkpoint
from serving import assistant, prose, system, user

# The scripted model thinks, says "ok" and then writes <loc>, which here opens a call.
OWN = r"""
{%- if tools %}<|im_start|>tools {{ tools | tojson }}<|im_end|>{% endif %}
{%- for turn in messages %}
    {{- '<|im_start|>' + turn.role + ':' + turn.content.split('</think>')[-1] }}
    {%- for call in turn.tool_calls %}
        {{- raise_exception('Bad id') if call.id | length != 9 }}
        {{- '<loc>' + call.function.name + '=' + call.function.arguments | tojson + ';' }}
    {%- endfor %}
    {{- '<|im_end|>' }}
{%- endfor %}
{{- '<|im_start|>assistant:' if add_generation_prompt }}"""
TURNS = r"""
{%- for turn in messages %}<|im_start|>{{ turn.role + ':' + turn.content }}<|im_end|>{% endfor %}
{{- '<|im_start|>assistant:' if add_generation_prompt }}"""
# As LFM2's, it lists tools and drops calls. As Llama 3's, it lists them in the user's first turn.
DROPPING = "<|im_start|>user:List of tools: {{ tools | tojson }} " + TURNS
# As Gemma 2's, it has two roles, which must alternate.
ALTERNATING = (
    "{% for turn in messages %}"
    "{{ raise_exception('No') if turn.role != ['user', 'assistant'][loop.index0 % 2] }}"
    "{% endfor %}" + TURNS
)

KINDS = ["own", "dropping", "plain", "alternating", "tables"]
GREEDY = ["--temp", 0]
END = "<|im_end|>"


def tool(name, value, description="Does it"):
    parameters = {
        "type": "object",
        "properties": {"x": {"const": value}},
        "required": ["x"],
        "additionalProperties": False,
    }
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


def calling(*names, arguments='{"x":1}', id="abcdefghi"):
    calls = [{"id": id, "function": {"name": name, "arguments": arguments}} for name in names]
    return assistant(None) | {"tool_calls": calls}


def result(text):
    return {"role": "tool", "tool_call_id": "abcdefghi", "content": text}


TOOLS = [tool("fan", 1), tool("lamp", "é")]


@pytest.fixture(scope="module")
def models(thimble, checkpoint, tmp_path_factory):
    def convert(template, *flags):
        folder = tmp_path_factory.mktemp("tools") / "model"
        write_scripted_checkpoint(checkpoint, folder, template, ["<loc>"])
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | {"max_position_embeddings": 8192}))
        thimble("convert", folder, "-o", folder / "m.thm", "--weights", "fp32", *flags)
        return folder / "m.thm"

    return {
        "own": convert(OWN),
        "dropping": convert(DROPPING),
        "plain": convert(TURNS),
        "alternating": convert(ALTERNATING),
        "tables": convert(TURNS, "--chat-format", "chatml"),
    }


@pytest.fixture
def offer(tmp_path):
    def flags(tools=TOOLS):
        path = tmp_path / f"tools{len(list(tmp_path.iterdir()))}.json"
        path.write_text(json.dumps(tools))
        return ["--tools", path]

    return flags


@pytest.fixture(scope="module")
def prompt(thimble, checkpoint):
    """The text of what `run` would give a model, with each control token in «»."""
    tokenizer = json.loads((checkpoint / "tokenizer.json").read_text())
    shown = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in shown]
    byte_of = {chr(b): b for b in shown} | {chr(256 + at): b for at, b in enumerate(hidden)}
    spellings = {297: "«<loc>»".encode(), 295: b"<think>", 296: b"</think>"}
    for token in tokenizer["added_tokens"]:
        spellings[token["id"]] = f"«{token['content']}»".encode()
    for text, id in tokenizer["model"]["vocab"].items():
        spellings.setdefault(id, bytes(byte_of[character] for character in text))

    def text(model, chat, *flags):
        flags = ["--as-run", "--messages", "-", *flags]
        ids = thimble.json("tokenize", model, *flags, stdin=json.dumps(chat).encode())["tokens"]
        return b"".join(spellings[id] for id in ids).decode()

    return text


def calls_of(reply):
    functions = [call["function"] for call in reply["tool_calls"]]
    return [(function["name"], json.loads(function["arguments"])) for function in functions]


def test_a_call_follows_the_reasoning_and_the_answer(thimble, models, offer):
    run = ["run", models["own"], "-p", "Hi", *offer(), *GREEDY]
    reply = thimble.json(*run)
    assert (reply["reasoning_content"], reply["text"]) == (REASONING, ANSWER)
    assert (calls_of(reply), reply["finish"]) == ([("fan", {"x": 1})], "tool_calls")
    [call] = reply["tool_calls"]
    assert (call["type"], len(call["id"]), call["id"].isalnum()) == ("function", 9, True)
    answer, line = thimble(*run).stdout.decode().splitlines()
    assert (answer, json.loads(line)) == (ANSWER, {"name": "fan", "arguments": {"x": 1}})

    reply = thimble.json(*run, "--tool-choice", "none", "-n", 20)
    assert (reply["text"][:2], reply["tool_calls"], reply["finish"]) == (ANSWER, [], "length")


@pytest.mark.parametrize("kind", KINDS)
def test_any_model_can_be_made_to_call(thimble, models, offer, kind):
    run = ["run", models[kind], "-p", "Hi", *offer(), *GREEDY]
    reply = thimble.json(*run, "--tool-choice", "lamp")
    assert (reply["text"], calls_of(reply)) == ("", [("lamp", {"x": "é"})])
    reply = thimble.json(*run, "--tool-choice", "required", "--no-parallel-calls")
    assert calls_of(reply) == [("fan", {"x": 1})]


def test_only_whole_calls_are_printed(thimble, models, offer):
    """This model would rather go on with its list than end it."""
    run = ["run", models["plain"], "-p", "Hi", *offer(), "--tool-choice", "required", *GREEDY]
    done = thimble(*run, "-n", 150, status=3)
    calls = [json.loads(line) for line in done.stdout.splitlines()]
    assert len(calls) > 1
    assert all(call == {"name": "fan", "arguments": {"x": 1}} for call in calls)
    assert "raise -n" in done.stderr
    assert thimble(*run, "-n", 2, status=3).stdout == b""


def test_a_reply_is_a_call_or_fits_the_schema(thimble, models, offer, tmp_path):
    (tmp_path / "schema.json").write_text('{"const": 7}')
    run = [
        "run",
        models["own"],
        "-p",
        "Hi",
        *offer(),
        "--schema",
        tmp_path / "schema.json",
        *GREEDY,
    ]
    assert json.loads(thimble.json(*run, "--tool-choice", "none")["text"]) == 7
    assert calls_of(thimble.json(*run, "--tool-choice", "fan")) == [("fan", {"x": 1})]


@pytest.mark.parametrize("kind", KINDS)
def test_tools_calls_and_results_reach_the_model_as_text(prompt, models, offer, kind):
    def shown(text):
        chat = [user("Hi"), calling("fan", "lamp", arguments=json.dumps({"x": f"A{text}"}))]
        chat += [result(f"B{text}"), result(f"C{text}"), user("More")]
        return prompt(models[kind], chat, *offer([tool("fan", 1, f"D{text}")]))

    text = shown(END)
    places = [text.index(part) for part in (f"D{END}", "Hi", f"A{END}", f"B{END}", f"C{END}")]
    assert places == sorted(places)
    assert text.count(f"A{END}") == 2
    assert text.replace(f"«{END}»", "«»").replace(END, "~") == shown("~").replace(END, "")


def test_calls_are_written_in_the_models_syntax(prompt, models, offer):
    def reply(kind, call):
        text = prompt(models[kind], [user("Hi"), call, result("R")], *offer())
        return text.split("assistant:")[1].split(f"«{END}»")[0]

    assert reply("own", calling("fan")) == '«<loc>»fan={"x": 1};'
    assert reply("own", calling("fan", id="its template refuses this")) == '«<loc>»fan={"x": 1};'
    assert reply("dropping", calling("fan")) == "<|tool_call_start|>[fan(x=1)]<|tool_call_end|>"
    assert reply("plain", calling("fan") | {"content": "So"}) == (
        'So\n<tool_call>[{"name": "fan", "arguments": {"x": 1}}]</tool_call>'
    )


def test_the_plain_prompt_keeps_the_systems_text(thimble, prompt, models, offer):
    chat = [system("Be brief."), user("Hi")]
    for kind in ("plain", "tables"):
        text = prompt(models[kind], chat, *offer())
        assert text.count("system") == 1
        assert text.index("lamp") < text.index(f"\n\nBe brief.«{END}»")
    flags = ["--messages", "-", *offer()]
    notes = [
        thimble("tokenize", models[kind], *flags, stdin=json.dumps(chat).encode()).stderr
        for kind in ("own", "plain")
    ]
    assert ["--as-run" in note for note in notes] == [False, True]


@pytest.mark.parametrize("kind", KINDS)
def test_the_list_is_pinned_and_computed_once(thimble, models, offer, tmp_path, kind):
    def pinned_and_reused(text, *flags):
        flags = ["-p", text, "-n", 0, "--session", tmp_path / "cache.ths", *GREEDY, *flags]
        reply = thimble.json("run", models[kind], *flags, "--reuse", "cheap")
        slots_per_token = reply["cache"]["slots"] / reply["cache"]["mean_slots"]
        return reply["cache"]["tiers"]["pinned"]["slots"] / slots_per_token, reply["reused_tokens"]

    list_tokens = len(thimble.tokenize(models[kind], json.dumps([t["function"] for t in TOOLS])))
    pinned, _ = pinned_and_reused(prose(1, 100), *offer())
    assert pinned >= list_tokens
    assert pinned_and_reused("Other words", *offer())[1] >= list_tokens


@pytest.mark.parametrize("kind", KINDS)
def test_a_result_follows_the_call_that_the_session_holds(
    thimble, prompt, models, offer, tmp_path, kind
):
    run = ["run", models[kind], *offer(), *GREEDY]
    session = ["--session", tmp_path / "talk.ths"]
    first = thimble.json(*run, *session, "-p", "Hi", "--tool-choice", "fan")
    held = first["prompt_tokens"] + len(first["tokens"])
    second = thimble.json(*run, *session, "--continue", "--tool-result", "Done", "-n", 0)
    assert second["reused_tokens"] == held

    # It adds what follows the call in the whole chat.
    whole = prompt(models[kind], [user("Hi"), calling("fan"), result("Done")], *offer())
    rest = whole[whole.rindex(END, 0, whole.index("Done")) :].replace("«", "").replace("»", "")
    ids = thimble.json("tokenize", models[kind], "--parse-special", "-p", rest)["tokens"]
    assert second["prompt_tokens"] == held + len(ids)


@pytest.mark.parametrize("kind", KINDS)
def test_the_chat_opens_again_for_new_tools(thimble, models, offer, tmp_path, kind):
    run = ["run", models[kind], "-p", "Hi", *GREEDY]
    session = ["--session", tmp_path / "talk.ths", "--continue"]
    thimble(*run, *session)
    late = thimble.json(*run, *session, *offer(), "-n", 0)
    fresh = thimble.json(*run, *offer(), "-n", 0)
    closing_tokens = 2 if kind == "tables" else 1  # ChatML has a newline after it.
    assert late["prompt_tokens"] == late["reused_tokens"] + closing_tokens + fresh["prompt_tokens"]


def test_tools_that_come_late_are_shown_once(thimble, models, offer, tmp_path):
    def turn(*flags):
        session = ["--session", tmp_path / "talk.ths", "--continue", "-p", "Hi", *GREEDY]
        done = thimble("run", models["own"], *session, "--json", *flags)
        reply = json.loads(done.stdout)
        return reply["prompt_tokens"] - reply["reused_tokens"] > 100, "--tools" in done.stderr

    assert turn() == (False, False)
    assert turn(*offer()) == (True, False)
    assert turn(*offer()) == (False, False)
    thimble("chat", models["own"], "--session", tmp_path / "talk.ths", *GREEDY, stdin=b"Hi\n")
    assert turn() == (False, True)
    assert turn(*offer()) == (False, False)
    assert turn(*offer(TOOLS[:1])) == (True, False)


def test_bad_tools_are_refused_by_name(thimble, models, offer, tmp_path):
    def error(tools, *flags, status=1):
        return thimble.error("run", models["own"], "-p", "Hi", *offer(tools), *flags, status=status)

    assert "tools[1]" in error([TOOLS[0], {}])
    assert "same name" in error([TOOLS[0], TOOLS[0]])
    assert "web_search" in error([{"type": "web_search"}])
    assert "parameters" in error([{"name": "f", "parameters": 1}])
    assert '"oven"' in error(TOOLS, "--tool-choice", "oven", status=2)
    assert "no tools" in error([], "--tool-choice", "required", status=2)

    echo = {"type": "object", "properties": {"x": {"pattern": r"(a)\1"}}}
    assert "the tool echo" in error([{"name": "echo", "strict": True, "parameters": echo}])
    bare = offer([{"name": "echo", "parameters": echo}, {"name": "ping"}])
    reply = thimble.json("run", models["own"], "-p", "Hi", *bare, "--tool-choice", "ping", *GREEDY)
    assert calls_of(reply) == [("ping", {})]

    chat = json.dumps([user("Hi"), assistant("") | {"tool_calls": [{}]}, user("Hi")]).encode()
    assert "messages[1]" in thimble.error(
        "run", models["own"], "--messages", "-", status=1, stdin=chat
    )
    new = ["--session", tmp_path / "new.ths", "--continue", "--tool-result", "1"]
    assert "no call" in thimble.error("run", models["own"], *new, status=1)


def test_a_lenient_schema_ignores_what_cannot_be_enforced(thimble, models, tmp_path):
    (tmp_path / "schema.json").write_text(
        r'{"type": "string", "maxLength": 1, "pattern": "(a)\\1"}'
    )
    run = ["run", models["plain"], "-p", "Hi", "--schema", tmp_path / "schema.json", *GREEDY]
    assert "pattern" in thimble.error(*run, status=1)
    assert len(json.loads(thimble(*run, "--lenient-schema").stdout)) <= 1
