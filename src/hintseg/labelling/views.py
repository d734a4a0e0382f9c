"""WS-SAM's 24 views of an image: a flip, a quarter turn and a scale, each with its way back."""

import itertools
import random
from dataclasses import dataclass, replace

from PIL import Image
from torch import Tensor

from hintseg.hints import Point
from hintseg.labelling.prompts import Prompt


@dataclass(frozen=True)
class View:
    """First the left-right flip, then `turns` quarter turns anticlockwise."""

    flip: bool = False
    turns: int = 0
    scale: float = 1

    def image(self, image: Image.Image) -> Image.Image:
        if self.flip:
            image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        image = image.rotate(90 * self.turns, expand=True)
        size = max(1, round(image.width * self.scale)), max(1, round(image.height * self.scale))
        return image.resize(size, Image.Resampling.BILINEAR)

    def point(self, point: Point) -> Point:
        """Where a position, in fractions of the image, lies in the view."""
        x, y = point
        if self.flip:
            x = 1 - x
        for _ in range(self.turns):
            x, y = y, 1 - x
        return x, y

    def prompt(self, prompt: Prompt) -> Prompt:
        return replace(prompt.moved(self.point), sketch=None if prompt.sketch is None else self.maps(prompt.sketch))

    def maps(self, masks: Tensor) -> Tensor:
        """(..., height, width) maps of the image, in the view's orientation."""
        return (masks.flip(-1) if self.flip else masks).rot90(self.turns, (-2, -1))

    def restore(self, masks: Tensor) -> Tensor:
        """Bring (..., height, width) maps of the view back to the image's orientation."""
        masks = masks.rot90(-self.turns, (-2, -1))
        return masks.flip(-1) if self.flip else masks


ALL_VIEWS = tuple(itertools.starmap(View, itertools.product((False, True), range(4), (1, 0.5, 2))))


def draw_views(count: int, seed: str) -> list[View]:
    """`count` random views, none repeated until all have been used. A single view is the image itself."""
    if count == 1:
        return [View()]
    shuffled = random.Random(seed).sample(ALL_VIEWS, len(ALL_VIEWS))
    return list(itertools.islice(itertools.cycle(shuffled), count))
