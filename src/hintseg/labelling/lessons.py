"""What one image's hints teach: the cells that are nearly sure.

Those are the marked ones, those in all of SAM's masks for a hint, and, as background, those in none.
"""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from hintseg import images, masks
from hintseg.hints import Point, Sample
from hintseg.labelling import prompts
from hintseg.labelling.choice import Ask
from hintseg.labelling.encoders import Encoders, Picture

OBJECTS = 40
"""The most objects of one image that SAM is asked about."""
MARK_WEIGHT = 30
OBJECT_WEIGHT = 60
BACKGROUND_WEIGHT = 70
"""These three are per object or image, however many cells share them."""


@dataclass(frozen=True)
class Lesson:
    """One image by cell: (cells, channels) features, the class of each (0 is background), and its weight."""

    sample: Sample
    features: Tensor
    classes: Tensor
    weights: Tensor


def lesson_for(picture: Picture, classes: list[str], encoders: Encoders) -> Lesson | None:
    """None for an image that cannot be read, which is reported when its turn comes to be labelled."""
    try:
        embedding = encoders.embedding(picture) if any(item.mask is None for item in picture.sample.objects) else []
        features = encoders.features([picture])[0]
    except images.ImageError:
        return None
    decode = partial(encoders.sam.decode, embedding)
    return lesson_of(picture.sample, features, classes, lambda prompt, single: decode(prompt, single=single))


def lesson_of(sample: Sample, features: Tensor, classes: list[str], ask: Ask) -> Lesson:
    side = features.shape[-1]

    def share(mask: Tensor) -> Tensor:
        return F.adaptive_avg_pool2d(mask.float()[None], side)[0]

    def drawn(mask: masks.Rle) -> Tensor:
        return share(torch.from_numpy(mask.resized(4 * side)))

    owners, weights, free = torch.zeros(side, side, dtype=torch.long), torch.zeros(side, side), torch.ones(side, side)
    marks: list[tuple[int, tuple[Point, ...]]] = []
    for item in sample.objects[:OBJECTS]:
        prompt, owner = prompts.from_hints(item, sample), 1 + classes.index(item.category)
        if item.mask:
            sure = possible = drawn(item.mask)
        elif item.box:
            sure = possible = share(ask(prompt, True).logits[0] > 0)
        else:
            levels = ask(prompt, False).logits > 0
            plausible = levels[levels.float().mean((1, 2)) < 0.6]
            sure, possible = share(levels.all(0)), share(plausible.any(0)) if len(plausible) else torch.ones(side, side)
        core = sure >= min(0.5, float(sure.max()) or 1)
        free *= 1 - possible
        owners[core], weights[core] = owner, min(OBJECT_WEIGHT / max(int(core.sum()), 1), 1 if item.box is None else 3)
        marks.append((owner, prompt.inside))
    if sample.ignore:
        free *= 1 - drawn(sample.ignore)
    if len(sample.objects) <= OBJECTS:
        weights += (owners == 0) * free * BACKGROUND_WEIGHT / side**2
    for owner, points in (0, prompts.sampled(sample.background, sample)), *marks:
        for x, y in points:
            cell = min(int(y * side), side - 1), min(int(x * side), side - 1)
            owners[cell], weights[cell] = owner, MARK_WEIGHT / len(points)
    return Lesson(sample, features.flatten(1).T.contiguous(), owners.flatten(), weights.flatten())
