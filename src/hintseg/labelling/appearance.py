"""What the user means, learnt from all their hints at once: a small classifier of ViT features, cell by cell.

It learns only from cells that are nearly sure, and never from its own choices.
"""

import random
from collections import Counter
from collections.abc import Collection

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hintseg.hints import Dataset, Sample
from hintseg.labelling import regions, tags
from hintseg.labelling.lessons import OBJECT_WEIGHT, Lesson

TEACHERS = 400
STEPS = 300
SMOOTHING = 0.5
ADAPTING = 0.5


class Appearance(nn.Module):
    """`trust` is its weight against SAM's first choice: none after one hint, most after five, and then nearly all.

    `seen` names the images that it learnt from, and `hints` counts their hints by class.
    """

    def __init__(self, channels: int, classes: list[str], taught_by: Collection[Sample] = ()) -> None:
        super().__init__()
        self.classes, self.seen = classes, {sample.name for sample in taught_by}
        self.hints = Counter(item.category for sample in taught_by for item in sample.objects)
        self.hints.update(name for sample in taught_by for name in sample.unlocated)
        count = max(self.hints.total(), 1)
        self.trust = max(min((count - 1) / 5, 0.8), 1 - 4 / (3 + count))
        self.layers = nn.Sequential(
            nn.Dropout(0.3), nn.Linear(channels, 128), nn.GELU(), nn.Linear(128, 1 + len(classes))
        )

    @torch.no_grad()
    def odds(self, features: Tensor, present: set[str], own: Lesson | None = None) -> dict[str, Tensor]:
        """A (side, side) map of log-odds for each class that is present in an image, and that the model has learnt.

        `own` is the lesson of an image that the model has not seen, with its classes numbered in sorted order.
        """
        known, cells = [name for name in sorted(present) if name in self.classes], features.flatten(1).T.float()
        logits = self.layers(cells)[:, [0, *(1 + self.classes.index(name) for name in known)]]
        directions = F.normalize(cells - cells.mean(0))
        cosines = directions @ directions.T
        if own and len(known) == len(present):
            logits = _adapted(logits, cosines, own)
        odds = logits.softmax(1).logit(1e-4)
        odds = odds.lerp(regions.among_alike(odds, cosines), SMOOTHING)
        return dict(zip(known, odds.T[1:].unflatten(1, features.shape[1:]), strict=True))


def _adapted(logits: Tensor, cosines: Tensor, own: Lesson) -> Tensor:
    """Corrects (cells, classes) logits by a kernel logistic regression on one image's lesson."""
    kernel, weights = (2 * (cosines - 1)).exp(), ADAPTING * own.weights[:, None]
    wanted, pulls = F.one_hot(own.classes, logits.shape[1]), torch.zeros_like(logits)
    rates = 1 / (1 + 0.4 * weights.sqrt() * (kernel @ weights.sqrt()))
    for _ in range(20):
        pulls = pulls.lerp(weights * (wanted - (logits + kernel @ pulls).softmax(1)), rates)
    return logits + kernel @ pulls


def teachers(dataset: Dataset, seed: int) -> list[Sample]:
    """The images to learn from: a bounded draw in which rare classes come first.

    They are taken as they were before any correction, so that fixing a few labels leaves all the others as reviewed.
    """
    samples = sorted(dataset.as_first_hinted, key=lambda sample: random.Random(f"{seed} {sample.name}").random())
    seen: dict[str, int] = {}
    ranks = {}
    for sample in samples:
        names = sorted(sample.present) or [""]
        ranks[sample.name] = min(seen.get(name, 0) for name in names) * (1 if sample.present else 4)
        seen |= {name: seen.get(name, 0) + 1 for name in names}
    return sorted(samples, key=lambda sample: ranks[sample.name])[:TEACHERS]


def fit(lessons: list[Lesson], classes: list[str], seed: int) -> Appearance:
    if not lessons:
        return Appearance(1, [])
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        _teach_tags(lessons, classes)
        return _train(lessons, classes)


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
    taught = torch.cat([owners.new_zeros(1), owners[weights > 0]]).unique()
    known = [classes[index - 1] for index in taught[1:].tolist()]
    model = Appearance(features.shape[1], known, [lesson.sample for lesson in lessons])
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
