"""STream3R's encoder against transformers on trained weights, and its files in others' readers."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from evo.tools.file_interface import read_tum_trajectory_file
from huggingface_hub import hf_hub_download
from PIL import Image
from plyfile import PlyData
from safetensors.torch import load_file, save_file
from scipy.spatial.transform import Rotation
from transformers import AutoModel, Dinov2WithRegistersConfig, Dinov2WithRegistersModel

SAMPLES = Path("/usr/share/doc/opencv-doc/examples/data")
PHOTOGRAPHS = ["messi5.jpg", "building.jpg", "fruits.jpg"]
DINOV2 = "facebook/dinov2-small"
ORIGINAL_NAMES = {
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.": "",
    "encoder.layer": "blocks",
    "attention.attention.query": "attn.qkv",
    "attention.output.dense": "attn.proj",
    "layer_scale": "ls",
    "lambda1": "gamma",
    "layernorm": "norm",
}
WIDER = {48: 384, 96: 768, 144: 1152, 288: 2304}  # The reduced model's widths, and dinov2-small's.


@pytest.fixture(scope="module")
def tiny(thimble, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stream3r")
    maker = thimble.path.parent.parent / "tests/make_tiny_checkpoint"
    subprocess.run([maker, folder, "--stream3r"], check=True)
    return folder


@pytest.fixture(scope="module")
def dinov2():
    return AutoModel.from_pretrained(DINOV2).eval()


def encoder_weights():
    stored = load_file(hf_hub_download(DINOV2, "model.safetensors"))
    for name in [name for name in stored if ".query." in name]:
        parts = [stored.pop(name.replace("query", part)) for part in ("query", "key", "value")]
        stored[name] = torch.cat(parts)
    for old, new in ORIGINAL_NAMES.items():
        stored = {name.replace(old, new): values for name, values in stored.items()}
    return {f"aggregator.patch_embed.{name}": values for name, values in stored.items()}


@pytest.fixture(scope="module")
def grafted(tiny, tmp_path_factory):
    """The trained encoder, before one layer and heads that only have the right shapes."""
    weights = encoder_weights()
    for name, values in load_file(tiny / "model.safetensors").items():
        later_block = any(
            f"{stack}.{n}." in name for stack in ("blocks", "trunk") for n in range(1, 5)
        )
        if "patch_embed" in name or later_block:
            continue
        shape = [WIDER.get(size, size) for size in values.shape]
        weights[name] = torch.full(shape, 0.001)
    folder = tmp_path_factory.mktemp("grafted")
    save_file(weights, folder / "model.safetensors")
    config = {"model_type": "stream3r", "intermediate_layer_idx": [0] * 4}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.fixture(scope="module")
def encode(thimble, grafted, tmp_path_factory):
    def run(weights, size):
        folder = tmp_path_factory.mktemp("encoded")
        for name in PHOTOGRAPHS:
            (folder / name).symlink_to(SAMPLES / name)
        model = grafted / f"{weights}.thm"
        if not model.exists():
            thimble("convert", grafted, "-o", model, "--weights", weights)
        thimble(
            "watch",
            model,
            folder,
            "-o",
            folder,
            "--size",
            size,
            "--compute",
            "features",
            "--arrays",
        )
        return [
            np.stack([np.load(path) for path in sorted(folder.glob(f"arrays/*-{name}.npy"))])
            for name in ("pixels", "features")
        ]

    return run


def features_error(reference, pixels, features):
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    with torch.no_grad():
        inputs = ((torch.from_numpy(pixels) / 255 - mean) / deviation).permute(0, 3, 1, 2)
        expected = reference(inputs).last_hidden_state[:, 1:].numpy().reshape(features.shape)
    cosines = (
        (features * expected).sum(-1)
        / np.linalg.norm(features, axis=-1)
        / np.linalg.norm(expected, axis=-1)
    )
    error = np.linalg.norm(features - expected) / np.linalg.norm(expected)
    print(f"relative error {error:.5f}, mean cosine {cosines.mean():.5f}")
    return error


@pytest.mark.parametrize(("weights", "most"), [("fp32", 0.002), ("int8", 0.06), ("int4", 0.27)])
def test_the_encoder_matches_transformers(encode, dinov2, weights, most):
    assert features_error(dinov2, *encode(weights, "518x518")) < most


def test_positions_are_resized_as_for_a_model_with_registers(encode, dinov2):
    settings = dinov2.config.to_dict() | {"num_register_tokens": 0}
    settings.pop("model_type")
    reference = Dinov2WithRegistersModel(Dinov2WithRegistersConfig(**settings)).eval()
    loaded = reference.load_state_dict(dinov2.state_dict(), strict=False)
    assert loaded.missing_keys == ["embeddings.register_tokens"]
    assert features_error(reference, *encode("fp32", "266x196")) < 0.002


def test_the_files_open_in_real_readers(thimble, tiny, tmp_path):
    thimble("convert", tiny, "-o", tmp_path / "tiny.thm")
    flags = ["-o", tmp_path, "--frames", 6, "--fps", 2, "--arrays", "--depth-scale", 100]
    thimble("watch", tmp_path / "tiny.thm", SAMPLES / "vtest.avi", *flags)

    def array(frame, name):
        return np.load(tmp_path / f"arrays/{frame:06}-{name}.npy")

    trajectory = read_tum_trajectory_file(tmp_path / "trajectory.txt")
    assert trajectory.check()[0]
    assert list(trajectory.timestamps) == [0, 0.5, 1, 1.5, 2, 2.5]
    for frame, world_from_camera in enumerate(trajectory.poses_se3):
        pose = array(frame, "pose")
        camera_from_world = np.eye(4)
        camera_from_world[:3] = np.column_stack(
            [Rotation.from_quat(pose[3:7]).as_matrix(), pose[:3]]
        )
        assert world_from_camera @ camera_from_world == pytest.approx(np.eye(4), abs=1e-5)

    vertices = PlyData.read(tmp_path / "cloud.ply")["vertex"]
    for fields, name in [("xyz", "points"), (("red", "green", "blue"), "pixels")]:
        expected = np.stack([array(frame, name)[::4, ::4] for frame in range(6)]).reshape(-1, 3)
        assert np.array_equal(np.column_stack([vertices[field] for field in fields]), expected)

    with Image.open(tmp_path / "depth/000005.png") as depth:
        assert depth.mode == "I;16"
        assert np.array(depth) / 100 == pytest.approx(array(5, "depth"), abs=0.01)
