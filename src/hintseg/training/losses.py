"""The mask and class-map losses of instance training, each for one image, in float32 whatever the autocast.

Mask distances take flat masks: p is the number of cells of a map, or of points sampled from it.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from hintseg.rasters import resize


def pairwise_mask_distance(logits: Tensor, candidates: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
    """Cross-entropy plus Dice from (q, p) logits to the nearest of (n, k, p) candidates, where (p,) `valid` is 1.

    Returns the (q, n) distances, and which candidate won each.
    """
    return _mask_distance("qp,nkp->qnk", logits, candidates, valid)


def matched_mask_distance(logits: Tensor, candidates: Tensor, valid: Tensor) -> Tensor:
    """The (n,) distances from (n, p) logits to the nearest of their own (n, k, p) candidates. `valid` may be (n, p)."""
    return _mask_distance("np,nkp->nk", logits, candidates, valid)[0].squeeze(1)


def _mask_distance(pairing: str, logits: Tensor, candidates: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
    with torch.autocast(logits.device.type, enabled=False):
        logits, valid = logits.float(), valid.expand_as(logits)
        chances = logits.sigmoid() * valid

        def dot(values: Tensor) -> Tensor:
            products = torch.einsum(pairing, values, candidates)
            return products if products.ndim == 3 else products[:, None]

        def total(values: Tensor) -> Tensor:
            return values.sum(1)[:, None, None]

        entropy = (total(F.softplus(logits) * valid) - dot(logits * valid)) / total(valid).clamp(min=1)
        dice = 1 - (2 * dot(chances) + 1) / (total(chances) + dot(valid) + 1)
        distances, winners = (entropy + dice).min(2)
        return distances, winners


def _mean(maps: Tensor, valid: Tensor) -> Tensor:
    """Each of (n, height, width) maps averaged over a validity map of any size."""
    weights = F.adaptive_avg_pool2d(valid[None], (maps.shape[1], maps.shape[2]))
    return (maps.float() * weights).sum((1, 2)) / weights.sum().clamp(min=1e-6)


def cam_loss(maps: Tensor, present: Tensor, valid: Tensor) -> Tensor:
    """Multi-label classification from the means of (classes, height, width) logit maps."""
    return F.binary_cross_entropy_with_logits(_mean(maps, valid), present) * valid.amax()


def self_loss(maps: Tensor, masks: Tensor, classes: Tensor, valid: Tensor) -> Tensor:
    """Cross-entropy between class maps and the union of the network's own masks of each class, which is detached.

    `masks` are (n, side, side) logits and `classes` their (n,) indices. A class with no mask adds nothing.
    """
    found = classes.unique()
    if not len(found):
        return maps.float().sum() * 0
    unions = torch.stack([masks.detach()[classes == index].amax(0) for index in found]).float().sigmoid()
    logits = resize(maps[found].float(), (masks.shape[1], masks.shape[2]))
    return _mean(F.binary_cross_entropy_with_logits(logits, unions, reduction="none"), valid).mean()
