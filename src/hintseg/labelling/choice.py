"""One object's mask: the appearance model says roughly where it is, and SAM gives it edges."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import compress

import torch
from torch import Tensor

from hintseg import rasters
from hintseg.labelling import regions
from hintseg.labelling.prompts import Prompt
from hintseg.labelling.sam import Candidates

Ask = Callable[[Prompt, bool], Candidates]
"""SAM's answer to a prompt on one view of an image: three masks, or with the flag set, one."""

SURE = 4.0
"""SAM's logits are cut off here, so that its masks can be averaged."""
SHARPNESS = 1.5
SAM_WEIGHT = 0.5
BLEND = 0.15
BOX_BLEND = 0.4
BOX_PRIOR = 0.5
"""A cell in a box is likelier to be the object than its looks alone say."""
MARGINS = (-0.8, 0.8)
"""Added to the odds, for a tight sketch and a loose one. Which is right differs by dataset and by image."""
SKETCH = 2.5
"""From odds to logits as large as SAM's own."""
TEMPERATURE = 0.05
NEAR = 0.05
"""How far a click may miss its object, in fractions of the image."""
MISS = 0.2
LEAST_PART = 0.25
CLEAR = 0.7


@dataclass(frozen=True)
class Choice:
    """(side, side) logits, and three signs of trust from 0 to 1."""

    logits: Tensor
    likeness: float
    """Agreement with the appearance model."""
    sam_score: float
    fit: float
    """Agreement with the hint itself."""

    @property
    def confidence(self) -> float:
        return self.likeness * self.sam_score**0.25 * self.fit

    @property
    def doubt(self) -> str:
        if self.fit <= min(self.likeness, self.sam_score):
            return "The mask does not fit its hint well."
        if self.sam_score <= self.likeness:
            return "SAM finds no clear edge here."
        return "The mask differs from what this class looks like in the other images."


def from_box(prompt: Prompt, odds: Tensor | None, ask: Ask) -> Choice:
    """A box leaves SAM little to guess, so appearance only tips the cells that it is unsure of."""
    assert prompt.box is not None
    left, top, right, bottom = box = prompt.box
    prompt = replace(prompt, outside=tuple((x, y) for x, y in prompt.outside if left < x < right and top < y < bottom))
    answer = ask(prompt, True)
    logits, side = answer.logits[0], answer.logits.shape[-1]
    allowed = regions.within(box, side, margin=0.75 / side)
    likeness = 1.0
    if odds is not None:
        likeness = float(regions.soft_iou((logits > 0) & allowed, (SHARPNESS * odds).sigmoid() * allowed)) ** 0.25
        logits = logits + BOX_BLEND * (odds.clamp(-SURE, SURE) + BOX_PRIOR)
    logits = logits.where(allowed, logits.clamp(max=-SURE))
    fit = regions.box_iou(rasters.bounds(logits >= 0) or (0, 0, 0, 0), box)
    score = float(answer.scores[0])
    return Choice(logits, likeness * score**0.75, score, fit * (1 - _violations(logits[None] >= 0, prompt).item() / 2))


