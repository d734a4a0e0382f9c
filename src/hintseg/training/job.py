"""All that one training depends on."""

from dataclasses import dataclass, field

import torch

from hintseg.cache import TensorCache
from hintseg.hints import Sample
from hintseg.models.spec import Spec
from hintseg.recipes import Settings
from hintseg.runs import Run


@dataclass(frozen=True)
class Job:
    """One training job. `samples` are the images that it trains on, and `digests` fingerprint their files.

    Each image is seen in `views` ways, whose frozen features are cached; with none, each time in a new way.
    """

    run: Run
    samples: list[Sample]
    spec: Spec
    settings: Settings
    device: torch.device
    steps: int
    cache: TensorCache
    views: int = 0
    digests: dict[str, str] = field(default_factory=dict)
