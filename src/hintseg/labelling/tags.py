"""Where in an image its tagged classes are, from which images have them and which do not."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional as F

OBJECT_ABOVE = 0.6
BACKGROUND_BELOW = 0.3
RIDGE = 1.0
EDGE_WEIGHT = 1.0


def class_maps(features: list[Tensor], present: Tensor) -> Iterator[Tensor]:
    """For each image's (cells, channels) features, (classes, cells) maps whose highest value is 1.

    A ridge regression from an image's mean feature to its (images, classes) tags is linear, so it also scores single
    cells. The rim of each image counts as an image with no class: that keeps sky from standing for aeroplanes.
    """
    side = round(len(features[0]) ** 0.5)
    rim = F.pad(torch.zeros(side - 4, side - 4), (2, 2, 2, 2), value=1).flatten() > 0
    inner, outer = (torch.stack([cells[part].float().mean(0) for cells in features]) for part in (~rim, rim))
    inputs, centre = torch.cat([inner, outer]), outer.mean(0)
    targets = torch.cat([present.float(), torch.zeros(present.shape)])
    weights = torch.cat([torch.ones(len(inner)), torch.full((len(outer),), EDGE_WEIGHT)])[:, None]
    inputs = inputs - centre
    scatter = inputs.T @ (inputs * weights)
    penalty = RIDGE * inputs.square().sum(1).mean() * torch.eye(len(centre)) + 1e-6
    directions = torch.linalg.solve(scatter + penalty, inputs.T @ (targets * weights))
    for cells in features:
        heat = ((cells.float() - centre) @ directions).T
        yield heat / heat.quantile(0.995, dim=1, keepdim=True).clamp(min=1e-6)
