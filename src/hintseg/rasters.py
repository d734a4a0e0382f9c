"""Between the small maps that networks give and masks at an image's full size."""

import math

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from hintseg.masks import Box, Rle

WHOLE: Box = (0, 0, 1, 1)


def resize(maps: Tensor, size: int | tuple[int, int]) -> Tensor:
    """Stretch (..., height, width) maps to a side, or to (height, width)."""
    resized = F.interpolate(maps.reshape(1, -1, *maps.shape[-2:]), size, mode="bilinear")
    return resized.view(*maps.shape[:-2], *resized.shape[-2:])


def bounds(mask: Tensor, margin: int = 0) -> Box | None:
    """The tight box of a (height, width) mask in fractions, grown by `margin` cells; None if the mask is empty."""
    rows, columns = mask.any(1).nonzero(), mask.any(0).nonzero()
    if not len(rows):
        return None
    height, width = mask.shape
    return (
        max(int(columns[0]) - margin, 0) / width,
        max(int(rows[0]) - margin, 0) / height,
        min(int(columns[-1]) + 1 + margin, width) / width,
        min(int(rows[-1]) + 1 + margin, height) / height,
    )


def to_rle(logits: Tensor, width: int, height: int, window: Box = WHOLE) -> Rle:
    """The full-size mask where logits, stretched over `window` (fractions of the image), are zero or more.

    Only the part that holds the object is enlarged, so the cost follows the object's size and not the image's.
    """
    found = bounds(logits >= 0, margin=1)
    if found is None:
        return Rle.from_runs([width * height], height, width)
    origin = np.tile(np.multiply(window[:2], (width, height)), 2)
    extent = np.tile(np.subtract(window[2:], window[:2]) * (width, height), 2)
    edges = origin + extent * found
    left, top = (math.floor(edge + 1e-6) for edge in edges[:2])
    right, bottom = max(math.ceil(edges[2] - 1e-6), left + 1), max(math.ceil(edges[3] - 1e-6), top + 1)
    cells = (((left, top, right, bottom) - origin) / extent).clip(0, 1) * np.tile(logits.shape[::-1], 2)
    source = Image.fromarray(logits.to("cpu", torch.float32).contiguous().numpy())
    crop = source.resize((right - left, bottom - top), Image.Resampling.BILINEAR, tuple(cells))
    return Rle.from_crop(np.asarray(crop) >= 0, left, top, height, width)
