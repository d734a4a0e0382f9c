"""Moves a coarse mask's outline onto the image's edges, by averaging each cell with its neighbours of like colour.

This is known as pixel-adaptive mask refinement. It has no parameters to learn.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

SIDE = 128
ROUNDS = 3
REACH = 4
TEMPERATURE = 0.2
_SHIFTS = [(y * step, x * step) for step in (1, 2, REACH) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x]


def affinities(images: Tensor) -> Tensor:
    """(batch, neighbours, SIDE, SIDE) weights that sum to 1 over the neighbours."""
    small = F.interpolate(images, SIDE, mode="bilinear", antialias=True)
    around = torch.stack(_neighbours(small), dim=1)
    spread = (around - around.mean(1, keepdim=True)).square().mean(1, keepdim=True).sqrt()
    return (-((around - small[:, None]).abs() / (TEMPERATURE * spread + 1e-3)).mean(2)).softmax(1)


def snap(logits: Tensor, weights: Tensor) -> Tensor:
    """(n, side, side) logits as (n, SIDE, SIDE) ones. `weights` are the affinities of one image, or of each mask's."""
    belief = F.interpolate(logits[None].sigmoid(), SIDE, mode="bilinear")
    for _ in range(ROUNDS):
        total = torch.zeros_like(belief)
        for neighbour, weight in zip(_neighbours(belief), weights.unbind(1), strict=True):
            total.addcmul_(neighbour, weight)
        belief = total
    return 8 * belief[0] - 4


def _neighbours(maps: Tensor) -> list[Tensor]:
    padded = F.pad(maps, (REACH,) * 4, mode="replicate")
    return [padded[..., REACH + y : REACH + y + SIDE, REACH + x : REACH + x + SIDE] for y, x in _SHIFTS]
