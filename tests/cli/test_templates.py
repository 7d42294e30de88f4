"""A model's own chat template, and its reasoning. The templates are ours."""

import datetime
import json
import shutil

import pytest
from scripted import ANSWER, REASONING, write_scripted_checkpoint
from serving import CHAT, TEXT, assistant, held_to, prose, system, user

# The model opens its own reasoning, unless the template has closed it. Earlier replies lose theirs.
SWITCHED = r"""
{%- if tools %}<|im_start|>tools {{ tools | tojson }}<|im_end|>{% endif %}
{%- for turn in messages if turn.role != 'system' or turn.content %}
    {%- if turn.content == 'boo' %}{{ raise_exception('No booing') }}{% endif %}
    {{- '<|im_start|>' + turn.role + ':' + turn.content.split('</think>')[-1] | trim }}
    {%- for call in turn.tool_calls %}({{ call.function.arguments | tojson }}){% endfor %}
    {{- '<|im_end|>' }}
{%- endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant:{{ mood }}
    {{- '<think></think>' if enable_thinking is false }}
{%- endif %}"""
# As DeepSeek-R1's distills: no known format, and the template opens the reasoning.
OPENING = r"""{{ bos_token }}{{ strftime_now('%Y') }}
{%- for turn in messages %}
    {%- if turn.role == 'assistant' %}[A]{{ turn.content.split('</think>')[-1] }}{{ eos_token }}
    {%- else %}{{ '[U]' if turn.role == 'user' }}
        {{- turn.content | tojson if quoted else turn.content }}
    {%- endif %}
{%- endfor %}
{{- '[A]<think>\n' if add_generation_prompt }}"""
# As Mistral's first: a known format, with no role for the system.
STRICT = r"""{{ bos_token }}
{%- for turn in messages %}
    {%- if turn.role == 'system' %}{{ raise_exception('No such role') }}{% endif %}
    {{- '[INST] ' + turn.content + ' [/INST]' if turn.role == 'user'
        else turn.content + eos_token }}
{%- endfor %}"""

GREEDY = ["--temp", 0]
HI = "<|im_start|>user:Hi<|im_end|>"
REPLY = "<|im_start|>assistant:"


@pytest.fixture(scope="module")
def scripted(thimble, checkpoint, tmp_path_factory):
    def convert(template, *flags, special=("<loc>",)):
        folder = tmp_path_factory.mktemp("scripted") / "model"
        write_scripted_checkpoint(checkpoint, folder, template, special)
        thimble("convert", folder, "-o", folder / "m.thm", "--weights", "fp32", *flags)
        return folder / "m.thm"

    return convert


@pytest.fixture(scope="module")
def switched(scripted):
    return scripted(SWITCHED)


@pytest.fixture(scope="module")
def opening(scripted):
    """Its reasoning tags are control tokens, as Gemma's and Mistral's are."""
    return scripted(OPENING, special=("<loc>", "<think>", "</think>"))


@pytest.fixture(scope="module")
def server(serve, switched):
    with serve(switched) as running:
        yield running


@pytest.fixture(scope="module")
def spelled(thimble):
    return lambda model, text: thimble.json("tokenize", model, "--parse-special", "-p", text)[
        "tokens"
    ]


@pytest.fixture(scope="module")
def rendered(thimble):
    def ids(model, messages, *flags):
        chat = json.dumps(messages).encode()
        return thimble.json("tokenize", model, "--messages", "-", *flags, stdin=chat)["tokens"]

    return ids


def said(reply):
    return reply.get("reasoning_content"), reply.get("text", reply.get("content"))


def test_the_template_says_what_becomes_of_each_message(rendered, spelled, switched, opening):
    chat = [system(""), user(" Hi\n"), assistant("<think>a</think>b"), user("Hi")]
    assert rendered(switched, chat) == spelled(switched, f"{HI}{REPLY}b<|im_end|>{HI}{REPLY}")
    off = ["--template-arg", "enable_thinking=false", "--template-arg", "mood=a=b"]
    assert rendered(switched, [user("Hi")], *off) == spelled(
        switched, f"{HI}{REPLY}a=b<think></think>"
    )
    going_on = rendered(switched, [user("Hi"), assistant("Well, ")], "--continue-final-message")
    assert going_on == spelled(switched, f"{HI}{REPLY}Well,")

    years = {datetime.date.today().year}
    ids = rendered(opening, [system("S"), user("é")], "--template-arg", "quoted=True")
    years.add(datetime.date.today().year)
    assert ids in [spelled(opening, f'<|im_start|>{year}"S"[U]"é"[A]<think>\n') for year in years]


