"""Random changes of geometry and colour."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageEnhance, ImageFilter
from torch import Tensor

from hintseg.masks import Box, centres

MEAN_COLOUR = (124, 116, 104)


@dataclass(frozen=True)
class Warp:
    """An affine map from the training view to the image. Both are in (x, y) fractions."""

    linear: NDArray[np.float64]
    offset: NDArray[np.float64]

    @classmethod
    def identity(cls) -> "Warp":
        return cls(np.eye(2), np.zeros(2))

    def to_image(self, positions: ArrayLike) -> NDArray[np.float64]:
        return np.asarray(positions) @ self.linear.T + self.offset

    def to_view(self, positions: ArrayLike) -> NDArray[np.float64]:
        return (np.asarray(positions) - self.offset) @ np.linalg.inv(self.linear).T

    def grid(self, side: int) -> NDArray[np.float64]:
        """Where in the image the cells of a (side, side) map of the view lie."""
        return self.to_image(centres(side))

    def image(self, image: Image.Image, size: int) -> Image.Image:
        """The view, with the mean colour beyond the image's edge."""
        needed = np.ceil(size / np.linalg.norm(self.linear, axis=1)).astype(int)
        image = image.resize(tuple(np.minimum(image.size, needed).tolist()), Image.Resampling.BILINEAR)
        matrix = np.column_stack([self.linear / size, self.offset]) * np.array(image.size)[:, None]
        return image.transform(
            (size, size),
            Image.Transform.AFFINE,
            matrix.ravel().tolist(),
            Image.Resampling.BILINEAR,
            fillcolor=MEAN_COLOUR,
        )


def random_warp(random: np.random.Generator, strength: str, rotate: bool) -> Warp:
    """A flip, a crop or zoom out, and with `rotate` a small turn."""
    if strength == "none":
        return Warp.identity()
    least, most, stretch, degrees = (0.6, 1.35, 0.15, 20) if strength == "strong" else (0.85, 1, 0.03, 15)
    extent = np.exp(random.uniform(np.log(least), np.log(most)) + random.uniform(-stretch, stretch, 2))
    angle = np.radians(random.uniform(-degrees, degrees)) if rotate and random.random() < 0.5 else 0
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = turn @ np.diag(extent * [random.choice([-1, 1]), 1])
    centre = 0.5 + random.uniform(-0.5, 0.5, 2) * np.abs(1 - extent)
    return Warp(linear, centre - linear @ [0.5, 0.5])


def random_tile(random: np.random.Generator, warp: Warp, extent: float, boxes: list[Box]) -> Warp:
    """The warp within a tile of this extent. Small objects may be rare, so half of the tiles hold one of the boxes."""
    corner = random.uniform(-extent / 4, 1 - extent * 3 / 4, 2)
    if boxes and random.random() < 0.5:
        corner = np.reshape(random.choice(boxes), (2, 2)).mean(0) - extent * random.uniform(0.1, 0.9, 2)
    return Warp(extent * warp.linear, corner.clip(0, 1 - extent) + extent * warp.offset)


def random_colour(image: Image.Image, random: np.random.Generator, strength: str) -> Tensor:
    """The image as (3, size, size) bytes, as another camera might have taken it."""
    if strength != "none":
        spread = 0.35 if strength == "strong" else 0.2
        for change in (ImageEnhance.Color, ImageEnhance.Contrast):
            image = change(image).enhance(np.exp(random.uniform(-spread, spread)))
        gain = np.exp(random.uniform(-spread, spread) / 2 + random.uniform(-spread, spread, (3, 1)) / 4)
        curves = 255 * gain * np.linspace(0, 1, 256) ** np.exp(random.uniform(-spread, spread))
        image = image.point(curves.clip(0, 255).round().astype(int).ravel().tolist())
        if strength == "strong" and random.random() < 0.2:
            image = image.filter(ImageFilter.BoxBlur(random.uniform(0.3, 1.5)))
    return torch.from_numpy(np.array(image)).permute(2, 0, 1)
