"""What follows from the dataset: which images train, at what scale, in how many views, and for how long."""

import math
import random
from dataclasses import replace
from statistics import median

import numpy as np
from scipy import ndimage

from hintseg.hints import Sample, Task
from hintseg.masks import Rle, centres
from hintseg.models import tiling
from hintseg.recipes import MOST_TILES, Settings, override
from hintseg.runs import Run
from hintseg.training.job import Job

OBJECT_SIDES: dict[Task, tuple[int, int]] = {"binary": (16, 24), "instance": (28, 42)}
"""In pixels of the network's input. Under the first, objects are lost or merge, and tiles bring them to the second."""


def split(samples: list[Sample], settings: Settings) -> tuple[list[Sample], list[Sample]]:
    """The images to train on, and those to show predictions on.

    The user's own splits and unlabelled images serve for showing. Failing those, a large enough dataset gives up a few.
    """
    training = [sample for sample in samples if sample.labelled and sample.split not in ("val", "test")]
    if len(training) == len(samples):
        spare = [sample for sample in training if not any(item.corrected for item in sample.objects)]
        random.Random(0).shuffle(spare)
        for sample in spare[: min(settings.training.hold_back, len(samples) // 50)]:
            if all(sum(category in other.present for other in training) > 10 for category in sample.present):
                training.remove(sample)
    names = {sample.name for sample in training}
    return training, [sample for sample in samples if sample.name not in names]


def count_steps(count: int, tiles: int, settings: Settings, task: Task) -> int:
    """Unless epochs are set, the number of examples seen grows with the root of the number of images or tiles."""
    count *= tiles**2
    epochs = settings.training.epochs or max((180 if task == "binary" else 300) / math.sqrt(count), 4)
    return math.ceil(epochs * count / settings.training.batch)


def finishing(job: Job) -> Job | None:
    """The last, gentle epoch that tunes the ViT's last blocks under the trained head, if the job has one.

    Its views are new: the head already fits the cached ones, so they leave the blocks little to learn.
    """
    model, training, task = job.settings.model, job.settings.training, job.spec.task
    if (task, model.network, model.tuned_blocks) != ("binary", "dense", 0) or not training.finishing_blocks:
        return None
    changes = {"epochs": 1, "learning_rate": 0.3 * training.learning_rate, "backbone_rate": 2 * training.backbone_rate}
    settings = override(job.settings, {"model.tuned_blocks": training.finishing_blocks, "training": changes})
    steps = min(count_steps(len(job.samples), job.spec.tiles, settings, task), math.ceil(job.steps / 4))
    spec = replace(job.spec, settings=settings.model, config={})
    return replace(job, settings=settings, spec=spec, steps=steps, views=0)


def count_views(count: int, tiles: int, settings: Settings) -> int:
    """Unless set, small datasets get more views of each image. Only a ViT has frozen features to cache."""
    if settings.model.network != "dense":
        return 0
    views = settings.training.cached_views
    return min(2 + 500 // (count * tiles**2), 12) * tiles**2 if views is None else views


def count_tiles(run: Run, samples: list[Sample], settings: Settings, task: Task) -> int:
    """Unless set, the fewest tiles each way in which the median object is large enough, while they still add detail."""
    if settings.model.tiles or settings.model.network == "mask2former":
        return settings.model.tiles or 1
    labelled = filter(None, (run.labels(sample.name) for sample in samples[:: math.ceil(len(samples) / 500)]))
    drawn = [mask for labels in labelled for mask in labels.masks if mask.area]
    shares = [_piece_share(mask) for mask in random.Random(0).sample(drawn, min(len(drawn), 200))]
    side = math.sqrt(median(shares or [1])) * settings.model.size
    pixels, tiles = median(max(sample.width, sample.height) for sample in samples), 1
    too_small, enough = OBJECT_SIDES[task]
    while side < too_small and side / tiling.extent(tiles) < enough and tiles < MOST_TILES:
        if pixels * tiling.extent(tiles + 1) < settings.model.size / 2:
            break
        tiles += 1
    return tiles


def _piece_share(mask: Rle) -> float:
    """The share of the image that the mask's largest piece takes: one binary mask may hold hundreds of objects."""
    low, high = np.reshape(mask.box, (2, 2)) / (mask.width, mask.height)
    sizes = np.bincount(ndimage.label(mask.at(low + centres(256) * (high - low)))[0].ravel())[1:]
    return float(sizes.max(initial=1) / 256**2 * (high - low).prod())
