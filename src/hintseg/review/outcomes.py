"""What became of each hint, and the counts that show that none was lost."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Literal, NamedTuple

from hintseg.hints import Kind, Sample
from hintseg.labels import ImageLabels, Label, Status
from hintseg.masks import Box

Outcome = Status | Literal["failed"]

MEANINGS: dict[Outcome, str] = {
    "rejected": "the mask is exported, but does not train",
    "flagged": "doubted, and worth a look",
    "ok": "trusted",
    "merged": "another hint stands for the same object",
    "pending": "no mask yet",
    "failed": "the image could not be labelled",
}
_AFTER_MASKS: dict[Outcome, float] = {"merged": 2, "pending": 3, "failed": 4}


class Row(NamedTuple):
    """One label, or one hint that has none. `box` is in pixels; `confidence` is None where there is no mask."""

    id: str
    category: str
    kind: Kind | None
    status: Outcome
    reason: str
    confidence: float | None = None
    box: Box | None = None

    @classmethod
    def of(cls, label: Label) -> "Row":
        row = cls(label.id, label.category, label.kind, label.status, label.reason)
        if label.mask is None:
            return row
        return row._replace(confidence=round(label.confidence, 4), box=label.mask.box if label.mask.area else None)

    @property
    def trust(self) -> float:
        """Sorts the most doubtful first, and rows with nothing to review last."""
        return _AFTER_MASKS.get(self.status, self.confidence or 0)


@dataclass(frozen=True)
class Outcomes:
    """One image's rows, and how many of its hints of each kind ended each way. A tag may have several rows."""

    rows: list[Row]
    hints: Counter[tuple[Kind, Outcome]]


def outcomes(sample: Sample, labels: ImageLabels | None) -> Outcomes:
    """A hint is an object with all its marks, or a tag. A tag counts by its most trusted mask."""
    rows = [Row.of(label) for label in labels.labels] if labels else []
    answers = defaultdict(list)
    for row in rows:
        answers[row.kind == "tag", row.category if row.kind == "tag" else row.id].append(row)
    status, reason = _why_none(labels)
    unlocated = sample.unlocated
    hints: list[tuple[str, str, Kind]] = [(item.id, item.category, item.kind) for item in sample.objects]
    hints += [(tag, tag, "tag") for tag in unlocated]

    counts: Counter[tuple[Kind, Outcome]] = Counter({("tag", "merged"): len(set(sample.tags)) - len(unlocated)})
    for name, category, kind in hints:
        if found := answers[kind == "tag", name]:
            counts[kind, max(found, key=lambda row: (row.confidence is not None, row.trust)).status] += 1
        else:
            counts[kind, status] += 1
            rows.append(Row(name, category, kind, status, reason))
    return Outcomes(sorted(rows, key=lambda row: row.trust), +counts)


def _why_none(labels: ImageLabels | None) -> tuple[Outcome, str]:
    if labels and labels.error:
        return "failed", labels.error
    return "pending", "Not labelled yet. Run hintseg label again to finish."
