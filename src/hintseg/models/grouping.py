"""Multi-scale feature grouping (WS-SAM, Eqs. 6 to 10), at any input size."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class Grouping(nn.Module):
    """Φ_N: gathers (batch, channels, height, width) features into N prototypes, and spreads them out again."""

    def __init__(self, channels: int, groups: int, rounds: int) -> None:
        super().__init__()
        self.rounds = rounds
        self.prototypes = nn.Parameter(torch.randn(groups, channels))
        self.position = nn.Linear(4, channels)
        self.feature_norm = nn.LayerNorm(channels)
        self.prototype_norm = nn.LayerNorm(channels)
        self.query, self.key, self.value = (nn.Linear(channels, channels, bias=False) for _ in range(3))
        self.update = nn.GRUCell(channels, channels)
        self.reduce = nn.Linear(channels, channels // groups)

    def forward(self, features: Tensor) -> Tensor:
        batch, channels, height, width = features.shape
        axes = (torch.linspace(0, 1, side, device=features.device) for side in (height, width))
        y, x = torch.meshgrid(*axes, indexing="ij")
        position = self.position(torch.stack([x, y, 1 - x, 1 - y], dim=-1).flatten(0, 1))
        placed = self.feature_norm(features.flatten(2).mT + position)
        keys, values = self.key(placed), self.value(placed)
        prototypes = self.prototypes.expand(batch, -1, -1)
        for _ in range(self.rounds):
            claims = (keys @ self.query(self.prototype_norm(prototypes)).mT / channels**0.5).float().softmax(dim=2)
            gathered = (claims / (claims.sum(dim=1, keepdim=True) + 1e-8)).mT @ values
            prototypes = self.update(gathered.flatten(0, 1).float(), prototypes.flatten(0, 1).float())
            prototypes = prototypes.view(batch, -1, channels)
        # The reduction is linear, so it can come before the broadcast: reduce(P + Pe) = reduce(P) + W Pe.
        spread = self.reduce(prototypes)[:, None] + (position @ self.reduce.weight.T)[None, :, None]
        return spread.flatten(2).mT.reshape(batch, channels, height, width)


class MultiScaleGrouping(nn.Module):
    """One Runge-Kutta step whose stages are groupings: of order 2 in the paper, and of order 0 to 3 here."""

    def __init__(self, channels: int, groups: Sequence[int], rounds: int, learned_gate: bool) -> None:
        super().__init__()
        self.stages = nn.ModuleList(Grouping(channels, count, rounds) for count in groups)
        self.gate = nn.Linear(channels * len(groups), len(groups) - 1) if learned_gate and len(groups) > 1 else None

    def forward(self, features: Tensor) -> Tensor:
        steps = [stage(features) for stage in self.stages[:1]]
        if len(self.stages) < 2:
            return features + sum(steps)
        if len(self.stages) == 2:
            steps.append(self.stages[1](features + steps[0]))
            weights = features.new_tensor([[1 / 2, 1 / 2]])
        else:
            steps.append(self.stages[1](features + steps[0] / 2))
            steps.append(self.stages[2](features - steps[0] + 2 * steps[1]))
            weights = features.new_tensor([[1 / 6, 4 / 6, 1 / 6]])
        if self.gate is not None:  # of two stages, this is α = sigmoid(gate) and 1 - α
            shifts = nn.functional.pad(self.gate(torch.cat(steps, dim=1).mean((2, 3))), (0, 1))
            weights = (weights.log() + shifts).softmax(dim=1)
        return features + (torch.stack(steps, dim=1) * weights[..., None, None, None]).sum(dim=1)
