"""Hints, masks and uncertainty as transparent layers, and laid over an image.

Layers are palette images, which are small and quick to save. They may be any size: coordinates are scaled to fit.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor, ImageDraw

from hintseg.hints import Marks, Point, Sample
from hintseg.labels import ImageLabels
from hintseg.masks import Mask, Rle

Size = tuple[int, int]
"""(width, height)."""

OBJECT, BACKGROUND, UNCERTAIN = "#3dff6e", "#ff2d55", "#ffc400"
CLASS_COLOURS = (
    *("#19b5ff", "#e84dff", "#00e0c0", "#ff7a45", "#8c7bff", "#b5e61d", "#ff8fb8", "#2f6bff", "#c98b4b", "#9fe8ff"),
    *("#b0248f", "#14a05a", "#d9b8ff", "#c93a2b", "#0f8b9e", "#f5e6a8", "#6a2bd9", "#7d8f1f", "#ffc2a1", "#8fa3b8"),
)
_COLOURS = ("#000000", "#ffffff", OBJECT, BACKGROUND, *CLASS_COLOURS)
_BLACK, _WHITE, _OBJECT, _BACKGROUND, _FIRST_CLASS = 2, 4, 6, 8, 10  # each opaque, with its tint at the next index
_PALETTE = [0] * 8 + [
    value for colour in _COLOURS for alpha in (255, 90) for value in (*ImageColor.getrgb(colour), alpha)
]
_FEW_OBJECTS = 30


def draw_hints(image: Image.Image, sample: Sample) -> Image.Image:
    """A copy of the image with its hints: green for objects, red for background, dark where it is ignored."""
    drawn = _laid_over(image, hints_layer(image.size, sample))
    captions: list[tuple[Point, str]] = [((0, 0), ", ".join(sample.tags))]
    if len(sample.objects) <= _FEW_OBJECTS:
        for item in sample.objects:
            box = item.box or (item.mask.box if item.mask else None)
            captions += [(anchor, item.category) for anchor in ([box[:2]] if box else item.inside.pixels[:1])]
    pen, unit = ImageDraw.Draw(drawn), _unit(image.size)
    for (x, y), text in captions:
        place = x * image.width / sample.width + 4 * unit, y * image.height / sample.height + 2 * unit
        pen.text(place, text, "white", font_size=6 + 5 * unit, stroke_width=unit, stroke_fill="black")
    return drawn


def draw_labels(image: Image.Image, labels: ImageLabels, classes: Sequence[str]) -> Image.Image:
    """A copy of the image with its masks, each tinted and outlined in the colour of its place in `classes`."""
    return _laid_over(image, labels_layer(image.size, labels, classes))


def hints_layer(size: Size, sample: Sample) -> Image.Image:
    layer = _blank(size)
    pen, scale = ImageDraw.Draw(layer), np.divide(size, (sample.width, sample.height))
    unit = _unit(size) if len(sample.objects) <= _FEW_OBJECTS else 1
    if sample.ignore is not None:
        _paint(layer, sample.ignore, _BLACK)
    for item in sample.objects:
        if item.mask is not None:
            _paint(layer, item.mask, _OBJECT)
        if item.box is not None:
            corners = np.reshape(item.box, (2, 2)) * scale
            for colour, width in ((_BLACK, unit + 2), (_OBJECT, unit)):
                outset = (width - 1) / 2
                pen.rectangle([*(corners[0] - outset), *(corners[1] + outset)], outline=colour, width=width)
        _mark(pen, item.inside, scale, unit, _OBJECT)
        _mark(pen, item.outside, scale, unit, _BACKGROUND)
    _mark(pen, sample.background, scale, unit, _BACKGROUND)
    return layer


def labels_layer(size: Size, labels: ImageLabels, classes: Sequence[str]) -> Image.Image:
    """Small masks lie over large ones. A white dot is where a tag's object was found."""
    layer = _blank(size)
    masked = [(label, label.mask) for label in labels.labels if label.mask is not None]
    for label, mask in sorted(masked, key=lambda entry: -entry[1].area):
        place = classes.index(label.category) if label.category in classes else len(classes)
        _paint(layer, mask, _FIRST_CLASS + 2 * (place % len(CLASS_COLOURS)))
    for label, mask in masked:
        if label.peak is not None:
            scale = np.divide(size, (mask.width, mask.height))
            _mark(ImageDraw.Draw(layer), Marks((label.peak,)), scale, _unit(size), _WHITE)
    return layer


def uncertainty_layer(fused: NDArray[np.float32]) -> Image.Image:
    """At the fused map's size, and as opaque as its binary entropy is high."""
    shares = np.linspace(0, 1, 256).clip(1e-9, 1 - 1e-9)
    entropy = -shares * np.log2(shares) - (1 - shares) * np.log2(1 - shares)
    layer = Image.fromarray((fused * 255).round().astype(np.uint8))
    layer.putpalette([value for bits in entropy for value in (*ImageColor.getrgb(UNCERTAIN), int(170 * bits))], "RGBA")
    return layer


def _blank(size: Size) -> Image.Image:
    layer = Image.new("P", size)
    layer.putpalette(_PALETTE, "RGBA")
    return layer


def _laid_over(image: Image.Image, layer: Image.Image) -> Image.Image:
    return Image.alpha_composite(image.convert("RGBA"), layer.convert("RGBA")).convert("RGB")


def _unit(size: Size) -> int:
    """A line width that suits a picture of this size."""
    return max(1, round(max(size) / 280))


def _mark(pen: ImageDraw.ImageDraw, marks: Marks, scale: NDArray[np.float64], unit: int, colour: int) -> None:
    """Strokes as chains of dots, and clicks as discs. A background click has a bar, so colour is not its only sign."""
    stroked = np.reshape(marks.pixels[len(marks.points) :], (-1, 2)) * scale
    for fill, radius in ((_BLACK, unit + 1), (colour, unit)):
        for centre in stroked.tolist():
            pen.circle(centre, radius, fill)
    for x, y in (np.reshape(marks.points, (-1, 2)) * scale).tolist():
        pen.circle((x, y), 3 * unit + 1, colour, _BLACK, math.ceil(unit / 2))
        if colour == _BACKGROUND:
            pen.line((x - 1.6 * unit, y, x + 1.6 * unit, y), _WHITE, unit)


def _paint(layer: Image.Image, mask: Rle, colour: int) -> None:
    """Tint and outline a mask. The cost follows its size on the layer, and not the size of its image."""
    if not mask.area:
        return
    box = np.reshape(mask.box, (2, 2)) * layer.size / (mask.width, mask.height)
    (left, top), (right, bottom) = np.floor(box[0]).astype(int).tolist(), np.ceil(box[1]).astype(int).tolist()
    xs, ys = (np.arange(left, right) + 0.5) / layer.width, (np.arange(top, bottom) + 0.5) / layer.height
    inside = mask.at(np.moveaxis(np.stack(np.meshgrid(xs, ys, indexing="ij")), 0, -1)).T
    if not inside.any():  # too small to cover a pixel's centre, but it must not vanish
        inside = ~inside
    core = _eroded(inside, min(_unit(layer.size), 1 + min(inside.shape) // 30))
    for fill, part in ((colour, inside), (colour + 1, core)):
        layer.paste(fill, (left, top), Image.fromarray(part))


def _eroded(mask: Mask, steps: int) -> Mask:
    for _ in range(steps):
        around = np.pad(mask, 1)
        mask = mask & around[:-2, 1:-1] & around[2:, 1:-1] & around[1:-1, :-2] & around[1:-1, 2:]
    return mask
