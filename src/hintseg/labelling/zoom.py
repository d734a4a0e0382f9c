"""Crops in which SAM sees an object large. Those of small objects lie on a fixed grid, so that neighbours share one."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from hintseg.hints import Point, Task
from hintseg.masks import Box, centres

FILL = 0.6
"""The most of a crop's side that its object may take."""
SMALL: dict[Task, float] = {"binary": 0.15, "instance": 0.3}
"""Under this share of the longer side, a crop is worth its pass at 512 px. Instances have neighbours to part from."""
LEAST_PIXELS = 96
MARGIN = 0.2


@dataclass(frozen=True)
class Window:
    """A box in fractions of the image."""

    box: Box

    def point(self, point: Point) -> Point:
        left, top, right, bottom = self.box
        return (point[0] - left) / (right - left), (point[1] - top) / (bottom - top)

    def crop(self, values: Tensor) -> Tensor:
        """A (side, side) map of the image, as a map of the window."""
        origin, end = torch.tensor(self.box).view(2, 2)
        positions = (origin + torch.from_numpy(centres(len(values))).float() * (end - origin)) * 2 - 1
        return F.grid_sample(values[None, None], positions[None], padding_mode="border", align_corners=False)[0, 0]


def around(box: Box) -> Window:
    """The box with a margin, within the image. A thin box gets more room across, to show what lies beside it."""
    low, high = np.reshape(box, (2, 2))
    margin = MARGIN * np.maximum(high - low, (high - low).max() / 2)
    left, top, right, bottom = np.clip([*(low - margin), *(high + margin)], 0, 1).tolist()
    return Window((left, top, right, bottom))


def window_for(box: Box, width: int, height: int, small: float) -> Window | None:
    """The smallest square of the grid that holds the box with room around it.

    None if the box takes more than the share `small` of the image's longer side.
    """
    longest = max(width, height)
    side = max((box[2] - box[0]) * width, (box[3] - box[1]) * height)
    halvings = math.floor(math.log2(longest / max(side / FILL, LEAST_PIXELS)))
    if halvings < 1 or side > small * longest:
        return None
    edges = []
    for low, high, pixels in (box[0], box[2], width), (box[1], box[3], height):
        extent = min(longest / 2**halvings / pixels, 1)
        start = min(max(round(((low + high) / 2 - extent / 2) / (extent / 4)) * extent / 4, 0), 1 - extent)
        edges.append((start, min(start + extent, 1)))
    (left, right), (top, bottom) = edges
    return Window((left, top, right, bottom))
