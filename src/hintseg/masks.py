"""Masks, held as COCO run lengths so that memory follows their outlines and not the image's area."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco

Box = tuple[float, float, float, float]
"""(left, top, right, bottom) in pixel edges: the whole image is (0, 0, width, height)."""
Mask = NDArray[np.bool_]


@dataclass(frozen=True, slots=True)
class Rle:
    """A binary mask at its image's size. `counts` is COCO's compressed string."""

    height: int
    width: int
    counts: str

    @classmethod
    def from_coco(cls, encoded: Any) -> "Rle":
        """From what pycocotools returns."""
        height, width = encoded["size"]
        return cls(int(height), int(width), encoded["counts"].decode("ascii"))

    @classmethod
    def from_runs(cls, runs: Sequence[int], height: int, width: int) -> "Rle":
        """From run lengths down the columns, zeros first."""
        return cls.from_coco(coco.frPyObjects({"size": [height, width], "counts": runs}, height, width))

    @classmethod
    def from_array(cls, mask: Mask) -> "Rle":
        """From a (height, width) array."""
        return cls.from_crop(mask, 0, 0, *mask.shape)

    @classmethod
    def from_crop(cls, crop: Mask, left: int, top: int, height: int, width: int) -> "Rle":
        """From a crop that lies wholly inside an image of this size, without making an array of that size."""
        padded = np.zeros((crop.shape[1], crop.shape[0] + 2), bool)
        padded[:, 1:-1] = crop.T
        columns, rows = np.divmod(np.flatnonzero(padded[:, 1:] != padded[:, :-1]), crop.shape[0] + 1)
        edges, repeats = np.unique((columns + left) * height + rows + top, return_counts=True)
        edges = edges[(repeats == 1) & (edges < height * width)]  # a run may go on into the next column
        return cls.from_runs(np.diff(edges, prepend=0, append=height * width).tolist(), height, width)

    def to_coco(self) -> Any:
        """As COCO's JSON holds it, and pycocotools takes it."""
        return {"size": [self.height, self.width], "counts": self.counts}

    def to_array(self) -> Mask:
        """As a (height, width) array."""
        runs = self.runs()
        return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(self.width, self.height).T

    def runs(self) -> NDArray[np.int64]:
        """The run lengths down the columns, zeros first."""
        codes = np.frombuffer(self.counts.encode("ascii"), np.uint8).astype(np.int64) - 48
        ends = np.flatnonzero(codes & 0x20 == 0)  # five bits a character, low bits first, and a bit for "more"
        starts = np.concatenate([[0], ends[:-1] + 1])
        shifts = 5 * (np.arange(len(codes)) - np.repeat(starts, ends - starts + 1))
        runs = np.add.reduceat((codes & 0x1F) << shifts, starts) - ((codes[ends] & 0x10) << shifts[ends] + 1)
        runs[1::2], runs[2::2] = runs[1::2].cumsum(), runs[2::2].cumsum()  # each is stored less the last but one
        return runs

    def at(self, positions: NDArray[np.floating]) -> Mask:
        """The mask at (..., 2) positions, given as (x, y) fractions of the image. The cost ignores the image's size."""
        columns = (positions[..., 0] * self.width).astype(np.int64).clip(0, self.width - 1)
        rows = (positions[..., 1] * self.height).astype(np.int64).clip(0, self.height - 1)
        return np.searchsorted(self.runs().cumsum(), columns * self.height + rows, side="right") % 2 == 1

    def resized(self, side: int) -> Mask:
        """As a (side, side) array stretched over the image."""
        return self.at(centres(side))

    @property
    def area(self) -> int:
        return int(coco.area(self.to_coco()))

    @property
    def box(self) -> Box:
        """The tight box; all zeros for an empty mask."""
        left, top, width, height = coco.toBbox(self.to_coco()).tolist()
        return left, top, left + width, top + height


@cache
def centres(side: int) -> NDArray[np.float64]:
    """The (side, side, 2) centres of a grid's cells, as (x, y) fractions. Shared: do not write to it."""
    steps = (np.arange(side) + 0.5) / side
    return np.stack(np.meshgrid(steps, steps), axis=-1)


def union(masks: Sequence[Rle], height: int, width: int) -> Rle:
    """The pixels in any of the masks."""
    if not masks:
        return Rle.from_runs([height * width], height, width)
    return Rle.from_coco(coco.merge([mask.to_coco() for mask in masks]))


def ious(first: Sequence[Rle], second: Sequence[Rle]) -> NDArray[np.float64]:
    """The (len(first), len(second)) table of intersections over unions."""
    table = coco.iou([mask.to_coco() for mask in first], [mask.to_coco() for mask in second], [0] * len(second))
    return np.asarray(table, np.float64).reshape(len(first), len(second))
