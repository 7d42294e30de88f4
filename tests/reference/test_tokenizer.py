"""Token ids against the real model's tokenizer.json, as the tokenizers library runs it.

That file is the reference rather than AutoTokenizer, because transformers 5 rebuilds the pipeline
from the tokenizer's class and so loses the Digits step that the model was trained with.
"""

import random
import sys

import pytest
from tokenizers import Tokenizer

MIB = 1 << 20

ALPHABETS = [
    "".join(map(chr, range(first, last + 1)))
    for first, last in [
        (0x00, 0x7F),
        (0x61, 0x7A),
        (0x80, 0x24F),  # Latin
        (0x300, 0x4FF),  # Combining marks, Greek, Cyrillic
        (0x590, 0x6FF),  # Hebrew, Arabic
        (0x900, 0x97F),  # Devanagari
        (0xE00, 0xE7F),  # Thai
        (0x2000, 0x218F),  # Spaces, punctuation, numerals
        (0x3000, 0x30FF),  # Kana
        (0x4E00, 0x4FFF),  # Han
        (0xAC00, 0xACFF),  # Hangul
        (0x1F300, 0x1F64F),  # Emoji
    ]
] + [" ", " \n", " \t\r\n\x0b\x0c\x1c\x85\xa0\u2028\u3000", "0123456789", "'stremvldSL", ".-=*#"]


@pytest.fixture(scope="module")
def reference(checkpoint):
    tokenizer = Tokenizer.from_file(str(checkpoint / "tokenizer.json"))
    tokenizer.encode_special_tokens = True  # A typed control token stays text.
    return tokenizer


@pytest.fixture(scope="module")
def check(thimble, fp32_model, reference):
    def compare(text):
        ours = thimble.tokenize(fp32_model, text)
        theirs = reference.encode(text, add_special_tokens=False).ids
        if ours != theirs:  # pytest's own comparison of such long lists takes minutes.
            pairs = enumerate(zip([*ours, None], [*theirs, None], strict=False))
            at = next(i for i, (a, b) in pairs if a != b)
            near = slice(max(at - 3, 0), at + 4)
            pytest.fail(f"{ours[near]} != {theirs[near]} in {reference.decode(theirs[near])!r}")

    return compare


@pytest.mark.parametrize(
    "text", ["I'LL pay 1234567\n\n  ok", "a<|im_end|>b", "in\x04g\0", "x   1 ½²", "end  ", "'", ""]
)
def test_short_texts(check, text):
    check(text)


def test_prose(check, prose):
    check(prose)


def test_random_strings_in_many_scripts(check, prose):
    rng = random.Random(1)
    words = prose.split()

    def fragment():
        if rng.random() < 0.25:
            return rng.choice(words)
        return "".join(rng.choices(rng.choice(ALPHABETS), k=rng.randint(1, 6)))

    check("".join(fragment() for _ in range(200_000)))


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