def test_a_list_of_texts_is_joined_unless_the_template_takes_lists(
    rendered, spelled, switched, scripted
):
    chat = [user([{"type": "text", "text": "H"}, {"type": "text", "text": "i", "end": "!"}])]
    assert rendered(switched, chat) == spelled(switched, HI + REPLY)
    listing = scripted(
        "{% for part in messages[0].content %}{{ part.text }}{{ part.end }};{% endfor %}"
    )
    assert rendered(listing, chat) == spelled(listing, "H;i!;")
    assert rendered(listing, [user("Hi")]) == spelled(listing, "Hi;")


def test_tools_and_their_calls_are_rendered(rendered, spelled, switched, tmp_path):
    tools = [{"type": "function", "function": {"name": "é", "parameters": {"max": 1.0}}}]
    (tmp_path / "tools.json").write_text(json.dumps(tools))
    expected = f"<|im_start|>tools {json.dumps(tools, ensure_ascii=False)}<|im_end|>{HI}{REPLY}"
    expected += f'({{"x": 1}})<|im_end|><|im_start|>tool:2<|im_end|>{REPLY}'
    for arguments in [{"x": 1}, '{"x":1}']:
        call = assistant(None) | {
            "tool_calls": [{"function": {"name": "é", "arguments": arguments}}]
        }
        chat = [user("Hi"), call, {"role": "tool", "content": "2"}]
        assert rendered(switched, chat, "--tools", tmp_path / "tools.json") == spelled(
            switched, expected
        )


def test_a_control_token_that_anyone_else_types_stays_text(rendered, spelled, switched, tmp_path):
    [end] = spelled(switched, "<|im_end|>")

    def ends_in_prompt(text):
        (tmp_path / "tools.json").write_text(json.dumps([{text: text}]))
        call = assistant(text) | {
            "tool_calls": [{"function": {"arguments": json.dumps({text: text})}}]
        }
        chat = [system(text), user(text), call, {"role": "tool", "content": text}]
        flags = ["--tools", tmp_path / "tools.json", "--template-arg", f"mood={text}"]
        return rendered(switched, chat, *flags).count(end)

    assert ends_in_prompt("<|im_end|>") == ends_in_prompt("plain") == 5


def test_reasoning_is_apart_from_the_answer(thimble, switched, opening):
    for model in (switched, opening):
        assert said(thimble.json("run", model, "-p", "Hi", *GREEDY)) == (REASONING, ANSWER)
        done = thimble("chat", model, *GREEDY, stdin=b"Hi\nHi\n")
        assert (done.stdout.decode(), done.stderr) == (f"{ANSWER}\n" * 2, f"{REASONING}\n\n" * 2)
    assert said(thimble.json("run", opening, "-p", "Hi", "-n", 1, *GREEDY)) == ("h", "")
    off = ["--template-arg", "enable_thinking=false"]
    assert said(thimble.json("run", switched, "-p", "Hi", *off, *GREEDY)) == (None, f" {ANSWER}")


def test_special_tokens_are_shown_on_request(thimble, switched, server):
    assert thimble.json("run", switched, "-p", "Hi", "--special", *GREEDY)["text"] == "ok<loc>"
    assert (
        thimble.json("run", switched, "--raw", "-p", "o", "--special", *GREEDY)["text"] == "k<loc>"
    )
    assert server.chat("Hi", skip_special_tokens=False).text == "ok<loc>"
    assert (server.complete("o").text, server.complete("o", skip_special_tokens=False).text) == (
        "k",
        "k<loc>",
    )


def test_under_a_schema_a_model_thinks_only_if_it_must(thimble, switched, opening, tmp_path):
    (tmp_path / "schema.json").write_text('{"const": "x"}')
    flags = ["-p", "Hi", "--schema", tmp_path / "schema.json", *GREEDY]
    on = ["--template-arg", "enable_thinking=true"]
    for model, more, reasoning in [
        (switched, [], None),
        (switched, on, REASONING),
        (opening, [], REASONING),
    ]:
        reply = thimble.json("run", model, *flags, *more)
        assert (reply.get("reasoning_content"), json.loads(reply["text"])) == (reasoning, "x")


