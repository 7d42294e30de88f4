"""Folders whose tokenizer is only SentencePiece's own file."""

import json

import pytest
import sentencepiece
from random_models import random_model
from vocabularies import SIZE, random_strings, train_sentencepiece


@pytest.fixture
def folder(tmp_path):
    random_model(num_hidden_layers=1, vocab_size=SIZE + 4).save_pretrained(tmp_path / "model")
    return tmp_path / "model"


def converting(folder):
    return "convert", folder, "-o", folder.with_suffix(".thm"), "--weights", "fp32"


@pytest.mark.parametrize("prefix", [True, False])
def test_the_ids_are_sentencepieces(thimble, folder, prose, prefix):
    proto = train_sentencepiece(prose, add_dummy_prefix=prefix)
    (folder / "tokenizer.model").write_bytes(proto)
    thimble(*converting(folder))
    text = prose + "".join(random_strings(30_000, seed=3))
    expected = sentencepiece.SentencePieceProcessor(model_proto=proto).encode(text)
    same_ids = thimble.tokenize(folder.with_suffix(".thm"), text) == expected
    assert same_ids


def test_user_defined_pieces_as_gemma_has_them(thimble, folder, prose):
    symbols = ["<turn>", "<b>", "\n", "\n\n", "▁▁", "▁▁▁▁"]
    proto = train_sentencepiece(prose, add_dummy_prefix=False, user_defined_symbols=symbols)
    (folder / "tokenizer.model").write_bytes(proto)
    reference = sentencepiece.SentencePieceProcessor(model_proto=proto)
    turn = reference.piece_to_id("<turn>")
    config = {"added_tokens_decoder": {turn: {"content": "<turn>", "special": True}}}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    thimble(*converting(folder))
    text = prose + "<b>".join(random_strings(10_000, seed=3))
    same_ids = thimble.tokenize(folder.with_suffix(".thm"), text) == reference.encode(text)
    assert same_ids
    assert turn not in thimble.tokenize(folder.with_suffix(".thm"), "<turn>")


NEWER = {
    "tokenizer_config.json": {
        "legacy": False,
        "added_tokens_decoder": {
            SIZE: {"content": "<end>", "special": True},
            SIZE + 2: {"content": "<tool>", "special": False},
            SIZE + 4: {"content": "<pad>", "special": True},  # The model has no row for it.
        },
    }
}
OLDER = {
    "added_tokens.json": {"<tool>": SIZE + 2, "<end>": SIZE},
    "special_tokens_map.json": {"additional_special_tokens": ["<end>"]},
}


@pytest.mark.parametrize(("files", "prefix"), [(NEWER, False), (OLDER, True)])
def test_a_fine_tunes_added_tokens(thimble, folder, prose, files, prefix):
    proto = train_sentencepiece(prose)
    (folder / "tokenizer.model").write_bytes(proto)
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    thimble(*converting(folder))
    before = sentencepiece.SentencePieceProcessor(model_proto=proto).encode("the")
    # A message that is given twice is merged: this sets normalizer_spec.add_dummy_prefix.
    proto += b"\x1a\x02\x18" + bytes([prefix])
    after = sentencepiece.SentencePieceProcessor(model_proto=proto).encode("the<end>")
    expected = [*before, SIZE + 2, *after]
    assert thimble.tokenize(folder.with_suffix(".thm"), "the<tool>the<end>") == expected


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model_type": "char"}, "other than BPE"),
        ({"byte_fallback": False}, "byte_fallback"),
        ({"normalization_rule_name": "nfkc"}, "normalization rule"),
        ({"remove_extra_whitespaces": True}, "remove_extra_whitespaces"),
        ({"treat_whitespace_as_suffix": True}, "treat_whitespace_as_suffix"),
    ],
)
def test_another_option_is_refused_by_name(thimble, folder, prose, change, cause):
    (folder / "tokenizer.model").write_bytes(train_sentencepiece(prose, **change))
    assert cause in thimble.error(*converting(folder), status=1)
