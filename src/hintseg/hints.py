"""What users give us: images, and hints about the objects in them.

All coordinates are (x, y) in pixels of the upright (EXIF-rotated) image. The origin is the outer corner of the top-left
pixel, so that pixel's centre is (0.5, 0.5).
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from hintseg.masks import Box, Rle

Point = tuple[float, float]
Kind = Literal["tag", "point", "box", "scribble", "mask"]
Task = Literal["binary", "instance"]

KINDS: tuple[Kind, ...] = ("tag", "point", "box", "scribble", "mask")
BACKGROUND = "background"
MAX_SCRIBBLE_POINTS = 512


@dataclass(frozen=True, slots=True)
class Marks:
    """Clicks and strokes of one polarity.

    A scribble is the unordered set of pixel centres that it covers, thinned evenly to `MAX_SCRIBBLE_POINTS`.
    """

    points: tuple[Point, ...] = ()
    scribbles: tuple[tuple[Point, ...], ...] = ()

    def __bool__(self) -> bool:
        return bool(self.points or self.scribbles)

    def __add__(self, other: "Marks") -> "Marks":
        return Marks(self.points + other.points, self.scribbles + other.scribbles)

    @property
    def pixels(self) -> list[Point]:
        """Every marked position."""
        return [*self.points, *(point for scribble in self.scribbles for point in scribble)]


@dataclass(frozen=True, slots=True)
class HintedObject:
    """One object and all that is known of it. `id` is unique in its image, and stable from one reading to the next."""

    id: str
    category: str
    inside: Marks = Marks()
    outside: Marks = Marks()
    box: Box | None = None
    mask: Rle | None = None
    user_id: int | None = None
    corrected: bool = False

    @property
    def kind(self) -> Kind:
        """The strongest hint that the object has."""
        if self.mask is not None:
            return "mask"
        if self.box is not None:
            return "box"
        return "scribble" if self.inside.scribbles else "point"


@dataclass(frozen=True, slots=True)
class Sample:
    """One image with its hints. `name` is a relative POSIX path without `..`, unique in its dataset."""

    name: str
    path: Path
    width: int
    height: int
    objects: tuple[HintedObject, ...] = ()
    tags: tuple[str, ...] = ()
    background: Marks = Marks()
    ignore: Rle | None = None
    known_empty: bool = False
    split: str | None = None
    user_id: int | None = None

    @property
    def labelled(self) -> bool:
        """False for an image that nobody has looked at yet."""
        return bool(self.objects or self.tags or self.known_empty)

    @property
    def present(self) -> set[str]:
        """The classes in the image: those tagged, and those of its objects."""
        return {*self.tags, *(item.category for item in self.objects)}

    @property
    def needs_sam(self) -> bool:
        """Whether any hint is short of a finished mask."""
        return bool(self.unlocated) or any(item.mask is None for item in self.objects)

    @property
    def unlocated(self) -> list[str]:
        """The tagged classes that no other hint locates."""
        return sorted(set(self.tags) - {item.category for item in self.objects})


@dataclass(frozen=True, slots=True)
class Correction:
    """What the user added to one object of an image, in one `turn` of exporting and giving back.

    Turn 0 holds objects as they were found from a tag. A `change` to the class `background` removes its object.
    """

    image: str
    turn: int
    change: HintedObject


@dataclass(frozen=True, slots=True)
class Dataset:
    """Samples sorted by name; class names with their ids, in order; and what was skipped in reading, and why.

    The samples have the `corrections` applied already. `uncorrected` holds the corrected ones as they were before.
    """

    samples: tuple[Sample, ...]
    classes: dict[str, int]
    problems: tuple[str, ...] = field(default=())
    corrections: tuple[Correction, ...] = ()
    uncorrected: tuple[Sample, ...] = ()

    @property
    def as_first_hinted(self) -> list[Sample]:
        """The labelled samples, as they were before any correction."""
        before = {sample.name: sample for sample in self.uncorrected}
        return [sample for sample in (before.get(now.name, now) for now in self.samples) if sample.labelled]
