"""Each family's splitting rule and normalizer, against the tokenizers library."""

import random
import unicodedata

import pytest
from measures import assert_same_ids
from random_models import random_model
from tokenizers import Tokenizer
from vocabularies import PIPELINES, random_strings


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


@pytest.mark.parametrize("pipeline", ["llama3", "qwen2", "llama2"])
def test_long_texts_with_no_break(check, pipeline, prose):
    rng = random.Random(2)
    check(pipeline, prose + "".join(filter(str.isalpha, prose)))
    for alphabet in ["a", " ", "1", " \n", " " * 20 + "\n", "-=.", "的一是"]:
        check(pipeline, "".join(rng.choices(alphabet, k=30_000)) + "x")


def test_the_composition_of_every_code_point(check):
    points = map(chr, [*range(0x80, 0xD800), *range(0xE000, 0x20000), *range(0x2F800, 0x2FA20)])
    texts = (f"{one}\u0334 a\u0345{one} {unicodedata.normalize('NFD', one)} " for one in points)
    check("qwen2", "".join(texts))
