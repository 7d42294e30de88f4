"""What `thimble watch` writes, and the files that it reads."""

import json
import struct

import numpy as np
from PIL import Image

OUTPUTS = ("pose", "depth", "depth_confidence", "points", "point_confidence")


class Run:
    def __init__(self, folder, done):
        self.folder = folder
        self.notes = done.stderr
        *self.frames, last = map(json.loads, done.stdout.splitlines())
        self.summary = last["summary"]

    def each(self, name):
        return [np.load(path) for path in sorted(self.folder.glob(f"arrays/*-{name}.npy"))]

    def __getitem__(self, name):
        return np.stack(self.each(name))


def relative_error(values, reference):
    assert values.shape == reference.shape
    return np.linalg.norm(values - reference) / np.linalg.norm(reference)


def with_unit_quaternions(poses):
    """The original leaves that to whoever uses them."""
    poses = poses.copy()
    poses[..., 3:7] /= np.linalg.norm(poses[..., 3:7], axis=-1, keepdims=True)
    return poses


def write_frames(folder, frames):
    folder.mkdir(exist_ok=True)
    for number, pixels in enumerate(frames):
        Image.fromarray(pixels).save(folder / f"{number:04}.png")
    return folder


def read_weights(checkpoint):
    data = (checkpoint / "model.safetensors").read_bytes()
    start = 8 + struct.unpack_from("<Q", data)[0]
    header = json.loads(data[8:start])
    header.pop("__metadata__")
    values = np.frombuffer(data, "<f4", offset=start)
    return {
        name: values[slice(*(at // 4 for at in entry["data_offsets"]))].reshape(entry["shape"])
        for name, entry in header.items()
    }


def write_checkpoint(folder, weights, config):
    header, end = {}, 0
    for name, values in weights.items():
        start, end = end, end + 4 * values.size
        header[name] = {"dtype": "F32", "shape": values.shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    data = b"".join(values.astype("<f4").tobytes() for values in weights.values())
    folder.mkdir(exist_ok=True)
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def read_config(checkpoint):
    return json.loads((checkpoint / "config.json").read_text())
