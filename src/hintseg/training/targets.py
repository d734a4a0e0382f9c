"""What an instance network should find in one augmented view."""

from dataclasses import dataclass, fields
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from hintseg.hints import HintedObject
from hintseg.labelling.prompts import fractions
from hintseg.labels import Label
from hintseg.masks import Box, Rle, centres, union
from hintseg.training.examples import Example

Choice = Literal["best", "label", 0, 1, 2]
SAMPLES = 2
"""A cell's soft value is the mean of this many samples each way."""


@dataclass(frozen=True)
class InstanceTargets:
    """The n objects in a view, with k candidate masks each. An object with fewer repeats one."""

    classes: Tensor
    """(n,) indices into the classes."""
    masks: Tensor
    """(n, k, side, side) from 0 to 1. None is empty."""
    confidence: Tensor
    """(n,) from 0 to 1."""
    prompts: Tensor
    """(n, 4) fractions of the view: a box as (left, top, right, bottom), or a point as (x, y, x, y)."""
    boxed: Tensor
    """(n,) whether the prompt is a box."""
    prompted: Tensor
    """(n,) False where the click has left the view."""
    valid: Tensor
    """(side, side): 1 where a loss applies, else 0."""
    present: Tensor
    """(classes,): 1 for each class that the view may show, else 0."""

    def __len__(self) -> int:
        return len(self.classes)

    def to(self, device: torch.device) -> "InstanceTargets":
        return InstanceTargets(*(getattr(self, field.name).to(device) for field in fields(self)))


def instance_targets(example: Example, classes: list[str], side: int, candidates: Choice) -> InstanceTargets:
    """Draw an example's labels at (side, side). `candidates` is the setting `training.candidates`."""
    hints = {item.id: item for item in example.sample.objects}
    trained = [(label, label.mask) for label in example.labels.labels if label.mask and label.status != "rejected"]
    valid = _valid(example, [mask for _, mask in trained], side)
    labels, drawn, prompts = [], [], []
    for label, mask in trained:
        views = {item: _draw(item, example, side) for item in {mask, *chosen_masks(label, mask, candidates)}}
        seen = {item for item, view in views.items() if (view * valid).any()}
        # An empty candidate would win every comparison once the network learnt to predict nothing.
        choices = [views[item] for item in chosen_masks(label, mask, candidates) if item in seen]
        if choices and mask in seen:
            labels.append(label)
            drawn.append(choices)
            prompts.append(_prompt(label, mask, hints.get(label.id), example))
    masks = torch.zeros(len(drawn), max(map(len, drawn), default=1), side, side)
    for row, choices in zip(masks, drawn, strict=True):
        row[:] = choices[0]
        row[: len(choices)] = torch.stack(choices)
    located = {label.category for label, _ in trained if label.id in hints}
    present = (example.sample.present - located) | {label.category for label in labels}
    return InstanceTargets(
        classes=torch.tensor([classes.index(label.category) for label in labels], dtype=torch.long),
        masks=masks,
        confidence=torch.tensor([label.confidence for label in labels], dtype=torch.float32),
        prompts=torch.tensor([np.resize(prompt, 4).tolist() for prompt in prompts]).view(-1, 4),
        boxed=torch.tensor([len(prompt) == 4 for prompt in prompts], dtype=torch.bool),
        prompted=torch.tensor([len(prompt) > 0 for prompt in prompts], dtype=torch.bool),
        valid=valid,
        present=torch.tensor([float(name in present) for name in classes]),
    )


def chosen_masks(label: Label, mask: Rle, candidates: Choice) -> tuple[Rle, ...]:
    """The masks that training may choose from, for a label whose own is `mask`. That one comes first."""
    if candidates == "label" or not label.candidates:
        return (mask,)
    return tuple(dict.fromkeys((mask, *label.candidates))) if candidates == "best" else (label.candidates[candidates],)


def _valid(example: Example, trained: list[Rle], side: int) -> Tensor:
    """Nothing is known under a rejected label, except where a label that trains covers it."""
    valid = example.valid(side)
    if rejected := [label.mask for label in example.labels.labels if label.mask and label.status == "rejected"]:
        grid, size = example.warp.grid(side), (example.sample.height, example.sample.width)
        valid[torch.from_numpy(union(rejected, *size).at(grid) & ~union(trained, *size).at(grid))] = 0
    return valid


def _box_in_view(box: Box, example: Example) -> NDArray[np.float64]:
    """A box in pixels of the image as fractions of the view, cut to it."""
    left, top, right, bottom = fractions(box, example.sample)
    corners = example.warp.to_view([(left, top), (right, top), (left, bottom), (right, bottom)])
    return np.concatenate([corners.min(axis=0), corners.max(axis=0)]).clip(0, 1)


def _draw(mask: Rle, example: Example, side: int) -> Tensor:
    """The share of each cell that the mask covers. Only cells in its box are sampled."""
    fine = side * SAMPLES
    left, top, right, bottom = (_box_in_view(mask.box, example) * fine).round().astype(int)
    covered = np.zeros((fine, fine), np.float32)
    covered[top:bottom, left:right] = mask.at(example.warp.to_image(centres(fine)[top:bottom, left:right]))
    return F.avg_pool2d(torch.from_numpy(covered)[None], SAMPLES)[0]


def _prompt(label: Label, mask: Rle, hint: HintedObject | None, example: Example) -> NDArray[np.float64]:
    """In the view: a box, the middle one of the marked pixels or the peak, or nothing if they have all left it."""
    marks = hint.inside.pixels if hint else [label.peak] if label.peak else []
    if hint and hint.kind == "box" and hint.box:
        return _box_in_view(hint.box, example)
    if not marks or (hint and hint.kind == "mask"):
        return _box_in_view(mask.box, example)
    points = example.warp.to_view(np.divide(marks, (example.sample.width, example.sample.height)))
    points = points[((points >= 0) & (points <= 1)).all(axis=1)]
    return points[np.linalg.norm(points - points.mean(axis=0), axis=1).argmin()] if len(points) else np.zeros(0)
