"""How far to trust a fused mask M, the mean of SAM's binary masks over views (WS-SAM, Eqs. 2 to 5)."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

HIGH_ENTROPY = 0.9


def entropy(fused: Tensor) -> Tensor:
    """In bits: 0 where the views agree, 1 where they split evenly."""
    return (torch.special.entr(fused) + torch.special.entr(1 - fused)) / math.log(2)


@dataclass(frozen=True)
class Uncertainty:
    """U_a: uncertain pixels over all pixels. U_r: uncertain pixels over certain object pixels, infinite if none."""

    absolute: float
    relative: float

    @classmethod
    def of(cls, fused: Tensor) -> "Uncertainty":
        uncertain = entropy(fused) > HIGH_ENTROPY
        count, certain = int(uncertain.sum()), int((~uncertain & (fused > 0.5)).sum())
        return cls(count / fused.numel(), count / certain if certain else math.inf)

    def keeps(self, tau_a: float, tau_r: float) -> bool:
        return self.absolute < tau_a and self.relative < tau_r
