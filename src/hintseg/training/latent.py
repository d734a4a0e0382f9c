"""SAM's prompt latent, the space in which WISH compares every kind of hint, and the divergence from it."""

from typing import NamedTuple

import torch
from safetensors import safe_open
from torch import Tensor, nn

from hintseg import pretrained
from hintseg.errors import HintsegError
from hintseg.training.targets import InstanceTargets

_FREQUENCIES = (
    "prompt_encoder.shared_embedding.positional_embedding",
    "shared_image_embedding.positional_embedding",  # the first SAM ties the two, and stores only this one
)
_KINDS = "prompt_encoder.point_embed."


class Latents(NamedTuple):
    """(n, 3, channels) tokens for a point and a box's two corners, and (n, 3) weights that the real ones share."""

    tokens: Tensor
    weights: Tensor

    def take(self, indices: Tensor) -> "Latents":
        return Latents(self.tokens[indices], self.weights[indices])


class PromptLatent(nn.Module):
    """The part of a frozen SAM or SAM 2.1 that encodes points and boxes. The rest of its weights is never read."""

    frequencies: Tensor
    kinds: Tensor

    def __init__(self, sam: str) -> None:
        super().__init__()
        found = {}
        for path in pretrained.fetch(sam).folder.glob("*.safetensors"):
            with safe_open(path, "pt") as stored:
                for name in stored.offset_keys():
                    if name.startswith((_KINDS, *_FREQUENCIES)):
                        found[name] = stored.get_tensor(name).float().clone()
        frequencies = [found[name] for name in _FREQUENCIES if name in found]
        kinds = [found[name] for name in sorted(found) if name.startswith(_KINDS)]
        if not frequencies or not kinds:
            raise HintsegError(f"{sam} has no SAM prompt encoder. Try labelling.sam=facebook/sam2.1-hiera-tiny.")
        self.register_buffer("frequencies", frequencies[0], persistent=False)
        self.register_buffer("kinds", torch.cat(kinds)[1:4], persistent=False)  # the first is the negative click's
        self.channels = self.kinds.shape[1]

    def forward(self, targets: InstanceTargets) -> Latents:
        positions = targets.prompts.unflatten(1, (2, 2))[:, [0, 0, 1], :, None]
        angles = 2 * torch.pi * ((2 * positions - 1) * self.frequencies).sum(2)  # autocast would round a matmul
        point, corner = targets.prompted & ~targets.boxed, (targets.prompted & targets.boxed) / 2
        tokens = torch.cat([angles.sin(), angles.cos()], dim=2) + self.kinds
        return Latents(tokens, torch.stack([point.float(), corner, corner], dim=1))


def pairwise_kld(predicted: Tensor, latents: Latents) -> Tensor:
    """(q, n) values of KL(latent ‖ prediction) for (q, 3, channels) predictions, after a softmax over channels."""
    return _kld("qtc,ntc->qn", predicted, latents)


def matched_kld(predicted: Tensor, latents: Latents) -> Tensor:
    """(n,) values of the same, for one prediction per latent."""
    return _kld("ntc,ntc->n", predicted, latents)


def _kld(pairing: str, predicted: Tensor, latents: Latents) -> Tensor:
    with torch.autocast(predicted.device.type, enabled=False):
        target = latents.tokens.log_softmax(-1)
        shares = target.exp() * latents.weights[..., None]
        return (shares * target).sum((1, 2)) - torch.einsum(pairing, predicted.float().log_softmax(-1), shares)
