"""WS-SAM's three-term loss (Eq. 11), for both binary networks."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from hintseg import masks
from hintseg.labelling.fusion import entropy
from hintseg.models.dense import DenseBinary
from hintseg.rasters import resize
from hintseg.training.examples import Example, stack_images
from hintseg.training.objective import Objective


@dataclass(frozen=True)
class BinaryTargets:
    """(..., side, side) maps: M; its loss weight; and the user's own marks, +1 object, -1 background, 0 unknown."""

    mask: Tensor
    weight: Tensor
    marks: Tensor


def binary_targets(example: Example, side: int, pixel_weighting: bool, by_confidence: bool) -> BinaryTargets:
    sample, labels, grid = example.sample, example.labels.labels, example.warp.grid(side)
    mask = torch.from_numpy(masks.union(example.labels.masks, sample.height, sample.width).at(grid)).float()
    weight = valid = example.valid(side)
    if example.fused_map is not None:
        positions = torch.from_numpy(2 * grid - 1).float()[None]
        fused = F.grid_sample(
            torch.from_numpy(example.fused_map)[None, None], positions, "nearest", align_corners=False
        )[0, 0]
        finished = masks.union([item.mask for item in sample.objects if item.mask], sample.height, sample.width)
        mask = fused.maximum(torch.from_numpy(finished.at(grid)))
        if pixel_weighting:
            weight = weight * (1 - entropy(mask))
    if any(label.status in ("rejected", "pending") for label in labels):
        # Something is in the image and we do not know where, so only the other objects' own pixels are sure.
        kept = [label.mask for label in labels if label.mask and label.status != "rejected"]
        weight = weight * torch.from_numpy(masks.union(kept, sample.height, sample.width).at(grid))
    if by_confidence and (drawn := [label for label in labels if label.mask and label.status != "rejected"]):
        areas = [label.mask.area + 1 for label in drawn if label.mask]
        weight = weight * float(np.average([label.confidence for label in drawn], weights=areas)) ** 2

    marks = torch.zeros(side, side)
    for sign, pixels in (-1, sample.background.pixels), (1, [p for item in sample.objects for p in item.inside.pixels]):
        cells = np.floor(example.warp.to_view(np.reshape(pixels, (-1, 2)) / (sample.width, sample.height)) * side)
        columns, rows = torch.from_numpy(cells[((cells >= 0) & (cells < side)).all(axis=1)]).long().T
        marks[rows, columns] = sign
    return BinaryTargets(mask, weight, marks * valid)


def three_terms(logits: Tensor, targets: BinaryTargets) -> dict[str, Tensor]:
    """Partial cross-entropy on the marks, and weighted cross-entropy and IoU on M, of (batch, side, side) logits."""
    mask, weight, marks, pixels = targets.mask, targets.weight, targets.marks, (1, 2)
    partial = (F.softplus(-marks * logits) * marks.abs()).sum(pixels) / marks.abs().sum(pixels).clamp(min=1)
    cross_entropy = (F.binary_cross_entropy_with_logits(logits, mask, reduction="none") * weight).mean(pixels)
    belief = logits.sigmoid()
    shared, either = (belief * mask * weight).sum(pixels), ((belief + mask - belief * mask) * weight).sum(pixels)
    iou = (1 - (shared + 1) / (either + 1)) * weight.amax(pixels)  # a ratio would cancel an image's own weight
    return {"marks": partial.mean(), "cross_entropy": cross_entropy.mean(), "iou": iou.mean()}


class BinaryObjective(Objective):
    rotate = True
    skips_parameters = False

    def forward(self, examples: list[Example], step: int) -> dict[str, Tensor]:
        settings, device = self.job.settings, self.job.device
        images, side = stack_images(examples, device), settings.model.size // 2
        if isinstance(self.network, DenseBinary):
            maps = self.network.maps(images, self.frozen_features(examples))
        else:
            maps = self.network.maps(images)
        learned = settings.labelling.method == "learned"
        each = [binary_targets(example, side, settings.training.pixel_weighting, learned) for example in examples]
        targets = BinaryTargets(
            *(torch.stack([getattr(one, name) for one in each]).to(device) for name in vars(each[0]))
        )
        totals: dict[str, Tensor] = {}
        for depth, logits in enumerate(reversed(maps)):
            for name, term in three_terms(resize(logits.float(), side), targets).items():
                totals[name] = totals.get(name, 0) + term / 2**depth
        return totals | {"marks": settings.training.marks_weight * totals["marks"]}
