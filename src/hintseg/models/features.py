"""A frozen ViT behind the run's cache. Labelling and training ask it alike, so they share one pass over each image."""

from collections.abc import Callable, Sequence
from functools import cached_property

import torch
from torch import Tensor

from hintseg import devices, pretrained
from hintseg.cache import TensorCache
from hintseg.models import int8
from hintseg.models.backbones import Transformer
from hintseg.runs import fingerprint


class FrozenFeatures:
    def __init__(self, name: str, size: int, device: torch.device, cache: TensorCache, tuned_blocks: int = 0) -> None:
        self.name, self.size, self.device, self.cache, self.tuned_blocks = name, size, device, cache, tuned_blocks
        self.revision = pretrained.fetch(name).revision

    @cached_property
    def vit(self) -> Transformer:
        with torch.random.fork_rng([]):  # whether the cache spares us this must not change training's random draws
            vit = Transformer(self.name, {}, self.size, self.tuned_blocks).to(self.device).requires_grad_(False).eval()
        if int8.suits(self.device):
            int8.quantise(vit)
        return vit

    def encode(self, images: Tensor) -> Tensor:
        """What `Transformer.frozen` gives for these images, in the device's fastest arithmetic."""
        with devices.fast_precision(self.device):
            return torch.cat(
                [self.vit.frozen(part.to(self.device)) for part in images.split(devices.batch(self.device))]
            )

    def of(self, views: Sequence[str], pixels: Callable[[int], Tensor]) -> list[Tensor]:
        """The same for each of the named views. `pixels` makes a view that is not cached."""

        def encode(missing: list[int]) -> list[list[Tensor]]:
            return [[tokens.half()] for tokens in self.encode(torch.stack([pixels(index) for index in missing]))]

        keys = [fingerprint(self.revision, self.size, self.tuned_blocks, view) for view in views]
        return [tokens.to(self.device) for (tokens,) in self.cache.fill(keys, encode, devices.batch(self.device))]
