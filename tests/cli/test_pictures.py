"""Pictures are read as a viewer shows them. Pillow is the viewer."""

import io
import itertools
import random
import re
import struct
import zlib

import pytest
from PIL import Image, ImageChops, ImageOps
from scenes import scene

ORIENTATION = 0x0112


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def chunk(name, data=b""):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def png(width, height, depth, colour_type, rows, interlaced=False):
    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, interlaced)
    pixels = zlib.compress(b"".join(b"\0" + row for row in rows))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND")


def noise(mode, size=(13, 9)):
    return Image.frombytes(mode, size, random.Random(mode).randbytes(size[0] * size[1] * 4))


def interlaced_png(mode):
    image = noise(mode)
    passes = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2)]
    rows = [
        b"".join(bytes(image.getpixel((x, y))) for x in range(left, image.width, across))
        for left, top, across, down in [*passes, (0, 1, 1, 2)]
        for y in range(top, image.height, down)
    ]
    return png(*image.size, 8, 6 if mode == "RGBA" else 2, rows, interlaced=True)


def exif(orientation):
    tags = Image.Exif()
    tags[ORIENTATION] = orientation
    return tags.tobytes()


def riff(name, data):
    return name + struct.pack("<I", len(data)) + data + bytes(len(data) % 2)


def webp(*chunks):
    return riff(b"RIFF", b"WEBP" + b"".join(chunks))


def three_bytes(*numbers):
    return b"".join(number.to_bytes(3, "little") for number in numbers)


