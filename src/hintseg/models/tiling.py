"""Overlapping tiles, for objects too small to survive shrinking the whole image to a network's size."""

import torch
from torch import Tensor, nn

from hintseg.masks import Box
from hintseg.models import edges
from hintseg.models.spec import Instances, Spec
from hintseg.rasters import resize

STRIDE = 0.75
"""From one tile to the next, as a share of a tile's side."""
MARGIN = (1 - STRIDE) / 2


def extent(tiles: int) -> float:
    """A tile's side as a fraction of the image's, with so many tiles each way."""
    return 1 / (1 + STRIDE * (tiles - 1))


class Tiled(nn.Module):
    """A network on each tile of one (1, 3, side, side) image. Each tile answers for its middle, up to the overlap's.

    Binary logits are joined into one map. Instances stay maps of their own tile, and come tile by tile, as many each.
    """

    def __init__(self, network: nn.Module, spec: Spec) -> None:
        super().__init__()
        self.network, self.size, self.tiles = network, spec.settings.size, spec.tiles
        self.binary, self.snaps = spec.task == "binary", spec.settings.network == "dense"
        share = extent(self.tiles)
        self.side = round(self.size / share)
        self.starts = [index * STRIDE * share for index in range(self.tiles)]
        self.windows: list[Box] = [
            (x, y, min(x + share, 1), min(y + share, 1)) for y in self.starts for x in self.starts
        ]

    def forward(self, image: Tensor) -> Tensor | Instances:
        if self.tiles == 1:
            return self.network(image)
        found = self.network(self._cut(image))
        return self._stitched(found) if self.binary else self._owned(found)

    def _cut(self, image: Tensor) -> Tensor:
        starts = [min(round(start * self.side), self.side - self.size) for start in self.starts]
        return torch.cat([image[..., y : y + self.size, x : x + self.size] for y in starts for x in starts])

    def masks_of(self, image: Tensor, found: Instances, picked: Tensor) -> tuple[Tensor, Tensor]:
        """The final logits of some of the instances, at least one, and the numbers of their tiles."""
        masks, tiles = found.masks[0, picked].float(), picked // (found.scores.shape[1] // len(self.windows))
        if self.snaps:
            weights = edges.affinities(self._cut(image))
            masks = edges.snap(masks, weights[tiles] if self.tiles > 1 else weights)
        return masks, tiles

    def _core(self, index: int) -> tuple[float, float]:
        return MARGIN * (index > 0), 1 - MARGIN * (index < self.tiles - 1)

    def _stitched(self, maps: Tensor) -> Tensor:
        side = maps.shape[-1] // 8 * 8  # so that the margins are whole cells
        cores = [slice(*(round(edge * side) for edge in self._core(index))) for index in range(self.tiles)]
        strips = [
            torch.cat([tile[down, across] for tile, across in zip(row, cores, strict=True)], dim=1)
            for row, down in zip(resize(maps, side).split(self.tiles), cores, strict=True)
        ]
        return torch.cat(strips)[None]

    def _owned(self, found: Instances) -> Instances:
        """An object scores nothing in a tile whose middle does not hold its centre."""
        masks, scores, classes = found
        inside, steps = (masks >= 0).float(), (torch.arange(masks.shape[-1]).to(scores) + 0.5) / masks.shape[-1]
        area = inside.sum((2, 3)).clamp(min=1)
        x, y = ((inside.sum(axis) * steps).sum(2) / area for axis in (2, 3))
        cores = scores.new_tensor([self._core(index) for index in range(self.tiles)])
        across, down = cores.repeat(self.tiles, 1), cores.repeat_interleave(self.tiles, 0)
        slack = 0.01  # two tiles never quite agree on a centre: better both than neither, as repeats are dropped later
        for centre, core in (x, across), (y, down):
            scores = scores * ((centre >= core[:, :1] - slack) & (centre < core[:, 1:] + slack))
        places = torch.stack([x, y], dim=2) + scores.new_tensor(self.windows)[:, None, :2] / extent(self.tiles)
        return Instances(masks.flatten(0, 1)[None], _once(places, scores, slack)[None], classes.flatten()[None])

    def on_image(self, masks: Tensor, tiles: Tensor) -> Tensor:
        """(n, side, side) logits of the (n,) numbered tiles, as maps of the whole image."""
        if self.tiles == 1:
            return masks
        side = masks.shape[-1] // 8 * 8
        cells = torch.arange(round(side / extent(self.tiles)))[:, None] - torch.arange(side)
        down, across = (
            (cells == at[:, None, None] * round(STRIDE * side)).float()
            for at in (tiles // self.tiles, tiles % self.tiles)
        )
        return down @ (nn.functional.interpolate(masks[None], side, mode="bilinear")[0] + 20) @ across.mT - 20


def _once(places: Tensor, scores: Tensor, slack: float) -> Tensor:
    """Flat scores for (tiles, n) objects, with 0 for each that another tile sees better in the same place."""
    result = []
    for index, (own, score) in enumerate(zip(places, scores, strict=True)):
        near = ((places.flatten(0, 1) - own[:, None]).abs() < 1.5 * slack).all(2)
        tile = torch.arange(len(places), device=scores.device).repeat_interleave(places.shape[1])
        rival = scores.flatten() + 1e-6 * (index - tile)
        result.append(score * ~(near & (tile != index) & (rival > score[:, None])).any(1))
    return torch.cat(result)
