"""The correction loop: what the user changed in an export, and what that does to the hints."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from hintseg.formats import geometry
from hintseg.formats.assembly import Hint, as_object, grouped, hints_of, region
from hintseg.formats.sheets import HIDDEN, IGNORE, Reading, Sheet, Stamp, fingerprint
from hintseg.hints import BACKGROUND, Correction, HintedObject, Marks, Point, Sample
from hintseg.masks import Box, Rle, ious, union

SAME_SPOT = 3
"""A new click overrules an older one of the opposite sign that is within this many pixels."""


@dataclass
class _Shown:
    """An exported object as it came back: its class and mask now, and the hints that the user added to it."""

    stamp: Stamp
    category: str
    mask: Rle | None
    added: list[Hint]

    def touches(self, covered: Rle) -> bool:
        return self.mask is not None and bool(ious([self.mask], [covered]).any())


def changes_in(sheet: Sheet, sample: Sample, reading: Reading) -> list[Correction]:
    """What the user added to an exported sheet. A mask that is as it was exported adds nothing."""
    size = sample.width, sample.height
    hints = [hint for hint in hints_of([sheet], *size, reading) if not hint.is_tag and hint.label != IGNORE]
    shown = [_as_returned(stamp, hints, sample) for stamp in sheet.stamps if stamp.group != HIDDEN]
    groups = {(0, item.stamp.group) for item in shown}
    strays, against = grouped(hint for hint in hints if hint.group not in groups)
    changes = []
    for first, *rest in strays:
        covered, peers = region(first, *size), [item for item in shown if item.category == first.label]
        if first.group is not None:  # a new group is a new object, unless it stands in for a deleted mask
            peers = [item for item in peers if item.mask is None]
        if owner := _region_owner(covered, peers) if first.is_region else _click_owner(first, covered, peers):
            owner.added += [first, *rest]
        else:
            changes.append(replace(as_object([first, *rest], *size), corrected=True))
    for hint in against:
        covered = region(hint, *size)
        for item in [item for item in shown if item.touches(covered)] or shown:
            item.added.append(hint)
    for item in shown:
        if item.added or item.category != item.stamp.category:
            change = as_object(item.added, *size) if item.added else HintedObject("", "")
            changes.append(replace(change, id=item.stamp.id, category=item.category, corrected=True))
        elif item.stamp.check and item.mask is None:
            reading.count("Deleted masks, which change nothing (to remove one, label it `background`)", sheet.origin)
    turn = max((stamp.turn for stamp in sheet.stamps), default=1)
    found = [Correction(sample.name, 0, item) for item in _found_from_tags(sheet.stamps, changes)]
    return found + [Correction(sample.name, turn, item) for item in changes]


def _as_returned(stamp: Stamp, hints: list[Hint], sample: Sample) -> _Shown:
    own = [hint for hint in hints if hint.group == (0, stamp.group)]
    masked = [hint for hint in own if hint.mask is not None]
    if not masked:
        return _Shown(stamp, stamp.category, None, own)
    pieces = [hint for hint in masked if hint.label != BACKGROUND] or masked
    mask = union([hint.mask for hint in pieces if hint.mask], sample.height, sample.width)
    if fingerprint(mask) == stamp.check:
        return _Shown(stamp, pieces[0].label, mask, [hint for hint in own if hint not in pieces])
    return _Shown(stamp, stamp.category if pieces[0].label == BACKGROUND else pieces[0].label, mask, own)


def _region_owner(covered: Rle, shown: list[_Shown]) -> _Shown | None:
    """The exported object that an ungrouped box or mask replaces. Each object takes one: a second is a new object."""
    fits = []
    for item in shown:
        of_smaller, of_larger = _overlap(item.stamp.box, covered.box)
        is_suspect = item.stamp.review or item.mask is None
        if (of_smaller >= 0.25 if is_suspect else of_larger >= 0.5) and not any(old.is_region for old in item.added):
            fits.append((item.mask is None, of_larger, item))
    return max(fits, key=lambda fit: fit[:2])[2] if fits else None


def _click_owner(hint: Hint, covered: Rle, shown: list[_Shown]) -> _Shown | None:
    """The smallest exported mask under an ungrouped click or stroke, or else the nearest within its own length."""
    fits = []
    for item in shown:
        left, top, right, bottom = item.stamp.box
        gap = min(math.dist((x, y), (min(max(x, left), right), min(max(y, top), bottom))) for x, y in hint.marks.pixels)
        length = max(right - left, bottom - top)
        if (touches := item.touches(covered)) or gap <= length:
            fits.append((not touches, gap, length, item))
    return min(fits, key=lambda fit: fit[:3])[3] if fits else None


def _overlap(a: Box, b: Box) -> tuple[float, float]:
    """The boxes' common area as a share of the smaller, and of the larger."""
    common = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
    smaller, larger = sorted(max((box[2] - box[0]) * (box[3] - box[1]), 1) for box in (a, b))
    return common / smaller, common / larger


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
