"""Geometry on the square maps that labelling works on. Points and boxes are fractions of the map."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from hintseg.hints import Point
from hintseg.masks import Box, centres


def values_at(maps: Tensor, points: tuple[Point, ...]) -> Tensor:
    """(..., len(points)) values of (..., side, side) maps."""
    side = maps.shape[-1]
    columns, rows = (torch.tensor(points).view(-1, 2) * side).long().clamp(0, side - 1).T
    return maps[..., rows, columns]


def distances(points: tuple[Point, ...], side: int) -> Tensor:
    """From each cell to the nearest of the points."""
    cells = torch.from_numpy(centres(side)).float().view(-1, 2)
    return torch.cdist(cells, torch.tensor(points).float()).amin(1).view(side, side)


def within(box: Box, side: int, margin: float = 0) -> Tensor:
    """The cells whose centres lie in the box, grown by `margin`."""
    cells = centres(side)
    return torch.from_numpy(((cells >= np.subtract(box[:2], margin)) & (cells <= np.add(box[2:], margin))).all(-1))


def pieces(mask: Tensor) -> Tensor:
    """The connected regions, numbered from 1."""
    return torch.from_numpy(ndimage.label(mask.numpy())[0])


def depth(mask: Tensor) -> Tensor:
    """From each cell of the mask to its edge or the map's, in fractions."""
    return torch.from_numpy(ndimage.distance_transform_edt(np.pad(mask.numpy(), 1))[1:-1, 1:-1]).float() / len(mask)


def gap(mask: Tensor) -> Tensor:
    """From each cell to a mask that is not empty, in fractions."""
    return torch.from_numpy(ndimage.distance_transform_edt(~mask.numpy())).float() / len(mask)


def deepest(mask: Tensor) -> Point:
    """The point of a mask that is farthest from its edge."""
    row, column = divmod(int(depth(mask).argmax()), len(mask))
    return (column + 0.5) / len(mask), (row + 0.5) / len(mask)


def soft_iou(masks: Tensor, belief: Tensor) -> Tensor:
    """Of each of (..., side, side) masks with a map of probabilities."""
    shared = (masks * belief).sum((-2, -1))
    return shared / (masks.sum((-2, -1)) + belief.sum() - shared + 1e-6)


def box_iou(first: Box, second: Box) -> float:
    def area(left: float, top: float, right: float, bottom: float) -> float:
        return max(right - left, 0) * max(bottom - top, 0)

    shared = area(*map(max, first[:2], second[:2]), *map(min, first[2:], second[2:]))
    return shared / (area(*first) + area(*second) - shared + 1e-12)


def among_alike(values: Tensor, cosines: Tensor) -> Tensor:
    """Each row of (cells, n) values as the mean over the cells that look like its own."""
    return (cosines / 0.1).softmax(1) @ values
