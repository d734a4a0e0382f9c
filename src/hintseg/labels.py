"""What we give back: a mask and a confidence for each object, whether made from hints or predicted."""

from dataclasses import dataclass
from typing import Literal

from hintseg.hints import Kind, Point
from hintseg.masks import Rle

Status = Literal["ok", "flagged", "rejected", "merged", "pending"]


@dataclass(frozen=True, slots=True)
class Label:
    """The outcome for one hinted object, one object found from a tag, or one prediction (`kind` is None).

    `ok` labels are trusted and `flagged` ones doubted. `rejected` ones are exported, but their masks do not train.
    A `merged` object turned out to be the same as another, and a `pending` tag gets its masks in training: these two
    have no mask. `reason` says why in plain words. `candidates` are SAM's three masks for the hint, where training
    asks for them, and `peak` is where a tag's object was found.
    """

    id: str
    category: str
    kind: Kind | None
    mask: Rle | None
    confidence: float
    status: Status = "ok"
    reason: str = ""
    candidates: tuple[Rle, ...] = ()
    peak: Point | None = None
    user_id: int | None = None


@dataclass(frozen=True, slots=True)
class ImageLabels:
    """One image's labels. `error` says why an image has none.

    `key` fingerprints all that they depend on, and `source` just the image and its hints.
    """

    name: str
    labels: tuple[Label, ...] = ()
    key: str = ""
    error: str = ""
    source: str = ""

    @property
    def masks(self) -> list[Rle]:
        """The masks of the labels that have one."""
        return [label.mask for label in self.labels if label.mask is not None]
