"""A model whose next token depends only on the last, so that a test can say what it replies."""

import json
import shutil
import struct

FIRST_BYTE_TOKEN = 3
TURN_END = 2
ADDED = {"<think>": 295, "</think>": 296, "<loc>": 297}

# After any other token it starts to think. Each step here is from one token to the next.
SCRIPT = ["<think>", "\n", "h", "m", "</think>", " ", "o", "k", "<loc>"]
REASONING, ANSWER = "hm", "ok"


def token_of(text):
    return ADDED.get(text) or FIRST_BYTE_TOKEN + ord(text)


def write_weights(path, config):
    with path.open("rb") as file:
        header = json.loads(file.read(struct.unpack("<Q", file.read(8))[0]))
    header.pop("__metadata__", None)
    width, vocabulary = config["hidden_size"], config["vocab_size"]
    script = [token_of(text) for text in SCRIPT]
    embedding, head = [0.0] * (width * vocabulary), [0.0] * (width * vocabulary)
    for token in range(vocabulary):
        embedding[token * width + (script.index(token) + 1 if token in script else 0)] = 1
    for step, token in enumerate([*script, TURN_END]):
        head[token * width + step] = 8
    given = {"model.embed_tokens.weight": embedding, "lm_head.weight": head}
    header["lm_head.weight"] = dict(header["model.embed_tokens.weight"])
    data = b""
    for name, tensor in header.items():
        count = tensor["shape"][0] * (tensor["shape"] + [1])[1]
        values = given.get(name) or [1.0 if "norm" in name else 0.0] * count
        tensor.update(dtype="F32", data_offsets=[len(data), len(data) + 4 * count])
        data += struct.pack(f"<{count}f", *values)
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def write_scripted_checkpoint(tiny, folder, template, special):
    """`special` names those of the added tokens that are control tokens."""
    shutil.copytree(tiny, folder)

    def edit(name, change):
        content = json.loads((folder / name).read_text())
        change(content)
        (folder / name).write_text(json.dumps(content))
        return content

    added = [{"id": id, "content": text, "special": text in special} for text, id in ADDED.items()]
    edit("tokenizer.json", lambda tokenizer: tokenizer["added_tokens"].extend(added))
    edit("tokenizer_config.json", lambda settings: settings.update(chat_template=template))
    config = edit("config.json", lambda config: config.update(tie_word_embeddings=False))
    write_weights(folder / "model.safetensors", config)
    return folder
