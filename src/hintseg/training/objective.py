"""What the loop trains: a network together with its losses."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from hintseg.labels import ImageLabels
from hintseg.models.features import FrozenFeatures
from hintseg.training.examples import Example, stack_images
from hintseg.training.job import Job


class Objective(nn.Module):
    """`network` is what is kept for prediction. Heads that only serve training are other attributes."""

    rotate = False
    """Whether augmentation may turn images by a few degrees, which boxes would not survive."""

    skips_parameters = True
    """Whether a step may leave some parameters without a gradient, which several processes must be told."""

    def __init__(self, network: Any, job: Job) -> None:
        super().__init__()
        self.network = network
        self.job = job

    def forward(self, examples: list[Example], step: int) -> dict[str, Tensor]:
        """The weighted loss terms by name, each a mean over the examples. The loop minimises their sum."""
        raise NotImplementedError

    def before_step(self, step: int) -> None:
        """Called on every process, outside the gradient's scope."""

    def state(self) -> Any:
        """What a checkpoint must hold beyond parameters and buffers, as JSON values."""

    def restore(self, state: Any) -> None:
        """Take back what `state` gave."""

    def found_labels(self) -> Iterator[ImageLabels]:
        """After training: the complete labels of each image whose pending tags training has resolved."""
        return iter(())

    def frozen_features(self, examples: list[Example]) -> Tensor:
        """The output of the backbone's frozen part, from the cache where views repeat."""
        if not self.job.views:
            return self._frozen.encode(stack_images(examples, self.job.device))
        names = [self.job.digests[example.sample.name] + example.view for example in examples]
        return torch.stack(self._frozen.of(names, lambda index: examples[index].image / 255))

    @cached_property
    def _frozen(self) -> FrozenFeatures:
        model = self.job.spec.settings
        return FrozenFeatures(model.backbone, model.size, self.job.device, self.job.cache, model.tuned_blocks)
