"""LoRA adapters for the tiny checkpoint, written without PEFT."""

import json
import math
import random
import struct

MODULE = "model.layers.0.self_attn.q_proj"


def write_adapter(folder, shapes=None, **settings):
    """`shapes` changes or adds tensors. None removes one."""
    usual = {f"{MODULE}.lora_A.weight": [2, 72], f"{MODULE}.lora_B.weight": [128, 2]}
    rng, header, data = random.Random(1), {}, b""
    for name, shape in (usual | (shapes or {})).items():
        if shape is not None:
            values = b"".join(struct.pack("<f", rng.gauss(0, 0.2)) for _ in range(math.prod(shape)))
            ends = [len(data), len(data) + len(values)]
            header[f"base_model.model.{name}"] = {
                "dtype": "F32",
                "shape": shape,
                "data_offsets": ends,
            }
            data += values
    text = json.dumps(header).encode()
    folder.mkdir()
    (folder / "adapter_model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    config = {"peft_type": "LORA", "r": 2, "lora_alpha": 4} | settings
    (folder / "adapter_config.json").write_text(json.dumps(config))
    return folder
