"""Pictures, from whatever holds one. Neither NumPy nor Pillow is needed unless it is used."""

import os
from typing import Any, Protocol

from thimble import _native
from thimble._errors import Error, UsageError
from thimble._options import FilePath, word


class _Pixels(Protocol):
    """A NumPy array, or an image of Pillow's."""

    @property
    def __array_interface__(self) -> Any: ...


Picture = FilePath | bytes | _Pixels
"""A JPEG, PNG or WebP, by its name or its bytes; a Pillow image; or an array of uint8."""


def _from_pillow(image: Any) -> _native.Picture:
    from PIL import ImageOps

    # Pillow opens some files of 16 bits as I. Otherwise nothing says what white is in I, or in F.
    if image.mode == "F" or (image.mode == "I" and image.format not in ("PPM", "PNG")):
        raise UsageError(f"an image of mode {image.mode} has no set range; scale it into mode L")
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # Converting would clip it.
        image = image.convert("I").point(lambda level: level * (1 / 256))
    transparent = "transparency" in image.info or image.mode in ("RGBA", "RGBa", "LA", "PA")
    image = image.convert("RGBA" if transparent else "RGB")
    return _native.Picture(b"", image.tobytes(), image.width, image.height, len(image.mode))


def _from_array(array: Any) -> _native.Picture:
    shape = tuple(array.shape)
    if array.dtype != "uint8" or len(shape) < 2 or shape[2:] not in ((), (1,), (3,), (4,)):
        raise UsageError(
            "a picture must be an array of uint8 with the shape (height, width) or "
            f"(height, width, 1, 3 or 4), and this is {array.dtype} {shape}"
        )
    height, width, channels = (*shape, 1)[:3]
    return _native.Picture(b"", array.tobytes(), width, height, channels)


def copy_picture(picture: Picture) -> _native.Picture:
    """The caller may then change or close its own."""
    if isinstance(picture, str | os.PathLike):
        return _native.Picture(word(picture), b"", 0, 0, 0)
    if isinstance(picture, bytes):
        if not picture:
            raise Error("the picture is empty")
        return _native.Picture(b"", picture, 0, 0, 0)
    if hasattr(picture, "getbands"):
        return _from_pillow(picture)
    if hasattr(picture, "__array_interface__"):
        return _from_array(picture)
    raise TypeError(
        f"a picture is a path, bytes, a Pillow image or a NumPy array, not {type(picture).__name__}"
    )
