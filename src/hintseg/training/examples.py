"""The stream of augmented training images. Each is a function of the seed and its place in the stream alone, so a
resumed run, or one on several processes, sees exactly the same ones."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hintseg import images
from hintseg.hints import Sample
from hintseg.labels import ImageLabels
from hintseg.recipes import Settings
from hintseg.runs import Run
from hintseg.training.augmentation import Warp, random_colour, random_warp


@dataclass(frozen=True)
class Example:
    """A (3, size, size) byte image, and what is known of its sample. Objectives draw their targets through `warp`."""

    image: Tensor
    warp: Warp
    sample: Sample
    labels: ImageLabels
    fused_map: NDArray[np.float32] | None
    seed: int

    def valid(self, side: int) -> Tensor:
        """(side, side): 1 where the view shows the image, and no region to ignore."""
        grid = self.warp.grid(side)
        valid = ((grid >= 0) & (grid <= 1)).all(axis=-1)
        if self.sample.ignore:
            valid &= ~self.sample.ignore.at(grid)
        return torch.from_numpy(valid).float()


def stack_images(examples: list[Example], device: torch.device) -> Tensor:
    """The batch as networks take it."""
    return torch.stack([example.image for example in examples]).to(device) / 255


@lru_cache(maxsize=4)
def _order(seed: int, epoch: int, count: int) -> NDArray[np.int64]:
    return np.random.default_rng([seed, epoch]).permutation(count)


class Examples(torch.utils.data.Dataset[Example]):
    def __init__(self, run: Run, samples: list[Sample], settings: Settings, rotate: bool) -> None:
        self.run, self.samples, self.settings, self.rotate = run, samples, settings, rotate

    def __getitem__(self, place: int) -> Example:
        training, size = self.settings.training, self.settings.model.size
        epoch, position = divmod(place, len(self.samples))
        index = int(_order(self.settings.seed, epoch, len(self.samples))[position])
        sample = self.samples[index]
        # Cached views are the same under every seed, so that runs which differ in seed share their features.
        view = [epoch % training.cached_views] if training.cached_views else [epoch, self.settings.seed]
        random = np.random.default_rng([index, *view])
        warp = random_warp(random, training.augmentation, self.rotate)
        image = warp.image(images.load(sample.path, at_least=2 * size), size)
        labels = self.run.labels(sample.name) or ImageLabels(sample.name)
        pixels = random_colour(image, random, training.augmentation)
        seed = int(np.random.default_rng([self.settings.seed, place]).integers(2**62))
        return Example(pixels, warp, sample, labels, self.run.fused_map(sample.name), seed)
