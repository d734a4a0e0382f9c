"""What the loop trains: a network together with its losses."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from hintseg.cache import TensorCache
from hintseg.hints import Sample
from hintseg.labels import ImageLabels
from hintseg.models.spec import Spec
from hintseg.recipes import Settings
from hintseg.runs import Run
from hintseg.training.examples import Example, stack_images


@dataclass(frozen=True)
class Job:
    """One training job. `samples` are the images that it trains on, and `revision` is the pretrained backbone's."""

    run: Run
    samples: list[Sample]
    spec: Spec
    settings: Settings
    device: torch.device
    steps: int
    cache: TensorCache
    revision: str = ""


class Objective(nn.Module):
    """`network` is what is kept for prediction. Heads that only serve training are other attributes."""

    rotate = False
    """Whether augmentation may turn images by a few degrees, which boxes would not survive."""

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
        backbone, device = self.network.backbone, self.job.device
        if not self.job.settings.training.cached_views:
            return backbone.frozen(stack_images(examples, device))
        features = []
        encoder = f"{self.job.revision} {backbone.first_tuned} {backbone.taps}"
        for example in examples:
            key = hashlib.sha1(encoder.encode() + example.image.numpy().tobytes()).hexdigest()
            if (held := self.job.cache.get(key)) is None:
                held = [backbone.frozen(stack_images([example], device)).bfloat16()]
                self.job.cache.put(key, held)
            features.append(held[0].to(device))
        return torch.cat(features)
