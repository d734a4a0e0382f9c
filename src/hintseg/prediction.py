"""A trained model, which segments new images with no hint and no SAM."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn

from hintseg import devices, images, masks, rasters
from hintseg.errors import HintsegError
from hintseg.labels import ImageLabels, Label
from hintseg.masks import Box, Mask
from hintseg.models.backbones import to_tensor
from hintseg.models.spec import Instances, Spec
from hintseg.models.tiling import Tiled

LEAST_SCORE = 0.02
CONFIDENT = 0.3


@dataclass(frozen=True)
class Prediction:
    """What a model sees in one image. A binary model gives at most one object; an instance model's come best first."""

    width: int
    height: int
    objects: tuple[Label, ...]
    logits: Tensor | None = None

    def confident(self, least_score: float = CONFIDENT) -> ImageLabels:
        return ImageLabels("", tuple(item for item in self.objects if item.confidence >= least_score))

    @property
    def mask(self) -> Mask:
        """(height, width): the pixels of all confident objects."""
        return np.ascontiguousarray(masks.union(self.confident().masks, self.height, self.width).to_array())

    @property
    def probability(self) -> NDArray[np.float32]:
        """(height, width) values from 0 to 1, of a binary model."""
        if self.logits is None:
            raise HintsegError("Only a binary model has a probability map. An instance model has a score per object.")
        return rasters.resize(self.logits, (self.height, self.width)).sigmoid().numpy()


class Model:
    """Made by `hintseg.load`."""

    def __init__(self, network: nn.Module, spec: Spec, device: torch.device) -> None:
        self.network, self.spec, self.device = network.to(device).eval(), spec, device
        self.tiled = Tiled(self.network, spec)
        self.task = spec.task
        self.classes = list(spec.classes)

    @torch.no_grad()
    def predict(self, image: str | os.PathLike[str] | Image.Image | NDArray[Any]) -> Prediction:
        """Segment a file, a PIL image, or a (height, width) or (height, width, 3 or 4) array in RGB order."""
        size = self.tiled.side
        if isinstance(image, str | os.PathLike):
            width, height = images.upright_size(Path(image))
            picture = images.load(Path(image), at_least=2 * size)
        else:
            picture = images.to_rgb(image if isinstance(image, Image.Image) else _from_array(image))
            width, height = picture.size
        pixels = to_tensor(picture, (size, size))[None].to(self.device)
        with devices.fast_precision(self.device):
            output = self.tiled(pixels)
        if self.task == "binary":
            logits = output[0].float().cpu()
            found = [(logits, float(logits[logits >= 0].sigmoid().mean().nan_to_num()), self.foreground, rasters.WHOLE)]
        else:
            logits, found = None, list(self._instances(pixels, output))
        objects = [
            Label(str(number), category, None, rasters.to_rle(mask, width, height, window), round(score, 4))
            for number, (mask, score, category, window) in enumerate(found, 1)
        ]
        return Prediction(width, height, tuple(item for item in objects if item.mask and item.mask.area), logits)

    def _instances(self, pixels: Tensor, output: Instances) -> Iterator[tuple[Tensor, float, str, Box]]:
        """Each object's logits, score, class and window, best first."""
        scores, order = output.scores[0].sort(descending=True, stable=True)
        if len(picked := order[scores >= LEAST_SCORE]):
            logits, tiles = self.tiled.masks_of(pixels, output, picked)
            for mask, place, tile in zip(logits.cpu(), picked.tolist(), tiles.tolist(), strict=True):
                category = self.classes[int(output.classes[0, place])]
                yield mask, float(output.scores[0, place]), category, self.tiled.windows[tile]

    @property
    def foreground(self) -> str:
        """What a binary model's one class is called."""
        return self.classes[0] if len(self.classes) == 1 else "object"


def _from_array(array: NDArray[Any]) -> Image.Image:
    array = np.asarray(array)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not array.size or (array.ndim != 2 and (array.ndim != 3 or array.shape[2] not in (3, 4))):
        raise HintsegError(f"An image array is (height, width) or (height, width, 3 or 4), not {array.shape}.")
    if array.dtype.kind == "f" and array.min() >= 0 and array.max() <= 1:
        array = (array * 255).round().astype(np.uint8)
    if array.dtype != np.uint8 and array.ndim == 3:
        raise HintsegError(f"A colour array is uint8, or floats from 0 to 1, not {array.dtype}. Convert it first.")
    return Image.fromarray(array if array.dtype == np.uint8 else array.astype(np.float32))
