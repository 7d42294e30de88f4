"""Each family's splitting rule and normalizer, against the tokenizers library."""

import random
import unicodedata

import pytest
from measures import assert_same_ids
from random_models import random_model
from tokenizers import Tokenizer, models, pre_tokenizers
from vocabularies import GPT4O_PATTERN, PIPELINES, QWEN3_5_PATTERN, random_strings, split_by


@pytest.fixture(scope="module")
def check(thimble, converted):
    made = {}

    def compare(pipeline, text):
        if pipeline not in made:
            path = converted(random_model(num_hidden_layers=1), pipeline=pipeline)
            made[pipeline] = path, Tokenizer.from_file(str(path.parent / "tokenizer.json"))
        path, reference = made[pipeline]
        reference.encode_special_tokens = True  # A typed control token stays text.
        theirs = reference.encode(text, add_special_tokens=False).ids
        assert_same_ids(thimble.tokenize(path, text), theirs, reference)

    return compare


@pytest.fixture(scope="module")
def strings():
    return random_strings(100_000, seed=1)


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_100000_random_strings(check, pipeline, strings):
    check(pipeline, "<sep>".join(strings))  # An added token starts a text afresh.


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_short_texts(check, pipeline):
    awkward = ["I'LL pay 1234567\n\n  ok", "a<|im_end|>b<s>", "<think>\u0338 x</think>", "'ſa 'Rex"]
    for text in [*awkward, "", " ", " a", "▁a", "a\0", "<sep>a", "<0x41>", ".\r\n \n\t\n  x"]:
        check(pipeline, text)


@pytest.mark.parametrize("pipeline", ["llama3", "qwen2", "llama2", "phi4", "gemma3"])
def test_long_texts_with_no_break(check, pipeline, prose):
    rng = random.Random(2)
    check(pipeline, prose + "".join(filter(str.isalpha, prose)))
    for alphabet in ["a", " ", "1", " \n", " " * 20 + "\n", "-=.", "的一是"]:
        check(pipeline, "".join(rng.choices(alphabet, k=30_000)) + "x")


def test_the_composition_of_every_code_point(check):
    points = map(chr, [*range(0x80, 0xD800), *range(0xE000, 0x20000), *range(0x2F800, 0x2FA20)])
    texts = (f"{one}\u0334 a\u0345{one} {unicodedata.normalize('NFD', one)} " for one in points)
    check("qwen2", "".join(texts))


def telling_tokenizer(pattern, alphabet):
    """Its merges join a sample of ASCII to any byte, and any two of the alphabet, so cuts show."""
    spell = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False).pre_tokenize_str
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    spelled = [spell(letter)[0][0] for letter in alphabet]
    merges = {(left[-1], right[0]) for left in spelled for right in spelled}
    merges |= {pair for one in "aA." for other in letters for pair in [(one, other), (other, one)]}
    merges = random.Random(1).sample(sorted(merges), len(merges))
    tokens = letters + [left + right for left, right in merges]
    tokenizer = Tokenizer(models.BPE({token: at for at, token in enumerate(tokens)}, merges))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(split_by(pattern))
    return tokenizer


@pytest.mark.parametrize("pattern", [GPT4O_PATTERN, QWEN3_5_PATTERN], ids=["gpt4o", "qwen3_5"])
def test_case_and_marks(thimble, tmp_path, pattern):
    alphabet = "aAsSlLéÉǅ漢ʰ\u0301'./1 \n\t"
    reference = telling_tokenizer(pattern, alphabet)
    random_model(num_hidden_layers=1).save_pretrained(tmp_path)
    reference.save(str(tmp_path / "tokenizer.json"))
    thimble("convert", tmp_path, "-o", tmp_path / "model.thm", "--weights", "fp32")

    points = map(chr, [*range(0x80, 0xD800), *range(0xE000, 0x20000), *range(0xE0000, 0xE0200)])
    text = "".join(random.Random(4).choices(alphabet, k=300_000))
    text += "".join(f"a{one}1{one}Aa1..{one}1" for one in points)
    theirs = reference.encode(text).ids
    assert_same_ids(thimble.tokenize(tmp_path / "model.thm", text), theirs, reference)
