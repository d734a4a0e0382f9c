"""The correction loop: what the user changed in an export, and what that does to the hints."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from hintseg.formats import geometry
from hintseg.formats.assembly import Hint, as_object, grouped, hints_of, region
from hintseg.formats.sheets import IGNORE, Reading, Sheet, Stamp, fingerprint
from hintseg.hints import BACKGROUND, Correction, HintedObject, Marks, Point, Sample
from hintseg.masks import Box, Rle, ious, union

SAME_SPOT = 3
"""A new click overrules an older one of the opposite sign that is within this many pixels."""


def changes_in(sheet: Sheet, sample: Sample, reading: Reading) -> list[Correction]:
    """What the user added to an exported sheet. A mask that is as it was exported adds nothing."""
    size = sample.width, sample.height
    hints = [hint for hint in hints_of([sheet], *size, reading) if not hint.is_tag and hint.label != IGNORE]
    shown = [stamp for stamp in sheet.stamps if stamp.group != -1]
    added: dict[Stamp, list[Hint]] = {stamp: [] for stamp in shown}
    masks: dict[Stamp, Rle] = {}
    classes = {stamp: stamp.category for stamp in shown}
    for stamp in shown:
        own = [hint for hint in hints if hint.group == (0, stamp.group)]
        added[stamp], untouched = _without_export(own, stamp, sample)
        if drawn := untouched or [hint for hint in own if hint.mask and hint.label != BACKGROUND]:
            masks[stamp] = union([hint.mask for hint in drawn if hint.mask], sample.height, sample.width)
            classes[stamp] = drawn[0].label
    groups = {(0, stamp.group) for stamp in shown}
    strays, against = grouped(hint for hint in hints if hint.group not in groups)
    new = []
    for stray in strays:
        if owner := _owner(stray[0], [stamp for stamp in shown if classes[stamp] == stray[0].label], masks, sample):
            added[owner] += stray
        else:
            new.append(replace(as_object(stray, *size), corrected=True))
    for hint in against:
        touched = [stamp for stamp in masks if ious([masks[stamp]], [region(hint, *size)]).any()]
        for stamp in touched or shown:
            added[stamp].append(hint)
    for stamp in shown:
        if added[stamp] or classes[stamp] != stamp.category:
            change = as_object(added[stamp], *size) if added[stamp] else HintedObject("", "")
            new.append(replace(change, id=stamp.id, category=classes[stamp], corrected=True))
        elif stamp.check and stamp not in masks:
            reading.count("Deleted masks, which change nothing (to remove one, label it `background`)", sheet.origin)
    turn = max((stamp.turn for stamp in sheet.stamps), default=1)
    found = [Correction(sample.name, 0, item) for item in _found_from_tags(sheet.stamps, new)]
    return found + [Correction(sample.name, turn, item) for item in new]


def _without_export(own: list[Hint], stamp: Stamp, sample: Sample) -> tuple[list[Hint], list[Hint]]:
    """An object's hints less its exported mask, and the pieces of that mask if it is untouched."""
    pieces = [hint for hint in own if hint.mask is not None]
    for drawn in ([hint for hint in pieces if hint.label != BACKGROUND], pieces):
        if fingerprint(union([hint.mask for hint in drawn if hint.mask], sample.height, sample.width)) == stamp.check:
            return [hint for hint in own if all(hint is not piece for piece in drawn)], drawn
    return own, []


def _owner(hint: Hint, stamps: list[Stamp], masks: dict[Stamp, Rle], sample: Sample) -> Stamp | None:
    """The exported object that an ungrouped hint is about, or None if it marks a new one."""
    covered = region(hint, sample.width, sample.height)
    if hint.is_region:
        if hint.group is not None:
            return None
        shares = {stamp: _overlap(stamp.box, covered.box) for stamp in stamps}
        near = [stamp for stamp in stamps if shares[stamp][0] >= 0.5 or (stamp not in masks and shares[stamp][0])]
        # A mask drawn in a new place beside an exported one that is still there is no redrawing of it.
        near = [stamp for stamp in near if hint.box or stamp not in masks or shares[stamp][1] >= 0.25]
        return max(near, key=lambda stamp: (stamp not in masks, shares[stamp][1]), default=None)
    inside = [stamp for stamp in stamps if stamp in masks and ious([masks[stamp]], [covered]).any()]
    if inside:
        return min(inside, key=lambda stamp: masks[stamp].area)
    gaps = {stamp: min(_gap(stamp.box, point) for point in hint.marks.pixels) for stamp in stamps}
    near = [stamp for stamp in stamps if gaps[stamp] <= max(stamp.box[2] - stamp.box[0], stamp.box[3] - stamp.box[1])]
    return min(near, key=gaps.__getitem__, default=None) if hint.group is None else None


