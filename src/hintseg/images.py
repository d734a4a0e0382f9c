"""The one image loader: every command sees a file upright, as 8-bit RGB, by the same conversion."""

import base64
import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from hintseg.errors import HintsegError

SUFFIXES = frozenset({".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".ppm", ".pgm"})
WHOLE_VIEW = 1024
"""The `at_least` that is enough for an encoder's view of a whole image."""
_DECODERS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM")


class ImageError(HintsegError):
    """One image cannot be used. Commands report it and go on with the rest."""


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    """The file as stored, not yet decoded. A labelme file stands for the image embedded in it."""
    try:
        embedded = path.suffix.lower() == ".json"
        source = io.BytesIO(base64.b64decode(json.loads(path.read_bytes())["imageData"])) if embedded else path
        with Image.open(source, formats=_DECODERS) as image:
            yield image
    except FileNotFoundError:
        raise ImageError(f"{path} is missing. If the images have moved, give their folder with --images.") from None
    except Image.DecompressionBombError as error:
        raise ImageError(f"{path} is too large: {error} Cut it into tiles.") from None
    except (OSError, ValueError, SyntaxError, KeyError, TypeError) as error:
        raise ImageError(f"{path} cannot be read as an image ({error}). Save it again as PNG or JPEG.") from None


def orientation(image: Image.Image) -> int:
    """The EXIF orientation, 1 to 8, from the header alone: a PNG's own `getexif` would decode it to look further."""
    return int(Image.Image.getexif(image).get(ExifTags.Base.Orientation) or 1)


def upright_size(path: Path) -> tuple[int, int]:
    """(width, height) as `load` will give it."""
    with opened(path) as image:
        width, height = image.size
        turned = image.format != "TIFF" and orientation(image) in (5, 6, 7, 8)  # Pillow turns a TIFF by itself
    return (height, width) if turned else (width, height)


def upright(image: Image.Image) -> Image.Image:
    """A decoded copy, turned as its header says, and without metadata that could turn it again."""
    copy = image.copy() if orientation(image) == 1 else ImageOps.exif_transpose(image)
    copy.info = {}
    return copy


def to_rgb(image: Image.Image) -> Image.Image:
    """Upright 8-bit RGB. Alpha is dropped; 16-bit and float grey are stretched from their least to their most."""
    image = upright(image)
    if image.mode.startswith(("I", "F")):
        values = np.nan_to_num(np.asarray(image, np.float32))
        values = (values - values.min()) * (255 / (float(np.ptp(values)) or 1))
        image = Image.fromarray(values.round().astype(np.uint8))
    if image.mode == "P":
        image = image.convert("RGBA")
    return image if image.mode == "RGB" else image.convert("RGB")


def load(path: Path, at_least: int | None = None) -> Image.Image:
    """The image in `path`. With `at_least`, a large JPEG may be decoded at a smaller size with sides that long."""
    with opened(path) as image:
        if at_least:
            image.draft(None, (at_least, at_least))
        return to_rgb(image)


def walk(folder: Path) -> list[Path]:
    """The files under a folder, sorted, without hidden ones and without any run folder inside it."""
    found = []
    for parent, folders, names in os.walk(folder):
        is_run = "run.json" in names and "dataset.json" in names and Path(parent) != folder
        folders[:] = [] if is_run else [name for name in folders if not name.startswith((".", "__MACOSX"))]
        found += [] if is_run else [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(found)


def find(folder: Path) -> list[Path]:
    """The images among the files that `walk` gives."""
    return [path for path in walk(folder) if path.suffix.lower() in SUFFIXES]
