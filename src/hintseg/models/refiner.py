"""WS-SAM's binary network: a ResNet, feature grouping at stride 32, and a coarse map refined level by level."""

import torch
from timm.layers import freeze_batch_norm_2d
from torch import Tensor, nn

from hintseg.models import backbones
from hintseg.models.layers import WIDTH, convolution, grouping
from hintseg.models.spec import Spec
from hintseg.rasters import resize


class Branches(nn.Module):
    """Parallel dilated convolutions, joined, beside a shortcut."""

    def __init__(self, inputs: int, dilations: tuple[int, ...]) -> None:
        super().__init__()
        narrow = WIDTH // 2
        self.branches = nn.ModuleList(
            nn.Sequential(convolution(inputs, narrow, 1), convolution(narrow, narrow, dilation=dilation))
            for dilation in dilations
        )
        self.join = convolution(narrow * len(dilations), WIDTH, 1)
        self.shortcut = convolution(inputs, WIDTH, 1)

    def forward(self, features: Tensor) -> Tensor:
        return self.join(torch.cat([branch(features) for branch in self.branches], dim=1)) + self.shortcut(features)


class Pyramid(nn.Module):
    """ASPP: dilated branches and the image's mean, to one coarse map."""

    def __init__(self) -> None:
        super().__init__()
        self.branches = Branches(WIDTH, (1, 6, 12, 18))
        self.context = nn.Conv2d(WIDTH, WIDTH, 1)
        self.logits = nn.Sequential(convolution(WIDTH, WIDTH), nn.Conv2d(WIDTH, 1, 1))

    def forward(self, features: Tensor) -> Tensor:
        return self.logits(self.branches(features) + self.context(features.mean((2, 3), keepdim=True)))


class Stage(nn.Module):
    """Corrects a map by looking at the features inside it and at those outside it."""

    def __init__(self) -> None:
        super().__init__()
        self.inside, self.outside = convolution(WIDTH, WIDTH // 2), convolution(WIDTH, WIDTH // 2)
        self.join = convolution(WIDTH, WIDTH)
        self.correction = nn.Conv2d(WIDTH, 1, 1)

    def forward(self, level: Tensor, deeper: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
        features, logits = level + resize(deeper, level.shape[-1]), resize(logits, level.shape[-1])
        belief = logits.sigmoid()
        features = self.join(torch.cat([self.inside(features * belief), self.outside(features * (1 - belief))], dim=1))
        return features, logits + self.correction(features)


class Refiner(nn.Module):
    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.backbone = backbones.create(
            spec.settings.backbone,
            spec.config,
            features_only=True,
            out_indices=(-4, -3, -2, -1),
        )
        freeze_batch_norm_2d(self.backbone)
        self.reduce = nn.ModuleList(Branches(inputs, (1, 3, 5, 7)) for inputs in self.backbone.feature_info.channels())
        self.grouping = grouping(spec.settings)
        self.coarse = Pyramid()
        self.stages = nn.ModuleList(Stage() for _ in self.reduce)

    def maps(self, images: Tensor) -> list[Tensor]:
        """The five (batch, side, side) logit maps, coarsest first."""
        encoded = self.backbone(backbones.normalise(images))
        levels = [reduce(level) for reduce, level in zip(self.reduce, encoded, strict=True)]
        features = levels[-1] = self.grouping(levels[-1])
        maps = [self.coarse(features)]
        for stage, level in zip(self.stages, reversed(levels), strict=True):
            features, logits = stage(level, features, maps[-1])
            maps.append(logits)
        return [logits[:, 0] for logits in maps]

    def forward(self, images: Tensor) -> Tensor:
        return self.maps(images)[-1]