def from_marks(prompt: Prompt, first: Candidates, odds: Tensor, ask: Ask, alone: bool) -> Choice:
    """Clicks are ambiguous, so SAM is asked again with sketches of what looks like the object.

    `first` is SAM's answer to the prompt. With `alone`, look-alike regions apart from the marks are other objects.
    """
    away = regions.distances(prompt.inside, len(odds))
    lift = max(0.5 - float(odds[away <= NEAR].max()), 0)  # the user says that something is here, like it or not
    odds = odds + lift * torch.exp(-((away / (2 * NEAR)).square()))
    numbers = regions.pieces(odds > 0)
    nearest = numbers.flatten()[away.masked_fill(numbers == 0, 9).argmin()]
    region = torch.isin(numbers, torch.cat([nearest[None], regions.values_at(numbers, prompt.inside)])) & (numbers > 0)
    if not region.any():
        return replace(weigh([first], prompt, odds, SAM_WEIGHT), likeness=0)
    if alone:
        odds = odds - SURE * (regions.gap(region) / 0.1).clamp(max=1)
    hits = tuple(compress(prompt.inside, regions.values_at(odds, prompt.inside) > -1))
    asked = Prompt(hits or (regions.deepest(region),), prompt.outside)
    both = [
        weigh([first, ask(replace(asked, sketch=SKETCH * sketch), False)], prompt, sketch, SAM_WEIGHT)
        for sketch in (odds + margin for margin in MARGINS)
    ]
    merit = torch.tensor([one.likeness + SAM_WEIGHT * one.sam_score for one in both])
    logits, best = torch.stack([one.logits for one in both]), both[int(merit.argmax())]
    mixed = _mean_by(merit, logits)
    belief = odds[mixed >= 0].sigmoid().mean().nan_to_num()  # low if the mask spills
    overlap = regions.soft_iou(mixed >= 0, (SHARPNESS * odds).sigmoid())  # low if it misses a part
    agreement = regions.soft_iou(logits[0] >= 0, logits[1] >= 0)
    return replace(best, logits=mixed, likeness=float(belief**1.25 * overlap**0.5 * agreement**0.3))


def as_answered(prompt: Prompt, first: Candidates, taken: Tensor) -> Choice:
    """SAM's top-scored mask, unless it goes against the marks, less the cells that are `taken`."""
    best = int((first.scores - (violations := _violations(first.logits >= 0, prompt))).argmax())
    score = float(first.scores[best])
    return Choice(first.logits[best].masked_fill(taken, -SURE), score, score, max(1 - float(violations[best]), 0))


def one_of_several(chosen: Choice, first: Candidates) -> Choice:
    """Touching objects of a class are one region, of which SAM's own answer to a click is a large and clear part."""
    whole, masks = chosen.logits >= 0, first.logits >= 0
    areas, shared = masks.sum((1, 2)), (masks & whole).sum((1, 2))
    parts = (shared > 0.8 * areas) & (shared > LEAST_PART * whole.sum()) & (first.scores > CLEAR)
    best = int((areas * parts).argmax())
    if not parts.any() or shared[best] > 0.8 * whole.sum():
        return chosen
    return replace(chosen, logits=first.logits[best], sam_score=float(first.scores[best]))


def weigh(answers: list[Candidates], prompt: Prompt, odds: Tensor, sam_weight: float, blend: float = BLEND) -> Choice:
    """A mean of the masks that best suit the appearance, SAM's own scores and the marks."""
    logits, scores = torch.cat([one.logits for one in answers]), torch.cat([one.scores for one in answers])
    masks = logits >= 0
    likeness, violations = regions.soft_iou(masks, (SHARPNESS * odds).sigmoid()), _violations(masks, prompt)
    merit = likeness + sam_weight * scores - violations - (~masks.flatten(1).any(1)).float()
    best = int(merit.argmax())
    mixed = _mean_by(merit, logits.clamp(-SURE, SURE), blend * odds.clamp(-SURE, SURE))
    return Choice(mixed, float(likeness[best]), float(scores[best]), max(1 - float(violations[best]), 0))


def _mean_by(merit: Tensor, logits: Tensor, bias: Tensor | float = 0) -> Tensor:
    """The mean of the best of (n, side, side) logits, or the very best if that mean holds no object."""
    mixed = torch.einsum("n,nhw->hw", (merit / TEMPERATURE).softmax(0), logits) + bias
    return mixed if (mixed >= 0).any() else logits[merit.argmax()]


def _violations(masks: Tensor, prompt: Prompt) -> Tensor:
    """How much each of (n, side, side) masks goes against the marks. A near miss of a click costs little."""
    cost = torch.zeros(len(masks))
    for point in prompt.inside:
        away = regions.distances((point,), masks.shape[-1]).masked_fill(~masks, 1).amin((1, 2)) - 1 / masks.shape[-1]
        cost += MISS * (away / NEAR).clamp(0, 2.5) / len(prompt.inside)
    if prompt.outside:
        cost += regions.values_at(masks, prompt.outside).float().mean(1).sqrt() / 2
    return cost