def animation(canvas, corner, frame):
    """Of one frame, which may be smaller than the canvas."""
    head = three_bytes(corner[0] // 2, corner[1] // 2, frame.width - 1, frame.height - 1, 100)
    return webp(
        riff(b"VP8X", b"\x12\0\0\0" + three_bytes(canvas[0] - 1, canvas[1] - 1)),
        riff(b"ANIM", bytes(6)),
        riff(b"ANMF", head + b"\0" + saved(frame, "WEBP", lossless=True)[12:]),
    )


def webp_of_many_tables(side=256):
    """Each block of 4 by 4 pixels has Huffman codes of its own, which take it 20 bits."""

    def bits(value, count):
        return f"{value:0{count}b}"[::-1]

    one_symbol, blocks = "1000", (side // 4) ** 2
    # Code lengths come in an order in which 8 is the twelfth. Here all 256 of them are 8.
    all_bytes = (
        "0" + bits(12 - 4, 4) + bits(0, 3) * 11 + bits(1, 3) + "1" + bits(3, 3) + bits(254, 8)
    )
    stream = bits(side - 1, 14) * 2 + "0000" + "001" + bits(0, 3)
    stream += "0" + all_bytes * 2 + one_symbol * 3
    stream += "".join(f"{block % 256:08b}{block // 256:08b}" for block in range(blocks))
    stream += one_symbol * 5 * blocks
    return webp(riff(b"VP8L", b"/" + int(stream[::-1], 2).to_bytes(len(stream) // 8 + 9, "little")))


def as_viewed(data):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")


PALETTE = noise("RGB").quantize(16)
FILES = {
    "1-bit PNG": saved(noise("1"), "PNG"),
    "grey PNG": saved(noise("L"), "PNG"),
    "grey PNG with alpha": saved(noise("LA"), "PNG"),
    "palette PNG": saved(PALETTE, "PNG"),
    "palette PNG with alpha": saved(PALETTE, "PNG", transparency=bytes(range(0, 256, 16))),
    "PNG with a clear colour": saved(scene(1), "PNG", transparency=scene(1).getpixel((0, 0))),
    "PNG with alpha": saved(noise("RGBA"), "PNG"),
    "16-bit PNG with alpha": png(2, 1, 16, 6, [bytes(range(10, 250, 15))]),
    "interlaced PNG": interlaced_png("RGB"),
    "interlaced PNG with alpha": interlaced_png("RGBA"),
    "grey JPEG": saved(scene(1).convert("L"), "JPEG"),
    "JPEG": saved(scene(1, (41, 23)), "JPEG"),
    "progressive JPEG": saved(scene(1), "JPEG", progressive=True),
    "large progressive JPEG": saved(scene(1, (500, 333)), "JPEG", progressive=True),
    "CMYK JPEG": saved(noise("CMYK"), "JPEG"),
    "lossy WebP": saved(scene(1, (41, 23)), "WEBP"),
    "lossy WebP with alpha": saved(noise("RGBA"), "WEBP"),
    "lossless WebP": saved(scene(1, (500, 333)), "WEBP", lossless=True),
    "lossless WebP with alpha": saved(noise("RGBA"), "WEBP", lossless=True),
    "animated WebP": saved(noise("RGBA"), "WEBP", save_all=True, append_images=[noise("L")]),
    "WebP whose frame is a part": animation((30, 20), (4, 6), noise("RGB")),
    "WebP turned": saved(noise("RGB"), "WEBP", exif=exif(6)),
    "WebP turned, as in a JPEG": saved(noise("RGBA"), "WEBP", exif=b"Exif\0\0" + exif(7)),
    "WebP with few tables": webp_of_many_tables(16),
    **{
        f"{kind} turned {turn}": saved(noise("RGB"), kind, exif=exif(turn))
        for kind in ("JPEG", "PNG")
        for turn in range(1, 10)
    },
}


@pytest.fixture(scope="module")
def read_back(watch, tmp_path_factory):
    """Nothing is evicted from a stream of three, so its pictures are drawn as they were read."""

    def run(files):
        folder, seen = tmp_path_factory.mktemp("files"), tmp_path_factory.mktemp("seen")
        for number, data in enumerate(files):
            (folder / f"{number}.png").write_bytes(data)  # The JPEGs too: names do not count.
        watch(folder, "--every-patch", "--show-evicted", seen)
        return [Image.open(path).copy() for path in sorted(seen.iterdir())]

    return run


@pytest.fixture(scope="module")
def as_read(read_back):
    files = list(FILES.values())
    threes = [read_back(files[first : first + 3]) for first in range(0, len(files), 3)]
    return dict(zip(FILES, itertools.chain(*threes), strict=True))


@pytest.mark.parametrize("name", FILES)
def test_a_picture_is_read_as_pillow_shows_it(as_read, name):
    ours, theirs = as_read[name], as_viewed(FILES[name])
    assert ours.size == theirs.size
    assert max(ImageChops.difference(ours, theirs).tobytes()) <= 1


def test_deep_grey_and_odd_exif(read_back):
    plain = saved(noise("RGB"), "PNG")
    little_endian = b"II*\0" + struct.pack("<IHHHIHHI", 8, 1, ORIENTATION, 3, 1, 6, 0, 0)
    deep, late, damaged = read_back(
        [
            png(3, 1, 16, 0, [struct.pack(">3H", 0, 100 * 257, 65535)]),
            plain[:-12] + chunk(b"eXIf", little_endian) + plain[-12:],
            saved(scene(1), "JPEG", exif=b"Exif\0\0MM\0*\xff\xff\xff\xf0" + bytes(20)),
        ]
    )
    assert deep.tobytes() == bytes([0] * 3 + [100] * 3 + [255] * 3)
    assert late.tobytes() == noise("RGB").transpose(Image.Transpose.ROTATE_270).tobytes()
    assert damaged.size == scene(1).size


def test_a_picture_that_is_cut_and_filled_with_zeros_is_skipped(watch, tmp_path):
    kinds = [
        ("JPEG", {"quality": 95}),
        ("JPEG", {"quality": 95, "optimize": True}),
        ("JPEG", {"progressive": True}),
        ("WEBP", {}),
        ("WEBP", {"lossless": True}),
        ("PNG", {}),
    ]
    whole, cut = [], []
    for kind, options in kinds:
        data = saved(noise("RGB", (96, 96)), kind, **options)
        flat = saved(Image.new("RGB", (640, 640), "grey"), kind, **options)  # Its codes are zeros.
        whole += [data, data + bytes(999), flat, flat + bytes(999)]
        filled = data[: len(data) * 7 // 10].ljust(len(data), b"\0")
        cut += [filled, filled + bytes(99999)]
        if kind == "JPEG":
            whole.append(data[:-2] + bytes(99) + data[-2:])
            cut.append(filled + bytes(99999) + data[-2:])
    for index, data in enumerate(whole + cut):
        (tmp_path / f"{index}.jpg").write_bytes(data)
    skipped = re.findall(r"Skipped a frame: cannot read .*/(\d+).jpg", watch(tmp_path).stderr)
    assert [int(name) - len(whole) for name in skipped] == list(range(len(cut)))


def jpeg_that_claims(width, height):
    data = FILES["JPEG"]
    size = data.index(b"\xff\xc0") + 5
    return data[:size] + struct.pack(">HH", height, width) + data[size + 4 :]


BAD_FILES = {
    "claims 60000 x 60000": png(60000, 60000, 8, 2, [b""]),
    "claims 60000 x 59999": jpeg_that_claims(60000, 59999),
    "claims 16385 x 1": png(16385, 1, 8, 0, [bytes(16385)]),
    "claims 9000 x 9000": jpeg_that_claims(9000, 9000),
    "JPEG is cut short": FILES["progressive JPEG"][:-40],
    "PNG is cut short": FILES["grey PNG"][:-40],
    "JPEG is damaged": FILES["JPEG"][:-100] + b"\xff\xd9",
    "PNG is damaged": png(4, 4, 8, 0, [bytes(4)]),
    "format is GIF": saved(scene(1), "GIF"),
    "format is BMP": saved(scene(1), "BMP"),
    "format is TIFF": saved(scene(1), "TIFF"),
    "claims 16383 x 16383": animation((16383, 16383), (0, 0), noise("RGB")),
    "WebP is cut short": FILES["lossy WebP"][:-2],
    "WebP is damaged": webp(riff(b"VP8L", FILES["lossless WebP"][20:99])),
    "outside its canvas": animation((13, 9), (2, 0), noise("RGB")),
    "has no frame": FILES["animated WebP"].replace(b"ANMF", b"NONE"),
    "too many Huffman tables": webp_of_many_tables(),
    "format is HEIC": b"\0\0\0\x18ftypheic",
    "not JPEG, PNG or WebP": b"<html>",
    "empty": b"",
}


@pytest.mark.parametrize("fault", BAD_FILES)
def test_a_bad_picture_is_refused_by_name(thimble, vision_model, tmp_path, fault):
    path = tmp_path / "bad.jpg"
    path.write_bytes(BAD_FILES[fault])
    error = thimble.error("run", vision_model, "--image", path, "-p", "Hi", status=1)
    assert error.startswith(f"thimble: cannot read {path}: ")
    assert fault in error.removeprefix(f"thimble: cannot read {path}")