def _overlap(a: Box, b: Box) -> tuple[float, float]:
    """The boxes' common area as a share of the smaller, and of the larger."""
    common = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
    smaller, larger = sorted(max((box[2] - box[0]) * (box[3] - box[1]), 1) for box in (a, b))
    return common / smaller, common / larger


def _gap(box: Box, point: Point) -> float:
    return math.dist(point, (min(max(point[0], box[0]), box[2]), min(max(point[1], box[1]), box[3])))


def _found_from_tags(stamps: Sequence[Stamp], changes: Sequence[HintedObject]) -> list[HintedObject]:
    """The objects found from the tags that the changes touch. Once a class has one object, its tag finds no more."""
    changed = {item.id for item in changes}
    classes = {item.category for item in changes} | {stamp.category for stamp in stamps if stamp.id in changed}
    return [
        HintedObject(stamp.id, stamp.category, Marks((stamp.peak,)))
        if stamp.peak
        else HintedObject(stamp.id, stamp.category, box=stamp.box)
        for stamp in stamps
        if stamp.found and stamp.category in classes and (stamp.peak or stamp.box[2])
    ]


def merged(older: Iterable[Correction], newer: Sequence[Correction]) -> tuple[Correction, ...]:
    """All corrections in the order in which they apply. A file that is read again replaces what it said before."""

    def key(correction: Correction) -> tuple[str, int, str]:
        return correction.image, correction.turn, correction.change.id

    replaced = set(map(key, newer))
    kept = [correction for correction in older if key(correction) not in replaced]
    return tuple(sorted(dict.fromkeys([*kept, *newer]), key=lambda correction: (key(correction), repr(correction))))


def applied(sample: Sample, corrections: Iterable[Correction]) -> Sample:
    """The sample with its corrections, oldest first."""
    objects = {item.id: item for item in sample.objects}
    left = set()
    for correction in corrections:
        change, old = correction.change, objects.get(correction.change.id)
        if correction.turn == 0 and (old or change.category not in sample.unlocated):
            continue
        if old and old.category != change.category:
            left.add(old.category)
        if change.category == BACKGROUND:
            objects.pop(change.id, None)
        elif old:
            objects[change.id] = _overruled(old, change)
        elif change.inside or change.box or change.mask:
            objects[change.id] = change
    gone = left - {item.category for item in objects.values()}
    tags = tuple(tag for tag in sample.tags if tag not in gone)
    clicks = [point for item in objects.values() if item.corrected for point in item.inside.points]
    return replace(
        sample,
        objects=tuple(objects.values()),
        tags=tags,
        background=_away_from(sample.background, clicks),
        known_empty=sample.labelled and not objects and not tags,
    )


def _overruled(old: HintedObject, change: HintedObject) -> HintedObject:
    """The object with the change, less the older hints that the change contradicts."""
    inside, box = _away_from(old.inside, change.outside.points), change.box or old.box
    if change.box:
        points = tuple(point for point in inside.points if geometry.holds(change.box, [point]))
        inside = Marks(points, tuple(stroke for stroke in inside.scribbles if geometry.holds(change.box, stroke)))
    elif box:
        box = geometry.extent([*geometry.corners(box), *change.inside.pixels])
    return replace(
        old,
        category=change.category,
        inside=inside + change.inside if inside or change.inside or box else old.inside,
        outside=_away_from(old.outside, change.inside.points) + change.outside,
        box=box,
        mask=change.mask or old.mask,
        corrected=True,
    )


def _away_from(marks: Marks, clicks: Sequence[Point]) -> Marks:
    kept = (point for point in marks.points if all(math.dist(point, click) > SAME_SPOT for click in clicks))
    return Marks(tuple(kept), marks.scribbles)