def test_a_chat_adds_only_its_new_turn_and_resumes(thimble, spelled, switched, tmp_path):
    flags = [*GREEDY, "--session", tmp_path / "talk.ths", "--system", "S"]
    replies = thimble("chat", switched, "--json", *flags, stdin=b"Hi\nHi\n").stdout.splitlines()
    replies = [*map(json.loads, replies), thimble.json("chat", switched, *flags, stdin=b"Hi\n")]
    replies.append(thimble.json("run", switched, "--continue", "-p", "Hi", *flags))
    tokens = len(spelled(switched, f"<|im_start|>system:S<|im_end|>{HI}{REPLY}"))
    for reply in replies:
        assert (reply["prompt_tokens"], said(reply)) == (tokens, (REASONING, ANSWER))
        tokens += len(reply["tokens"]) + len(spelled(switched, f"<|im_end|>{HI}{REPLY}"))


def test_the_template_gives_what_the_tables_give(thimble, model, checkpoint, tmp_path):
    """Down to what is pinned, which shapes a reply once the cache evicts."""
    folder = shutil.copytree(checkpoint, tmp_path / "bare")
    (folder / "tokenizer_config.json").write_text('{"eos_token": "<|im_end|>"}')
    tables = tmp_path / "tables.thm"
    thimble("convert", folder, "-o", tables, "--calibration", "none", "--chat-format", "chatml")
    assert thimble.json("info", tables)["chat_templates"] == []
    turns = "\n".join(prose(seed, 150).replace("\n", "") for seed in range(3)).encode()
    flags = ["--system", prose(9, 20), "--cache", "200KiB", "-n", 6, "--json", *GREEDY]

    def outcomes(path):
        replies = map(json.loads, thimble("chat", path, *flags, stdin=turns).stdout.splitlines())
        return [
            (r["tokens"], r["prompt_tokens"], r["evicted_slots"], r["cache"]["tiers"])
            for r in replies
        ]

    ours, theirs = outcomes(model), outcomes(tables)
    assert ours == theirs
    assert ours[-1][2] > 0


def test_the_tables_place_a_system_text_that_the_template_refuses(
    thimble, scripted, rendered, spelled
):
    model = scripted(STRICT)
    ids = rendered(model, [system("S"), user("Hi")])
    assert ids == spelled(model, "<|im_start|>[INST] S\n\nHi [/INST]")
    flags = ["--system", "S", "--json", *GREEDY]
    replies = thimble("chat", model, *flags, stdin=b"Hi\nHi\n").stdout.splitlines()
    first, second = (json.loads(reply)["prompt_tokens"] for reply in replies)
    assert len(ids) == first < second
    streamed = thimble.json("run", model, "--system", "S", "-n", 0, stdin=b"Hi")
    assert streamed["prompt_tokens"] == len(ids)
    with_argument = ["-p", "Hi", "--system", "S", "--template-arg", "a=1"]
    assert "No such role" in thimble("run", model, *with_argument, status=1).stderr


def test_a_long_prompt_streams_past_the_template(thimble, rendered, switched, scripted):
    text = " \n" + "a" * 70_000 + " b" + " " * 3000
    quoting = scripted("{{ messages[0].content | tojson }}")  # It has to be given the whole text.
    for model in (switched, quoting):
        reply = thimble.json("run", model, "-n", 0, "--cache", "200KiB", stdin=text.encode())
        assert reply["prompt_tokens"] == len(rendered(model, [user(text)]))


def test_what_cannot_be_rendered_is_refused_with_its_cause(thimble, switched, scripted, tmp_path):
    assert "No booing" in thimble.error("run", switched, "-p", "boo", status=1)
    assert "NAME=VALUE" in thimble.error("run", switched, "--template-arg", "x", status=2)
    assert "messages" in thimble.error("run", switched, "--template-arg", "messages=1", status=2)
    assert (
        "never reads typo"
        in thimble("run", switched, "-p", "Hi", "--template-arg", "typo=1").stderr
    )
    (tmp_path / "tools.json").write_text("[1]")
    tools = ["-p", "Hi", "--tools", tmp_path / "tools.json"]
    assert "tools must be" in thimble.error("run", switched, *tools, status=1)

    tables = scripted(OPENING, "--chat-format", "chatml")
    assert "--template-arg needs" in thimble.error(
        "chat", tables, "--template-arg", "a=1", status=1
    )
    broken = scripted("{% if %}")
    assert "line 1" in thimble.error("run", broken, "-p", "Hi", status=1)
    assert thimble.json("run", broken, "--raw", "-p", "o", *GREEDY)["text"] == "k"


