"""The default networks' shared body, and the binary one: a ViT, feature grouping, and a light decoder."""

import torch
from torch import Tensor, nn

from hintseg.models.backbones import Transformer, normalise
from hintseg.models.layers import WIDTH, convolution, grouping
from hintseg.models.spec import Spec
from hintseg.rasters import resize

DETAIL = 32


class Body(nn.Module):
    """Turns ViT features into WIDTH channels at the ViT's grid, and DETAIL channels that follow the image's edges."""

    def __init__(self, spec: Spec, channels: int, enlarge: int) -> None:
        super().__init__()
        self.enlarge = enlarge
        self.reduce = convolution(channels, WIDTH, 1)
        self.grouping = grouping(spec.settings)
        self.mix = convolution(WIDTH, WIDTH)
        self.narrow = nn.Conv2d(WIDTH, DETAIL, 1)
        self.edges = nn.Sequential(convolution(3, 16, stride=2), convolution(16, DETAIL))
        self.refine = convolution(DETAIL, DETAIL)

    def forward(self, features: Tensor, images: Tensor) -> tuple[Tensor, Tensor]:
        coarse = self.reduce(features)
        coarse = coarse + self.mix(self.grouping(coarse))
        side = coarse.shape[-1] * self.enlarge
        edges = self.edges(normalise(resize(images, 2 * side)).contiguous(memory_format=torch.channels_last))
        return coarse, self.refine(nn.functional.interpolate(self.narrow(coarse), side, mode="bilinear") + edges)


class DenseBinary(nn.Module):
    def __init__(self, spec: Spec) -> None:
        super().__init__()
        settings = spec.settings
        self.backbone = Transformer(settings.backbone, spec.config, settings.size, settings.tuned_blocks)
        self.body = Body(spec, self.backbone.channels, enlarge=4)
        self.coarse = nn.Conv2d(WIDTH, 1, 1)
        self.correction = nn.Conv2d(DETAIL, 1, 3, padding=1)

    def maps(self, images: Tensor, frozen: Tensor) -> list[Tensor]:
        """Two (batch, side, side) logit maps: at the ViT's grid, and four times as fine."""
        coarse, detail = self.body(self.backbone.tuned(frozen), images)
        logits = self.coarse(coarse)[:, 0].float()
        return [logits, resize(logits, detail.shape[-1]) + self.correction(detail)[:, 0]]

    def forward(self, images: Tensor) -> Tensor:
        return self.maps(images, self.backbone.frozen(images))[-1]
