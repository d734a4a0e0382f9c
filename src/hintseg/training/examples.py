"""The stream of augmented training images. Each is a function of the seed and its place in the stream alone, so a
resumed run, or one on several processes, sees exactly the same ones."""

import hashlib
import zlib
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hintseg import images
from hintseg.hints import Sample
from hintseg.labelling.prompts import fractions
from hintseg.labels import ImageLabels
from hintseg.models import tiling
from hintseg.models.backbones import to_bytes
from hintseg.training.augmentation import Warp, random_colour, random_tile, random_warp
from hintseg.training.job import Job


@dataclass(frozen=True)
class Example:
    """A (3, size, size) byte image, and what is known of its sample. Objectives draw their targets through `warp`."""

    image: Tensor
    warp: Warp
    sample: Sample
    labels: ImageLabels
    fused_map: NDArray[np.float32] | None
    seed: int
    view: str = ""
    """A fingerprint of the pixels, or empty for the image as it is."""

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
    def __init__(self, job: Job, rotate: bool) -> None:
        self.job, self.rotate = job, rotate

    def __getitem__(self, place: int) -> Example:
        job, seed = self.job, self.job.settings.seed
        strength, size, tiles = job.settings.training.augmentation, job.settings.model.size, job.spec.tiles
        epoch, position = divmod(place, len(job.samples))
        index = int(_order(seed, epoch, len(job.samples))[position])
        sample = job.samples[index]
        labels = job.run.labels(sample.name) or ImageLabels(sample.name)
        # Cached views are the same under every seed, so that runs which differ in seed share their features.
        view = [(epoch + index) % job.views] if job.views else [epoch, seed]
        random = np.random.default_rng([zlib.crc32(sample.name.encode()), *view])
        if tiles == 1 and (view == [0] or strength == "none"):  # the very pixels that labelling encoded
            warp, name = Warp.identity(), ""
            pixels = to_bytes(images.load(sample.path, images.WHOLE_VIEW), (size, size))
        else:
            warp = random_warp(random, strength, self.rotate)
            if tiles > 1:
                boxes = [fractions(mask.box, sample) for mask in labels.masks]
                warp = random_tile(random, warp, tiling.extent(tiles), boxes)
            image = images.load(sample.path, at_least=round(1.5 * size / tiling.extent(tiles)))
            pixels = random_colour(warp.image(image, size), random, strength)
            name = hashlib.sha1(pixels.numpy().tobytes()).hexdigest()
        draw = int(np.random.default_rng([seed, place]).integers(2**62))
        return Example(pixels, warp, sample, labels, job.run.fused_map(sample.name), draw, name)
