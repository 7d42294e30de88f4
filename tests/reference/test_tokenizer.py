"""Token ids against the real model's tokenizer.json, as the tokenizers library runs it.

That file is the reference rather than AutoTokenizer, because transformers 5 rebuilds the pipeline
from the tokenizer's class and so loses the Digits step that the model was trained with.
"""

import random
import sys

import pytest
from measures import assert_same_ids
from tokenizers import Tokenizer
from vocabularies import random_strings

MIB = 1 << 20


@pytest.fixture(scope="module")
def reference(checkpoint):
    tokenizer = Tokenizer.from_file(str(checkpoint / "tokenizer.json"))
    tokenizer.encode_special_tokens = True  # A typed control token stays text.
    return tokenizer


@pytest.fixture(scope="module")
def check(thimble, fp32_model, reference):
    def compare(text):
        theirs = reference.encode(text, add_special_tokens=False).ids
        assert_same_ids(thimble.tokenize(fp32_model, text), theirs, reference)

    return compare


@pytest.mark.parametrize(
    "text", ["I'LL pay 1234567\n\n  ok", "a<|im_end|>b", "in\x04g\0", "x   1 ½²", "end  ", "'", ""]
)
def test_short_texts(check, text):
    check(text)


def test_prose(check, prose):
    check(prose)


def test_random_strings_in_many_scripts(check):
    check("".join(random_strings(70_000, seed=1)))


def test_the_class_of_every_code_point(check):
    # Planes 4 to 13 are empty, and 15 and 16 private, so a sample stands for them.
    points = [*range(0xD800), *range(0xE000, 0x34000), *range(0x34000, sys.maxunicode + 1, 97)]
    # A contraction is cut off after all but punctuation, and the spaces stay together only before
    # a numeral or more space.
    check("".join(f"a  {chr(point)}'s" for point in points))


@pytest.mark.parametrize(
    "alphabet", ["a", " ", "\n", "-", "ab", " \n", "-=*#.", "etaoinshr", "的一是"]
)
def test_long_runs_with_no_break(check, alphabet):
    rng = random.Random(2)
    check("".join(rng.choices(alphabet, k=MIB // 4 + 3)) + "x")


def test_a_megabyte_of_prose_with_no_break(check, prose):
    letters = "".join(filter(str.isalpha, prose))
    check((letters * (MIB // len(letters) + 1))[:MIB])


def test_long_runs_of_runs(check):
    rng = random.Random(3)
    for alphabet in [" \n\t", "-=*#._/"]:
        check("".join(rng.choice(alphabet) * rng.randint(1, 1500) for _ in range(300)))


@pytest.mark.parametrize("content", ["Hi", "\n\nHi \n", "  été's"])
def test_a_chat_prompt_is_as_long_as_the_template_makes_it(
    thimble, fp32_model, reference_tokenizer, content
):
    expected = reference_tokenizer.apply_chat_template(
        [{"role": "user", "content": content}], add_generation_prompt=True, return_dict=False
    )
    result = thimble.json("run", fp32_model, "-p", content, "-n", 1)
    assert result["prompt_tokens"] == len(expected)
