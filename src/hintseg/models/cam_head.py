"""WISH's class activation maps."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class CamHead(nn.Module):
    """A 1×1 classifier that starts by predicting `shares`, the (classes,) shares of images that show each class.

    Its weights then learn only what sets a class apart, and at a pace that the scale of the features does not change.
    """

    def __init__(self, channels: int, shares: Tensor) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(len(shares), channels, 1, 1))
        self.bias = nn.Parameter(shares.logit(eps=0.01))

    def activations(self, features: Tensor) -> Tensor:
        """(batch, classes, height, width) maps, positive where the features speak for a class."""
        return F.conv2d(F.group_norm(features.float(), 1), self.weight)

    def forward(self, features: Tensor) -> Tensor:
        """The maps as logits."""
        return self.activations(features) + self.bias[:, None, None]
