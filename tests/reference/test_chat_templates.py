"""Real chat templates, against the token ids of transformers' apply_chat_template."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from random_models import random_model
from tokenizers import Tokenizer, decoders
from transformers import PreTrainedTokenizerFast
from vocabularies import PIPELINES

NARROW = {"num_hidden_layers": 1, "hidden_size": 32, "intermediate_size": 32, "head_dim": 32}

SYSTEM = {"role": "system", "content": " Be é <b>brief</b>. \n"}
FIRST = {"role": "user", "content": "\n Hi, it's 12345 😀 "}
THOUGHT = {"role": "assistant", "content": "<think>\nHm.\n</think>\n\n Hello. "}
REASONED = {"role": "assistant", "content": "Hello.", "reasoning_content": "Hm."}
SECOND = {"role": "user", "content": "And you?"}
ARGUMENTS = {"city": "Zü'r\"ich", "days": 2, "more": {"at": [1.5, True, None]}}
FUNCTION = {"name": "weather", "arguments": ARGUMENTS}
CALL = {
    "role": "assistant",
    "content": "",
    "tool_calls": [{"id": "abcdefghi", "type": "function", "function": FUNCTION}],
}
RESULT = {"role": "tool", "tool_call_id": "abcdefghi", "name": "weather", "content": '{"t": 21}'}
PROPERTIES = {
    "city": {"type": "string", "description": "A city", "enum": ["a", "é"]},
    "days": {"type": "integer", "description": "How many", "default": 1, "minimum": 0.5},
    "hours": {"type": "array", "description": "When", "items": {"type": "number"}},
}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "weather",
            "description": "Get <it>'s\nweather",
            "parameters": {"type": "object", "properties": PROPERTIES, "required": ["city"]},
        },
    }
]
CASES = [
    ([FIRST], {}),
    ([SYSTEM, FIRST, THOUGHT, SECOND], {}),
    ([{"role": "system", "content": ""}, FIRST, REASONED, SECOND], {"enable_thinking": False}),
    ([FIRST, THOUGHT], {"continue_final_message": True}),
    ([FIRST], {"tools": TOOLS}),
    ([SYSTEM, FIRST, CALL, RESULT], {"tools": TOOLS}),
]
# For a template that takes none of those.
PASSAGE = {"type": "text", "text": "Hallo", "source_lang_code": "de", "target_lang_code": "en"}
ODD_CASES = [
    ([{"role": "user", "content": [PASSAGE]}], {}),
    ([SYSTEM, FIRST, CALL, RESULT], {"functions": json.dumps(TOOLS), "datetime": "noon"}),
]


def our_ids(thimble, model, chat, options):
    flags = ["--messages", "-"]
    for name, value in options.items():
        if name == "tools":
            (model.parent / "tools.json").write_text(json.dumps(value))
            flags += ["--tools", model.parent / "tools.json"]
        elif name == "continue_final_message":
            flags += ["--continue-final-message"]
        else:
            flags += ["--template-arg", f"{name}={json.dumps(value)}"]
    return thimble.json("tokenize", model, *flags, stdin=json.dumps(chat).encode())["tokens"]


def compare(thimble, folder, reference, cases=CASES):
    """Returns how many of the cases transformers renders."""
    model = folder / "model.thm"
    thimble("convert", folder, "-o", model, "--weights", "fp32")
    compared = 0
    for chat, options in cases:
        opens_reply = "continue_final_message" not in options

        def theirs(chat=chat, options=options, opens_reply=opens_reply):
            return reference.apply_chat_template(
                chat, add_generation_prompt=opens_reply, return_dict=False, **options
            )

        try:
            before = theirs()
        except Exception:  # A template may raise anything.
            continue
        ours = our_ids(thimble, model, chat, options)
        # The clock may have moved on.
        assert ours in (before, theirs()), (reference.decode(ours), reference.decode(before))
        compared += 1
    return compared


@pytest.mark.parametrize("name", ["ibm-granite/granite-4.0-350m", "HuggingFaceTB/SmolLM3-3B"])
def test_a_template_from_the_hub(thimble, tmp_path, name):
    try:
        files = Path(snapshot_download(name, allow_patterns=["tokenizer*.json", "*.jinja"]))
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        pytest.skip(f"the hub does not serve {name}: {error}")
    for file in [*files.glob("tokenizer*.json"), *files.glob("*.jinja")]:
        shutil.copy(file, tmp_path)
    # With no config.json, AutoTokenizer puts GPT-2's splitting rule in place of Granite's own.
    reference = PreTrainedTokenizerFast.from_pretrained(files)
    random_model(vocab_size=len(reference), **NARROW).save_pretrained(tmp_path)
    assert compare(thimble, tmp_path, reference) == len(CASES)


def llama_cpps_templates():
    converter = os.environ.get("THIMBLE_TEST_GGUF_CONVERTER")
    if not converter:
        reason = "THIMBLE_TEST_GGUF_CONVERTER does not name a convert_hf_to_gguf.py"
        return [pytest.param(None, marks=pytest.mark.skip(reason))]
    files = sorted(Path(converter).parent.glob("models/templates/*.jinja"))
    return [pytest.param(file, id=file.stem) for file in files]


def write_checkpoint(file, folder):
    """Its vocabulary is ours, with a control token for whatever looks like one in the template."""
    source = file.read_text()
    tokenizer = Tokenizer.from_str(PIPELINES["qwen2"]().to_str())
    spellings = r"<[|｜][\w▁]+[|｜]?>|<\w+\|>|<\w+_of_\w+>|\[/?[A-Z_]{4,}\]"
    tokenizer.add_special_tokens(sorted({"<s>", "</s>", *re.findall(spellings, source)}))
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_tokens(["<think>", "</think>"])
    reference = PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>", chat_template=source
    )
    reference.save_pretrained(folder)
    random_model(vocab_size=len(reference), **NARROW).save_pretrained(folder)
    return reference


@pytest.mark.parametrize("file", llama_cpps_templates())
def test_a_template_of_llama_cpps(thimble, tmp_path, file):
    reference = write_checkpoint(file, tmp_path)
    if not any(compare(thimble, tmp_path, reference, cases) for cases in (CASES, ODD_CASES)):
        pytest.skip("transformers renders none of these chats with it")


# The families that Thimble runs, and some that share their ways, must keep their own syntax.
OWN_SYNTAX = re.compile(
    r"granite|LFM|Llama-3\.[123]-\d+B-Instruct|gemma-4|Qwen2\.5|Qwen3(-0|-Coder|\.5)|QwQ|Hermes|"
    r"Mistral|Ministral|Devstral|Nemotron"
)


@pytest.mark.parametrize("file", llama_cpps_templates())
def test_tools_with_a_template_of_llama_cpps(thimble, tmp_path, file):
    reference = write_checkpoint(file, tmp_path)
    model, tools = tmp_path / "model.thm", tmp_path / "tools.json"
    thimble("convert", tmp_path, "-o", model, "--weights", "fp32")
    keeps_own = OWN_SYNTAX.search(file.stem)
    try:
        reference.apply_chat_template([FIRST, THOUGHT, SECOND], tools=TOOLS if keeps_own else None)
    except Exception:  # A template may raise anything.
        pytest.skip("it takes no plain chat")
    city = {"type": "string", "description": "Which", "enum": ["Oslo"]}
    parameters = {"type": "object", "properties": {"city": city}, "required": ["city"]}
    function = {"name": "weather", "description": "Forecasts", "parameters": parameters}
    tools.write_text(json.dumps([{"type": "function", "function": function}]))

    calls = [CALL["tool_calls"][0] | {"id": f"call_{n}"} for n in range(2)]
    results = [RESULT | {"tool_call_id": f"call_{n}", "content": f"Sleet{n}"} for n in range(2)]
    chat = json.dumps([SYSTEM, SECOND, CALL | {"tool_calls": calls}, *results]).encode()
    flags = ["--as-run", "--messages", "-", "--tools", tools]
    text = reference.decode(thimble.json("tokenize", model, *flags, stdin=chat)["tokens"])
    assert all(part in text for part in ("Forecasts", "Sleet0", "Sleet1")), text
    assert text.count("1.5,") == 2, text
    if keeps_own:
        assert "expert in calling functions" not in text

    run = ["run", model, "--tools", tools, "--session", tmp_path / "s.ths", "--continue"]
    # Random weights would reason without end.
    run += ["--temp", 0, "--logit-bias", f"{reference.eos_token_id}+100"]
    reply = thimble.json(*run, "-p", "Rain?", "--tool-choice", "weather")
    [call] = reply["tool_calls"]
    assert json.loads(call["function"]["arguments"])["city"] == "Oslo"
    heads = reply["cache"]["slots"] / reply["cache"]["mean_slots"]
    assert reply["cache"]["tiers"]["pinned"]["slots"] / heads > len(reference.encode("Forecasts"))

    # A result adds to the session what follows the call in the whole chat.
    later = thimble.json(*run, "--tool-result", "Sleet", "-n", 0)
    called = {"role": "assistant", "tool_calls": [call | {"id": "call00000"}]}
    result = {"role": "tool", "tool_call_id": "call00000", "content": "Sleet"}
    chat = json.dumps([SECOND, called, result]).encode()
    ids = thimble.json("tokenize", model, *flags, stdin=chat)["tokens"]
    rest = reference.decode(ids[later["reused_tokens"] - later["prompt_tokens"] :])
    assert "Sleet" in rest
    assert "Oslo" not in rest
    assert "tool_call_end" not in rest
