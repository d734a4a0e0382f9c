"""What a reader yields: each image's shapes as its file states them, before any meaning is given to them."""

import unicodedata
import zlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from hintseg.hints import BACKGROUND, Point
from hintseg.masks import Box, Rle

UNNAMED = "object"
IGNORE = "__ignore__"
HIDDEN = -1
"""The group of a stamp whose object was not written."""
_SPLITS = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}

ShapeKind = Literal["tag", "points", "line", "pixels", "box", "polygon", "mask"]


@dataclass(slots=True)
class Shape:
    """One drawn thing. A `box` is the extent of its points, and `pixels` are a stroke that is already painted.

    A `mask` is made by `paint(width, height)`. Shapes with one `group` are one object. `where` is the place in the
    file. A shape with a `pivot` is turned about it by `degrees`, clockwise, and may reach well outside the image.
    """

    kind: ShapeKind
    label: str
    points: tuple[Point, ...] = ()
    paint: Callable[[int, int], Rle] | None = None
    group: int | str | None = None
    user_id: int | None = None
    where: str = ""
    pivot: Point | None = None
    degrees: float = 0


@dataclass(frozen=True, slots=True)
class Stamp:
    """What an export records of a label, so that it is known again when the file comes back.

    `check` fingerprints the mask as written, and is empty if it had no pixels. `turn` orders the rounds
    of correction. `review` marks an export of doubtful labels. `found` marks an object that came from a tag.
    """

    image: str
    id: str
    category: str
    group: int | str
    check: str
    box: Box
    turn: int = 1
    review: bool = False
    found: bool = False
    peak: Point | None = None

    @classmethod
    def parse(cls, record: dict[str, Any]) -> "Stamp":
        """From what `dataclasses.asdict` gave, after it has been through a user's tools."""
        image, identity, category, check = (str(record[key]) for key in ("image", "id", "category", "check"))
        left, top, right, bottom = map(float, record["box"])
        peak = (float(record["peak"][0]), float(record["peak"][1])) if record["peak"] else None
        state = int(record["turn"]), bool(record["review"]), bool(record["found"])
        return cls(image, identity, category, int(record["group"]), check, (left, top, right, bottom), *state, peak)


def fingerprint(mask: Rle) -> str:
    """A stamp's `check`."""
    return f"{zlib.crc32(mask.counts.encode()):08x}" if mask.area else ""


@dataclass(slots=True)
class Sheet:
    """One file's account of one image."""

    origin: Path
    reference: str
    """What the file calls the image."""
    folders: tuple[Path, ...] = ()
    """Where the format keeps its images."""
    candidates: tuple[str, ...] = ()
    """Paths to try in each folder, if not just the reference."""
    any_suffix: bool = False
    """The reference is a label file's name, and the image has its stem."""
    path: Path | None = None
    """The image, if the folders do not have it."""
    shapes: list[Shape] = field(default_factory=list)
    size: tuple[int, int] | None = None
    """The (width, height) that the file states."""
    full: float | None = None
    """The coordinate of the far edges, where coordinates are not pixels."""
    empty: bool = False
    incomplete: bool = False
    """Something on the image was skipped, so it must not pass as empty."""
    split: str | None = None
    user_id: int | None = None
    exported: str | None = None
    """The image's name in the run that exported this sheet."""
    stamps: list[Stamp] = field(default_factory=list)

    @property
    def under_review(self) -> bool:
        return any(stamp.review for stamp in self.stamps)


@dataclass
class Reading:
    """The options of one reading, and what it gathers beside the sheets: declared classes, and problems."""

    images: Path | None = None
    missing_as_empty: bool = False
    classes: dict[str, int | None] = field(default_factory=dict)
    formats: Counter[str] = field(default_factory=Counter)
    """How many images each format spoke of."""
    split_lists: dict[Path, dict[str, str]] = field(default_factory=dict)
    """Lists of splits that many files share, by their folder, so that each is read once."""
    missing: list[str] = field(default_factory=list)
    """A line for each image that was not found. There may be thousands, so they come after the other problems."""
    _lines: list[str] = field(default_factory=list)
    _counts: Counter[str] = field(default_factory=Counter)
    _first: dict[str, str] = field(default_factory=dict)

    def declare(self, label: str, user_id: int | None = None) -> None:
        """Note a class that a file lists. The first id given for it holds."""
        if self.classes.get(class_name(label)) is None:
            self.classes[class_name(label)] = user_id

    def report(self, problem: str) -> None:
        """A problem that gets a line of its own."""
        self._lines.append(problem)

    def count(self, problem: str, where: object) -> None:
        """A problem that gets one line, however often it comes."""
        self._counts[problem] += 1
        if problem not in self._first:
            self._first[problem] = str(where)

    def skip(self, sheet: Sheet, kind: object) -> None:
        """Count a shape of a kind that has no meaning here."""
        sheet.incomplete = True
        self.count(f"Skipped shapes of the unused kind '{kind}'", f"{sheet.origin}, {sheet.reference}")

    @property
    def problems(self) -> tuple[str, ...]:
        counted = (f"{problem}: {n} (first in {self._first[problem]})" for problem, n in self._counts.items())
        return (*counted, *dict.fromkeys([*self._lines, *self.missing]))


def class_name(label: str) -> str:
    """The label without outer spaces, with one spelling of `background`, and a name if it has none."""
    label = unicodedata.normalize("NFC", label.strip())
    return BACKGROUND if label.strip("_").casefold() == BACKGROUND else label or UNNAMED


def split_name(*words: str | None) -> str | None:
    """`train`, `val` or `test`, from the first word that names one: `Validation`, `train2017`."""
    known = (_SPLITS.get(word.strip().casefold().rstrip("0123456789")) for word in words if word)
    return next(filter(None, known), None)
