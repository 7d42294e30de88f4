"""GGUF files, written by the gguf package or by llama.cpp's converter."""

import json
import os
import random
import subprocess
import sys

import gguf
import numpy as np
import pytest
import sentencepiece
from gguf import GGMLQuantizationType as Type
from measures import distance
from random_models import TOLERANCE, llama3_rope, random_ids, random_model
from vocabularies import PIPELINES, SIZE, random_strings, train_sentencepiece

SIX_HEADS = {"hidden_size": 192, "num_attention_heads": 6, "num_key_value_heads": 2, "head_dim": 32}
RULE_NAMES = {"gpt2": "gpt-2", "smollm": "smollm", "llama3": "llama-bpe", "qwen2": "qwen2"}
K_QUANTS = [f"Q{bits}_K" for bits in range(2, 7)]
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{{ '<|im_start|>assistant\n' }}"
)


def add_byte_level(writer, pipeline="gpt2"):
    file = json.loads(PIPELINES[pipeline]().to_str())
    tokens = {
        index: (token, gguf.TokenType.NORMAL) for token, index in file["model"]["vocab"].items()
    }
    for added in file["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = added["content"], kind
    texts, types = zip(
        *(tokens.get(i, (f"[PAD{i}]", gguf.TokenType.UNUSED)) for i in range(SIZE)), strict=True
    )
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(RULE_NAMES[pipeline])
    writer.add_token_list(texts)
    writer.add_token_types(types)
    writer.add_token_merges([" ".join(pair) for pair in file["model"]["merges"]])
    writer.add_bos_token_id(texts.index("<s>"))
    writer.add_eos_token_id(texts.index("</s>"))
    writer.add_chat_template(TEMPLATE)


def write_gguf(
    path, model, add_tokenizer=add_byte_level, store=lambda values: (values, None), **options
):
    config = model.config
    architecture = {"mistral": "llama"}.get(config.model_type, config.model_type)
    writer = gguf.GGUFWriter(path, architecture, **options)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(config.head_dim)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(base := config.rope_parameters["rope_theta"])
    if getattr(config, "sliding_window", None):
        writer.add_sliding_window(config.sliding_window)
    add_tokenizer(writer)
    if config.rope_parameters["rope_type"] == "llama3":
        plain = base ** -np.arange(0, 1, 2 / config.head_dim)
        writer.add_tensor(
            "rope_freqs.weight", np.float32(plain / model.model.rotary_emb.inv_freq.numpy())
        )

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN3, config.num_hidden_layers)
    for name, weight in model.named_parameters():
        values, kind = weight.detach().numpy(), None
        if architecture == "llama" and ("q_proj" in name or "k_proj" in name):
            halves = values.reshape(len(values) // config.head_dim, 2, config.head_dim // 2, -1)
            values = halves.swapaxes(1, 2).reshape(values.shape)
        if values.ndim == 2:
            values, kind = store(values)
        writer.add_tensor(names.get_name(name, (".weight", ".bias")), values, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def convert(thimble, source):
    output = source.with_suffix(".thm")
    return output, thimble("convert", source, "-o", output, "--weights", "fp32").stderr


@pytest.mark.parametrize(
    ("family", "pipeline", "settings"),
    [
        ("llama", "smollm", SIX_HEADS | {"attention_bias": True}),
        ("mistral", "gpt2", {"sliding_window": 30, "tie_word_embeddings": False}),
        ("qwen2", "qwen2", SIX_HEADS),
        ("qwen3", "llama3", {"head_dim": 128}),
    ],
)
def test_the_same_logits_and_ids_as_the_safetensors(
    thimble, converted, tmp_path, family, pipeline, settings
):
    model = random_model(family, **settings)
    expected = converted(model, pipeline=pipeline, template=TEMPLATE)
    source = write_gguf(
        tmp_path / "é f32.gguf", model, lambda writer: add_byte_level(writer, pipeline)
    )
    path, notes = convert(thimble, source)
    assert "warning" not in notes
    assert_same_model(thimble, path, expected)


def assert_same_model(thimble, path, expected):
    same_logits = thimble.logits(path, random_ids(100)) == thimble.logits(expected, random_ids(100))
    assert same_logits
    text = "<sep>".join(random_strings(3000, seed=2)) + "<|im_end|>"
    same_ids = thimble.tokenize(path, text) == thimble.tokenize(expected, text)
    assert same_ids
    for flags in [[], ["--raw"]]:
        ours, theirs = (
            thimble.json("run", one, "-p", "Hi there", "--temp", 0, "-n", 16, *flags)
            for one in (path, expected)
        )
        assert (ours["prompt_tokens"], ours["tokens"]) == (
            theirs["prompt_tokens"],
            theirs["tokens"],
        )


def test_a_file_from_llama_cpps_own_converter(thimble, checkpoint, fp32_model, tmp_path):
    converter = os.environ.get("THIMBLE_TEST_GGUF_CONVERTER")
    if not converter:
        pytest.skip("THIMBLE_TEST_GGUF_CONVERTER does not name a convert_hf_to_gguf.py")
    source = tmp_path / "model.gguf"
    subprocess.run(
        [sys.executable, converter, checkpoint, "--outtype", "bf16", "--outfile", source],
        check=True,
    )
    assert_same_model(thimble, convert(thimble, source)[0], fp32_model)


def test_llama3_scaling_in_a_split_file_of_version_2(thimble, tmp_path):
    model = random_model(rope_parameters=llama3_rope(32.0), max_position_embeddings=131072)
    write_gguf(tmp_path / "a.gguf", model, split_max_tensors=8)
    first, second, third = sorted(tmp_path.iterdir())
    first.write_bytes(b"GGUF\2" + first.read_bytes()[5:])
    assert distance(thimble, convert(thimble, first)[0], model, random_ids(2016), 2000) < TOLERANCE
    third.unlink()
    for source, message in [(first, f"{third} is missing"), (second, "give the first")]:
        assert message in thimble.error("convert", source, "-o", tmp_path / "m.thm", status=1)


def random_blocks(rng, kind, shape):
    """Every field is random, but a block is drawn again until its values are modest."""
    values_per_block, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    count, kept = shape[0] * shape[1] // values_per_block, np.empty((0, block_bytes), np.uint8)
    while len(kept) < count:
        blocks = rng.integers(0, 256, (count, block_bytes), np.uint8)
        with np.errstate(all="ignore"):
            kept = np.concatenate([kept, blocks[np.abs(gguf.dequantize(blocks, kind)).max(1) < 4]])
    return kept[:count].reshape(shape[0], -1)


@pytest.mark.parametrize(
    "name", ["F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", *K_QUANTS, "IQ4_NL", "IQ4_XS"]
)
def test_a_type_decodes_as_the_gguf_package_has_it(thimble, tmp_path, name):
    model = random_model(num_hidden_layers=1, hidden_size=512, intermediate_size=256, head_dim=128)
    kind, results = Type[name], []
    for decoded in [False, True]:
        rng = np.random.default_rng(1)

        def store(values, rng=rng, decoded=decoded):
            blocks = random_blocks(rng, kind, values.shape)
            return (gguf.dequantize(blocks, kind), None) if decoded else (blocks, kind)

        path, notes = convert(thimble, write_gguf(tmp_path / "model.gguf", model, store=store))
        assert ("quantizing twice" in notes) == ("Q" in name and not decoded)
        results.append(path.read_bytes())
    same_file = results[0] == results[1]
    assert same_file


def test_scored_pieces_give_sentencepieces_own_ids(thimble, prose, tmp_path):
    reference = sentencepiece.SentencePieceProcessor(model_proto=train_sentencepiece(prose))

    def add_pieces(writer):
        kinds = gguf.TokenType
        writer.add_tokenizer_model("llama")
        writer.add_token_list(reference.id_to_piece([*range(SIZE)]))
        writer.add_token_scores(reference.get_score([*range(SIZE)]))
        writer.add_token_types(
            [
                kinds.UNKNOWN,
                *[kinds.CONTROL] * 2,
                *[kinds.BYTE] * 256,
                *[kinds.NORMAL] * (SIZE - 259),
            ]
        )

    path, _ = convert(thimble, write_gguf(tmp_path / "model.gguf", random_model(), add_pieces))
    text = prose + "".join(random_strings(30_000, seed=3))
    same_ids = thimble.tokenize(path, text) == reference.encode(text)
    assert same_ids


def test_a_folder_stands_for_its_one_file(thimble, tmp_path):
    folder = tmp_path / "model"
    model = random_model(num_hidden_layers=1)
    model.config.save_pretrained(folder)
    write_gguf(folder / "a.gguf", model)
    assert distance(thimble, convert(thimble, folder)[0], model, random_ids(16)) < TOLERANCE


def test_a_faulty_file_gets_one_line(thimble, tmp_path):
    source, output = tmp_path / "model.gguf", tmp_path / "model.thm"
    whole = write_gguf(source, random_model(num_hidden_layers=1)).read_bytes()
    cuts = [4, 23, 100, 20_000, len(whole) - 1]
    for data, message in [
        *((whole[:length], "cut short") for length in cuts),
        (b"", "not a GGUF file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"GGUF\1" + whole[5:], "version 1"),
        (b"GGUF\0\0\0\3" + whole[8:], "big-endian"),
        (whole[:8] + b"\xff" * 8 + whole[16:], "damaged"),
        (whole.replace(b"llama", b"gemma"), "gemma"),
        (whole.replace(b"gpt-2", b"other"), "other"),
    ]:
        source.write_bytes(data)
        assert message in thimble.error("convert", source, "-o", output, status=1)
        assert not output.exists()

    rng = random.Random(1)
    header_bytes = whole.rindex(b"output_norm.weight")
    for place in [
        *rng.sample(range(600), 30),
        *rng.sample(range(header_bytes - 700, header_bytes), 30),
    ]:
        source.write_bytes(whole[:place] + bytes([rng.randrange(256)]) + whole[place + 1 :])
        argv = thimble.argv("convert", source, "-o", output, "--weights", "fp32")
        assert subprocess.run(argv, capture_output=True, check=False).returncode in (0, 1)
