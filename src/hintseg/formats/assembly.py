"""What hints mean: from the shapes on one image to its objects, tags and background."""

import math
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hintseg.formats import geometry
from hintseg.formats.sheets import IGNORE, Reading, Shape, Sheet, class_name
from hintseg.hints import BACKGROUND, HintedObject, Marks, Point, Sample
from hintseg.masks import Box, Rle, union

NO_MARKS = Marks()
OVERSHOOT = 0.15
"""How far outside the image, as a share of its side, a coordinate is clipped. Further out, its shape is rejected."""


@dataclass(slots=True)
class Hint:
    """A shape in the image's pixels. With no marks, box or mask, it is a tag."""

    label: str
    group: tuple[int, int | str] | None = None
    marks: Marks = NO_MARKS
    box: Box | None = None
    mask: Rle | None = None
    user_id: int | None = None

    @property
    def is_region(self) -> bool:
        return self.box is not None or self.mask is not None

    @property
    def is_tag(self) -> bool:
        return not (self.is_region or self.marks)


def hints_of(sheets: Sequence[Sheet], width: int, height: int, reading: Reading) -> list[Hint]:
    """The sheets' usable shapes. The others are reported."""
    hints = []
    for number, sheet in enumerate(sheets):
        for shape in sheet.shapes:
            group = None if shape.group is None else (number, shape.group)
            hint = Hint(class_name(shape.label), group, user_id=shape.user_id)
            try:
                _place(hint, shape, sheet, width, height, reading)
            except (ValueError, TypeError, LookupError, OverflowError) as error:
                reading.report(f"{_where(sheet, shape)}: skipped a {shape.kind} hint of '{hint.label}', as {error}.")
            else:
                hints.append(hint)
    return hints


def _where(sheet: Sheet, shape: Shape) -> str:
    return f"{sheet.origin}, {shape.where or sheet.reference}"


def _place(hint: Hint, shape: Shape, sheet: Sheet, width: int, height: int, reading: Reading) -> None:
    if shape.kind == "tag":
        return
    if shape.paint is not None:
        hint.mask = shape.paint(width, height)
    else:
        scale = (width / sheet.full, height / sheet.full) if sheet.full else (1, 1)
        points = tuple((x * scale[0], y * scale[1]) for x, y in shape.points) if sheet.full else shape.points
        if shape.pivot is not None:
            pivot = (shape.pivot[0] * scale[0], shape.pivot[1] * scale[1])
            points = geometry.turned(points, shape.degrees, pivot)
        clipped = _clipped(points, width, height, OVERSHOOT if shape.pivot is None else 2)
        if clipped is not points and shape.pivot is None and max(map(math.dist, points, clipped)) > 0.01:
            reading.count("Shapes clipped to the edge of their image", _where(sheet, shape))
        if shape.kind == "points":
            hint.marks = Marks(tuple((min(x, width - 0.5), min(y, height - 0.5)) for x, y in clipped))
        elif shape.kind == "pixels":
            hint.marks = Marks(scribbles=(clipped,))
        elif shape.kind == "box":
            hint.box = geometry.extent(clipped)
            if hint.box[0] == hint.box[2] or hint.box[1] == hint.box[3]:
                raise ValueError("it has no area")
        elif shape.kind == "polygon" or (hint.label != BACKGROUND and geometry.is_outline(clipped)):
            hint.mask = geometry.fill(points, width, height)
        else:
            hint.marks = Marks(scribbles=(geometry.stroke(clipped, width, height),))
    if hint.mask is not None and not hint.mask.area:
        raise ValueError("it covers no pixel")


def _clipped(points: tuple[Point, ...], width: int, height: int, slack: float) -> tuple[Point, ...]:
    if not points:
        raise ValueError("it has no points")
    if geometry.holds((0, 0, width, height), points):
        return points
    allowed = (-slack * width - 1, -slack * height - 1, (1 + slack) * width + 1, (1 + slack) * height + 1)
    for x, y in points:
        if not geometry.holds(allowed, [(x, y)]):
            raise ValueError(f"({x:g}, {y:g}) is far outside the {width} x {height} image. Check its units")
    return tuple((min(max(x, 0.0), float(width)), min(max(y, 0.0), float(height))) for x, y in points)


def region(hint: Hint, width: int, height: int) -> Rle:
    """The pixels that a hint covers."""
    if hint.mask is not None:
        return hint.mask
    if hint.box is not None:
        return geometry.fill(geometry.corners(hint.box), width, height)
    dots = [geometry.paste(np.ones((1, 1), bool), int(x), int(y), width, height) for x, y in hint.marks.pixels]
    return union(dots, height, width)


