"""What the user means, learnt from all their hints at once: a small classifier of ViT features, cell by cell.

It learns only from cells that are nearly sure: those that are marked, those in all of SAM's masks for a hint, and, as
background, those in none. It never learns from its own choices, which drifts toward ever larger masks.
"""

import random
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hintseg import images, masks
from hintseg.hints import Dataset, Point, Sample
from hintseg.labelling import prompts, tags
from hintseg.labelling.encoders import Encoders, Picture

TEACHERS = 400
OBJECTS = 40
"""The most objects of one image that SAM is asked about."""
MARK_WEIGHT = 30
OBJECT_WEIGHT = 60
BACKGROUND_WEIGHT = 70
"""These three are per object or image, however many cells share them."""
STEPS = 300


class Appearance(nn.Module):
    """`trust` is its weight against SAM's own first choice: nothing after one hint, and nearly all after dozens."""

    def __init__(self, channels: int, classes: list[str], hints: int = 1) -> None:
        super().__init__()
        self.classes, self.trust = classes, 1 - 4 / (3 + max(hints, 1))
        self.layers = nn.Sequential(
            nn.Dropout(0.3), nn.Linear(channels, 128), nn.GELU(), nn.Linear(128, 1 + len(classes))
        )

    @torch.no_grad()
    def odds(self, features: Tensor, present: set[str]) -> dict[str, Tensor]:
        """A (side, side) map of log-odds for each class that is present in an image, and that the model has learnt."""
        known = [name for name in self.classes if name in present]
        logits = self.layers(features.permute(1, 2, 0).float())[..., [0, *(1 + self.classes.index(n) for n in known)]]
        return dict(zip(known, logits.softmax(-1).logit(1e-4).unbind(-1)[1:], strict=True))


@dataclass(frozen=True)
class Lesson:
    """One image by cell: (cells, channels) features, the class of each (0 is background), and its weight."""

    sample: Sample
    features: Tensor
    classes: Tensor
    weights: Tensor


def teachers(dataset: Dataset, seed: int) -> list[Sample]:
    """The images to learn from: a bounded draw in which rare classes come first.

    They are taken as they were before any correction, so that fixing a few labels leaves all the others as reviewed.
    """
    before = {sample.name: sample for sample in dataset.uncorrected}
    samples = [sample for sample in (before.get(now.name, now) for now in dataset.samples) if sample.labelled]
    samples.sort(key=lambda sample: random.Random(f"{seed} {sample.name}").random())
    seen: dict[str, int] = {}
    ranks = {}
    for sample in samples:
        names = sorted(sample.present) or [""]
        ranks[sample.name] = min(seen.get(name, 0) for name in names) * (1 if sample.present else 4)
        seen |= {name: seen.get(name, 0) + 1 for name in names}
    return sorted(samples, key=lambda sample: ranks[sample.name])[:TEACHERS]


def fit(pictures: Iterable[Picture], classes: list[str], encoders: Encoders, seed: int) -> Appearance:
    lessons = []
    for picture in pictures:
        with suppress(images.ImageError):  # reported when its turn comes to be labelled
            lessons.append(_lesson(picture, classes, encoders))
    if not lessons:
        return Appearance(1, [])
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        _teach_tags(lessons, classes)
        return _train(lessons, classes)


def _lesson(picture: Picture, classes: list[str], encoders: Encoders) -> Lesson:
    sample, features = picture.sample, encoders.features([picture])[0]
    side = features.shape[-1]

    def share(mask: Tensor) -> Tensor:
        return F.adaptive_avg_pool2d(mask.float()[None], side)[0]

    def drawn(mask: masks.Rle) -> Tensor:
        return share(torch.from_numpy(mask.resized(4 * side)))

    owners, weights, free = torch.zeros(side, side, dtype=torch.long), torch.zeros(side, side), torch.ones(side, side)
    marks: list[tuple[int, tuple[Point, ...]]] = []
    embedding = encoders.embedding(picture) if any(item.mask is None for item in sample.objects) else []
    for item in sample.objects[:OBJECTS]:
        prompt, owner = prompts.from_hints(item, sample), 1 + classes.index(item.category)
        if item.mask:
            sure = possible = drawn(item.mask)
        elif item.box:
            sure = possible = share(encoders.sam.decode(embedding, prompt, single=True).logits[0] > 0)
        else:
            levels = encoders.sam.decode(embedding, prompt).logits > 0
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


def _teach_tags(lessons: list[Lesson], classes: list[str]) -> None:
    """Where a class is only tagged, its likeliest cells stand for it, and the cells in doubt teach nothing.

    A click is a tag too, if enough images have its class and enough lack it. People click the middle of an object, so
    without this the model would learn only middles.
    """
    present = torch.tensor([[name in lesson.sample.present for name in classes] for lesson in lessons])
    counts = zip(classes, present.sum(0).tolist(), strict=True)
    telling = {name for name, count in counts if 3 <= count <= min(len(lessons) / 2, len(lessons) - 10)}
    sought = [
        sorted({*sample.unlocated} | telling & {i.category for i in sample.objects if i.kind in ("point", "scribble")})
        for sample in (lesson.sample for lesson in lessons)
    ]
    if not any(sought):
        return
    maps = tags.class_maps([lesson.features for lesson in lessons], present)
    for lesson, heat, names in zip(lessons, maps, sought, strict=True):
        if names:
            rows = sorted(lesson.sample.present)
            highest, best = heat[[rows.index(name) for name in names]].max(0)
            open_cells = (lesson.classes == 0) & (lesson.weights < 1)
            lesson.weights[open_cells & (highest > tags.BACKGROUND_BELOW)] = 0
            for place, index in enumerate(map(classes.index, names)):
                core = open_cells & (best == place) & (highest > tags.OBJECT_ABOVE)
                lesson.classes[core], lesson.weights[core] = 1 + index, min(OBJECT_WEIGHT / max(int(core.sum()), 1), 3)


def _train(lessons: list[Lesson], classes: list[str]) -> Appearance:
    features, owners, weights = (
        torch.cat([getattr(one, part) for one in lessons]) for part in ("features", "classes", "weights")
    )
    hints = sum(len(lesson.sample.objects) + len(lesson.sample.unlocated) for lesson in lessons)
    taught = torch.cat([owners.new_zeros(1), owners[weights > 0]]).unique()
    model = Appearance(features.shape[1], [classes[index - 1] for index in taught[1:].tolist()], hints)
    targets = torch.bucketize(owners, taught).clamp(max=len(taught) - 1)
    optimiser = torch.optim.Adam(
        [{"params": [value], "weight_decay": 0.02 * (value.ndim > 1)} for value in model.parameters()], fused=True
    )
    for step, cells in enumerate(torch.multinomial(weights + 1e-12, STEPS * 512, replacement=True).view(STEPS, -1)):
        for group in optimiser.param_groups:
            group["lr"] = 0.01 * (1 - step / STEPS)
        optimiser.zero_grad()
        F.cross_entropy(model.layers(features[cells].float()), targets[cells]).backward()
        optimiser.step()
    return model.eval()
