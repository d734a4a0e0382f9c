"""SAM prompts, made from hints. Positions are (x, y) fractions of the image, so that they hold at any size."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from hintseg.hints import HintedObject, Marks, Point, Sample
from hintseg.masks import Box


@dataclass(frozen=True)
class Prompt:
    inside: tuple[Point, ...] = ()
    outside: tuple[Point, ...] = ()
    box: Box | None = None
    sketch: Tensor | None = None
    """Logits of a rough mask, stretched over the image."""

    def moved(self, move: Callable[[Point], Point]) -> "Prompt":
        """The prompt after a flip, quarter turn or crop of the image, less its sketch and the points that leave."""
        inside, outside = (
            tuple(point for point in map(move, points) if min(point) >= 0 and max(point) <= 1)
            for points in (self.inside, self.outside)
        )
        if self.box is None:
            return Prompt(inside, outside)
        (left, right), (top, bottom) = map(sorted, zip(move(self.box[:2]), move(self.box[2:]), strict=True))
        return Prompt(inside, outside, (left, top, right, bottom))


def nine_box(pixels: list[Point]) -> list[Point]:
    """One scribble pixel from each cell of a 3×3 grid on their bounding rectangle, nearest the cell's middle."""
    if not pixels:
        return []
    points = np.asarray(pixels)
    low = points.min(axis=0) - 0.5
    thirds = 3 * (points - low) / (points.max(axis=0) + 0.5 - low)
    cells = np.floor(thirds) @ [1, 3]
    order = np.argsort(((thirds % 1 - 0.5) ** 2).sum(axis=1), kind="stable")
    return [pixels[index] for index in order[np.unique(cells[order], return_index=True)[1]]]


def from_hints(item: HintedObject, sample: Sample) -> Prompt:
    """All that the user said of an object, with the image's background hints."""
    box = item.box and fractions(item.box, sample)
    return Prompt(sampled(item.inside, sample), sampled(item.outside + sample.background, sample), box)


def sampled(marks: Marks, sample: Sample) -> tuple[Point, ...]:
    """The clicks, and up to nine points of the scribbles."""
    points = [*marks.points, *nine_box([pixel for scribble in marks.scribbles for pixel in scribble])]
    return tuple((x / sample.width, y / sample.height) for x, y in points)


def fractions(box: Box, sample: Sample) -> Box:
    return box[0] / sample.width, box[1] / sample.height, box[2] / sample.width, box[3] / sample.height
