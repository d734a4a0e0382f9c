"""What every network is built from, and what it returns.

A network's `forward` takes (batch, 3, size, size) RGB values from 0 to 1: the whole image, stretched. A binary network
returns (batch, side, side) logits, and an instance network `Instances`. Its pretrained encoder is its `backbone`.
"""

from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple

from pydantic import Field
from torch import Tensor

from hintseg.hints import Task
from hintseg.recipes import MOST_TILES, ModelSettings


@dataclass(frozen=True)
class Spec:
    """A network built with an empty `config` loads pretrained weights, and fills it with what rebuilds it offline.

    It sees an image as `tiles` by `tiles` crops.
    """

    task: Task
    classes: dict[str, int]
    settings: ModelSettings
    config: dict[str, Any] = field(default_factory=dict)
    tiles: Annotated[int, Field(ge=1, le=MOST_TILES)] = 1


class Instances(NamedTuple):
    """(batch, n, side, side) mask logits, (batch, n) scores from 0 to 1, and (batch, n) indices into the classes."""

    masks: Tensor
    scores: Tensor
    classes: Tensor
