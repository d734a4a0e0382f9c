"""Every hint ends as a mask, a flagged mask or a named rejection."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from hintseg import masks
from hintseg.hints import HintedObject
from hintseg.labels import Label, Status
from hintseg.masks import Rle

SAME_OBJECT_IOU = 0.85
DOUBTFUL = 0.5


@dataclass(frozen=True)
class Outcome:
    """One image's labels, and the mean of SAM's masks over views where several were fused."""

    labels: list[Label]
    fused_map: NDArray[np.float32] | None = None


def label_of(item: HintedObject, mask: Rle, confidence: float, doubt: str, candidates: tuple[Rle, ...] = ()) -> Label:
    """An object's label. `doubt` is the reason to give if the confidence is low."""
    status: Status = "flagged" if confidence < DOUBTFUL else "ok"
    label = Label(
        item.id, item.category, item.kind, mask, round(confidence, 4), status, "", candidates, None, item.user_id
    )
    if not mask.area:
        return replace(label, confidence=0, status="rejected", reason="SAM found nothing at this hint.")
    return replace(label, reason=doubt) if status == "flagged" else label


def merge_repeats(labels: list[Label], objects: tuple[HintedObject, ...]) -> list[Label]:
    """Keep one of each set of labels that are the same object. A finished mask always stays, and a correction wins."""
    corrected = {item.id for item in objects if item.corrected}
    drawn = [label for label in labels if label.mask and label.status != "rejected"]
    drawn.sort(
        key=lambda label: (label.kind != "mask", label.id not in corrected, label.kind == "tag", -label.confidence)
    )
    rles = [label.mask for label in drawn if label.mask]
    overlap = masks.ious(rles, rles)
    merged: dict[str, Label] = {}
    for index, label in enumerate(drawn):
        for other in (drawn[earlier] for earlier in np.flatnonzero(overlap[index, :index] > SAME_OBJECT_IOU)):
            if label.kind != "mask" and other.category == label.category and other.id not in merged:
                merged[label.id] = as_merged(label, f"Its mask is the same as that of object {other.id}.")
                break
    return [merged.get(label.id, label) for label in labels]


def as_merged(label: Label, reason: str) -> Label:
    return replace(label, mask=None, candidates=(), status="merged", reason=reason)
