"""A small tokenizer for each family's pipeline, which tokenizers trains on seeded text."""

import io
import json
import random
from collections import Counter
from functools import cache
from pathlib import Path

import sentencepiece
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)
from transformers.convert_slow_tokenizer import TikTokenConverter
from transformers.models.qwen2.tokenization_qwen2 import PRETOKENIZE_REGEX
from transformers.models.qwen3_5.tokenization_qwen3_5 import PRETOKENIZE_REGEX as QWEN3_5_PATTERN

SIZE = 3000  # With the added tokens, no vocabulary is larger.
PLAIN_TOKENS = ["<sep>", "<think>", "</think>"]
CONTROL_TOKENS = [
    "<unk>",
    "<s>",
    "</s>",
    "<|im_start|>",
    "<|im_end|>",
    "<|start_header_id|>",
    "<|end_header_id|>",
    "<|eot_id|>",
]
WORDS = Path("/usr/share/common-licenses/GPL-3").read_text().split()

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
        (0x1100, 0x11FF),  # Hangul's letters
        (0x1E00, 0x1FFF),  # Precomposed Latin and Greek
        (0x2000, 0x218F),  # Spaces, punctuation, numerals
        (0x3000, 0x30FF),  # Kana
        (0x4E00, 0x4FFF),  # Han
        (0xAC00, 0xACFF),  # Hangul
        (0x1F300, 0x1F64F),  # Emoji
    ]
] + [
    " ",
    " \n",
    " \t\r\n\x0b\x0c\x1c\x85\xa0\u2028\u3000",
    "0123456789",
    "'stremvldSLſ",
    ".-=*#",
    "aeo\u0301\u0323\u0302",
    "▁ ",
]


def random_strings(count, seed):
    rng = random.Random(seed)

    def fragment():
        if rng.random() < 0.25:
            return rng.choice(WORDS)
        return "".join(rng.choices(rng.choice(ALPHABETS), k=rng.randint(1, 6)))

    return ["".join(fragment() for _ in range(rng.randint(1, 5))) for _ in range(count)]


@cache
def trained(byte_level):
    """The training text is not split, so that a merge can cross any cut that is missed."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = (
        pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        if byte_level
        else pre_tokenizers.Metaspace(split=False)
    )
    texts = random_strings(20_000, seed=0)
    # The trainer would choose among equally rare characters in hash order, anew in every run.
    commonest = [letter for letter, _ in Counter("".join(texts).replace(" ", "▁")).most_common(700)]
    alphabet = pre_tokenizers.ByteLevel.alphabet() if byte_level else commonest
    trainer = trainers.BpeTrainer(
        vocab_size=2600,
        initial_alphabet=alphabet,
        limit_alphabet=len(alphabet),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return sorted(model["vocab"], key=model["vocab"].get), [tuple(pair) for pair in model["merges"]]


def finished(tokenizer, adds_bos):
    tokenizer.add_special_tokens(CONTROL_TOKENS)
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in PLAIN_TOKENS])
    if adds_bos:
        bos = ("<s>", tokenizer.token_to_id("<s>"))
        tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[bos])
    return tokenizer


def byte_level(steps, normalizer=None, whole_words=False):
    tokens, merges = trained(byte_level=True)
    if whole_words:  # As in Llama 3, some tokens cannot be reached by merging.
        merges = [pair for rank, pair in enumerate(merges) if rank % 7]
    ids = {token: index for index, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.BPE(ids, merges, ignore_merges=whole_words))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    return finished(tokenizer, adds_bos=whole_words)


def sentencepiece_style(scheme):
    tokens, merges = trained(byte_level=False)
    tokens = [f"<0x{byte:02X}>" for byte in range(256)] + tokens
    ids = {token: index for index, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.BPE(ids, merges, byte_fallback=True))
    if scheme:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme, split=False)
    else:
        steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        tokenizer.normalizer = normalizers.Sequence(steps)
    return finished(tokenizer, adds_bos=True)


def gemma_style():
    """Runs of marks and of newlines are added tokens, as in Gemma 3."""
    tokenizer = sentencepiece_style(None)
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    runs = ["▁" * 2, "▁" * 3, "▁" * 5, "\n", "\n" * 2, "\t"]
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in runs])
    return tokenizer


def stripping(tokenizer):
    """As in Phi, but the tokens are short enough to turn up in random strings."""
    sides = {"*": {"lstrip": True}, "#": {"rstrip": True}, "7": {"lstrip": True, "rstrip": True}}
    tokenizer.add_tokens([AddedToken(text, normalized=False, **one) for text, one in sides.items()])
    return tokenizer


def train_sentencepiece(prose, **changes):
    """The bytes of a tokenizer.model, with Llama 2's options."""
    proto = io.BytesIO()
    options = {
        "model_type": "bpe",
        "vocab_size": SIZE,
        "character_coverage": 0.98,
        "byte_fallback": True,
        "split_digits": True,
        "allow_whitespace_only_pieces": True,
        "remove_extra_whitespaces": False,
        "normalization_rule_name": "identity",
    }
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*random_strings(400, seed=0), *prose.splitlines()]),
        model_writer=proto,
        minloglevel=2,
        **options | changes,
    )
    return proto.getvalue()


def split_by(pattern, behavior="isolated"):
    return [
        pre_tokenizers.Split(Regex(pattern), behavior, invert=behavior == "removed"),
        pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
    ]


UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
LEAD, CONTRACTION = r"[^\r\n\p{L}\p{N}]?", "(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
GPT4O_PATTERN = (
    f"{LEAD}{UPPER}*{LOWER}+{CONTRACTION}|{LEAD}{UPPER}+{LOWER}*{CONTRACTION}|"
    r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
TERSE_LLAMA3_PATTERN = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]++[\r\n]*|"
    r"\s*[\r\n]|\s+(?!\S)|\s"
)
GPT2 = pre_tokenizers.ByteLevel(add_prefix_space=False)
PIPELINES = {
    "gpt2": lambda: byte_level([GPT2]),
    "smollm": lambda: byte_level([pre_tokenizers.Digits(individual_digits=True), GPT2]),
    "llama3": lambda: byte_level(split_by(TikTokenConverter().pattern), whole_words=True),
    "qwen2": lambda: byte_level(split_by(PRETOKENIZE_REGEX), normalizers.NFC()),
    "llama2": lambda: sentencepiece_style(None),
    "mistral": lambda: sentencepiece_style("first"),
    "metaspace": lambda: sentencepiece_style("always"),
    "terse": lambda: byte_level(split_by(TERSE_LLAMA3_PATTERN, "removed")),
    "qwen3_5": lambda: byte_level(split_by(QWEN3_5_PATTERN), normalizers.NFC()),
    "phi4": lambda: stripping(byte_level(split_by(GPT4O_PATTERN, "removed"))),
    "phi3": lambda: stripping(sentencepiece_style(None)),
    "gemma3": gemma_style,
}
