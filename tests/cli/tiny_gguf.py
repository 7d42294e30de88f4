"""A Llama of one layer as GGUF, written without the gguf package."""

import math
import random
import struct

WIDTH = 32


def _text(text):
    return struct.pack("<Q", len(text.encode())) + text.encode()


def _value(value):
    """Its type, and its bytes."""
    if isinstance(value, list):
        items = [_value(item) for item in value]
        return 9, struct.pack("<IQ", items[0][0], len(items)) + b"".join(one for _, one in items)
    if isinstance(value, str):
        return 8, _text(value)
    return (
        (4, struct.pack("<I", value)) if isinstance(value, int) else (6, struct.pack("<f", value))
    )


def _file(metadata, tensors):
    head, data = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(metadata)), b""
    for key, value in metadata.items():
        kind, encoded = _value(value)
        head += _text(key) + struct.pack("<I", kind) + encoded
    for name, (shape, values) in tensors:
        head += _text(name) + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, 0, len(data))
        data += struct.pack(f"<{len(values)}f", *values)
    return head + bytes(-len(head) % 32) + data


def gguf_parts(stem, count=1, seed=1, comment=""):
    """Each file's name and bytes. The comment lengthens the header."""
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", "a", "▁a"]
    metadata = {
        "general.architecture": "llama",
        "general.description": comment,
        "llama.block_count": 1,
        "llama.context_length": 128,
        "llama.embedding_length": WIDTH,
        "llama.feed_forward_length": WIDTH,
        "llama.attention.head_count": 1,
        "llama.attention.head_count_kv": 1,
        "llama.attention.layer_norm_rms_epsilon": 1e-5,
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.scores": [0.0] * len(tokens),
        "tokenizer.ggml.token_type": [2, 3, 3, *[6] * 256, 1, 1, 1],
        "tokenizer.ggml.bos_token_id": 1,
        "tokenizer.ggml.eos_token_id": 2,
    }
    shapes = {"token_embd": [WIDTH, len(tokens)], "output_norm": [WIDTH]}
    shapes |= {f"blk.0.{name}_norm": [WIDTH] for name in ["attn", "ffn"]}
    for name in ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]:
        shapes[f"blk.0.{name}"] = [WIDTH, WIDTH]
    rng = random.Random(seed)
    tensors = [
        (f"{name}.weight", (shape, [rng.gauss(0, 0.3) for _ in range(math.prod(shape))]))
        for name, shape in shapes.items()
    ]
    if count == 1:
        return {f"{stem}.gguf": _file(metadata, tensors)}
    return {
        f"{stem}-{part + 1:05}-of-{count:05}.gguf": _file(
            ({} if part else metadata) | {"split.count": count}, tensors[part::count]
        )
        for part in range(count)
    }
