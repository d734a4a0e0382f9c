"""WISH's Hungarian matching of one image's queries to its objects."""

from typing import NamedTuple

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from hintseg.recipes import TrainingSettings
from hintseg.training.latent import Latents, pairwise_kld
from hintseg.training.losses import pairwise_mask_distance


class Predicted(NamedTuple):
    """(q, classes + 1) class logits, (q, 3, channels) prompt latents and (q, p) mask logits."""

    classes: Tensor
    latents: Tensor
    masks: Tensor


class Wanted(NamedTuple):
    """(n,) class indices, their prompts' latents and (n, k, p) candidate masks."""

    classes: Tensor
    latents: Latents
    masks: Tensor


class Match(NamedTuple):
    """Indices for each of min(q, n) pairs: its query, its object, and that object's candidate nearest to the query."""

    queries: Tensor
    objects: Tensor
    candidates: Tensor


@torch.no_grad()
def match(predicted: Predicted, wanted: Wanted, cells: Tensor, settings: TrainingSettings) -> Match:
    """The pairs of least total cost. Masks are compared at `cells`, which index p."""
    distances, winners = pairwise_mask_distance(
        predicted.masks[:, cells], wanted.masks[..., cells], wanted.masks.new_ones(len(cells))
    )
    cost = (
        -settings.alpha * predicted.classes.float().softmax(1)[:, wanted.classes]
        + settings.beta * pairwise_kld(predicted.latents, wanted.latents)
        + settings.gamma * distances
    )
    pairs = linear_sum_assignment(cost.nan_to_num().cpu().numpy())  # a network that diverged is reported by its loss
    queries, objects = (torch.as_tensor(indices, device=cost.device) for indices in pairs)
    return Match(queries, objects, winners[queries, objects])
