"""Other tools' run-length codes. Each is checked before it is expanded, or handed to pycocotools' C code."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from hintseg.masks import Mask, Rle

_COMPRESSED = re.compile(r"(?:[P-o]{0,6}[0-O])+")


def _checked(runs: Sequence[int], pixels: int) -> Sequence[int]:
    if not runs or min(runs) < 0 or sum(runs) != pixels:
        raise ValueError("its run lengths do not add up to its size")
    return runs


def from_coco(segmentation: dict[str, Any], width: int, height: int) -> Rle:
    """A COCO mask, whose `counts` are a list or a compressed string."""
    counts, size = segmentation["counts"], list(segmentation.get("size", (height, width)))
    if size != [height, width]:
        raise ValueError(f"its size is {size}, and its image's is {[height, width]}")
    if isinstance(counts, str):
        if not _COMPRESSED.fullmatch(counts):
            raise ValueError("its run lengths are damaged")
        counts = Rle(height, width, counts).runs().tolist()
    return Rle.from_runs(_checked([int(run) for run in counts], width * height), height, width)


def from_cvat(text: str, columns: int, rows: int) -> Mask:
    """A crop from runs that go row by row, zeros first."""
    runs = _checked([int(run) for run in text.split(",")], columns * rows)
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(rows, columns)


def to_cvat(crop: Mask) -> str:
    changes = np.flatnonzero(np.diff(crop.ravel(), prepend=False))
    return ", ".join(map(str, np.diff(changes, prepend=0, append=crop.size).tolist()))


def from_brush(data: Sequence[int], width: int, height: int) -> Mask:
    """A Label Studio brush: a stream of bits that unpacks to RGBA. Pixels over half opaque are in the mask."""
    bits, position = f"{int.from_bytes(bytes(list(data))):0{8 * len(data)}b}", 0

    def take(count: int) -> int:
        nonlocal position
        position += count
        if position > len(bits):
            raise ValueError("its brush data is cut short")
        return int(bits[position - count : position], 2)

    total, word = take(32), take(5) + 1
    fields = [take(4) + 1 for _ in range(4)]
    if total != width * height * 4:
        raise ValueError(f"it was not painted on a {width} x {height} image")
    opaque, lengths, done = [], [], 0
    while done < total:
        repeats = take(1)
        length = take(fields[take(2)]) + 1
        opaque += [take(word) > 127 for _ in range(1 if repeats else length)]
        lengths += [length] if repeats else [1] * length
        done += length
    alphas_so_far = np.minimum(np.cumsum(lengths), total) // 4
    return np.repeat(opaque, np.diff(alphas_so_far, prepend=0)).reshape(height, width)