def negative(hints: Iterable[Hint], width: int, height: int) -> Marks:
    """The marks of the `background` hints. A region counts as a stroke over all of it."""
    marks = Marks()
    for hint in hints:
        if hint.label == BACKGROUND:
            marks += hint.marks
            if hint.is_region and (covered := region(hint, width, height)).area:
                rows, columns = np.nonzero(covered.to_array())
                marks += Marks(scribbles=(geometry.scribble(columns, rows),))
    return marks


def as_object(hints: Sequence[Hint], width: int, height: int) -> HintedObject:
    """One object from all its hints. Its id comes from the first, so it does not depend on other objects."""
    own = [hint for hint in hints if hint.label != BACKGROUND]
    first = (own or hints)[0]
    boxes = [corner for hint in own if hint.box is not None for corner in geometry.corners(hint.box)]
    masks = [hint.mask for hint in own if hint.mask is not None]
    place = first.mask.counts if first.mask else [round(n, 1) for n in first.box or [*first.marks.pixels, ()][0]]
    return HintedObject(
        id=f"{first.label}-{zlib.crc32(str(place).encode()) >> 8:06x}",
        category=first.label,
        inside=sum((hint.marks for hint in own), Marks()),
        outside=negative(hints, width, height),
        box=geometry.extent(boxes) if boxes else None,
        mask=union(masks, height, width) if masks else None,
        user_id=first.user_id,
    )


def grouped(hints: Iterable[Hint]) -> tuple[list[list[Hint]], list[Hint]]:
    """The hints of each object, with its regions first; and the `background` hints that belong to none."""
    groups: dict[object, list[Hint]] = defaultdict(list)
    for number, hint in enumerate(hints):
        groups[hint.group or number].append(hint)
    objects, loose = [], []
    for members in groups.values():
        regions = {hint.label for hint in members if hint.is_region} - {BACKGROUND}
        by_class: dict[str, list[Hint]] = defaultdict(list)
        for hint in sorted(members, key=lambda hint: not hint.is_region):
            is_keypoint = len(regions) == 1 and hint.label != BACKGROUND
            by_class[min(regions) if is_keypoint else hint.label].append(hint)
        against = by_class.pop(BACKGROUND, [])
        objects += [own + against for own in by_class.values()]
        loose += [] if by_class else against
    return _into_boxes(objects), loose


def _into_boxes(objects: list[list[Hint]]) -> list[list[Hint]]:
    """Move each ungrouped click or stroke into the one box of its class that holds it."""
    boxes: dict[str, list[tuple[Box, list[Hint]]]] = defaultdict(list)
    for hints in objects:
        if box := next((hint.box for hint in hints if hint.box and hint.label != BACKGROUND), None):
            boxes[hints[0].label].append((box, hints))
    kept = []
    for hints in objects:
        first, owners = hints[0], []
        if first.marks and len(hints) == 1 and first.label in boxes:
            left, top, right, bottom = geometry.extent(first.marks.pixels)
            owners = [
                owner
                for box, owner in boxes[first.label]
                if box[0] <= left and right <= box[2] and box[1] <= top and bottom <= box[3]
            ]
        if len(owners) == 1:
            owners[0].append(first)
        else:
            kept.append(hints)
    return kept


def assemble(blank: Sample, sheets: Sequence[Sheet], reading: Reading) -> Sample:
    """The image with the hints of all the sheets about it."""
    width, height = blank.width, blank.height
    hints = hints_of(sheets, width, height, reading)
    ignored = [region(hint, width, height) for hint in hints if hint.label == IGNORE]
    tags = tuple(dict.fromkeys(hint.label for hint in hints if hint.is_tag and hint.label not in (BACKGROUND, IGNORE)))
    groups, loose = grouped(hint for hint in hints if not hint.is_tag and hint.label != IGNORE)
    objects: dict[str, HintedObject] = {}
    for group in groups:
        item = as_object(group, width, height)
        if item.id in objects:
            item = replace(item, id=f"{item.id}-{len(objects)}")
        objects[item.id] = item
    said_empty = any(sheet.empty for sheet in sheets) or any(hint.label == BACKGROUND for hint in hints)
    none_skipped = len(hints) == sum(len(sheet.shapes) + sheet.incomplete for sheet in sheets)
    return replace(
        blank,
        objects=tuple(objects.values()),
        tags=tags,
        background=negative(loose, width, height),
        ignore=union(ignored, height, width) if ignored else None,
        known_empty=(said_empty or reading.missing_as_empty) and none_skipped and not objects and not tags,
        split=next((sheet.split for sheet in sheets if sheet.split), None),
        user_id=next((sheet.user_id for sheet in sheets if sheet.user_id is not None), None),
    )
