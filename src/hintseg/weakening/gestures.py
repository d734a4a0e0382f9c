"""The clicks and strokes that a person might make on a mask."""

import math

import numpy as np
from scipy import ndimage
from skimage.graph import MCP_Geometric

from hintseg.formats.geometry import cut
from hintseg.hints import Point
from hintseg.masks import Rle

_SPECK = 0.002  # as a share of the largest piece
_CELLS_ACROSS = 100
_INTERIOR = 0.4  # a stroke ends at least this deep inside, as a share of the greatest depth


def regions(mask: Rle) -> list[Rle]:
    """The mask's pieces, without the specks that nobody would mark. Pixels that touch at a corner are connected."""
    crop, left, top = cut(mask)
    numbered, _ = ndimage.label(crop, np.ones((3, 3)))
    pieces = [
        Rle.from_crop(numbered[rows, columns] == n, left + columns.start, top + rows.start, mask.height, mask.width)
        for n, (rows, columns) in enumerate(ndimage.find_objects(numbered), 1)
    ]
    least = _SPECK * max(piece.area for piece in pieces)
    return [piece for piece in pieces if piece.area >= least]


def click(mask: Rle, random: np.random.Generator) -> Point:
    """The centre of one of the mask's pixels, each as likely as another."""
    runs = mask.runs()
    drawn, covered = random.integers(mask.area), runs[1::2].cumsum()
    run = np.searchsorted(covered, drawn, side="right")
    column, row = divmod(int(drawn + runs[::2][: run + 1].sum()), mask.height)
    return column + 0.5, row + 0.5


def stroke(mask: Rle, random: np.random.Generator) -> tuple[Point, ...]:
    """A line that keeps to the middle of the mask, from a random place well inside it to the farthest such place."""
    crop, left, top = cut(mask)
    # A large mask is walked in cells that lie wholly inside it. Their side is odd, so they have a middle pixel.
    for side in range(math.isqrt(mask.area) // _CELLS_ACROSS | 1, 0, -2):
        rows, columns = crop.shape[0] // side, crop.shape[1] // side
        cells = crop[: rows * side, : columns * side].reshape(rows, side, columns, side).all(axis=(1, 3))
        if cells.any():
            break
    depth = ndimage.distance_transform_edt(np.pad(cells, 1))[1:-1, 1:-1]
    interior = depth >= _INTERIOR * depth.max()
    walker = MCP_Geometric(np.where(cells, 1 / depth.clip(min=1), np.inf))
    costs, _ = walker.find_costs([random.choice(np.argwhere(interior))])
    end = np.unravel_index(np.where(interior & np.isfinite(costs), costs, -1).argmax(), costs.shape)
    path = np.array(walker.traceback(end))
    corners = np.concatenate([path[:1], path[1:-1][np.diff(path, 2, axis=0).any(axis=1)], path[-1:]])
    return tuple((left + (column + 0.5) * side, top + (row + 0.5) * side) for row, column in corners.tolist())
