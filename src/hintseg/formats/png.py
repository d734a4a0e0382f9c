"""Folders of masks, each named like its image."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hintseg import files, images
from hintseg.formats import geometry, runlengths
from hintseg.formats.exporting import Entry, Export
from hintseg.formats.sheets import IGNORE, Shape
from hintseg.masks import Rle, union

NAME = "masks"
VOID = 255
_PALETTE = [0, 0, 0, *(64 + number * step % 192 for number in range(1, 256) for step in (151, 67, 29))]


def values(path: Path) -> NDArray[np.integer]:
    """The (height, width) values of a label image: its palette indices or grey levels. A JPEG gives 0 or 255."""
    with images.opened(path) as image:
        upright = images.upright(image)
        found = np.asarray(
            upright if image.mode.startswith(("P", "I")) and image.mode != "PA" else upright.convert("L")
        )
        return (found > 127) * np.uint8(255) if image.format == "JPEG" else found


def shapes(found: NDArray[np.integer]) -> Iterator[Shape]:
    """One object for a black and white mask. Otherwise one for each number, and 255 among a few is to be ignored."""
    levels = np.flatnonzero(np.bincount(found.ravel().clip(0, 65535)))
    is_8_bit = found.dtype == np.uint8
    counted = 1 in levels and levels[levels != VOID].max() < 128
    if is_8_bit and levels.max() > 127 and not counted and not _is_numbering(levels):
        found, levels = found >> 7, np.array([1])
    for level in levels[levels > 0]:
        paint = partial(runlengths.from_coco, Rle.from_array(found == level).to_coco())
        yield Shape("mask", IGNORE if is_8_bit and level == VOID else "", paint=paint)


def _is_numbering(levels: NDArray[np.integer]) -> bool:
    """Whether the values count up from 1 with few gaps, and stop short of white."""
    return bool(levels.max() < VOID and len(levels) > 0.9 * levels.max())


def write(export: Export, out: Path) -> int:
    """Binary: 0 or 255. Instance: each object's number, explained in `objects.json`."""
    files.claim(out, folder=True)
    names, objects = export.output_names(".png"), {}
    for entry in export.entries:
        name, sample = names[entry.sample.name], entry.sample
        if export.task == "binary":
            mask = union([mask for _, mask in entry.labels], sample.height, sample.width)
            files.write_png(out / name, Image.fromarray(np.ascontiguousarray(mask.to_array()) * np.uint8(255)))
        else:
            files.write_png(out / name, _numbered(entry))
        objects[name] = [
            {"value": value, "class": label.category, "score": float(label.confidence)}
            for value, (label, _) in enumerate(entry.labels, 1)
        ]
    if export.task == "instance":
        files.write(out / "objects.json", json.dumps({"info": files.SIGNATURE, "objects": objects}))
    return len(objects)


def _numbered(entry: Entry) -> Image.Image:
    """Objects count from 1. Where they overlap the smaller is on top, so that no object is buried by a larger."""
    few = len(entry.labels) < VOID
    canvas = np.zeros((entry.sample.height, entry.sample.width), np.uint8 if few else np.uint16)
    for value, (_, mask) in sorted(enumerate(entry.labels, 1), key=lambda item: -item[1][1].area):
        crop, left, top = geometry.cut(mask)
        canvas[top : top + crop.shape[0], left : left + crop.shape[1]][crop] = value
    image = Image.fromarray(canvas)
    if few:
        image.putpalette(_PALETTE)
    return image
