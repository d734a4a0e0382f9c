"""Building blocks. Normalisation is by groups, so that no result depends on the rest of its batch."""

from torch import nn

from hintseg.models.grouping import MultiScaleGrouping
from hintseg.recipes import ModelSettings

WIDTH = 128


def convolution(inputs: int, outputs: int, kernel: int = 3, *, dilation: int = 1, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, dilation * (kernel // 2), dilation, bias=False),
        nn.GroupNorm(8, outputs),
        nn.ReLU(inplace=True),
    )


def grouping(settings: ModelSettings) -> MultiScaleGrouping:
    return MultiScaleGrouping(WIDTH, settings.groups, settings.rounds, settings.gate == "learned")