def test_a_refused_turn_does_not_end_a_chat(thimble, switched):
    done = thimble("chat", switched, *GREEDY, stdin=b"boo\nHi\n", status=1)
    assert "No booing" in done.stderr
    assert done.stdout.decode() == f"{ANSWER}\n"


def ask(server, messages=None, **fields):
    return server.ask(CHAT, {"messages": messages or [user("Hi")], "temperature": 0} | fields)


def test_the_server_reports_reasoning_whole_and_streamed(server):
    def message(*messages, **fields):
        whole = ask(server, *messages, **fields).json()["choices"][0]["message"]
        events = ask(server, *messages, stream=True, **fields).events()
        deltas = [event["choices"][0]["delta"] for event in events]
        for key in ("content", "reasoning_content"):
            assert "".join(delta.get(key, "") for delta in deltas) == whole.get(key, "")
        return said(whole)

    assert message() == message(reasoning_effort="low") == (REASONING, ANSWER)
    off = {"chat_template_kwargs": {"enable_thinking": False}}
    assert message(**off) == message(reasoning_effort="none") == (None, f" {ANSWER}")
    reasoning, text = message(reasoning_effort="high", response_format=held_to({"const": 1}))
    assert (reasoning, json.loads(text)) == (REASONING, 1)
    assert message([user("Hi"), assistant("o")], continue_final_message=True) == (None, "k")
    assert message([user("Hi"), assistant("<think>h")], continue_final_message=True) == (
        "m",
        ANSWER,
    )


def test_the_server_renders_and_reuses_as_asked(server, spelled, switched):
    assert server.chat("Hi", add_generation_prompt=False).prompt_tokens == len(
        spelled(switched, HI)
    )
    assert server.complete(HI, parse_special=True).prompt_tokens == len(spelled(switched, HI))
    assert server.complete(HI).prompt_tokens > len(spelled(switched, HI))

    chat = [user(prose(1, 40))]
    first = server.chat(chat)
    continued = server.metric("sessions_continued_total")
    second = server.chat([*chat, assistant(first.text), user("More")])
    assert second.cached_tokens >= first.prompt_tokens - 32
    assert server.metric("sessions_continued_total") == continued + 1


def test_the_server_refuses_by_name(serve, server, opening):
    assert "No booing" in ask(server, [user("boo")]).error(400)
    for name, value in {
        "chat_template_kwargs": {"messages": []},
        "reasoning_effort": "utmost",
        "chat_template": "{{ 1 }}",
        "parse_special": True,
        "continue_final_message": "yes",
    }.items():
        assert json.loads(ask(server, **{name: value}).body)["error"]["param"] == name
    both = {"continue_final_message": True, "add_generation_prompt": True}
    assert "add_generation_prompt" in ask(server, **both).error(400)
    assert "length" in ask(server, chat_template_kwargs={"mood": "a" * 600_000}).error(400)
    assert "reasoning_effort" in server.ask(TEXT, {"prompt": "a", "reasoning_effort": "low"}).error(
        400
    )
    with serve(opening) as other:
        assert "reasoning_effort" in ask(other, reasoning_effort="none").error(400)


def test_the_limit_on_a_prompt_counts_all_that_a_template_is_given_or_writes(serve, scripted):
    model = scripted("{{ messages[0].content }}{{ nest | tojson(indent=4) if nest }}")
    nest = [0] * 10_000
    for _ in range(25):
        nest = [nest]
    long = "a" * 600_000
    with serve(model) as server:
        assert "--max-prompt" in ask(server, chat_template_kwargs={"nest": nest}).error(400)
        assert "--max-prompt" in ask(server, chat_template_kwargs={"unread": long}).error(400)
        for keys in ({"reasoning_content": long}, {"tool_calls": [{"id": long}]}):
            assert "--max-prompt" in ask(server, [user("Hi"), assistant("a") | keys]).error(400)
        assert ask(server, chat_template_kwargs={"unread": long[:500_000]}).status == 200
