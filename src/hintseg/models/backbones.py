"""Pretrained encoders, and the pixels that they take."""

from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from hintseg import pretrained
from hintseg.errors import HintsegError

DEPTHS = 3


def to_bytes(image: Image.Image, size: tuple[int, int]) -> Tensor:
    """An RGB image stretched to (width, height), as (3, height, width) bytes."""
    return torch.from_numpy(np.array(image.resize(size, Image.Resampling.BILINEAR))).permute(2, 0, 1)


def to_tensor(image: Image.Image, size: tuple[int, int]) -> Tensor:
    """The same as values from 0 to 1."""
    return to_bytes(image, size) / 255


def normalise(images: Tensor) -> Tensor:
    """ImageNet's normalisation of (batch, 3, height, width) values from 0 to 1."""
    mean, deviation = images.new_tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    return (images - mean) / deviation


def create(name: str, config: dict[str, Any], **options: Any) -> Any:
    """A timm model. An empty `config` means pretrained weights, and is filled with what rebuilds the model offline."""
    import timm

    if config:
        if not timm.is_model(config["architecture"]):
            raise HintsegError(f"timm has no architecture {config['architecture']!r}. Upgrade timm.")
        return timm.create_model(config["architecture"].split(":")[-1], **options)
    weights = pretrained.fetch(name)
    if "architecture" not in weights.config:
        raise HintsegError(f"{name} is not a timm model. Use one such as timm/vit_small_patch14_reg4_dinov2.lvd142m.")
    config["architecture"] = weights.config["architecture"]
    try:
        return timm.create_model(f"local-dir:{weights.folder}", pretrained=True, **options)
    except TypeError:
        raise HintsegError(
            f"{name} does not suit this network: model.network=dense takes a ViT, and refiner a convolutional network."
        ) from None


class Transformer(nn.Module):
    """A ViT at one input size, cut in two: `frozen` never changes and may be cached, and `tuned` trains.

    Features come from DEPTHS blocks spread over the ViT's second half, the last one included.
    """

    def __init__(self, name: str, config: dict[str, Any], size: int, tuned_blocks: int = 0) -> None:
        super().__init__()
        self.vit = create(name, config, img_size=size, num_classes=0).requires_grad_(False)
        blocks = len(self.vit.blocks)
        self.first_tuned = max(blocks - tuned_blocks, 0)
        self.vit.blocks[self.first_tuned :].requires_grad_(True)
        self.taps = [blocks - 1 - blocks // 6 * step for step in range(DEPTHS)]
        self.channels: int = self.vit.embed_dim * DEPTHS
        self.side: int = self.vit.patch_embed.grid_size[0]
        if size != self.side * (patch := self.vit.patch_embed.patch_size[0]):
            raise HintsegError(f"{name} takes sizes that are multiples of {patch}, and {size} is not one.")

    @torch.no_grad()
    def frozen(self, images: Tensor) -> Tensor:
        """(batch, kept, tokens, width): the outputs of the frozen blocks that are tapped, and of the last one."""
        tokens = self.vit.norm_pre(self.vit._pos_embed(self.vit.patch_embed(normalise(images))))
        kept = []
        for index, block in enumerate(self.vit.blocks[: self.first_tuned]):
            tokens = block(tokens)
            if index in self.taps and index != self.first_tuned - 1:
                kept.append(tokens)
        return torch.stack([*kept, tokens], dim=1)

    def tuned(self, frozen: Tensor) -> Tensor:
        """(batch, channels, side, side) features, with the last block's as the last channels."""
        *kept, tokens = frozen.float().unbind(1)
        if self.first_tuned - 1 in self.taps:
            kept.append(tokens)
        for index in range(self.first_tuned, len(self.vit.blocks)):
            tokens = self.vit.blocks[index](tokens)
            if index in self.taps:
                kept.append(tokens)
        return self.patches(*kept)

    def patches(self, *levels: Tensor) -> Tensor:
        """Blocks' (batch, tokens, width) outputs, normalised and joined into (batch, channels, side, side)."""
        joined = torch.cat([self.vit.norm(level[:, self.vit.num_prefix_tokens :]) for level in levels], dim=-1)
        return joined.unflatten(1, (self.side, self.side)).permute(0, 3, 1, 2)
