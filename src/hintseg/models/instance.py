"""The default instance network, made to learn from a few hundred images.

Nothing large is learnt from nothing. A linear map of the frozen ViT features gives the classes, and every cell of the
grid is a query that asks which other cells belong to its object: those of its class, like it, near it, and with no
gap in between.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hintseg.models.backbones import DEPTHS, Transformer
from hintseg.models.dense import DETAIL, Body
from hintseg.models.layers import WIDTH
from hintseg.models.spec import Instances, Spec
from hintseg.rasters import resize

EMBEDDING = 64
ROUNDS = 2
SEEDS = 640
BARRIER = 5
"""The logits that crossing a gap costs, before a query scales them."""
PART = 0.6
"""How far a mask that lies inside a better one of its class counts as a repeat of it."""
STOPS = 9
"""The places on the line between two cells at which a gap is looked for."""


class Scene(NamedTuple):
    """One image, by cell of the ViT's grid."""

    class_logits: Tensor
    """(cells, 1 + classes), background first."""
    features: Tensor
    """(cells, WIDTH)."""
    directions: Tensor
    """(DEPTHS, cells, channels): the ViT's features, at unit length."""
    detail: Tensor
    """(DETAIL, side, side), on a grid twice as fine."""
    gaps: Tensor
    """(side, side) on that grid: the logit that a place is background, or lies between two objects."""


class Groups(NamedTuple):
    """The object of each of q queries."""

    rounds: list[Tensor]
    """(q, cells) mask logits after each round."""
    queries: Tensor
    """(q, WIDTH)."""
    class_logits: Tensor
    """(q, 1 + classes)."""
    quality: Tensor
    """(q,): the logit of the mask's expected IoU."""


def log_odds(class_logits: Tensor) -> Tensor:
    """Of each class against all the others, along the last dimension."""
    chances = class_logits.softmax(-1).clamp(1e-4, 1 - 1e-4)
    return chances.log() - (1 - chances).log()


