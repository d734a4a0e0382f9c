"""Where in an image its tagged classes are, from which images have them and which do not.

A ridge regression from an image's mean feature to its tags is linear, so it also scores single cells. Its maps then say
which cells to average, and it is fitted again. Each image is scored by a fit that has hardly seen it: otherwise its own
scenery would pass for its class.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from hintseg.labelling.regions import among_alike

OBJECT_ABOVE = 0.6
BACKGROUND_BELOW = 0.4
RIDGE = 1.0
ROUNDS = 3
OWN_WEIGHT = 0.05
"""Not quite nothing, for a class that only one image has."""


class Evidence(NamedTuple):
    """What one image teaches: (n, channels) mean features of regions, and their (n, classes) targets."""

    features: Tensor
    targets: Tensor


def class_maps(features: list[Tensor], present: Tensor) -> list[Tensor]:
    """For each image's (cells, channels) features, maps of its classes in `present`, in order, which peak at 1."""
    side = round(len(features[0]) ** 0.5)
    rim = F.pad(torch.zeros(side - 4, side - 4), (2, 2, 2, 2), value=1).flatten() > 0
    centre = torch.stack([cells[rim].float().mean(0) for cells in features]).mean(0)

    def evidence(cells: Tensor, regions: Tensor, targets: Tensor) -> Evidence:
        used = regions.any(1)
        return Evidence(F.normalize(regions[used].float(), p=1) @ (cells - centre), targets[used])

    # At first the rim counts as an image with no class, four times over: that keeps sky from standing for aeroplanes.
    regions = torch.stack([~rim, *[rim] * 4])
    taught = [
        evidence(cells, regions, F.pad(tags[None].float(), (0, 0, 0, 4)))
        for cells, tags in zip(features, present, strict=True)
    ]
    smoothed = [_smoothed(cells - centre) for cells in features]
    maps = _fit(taught, smoothed, present)
    for _ in range(ROUNDS):
        taught = []
        for cells, heat, tags in zip(features, maps, present, strict=True):
            highest = F.pad(heat, (0, 0, 0, 1)).amax(0)
            outside = torch.stack([highest < 0.2, (highest >= 0.2) & (highest < 0.45), rim])
            regions = torch.cat([(heat == highest) & (heat > 0.7), outside])
            taught.append(evidence(cells, regions, F.pad(torch.eye(len(tags))[tags], (0, 0, 0, 3))))
        maps = _fit(taught, smoothed, present)
    return maps


def _smoothed(cells: Tensor) -> Tensor:
    """Each cell as the mean of those in its image that are like it, so that a score spreads over a whole object."""
    directions = F.normalize(cells)
    return (among_alike(cells, directions @ directions.T)).half()


def _fit(taught: list[Evidence], smoothed: list[Tensor], present: Tensor) -> list[Tensor]:
    inputs, targets = (torch.cat(part) for part in zip(*taught, strict=True))
    scatter = inputs.T @ inputs + (RIDGE * inputs.square().sum(1).mean() + 1e-6) * torch.eye(inputs.shape[1])
    signal, maps = inputs.T @ targets, []
    for (own, wanted), cells, tags in zip(taught, smoothed, present, strict=True):
        less = (1 - OWN_WEIGHT) * own.T
        heat = (cells.float() @ torch.linalg.solve(scatter - less @ own, (signal - less @ wanted)[:, tags])).T
        maps.append(heat / heat.amax(1, keepdim=True).clamp(min=1e-6))
    return maps
