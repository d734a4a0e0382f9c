"""Mask2Former's point sampling, which keeps the cost of a mask loss the same at any image size."""

import torch
from torch import Tensor

POINTS = 112**2
OVERSAMPLING = 3
UNCERTAIN_SHARE = 0.75


class CellSampler:
    """Draws flat indices of the valid cells of a (side, side) map. Where these are few, it gives them all."""

    def __init__(self, valid: Tensor, seed: int) -> None:
        self.cells = valid.flatten().nonzero()[:, 0]
        self.random = torch.Generator().manual_seed(seed)

    def _draw(self, *shape: int) -> Tensor:
        return self.cells[torch.randint(len(self.cells), shape, generator=self.random).to(self.cells.device)]

    def uniform(self) -> Tensor:
        """(points,) cells, for matching."""
        return self.cells if len(self.cells) <= POINTS else self._draw(POINTS)

    def uncertain(self, logits: Tensor) -> Tensor:
        """(n, points) cells for the loss of (n, side²) masks: mostly those whose logits are nearest zero."""
        if len(self.cells) <= POINTS:
            return self.cells.expand(len(logits), -1)
        drawn, count = self._draw(len(logits), OVERSAMPLING * POINTS), int(UNCERTAIN_SHARE * POINTS)
        nearest = logits.detach().gather(1, drawn).abs().topk(count, largest=False, sorted=False).indices
        return torch.cat([drawn.gather(1, nearest), self._draw(len(logits), POINTS - count)], dim=1)