class DenseInstance(nn.Module):
    positions: Tensor
    stops: Tensor

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        settings = spec.settings
        self.kept = settings.queries
        self.backbone = Transformer(settings.backbone, spec.config, settings.size, settings.tuned_blocks)
        self.body = Body(spec, self.backbone.channels, enlarge=2)
        self.classify = nn.Linear(self.backbone.channels // DEPTHS, 1 + len(spec.classes))
        self.embed = nn.Linear(WIDTH, EMBEDDING)
        self.query = nn.Sequential(nn.Linear(2 * WIDTH + 2, WIDTH), nn.LayerNorm(WIDTH), nn.GELU())
        self.kernel = nn.Linear(WIDTH, EMBEDDING + 6)
        self.outline = nn.Conv2d(DETAIL, 1, 3, padding=1)
        self.fine_kernel = nn.Linear(WIDTH, DETAIL)
        self.quality = nn.Sequential(nn.Linear(WIDTH + 4, 32), nn.GELU(), nn.Linear(32, 1))
        self.likeness = nn.Parameter(torch.full((ROUNDS, DEPTHS), 0.2))
        for layer in self.classify, self.kernel, self.fine_kernel:
            nn.init.normal_(layer.weight, std=0.002)
            nn.init.zeros_(layer.bias)
        steps = (torch.arange(self.backbone.side) + 0.5) / self.backbone.side
        self.register_buffer("positions", torch.cartesian_prod(steps, steps).flip(1), persistent=False)
        stops = steps[:, None, None].lerp(steps[:, None], torch.arange(1, STOPS + 1) / (STOPS + 1))
        self.register_buffer("stops", (stops * 2 * self.backbone.side).long(), persistent=False)

    def scenes(self, images: Tensor, frozen: Tensor, dropout: Tensor | float = 1) -> Scene:
        """The whole batch's, stacked."""
        features = self.backbone.tuned(frozen)
        coarse, detail = self.body(features * dropout, images)
        levels = features.flatten(2).mT.unflatten(2, (DEPTHS, -1)).transpose(1, 2)
        class_logits = self.classify(levels[:, -1]).float()
        background = log_odds(class_logits.detach())[..., 0].unflatten(1, (self.backbone.side, -1))
        gaps = self.outline(detail)[:, 0].float() + resize(background, detail.shape[-1])
        return Scene(class_logits, coarse.flatten(2).mT.float(), F.normalize(levels, dim=-1), detail.float(), gaps)

    def group(self, scene: Scene, seeds: Tensor) -> Groups:
        """Grow the object of each seed cell. Each round describes the object by the last round's mask."""
        with torch.autocast(seeds.device.type, enabled=False):
            embedding, own = self.embed(scene.features), scene.features[seeds]
            odds = log_odds(scene.class_logits.detach())[:, 1:]
            barrier = self._highest_between(scene.gaps.sigmoid(), seeds)
            members = (seeds[:, None] == torch.arange(len(self.positions), device=seeds.device)).float()
            rounds = []
            for index in range(ROUNDS + 1):
                shares = members / members.sum(1, keepdim=True)
                centre = shares @ self.positions
                spread = (shares @ self.positions**2 - centre**2).clamp(min=0).sqrt() + 0.02
                queries = self.query(torch.cat([own, shares @ scene.features, spread.log()], dim=1))
                class_logits = shares @ scene.class_logits
                if index == ROUNDS:
                    break
                kernel, shift, scale, bias, whole = self.kernel(queries).split([EMBEDDING, 2, 2, 1, 1], dim=1)
                reach = (2 * spread if index else 0.25) * scale.clamp(-3, 3).exp()
                offsets = (self.positions - (centre + shift * reach)[:, None]) / reach[:, None]
                same_class = class_logits.detach()[:, 1:].softmax(1) @ odds.T
                logits = (
                    -F.softplus(-same_class - 1) + kernel @ embedding.T + bias + 3 - 2 * offsets.square().sum(2).log1p()
                )
                logits = logits - BARRIER * F.softplus(whole) * barrier
                for weight, directions in zip(self.likeness[index], scene.directions, strict=True):
                    mean = F.normalize(shares @ directions if index else directions[seeds], dim=1)
                    logits = logits + 10 * weight * (mean @ directions.T - 0.6)
                rounds.append(logits)
                members = logits.detach().sigmoid().square() + 1e-6
            first, last = (logits.detach().sigmoid() for logits in (rounds[0], rounds[-1]))
            area = last.sum(1)
            signs = members.sum(1) / area, (first * last).sum(1) / first.maximum(last).sum(1), area.log1p() / 4
            evidence = torch.stack([*signs, class_logits.detach().softmax(1)[:, 1:].amax(1)], dim=1).nan_to_num()
            quality = self.quality(torch.cat([queries.detach() / 4, 4 * evidence - 2], dim=1))[:, 0]
        return Groups(rounds, queries, class_logits, quality)

    def _highest_between(self, values: Tensor, seeds: Tensor) -> Tensor:
        """(q, cells): the highest of the finer grid's values on the straight line from each seed to each cell."""
        side = self.backbone.side
        cells = self.stops[seeds // side][:, :, None] * 2 * side + self.stops[seeds % side][:, None]
        return values.flatten().gather(0, cells.flatten()).view(-1, side * side, STOPS).amax(2)

    def refine(self, scene: Scene, logits: Tensor, queries: Tensor) -> Tensor:
        """(q, side, side) mask logits on the finer grid."""
        coarse = resize(logits.unflatten(1, (self.backbone.side, -1)), scene.detail.shape[-1])
        return coarse + torch.einsum("qc,chw->qhw", self.fine_kernel(queries), scene.detail).float()

    def instances(self, scene: Scene) -> Instances:
        """One image's best objects. Those that overlap a better one of their class fade."""
        seeds = scene.class_logits.softmax(1)[:, 0].topk(min(SEEDS, len(self.positions)), largest=False).indices
        groups = self.group(scene, seeds)
        chances, classes = groups.class_logits.softmax(1)[:, 1:].max(1)
        scores = chances * groups.quality.sigmoid()
        masks = groups.rounds[-1].sigmoid()
        with torch.autocast(seeds.device.type, enabled=False):
            shared = masks @ masks.T
            own = masks.square().sum(1)
            overlap = shared / (own + own[:, None] - shared + 1e-6)
            rank = scores.argsort(descending=True).argsort()
            inside = PART * shared / (masks.sum(1)[:, None] + 1e-6)
            repeats = overlap.maximum(inside).where(classes == classes[:, None], overlap / 2)
            beaten = (repeats * (rank < rank[:, None])).amax(1)
            scores, kept = (scores * (1 - beaten).square()).topk(min(self.kept, len(seeds)))
            votes = (overlap[kept] > 0.6) * groups.quality.sigmoid() + 1e-9  # near copies average out their noise
            logits = votes @ groups.rounds[-1] / votes.sum(1, keepdim=True)
        return Instances(self.refine(scene, logits, groups.queries[kept]), scores, classes[kept])

    def forward(self, images: Tensor) -> Instances:
        return torch.vmap(self.instances)(self.scenes(images, self.backbone.frozen(images)))
