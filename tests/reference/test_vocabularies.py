"""The families' own vocabularies, and what GGUF files say about text."""

import os
import shutil
from pathlib import Path

import gguf
import pytest
import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import HfHubHTTPError
from measures import assert_same_ids
from random_models import random_model
from test_gguf import add_byte_level, convert, write_gguf
from tokenizers import Tokenizer
from vocabularies import PIPELINES, random_strings

SEPARATOR = b"\n__ggml_vocab_test__\n"
NARROW = {"num_hidden_layers": 1, "hidden_size": 32, "head_dim": 32}


@pytest.mark.parametrize("name", ["ibm-granite/granite-4.0-350m", "HuggingFaceTB/SmolLM3-3B"])
def test_a_tokenizer_from_the_hub(thimble, tmp_path, prose, name):
    try:
        file = hf_hub_download(name, "tokenizer.json")
    except HfHubHTTPError as error:
        pytest.skip(f"the hub does not serve {name}: {error}")
    reference = Tokenizer.from_file(file)
    reference.encode_special_tokens = True  # A typed control token stays text.
    random_model(vocab_size=reference.get_vocab_size(), **NARROW).save_pretrained(tmp_path / "m")
    shutil.copy(file, tmp_path / "m" / "tokenizer.json")
    text = prose + "<think>".join(random_strings(20_000, seed=5)) + "<|end_of_text|>"
    theirs = reference.encode(text, add_special_tokens=False).ids
    assert_same_ids(thimble.tokenize(convert(thimble, tmp_path / "m")[0], text), theirs, reference)


@pytest.mark.parametrize(
    "name",
    [
        "gemma-4",
        "gpt-2",
        "llama-bpe",
        "llama-spm",
        "mpt",
        "phi-3",
        "qwen2",
        "qwen35",
        "refact",
        "starcoder",
    ],
)
def test_llama_cpps_vectors(thimble, tmp_path, name):
    converter = os.environ.get("THIMBLE_TEST_GGUF_CONVERTER")
    if not converter:
        pytest.skip("THIMBLE_TEST_GGUF_CONVERTER does not name a convert_hf_to_gguf.py")
    vocabulary = Path(converter).parent / "models" / f"ggml-vocab-{name}.gguf"
    fields = gguf.GGUFReader(vocabulary).fields

    def copy_tokenizer(writer):
        for key, field in fields.items():
            if key.startswith("tokenizer."):
                writer.add_key_value(key, field.contents(), *field.types)

    model = random_model(vocab_size=len(fields["tokenizer.ggml.tokens"].data), **NARROW)
    path, _ = convert(thimble, write_gguf(tmp_path / "model.gguf", model, copy_tokenizer))
    texts = Path(f"{vocabulary}.inp").read_bytes().removesuffix(SEPARATOR).split(SEPARATOR)
    lines = Path(f"{vocabulary}.out").read_text().splitlines()
    assert len(texts) > 40
    assert [thimble.tokenize(path, text) for text in texts] == [
        [*map(int, line.split())] for line in lines
    ]


def gguf_with(thimble, tmp_path, pipeline, changes, model=None):
    """Converts a file whose metadata has these changes. None removes a key."""

    def add_tokenizer(writer):
        add_byte_level(writer, {"qwen3_5": "qwen2"}.get(pipeline, pipeline))  # The same tokens.
        for key, value in changes.items():
            writer.kv_data[0].pop(key, None)
            if value is not None:
                writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))

    source = write_gguf(tmp_path / "model.gguf", model or random_model(**NARROW), add_tokenizer)
    return convert(thimble, source)[0]


@pytest.mark.parametrize(
    ("name", "pipeline", "composes"),
    [
        ("falcon3", "llama3", None),
        ("lfm2", "llama3", None),
        ("starcoder", "smollm", None),
        ("refact", "smollm", None),
        ("mpt", "gpt2", None),
        ("qwen35", "qwen3_5", True),
    ],
)
def test_a_rule_by_its_name_in_gguf(thimble, tmp_path, name, pipeline, composes):
    changes = {"tokenizer.ggml.pre": name, "tokenizer.ggml.normalizer.nfc": composes}
    path = gguf_with(thimble, tmp_path, pipeline, changes)
    reference, text = PIPELINES[pipeline](), "<sep>".join(random_strings(3000, seed=2))
    theirs = reference.encode(text, add_special_tokens=False).ids
    assert_same_ids(thimble.tokenize(path, text), theirs, reference)


def test_a_gguf_with_no_token_types_still_has_its_markers(thimble, tmp_path):
    def prompt_tokens(changes):
        path = gguf_with(thimble, tmp_path, "gpt2", changes)
        return thimble.json("run", path, "-p", "Hi<|im_end|>", "-n", 1)["prompt_tokens"]

    assert prompt_tokens({"tokenizer.ggml.token_type": None}) == prompt_tokens({})


@pytest.mark.parametrize(
    ("token", "stops"), [("<|eot_id|>", True), ("<|im_end|>", True), ("<|im_start|>", False)]
)
def test_whatever_ends_a_turn_stops_a_reply(thimble, tmp_path, token, stops):
    model = random_model(tie_word_embeddings=False, **NARROW)
    with torch.no_grad():  # Whatever it reads, it writes that token.
        model.model.embed_tokens.weight[:, 0] = 1000
        model.lm_head.weight[PIPELINES["gpt2"]().token_to_id(token), 0] = 100
    path = gguf_with(thimble, tmp_path, "gpt2", {"tokenizer.chat_template": None}, model)
    reply = thimble.json("run", path, "--raw", "-p", "Hi", "--temp", 0, "-n", 8)
    assert (len(reply["tokens"]) < 8) == stops


def test_a_ggufs_sampling_and_named_templates(thimble, tmp_path):
    changes = {
        "general.sampling.temp": 0.6,
        "general.sampling.top_k": 20,
        "general.sampling.penalty_last_n": -1,
        "tokenizer.chat_templates": ["tool_use"],
        "tokenizer.chat_template.tool_use": "{{ tools }}",
    }
    described = thimble.json("info", gguf_with(thimble, tmp_path, "gpt2", changes))
    assert described["chat_templates"] == ["default", "tool_use"]
    assert described["sampling"] == {
        "temperature": 0.6,
        "top_k": 20,
        "top_p": 1,
        "min_p": 0,
        "repetition_penalty": 1,
        "repetition_tokens": 256,
    }
