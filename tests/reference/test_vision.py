"""SmolVLM against transformers. Pictures are resized by its Pillow backend, as Thimble does."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from measures import mean_kl
from PIL import Image
from transformers import AutoConfig, AutoImageProcessor, AutoModelForImageTextToText, AutoProcessor

PHOTOGRAPHS = Path("/usr/share/doc/opencv-doc/examples/data")
QUESTION = "Describe this image."
ANSWER = " The picture shows a man in a striped shirt, who kicks a ball across the grass."
TOLERANCE = 0.0005

FAMILIES = {"smolvlm": "SmolVLM", "idefics3": "Idefics3"}


class Pair:
    """One checkpoint, in transformers and as a converted model."""

    def __init__(self, thimble, folder, model):
        self.thimble, self.model = thimble, model
        self.processor = AutoProcessor.from_pretrained(folder)
        self.processor.image_processor = AutoImageProcessor.from_pretrained(folder, backend="pil")
        self.reference = AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)
        self.answer = self.processor.tokenizer(ANSWER, add_special_tokens=False).input_ids

    def prompt(self, files, tiles=True):
        content = [*({"type": "image"} for _ in files), {"type": "text", "text": QUESTION}]
        text = self.processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True
        )
        images = [Image.open(file).convert("RGB") for file in files]
        return self.processor(
            text=text, images=images, do_image_splitting=tiles, return_tensors="pt"
        )

    @torch.no_grad()
    def expected(self, files, tiles=True):
        """The logits that predict each token of the answer."""
        prompt = self.prompt(files, tiles)
        ids = torch.cat([prompt.input_ids, torch.tensor([self.answer[:-1]])], dim=1)
        output = self.reference(
            input_ids=ids, pixel_values=prompt.pixel_values, logits_to_keep=len(self.answer)
        )
        return output.logits[0]

    def logits(self, files, folder, tiles=True):
        ids, dump = folder / "ids.txt", folder / "logits.bin"
        ids.write_text(" ".join(map(str, self.answer)))
        self.thimble("eval", self.model, *picture_flags(files, tiles), "--ids", ids, "--dump", dump)
        return torch.from_numpy(np.fromfile(dump, "<f4").reshape(len(self.answer), -1))


def picture_flags(files, tiles=True):
    images = [word for file in files for word in ("--image", file)]
    return [*images, *([] if tiles else ["--no-tiles"]), "-p", QUESTION, "--cache-type", "fp16"]


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def write_tiny_checkpoint(folder, family, vision_checkpoint, tile_pixels=32):
    """The real tokenizer and its grid of 4 by 4, around random weights and 8 by 8 patches."""
    config = AutoConfig.for_model(
        family,
        image_token_id=json.loads((vision_checkpoint / "config.json").read_text())[
            "image_token_id"
        ],
        scale_factor=2,
        text_config={
            "model_type": "llama",
            "vocab_size": 49280,
            "num_hidden_layers": 2,
            "hidden_size": 64,
            "intermediate_size": 96,
            "num_attention_heads": 2,
            "pad_token_id": 2,
        },
        vision_config={
            "num_hidden_layers": 2,
            "hidden_size": 40,
            "intermediate_size": 72,
            "num_attention_heads": 2,
            "image_size": tile_pixels,
            "patch_size": 4,
        },
    )
    torch.manual_seed(1)
    model = AutoModelForImageTextToText.from_config(config)
    for name, weight in model.named_parameters():
        if name.endswith("bias"):
            weight.data.normal_(0.1, 0.2)
        elif "norm" in name:
            weight.data.uniform_(0.5, 1.5)
        else:
            weight.data.normal_(0, 0.18)
    model.save_pretrained(folder)
    for pattern in ("tokenizer*.json", "*processor_config.json", "chat_template.*"):
        for file in vision_checkpoint.glob(pattern):
            shutil.copyfile(file, folder / file.name)
    processor_class = f"{FAMILIES[family]}Processor"
    edit_json(folder / "tokenizer_config.json", processor_class=processor_class)
    edit_json(folder / "processor_config.json", processor_class=processor_class, image_seq_len=16)
    edit_json(
        folder / "preprocessor_config.json",
        processor_class=processor_class,
        image_processor_type=f"{FAMILIES[family]}ImageProcessor",
        image_mean=[0.5, 0.4, 0.6],
        image_std=[0.25, 0.5, 0.4],
        size={"longest_edge": 4 * tile_pixels},
        max_image_size={"longest_edge": tile_pixels},
    )


@pytest.fixture(scope="module", params=FAMILIES)
def tiny(request, thimble, vision_checkpoint, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    write_tiny_checkpoint(folder, request.param, vision_checkpoint)
    thimble("convert", folder, "-o", folder / "model.thm", "--weights", "fp32")
    return Pair(thimble, folder, folder / "model.thm")


def stretched(folder, name, size):
    """A photograph as a PNG, so that both sides start from the same pixels."""
    path = folder / f"{name}-{size[0]}x{size[1]}.png"
    Image.open(PHOTOGRAPHS / name).resize(size).save(path)
    return path


@pytest.mark.parametrize("tiles", [True, False], ids=["tiled", "whole"])
@pytest.mark.parametrize(
    "sizes", [[(641, 479)], [(300, 900)], [(97, 1)], [(50, 40), (300, 900), (97, 1)]], ids=str
)
def test_tiles_and_markers(thimble, tiny, tmp_path, sizes, tiles):
    files = [stretched(tmp_path, "fruits.jpg", size) for size in sizes]
    reply = thimble.json("run", tiny.model, *picture_flags(files, tiles), "-n", 1)
    assert reply["prompt_tokens"] == tiny.prompt(files, tiles).input_ids.shape[1]
    assert mean_kl(tiny.expected(files, tiles), tiny.logits(files, tmp_path, tiles)) < TOLERANCE


def test_a_tile_that_is_not_whole_patches(thimble, vision_checkpoint, tmp_path):
    """As in the 2.2B model, whose 27 patches of 14 leave out 6 of its 384 pixels."""
    write_tiny_checkpoint(tmp_path, "smolvlm", vision_checkpoint, tile_pixels=35)
    thimble("convert", tmp_path, "-o", tmp_path / "model.thm", "--weights", "fp32")
    pair = Pair(thimble, tmp_path, tmp_path / "model.thm")
    files = [stretched(tmp_path, "fruits.jpg", (641, 479))]
    for tiles in [True, False]:
        assert mean_kl(pair.expected(files, tiles), pair.logits(files, tmp_path, tiles)) < TOLERANCE


def test_the_order_of_pictures_matters(tiny, tmp_path):
    files = [stretched(tmp_path, name, (64, 64)) for name in ("fruits.jpg", "building.jpg")]
    logits = tiny.logits(files, tmp_path)
    assert mean_kl(tiny.expected(files), logits) < TOLERANCE
    assert mean_kl(tiny.expected(files[::-1]), logits) > 20 * TOLERANCE


@pytest.fixture(scope="module")
def real(thimble, vision_checkpoint, convert_vision_model):
    return Pair(thimble, vision_checkpoint, convert_vision_model("fp32"))


def test_fp32_matches_on_a_photograph(real, tmp_path):
    files = [PHOTOGRAPHS / "messi5.jpg"]
    assert mean_kl(real.expected(files, False), real.logits(files, tmp_path, False)) < TOLERANCE


def test_fp32_matches_on_a_tiled_photograph(real, tmp_path):
    # A strip makes 4 tiles where the whole photograph would make 12.
    files = [tmp_path / "strip.png"]
    Image.open(PHOTOGRAPHS / "messi5.jpg").crop((0, 50, 548, 180)).save(files[0])
    assert mean_kl(real.expected(files), real.logits(files, tmp_path)) < TOLERANCE


def test_the_default_encoder_adds_little_to_captions(thimble, real, convert_vision_model):
    model = convert_vision_model("fp32-e8", "--encoder-weights", "int8")
    for name in ("messi5.jpg", "building.jpg"):
        flags = [*picture_flags([PHOTOGRAPHS / name], tiles=False), "-n", 48]
        assert 0 < thimble.json("eval", model, *flags, "--against", real.model)["kl"] < 0.005
