"""One image as the page shows it."""

from dataclasses import dataclass, field

from hintseg.hints import Sample
from hintseg.images import ImageError
from hintseg.labels import ImageLabels
from hintseg.masks import ious, union
from hintseg.review.outcomes import Row
from hintseg.review.pictures import Pictures, size_for
from hintseg.runs import Run


@dataclass
class Card:
    """`layers` are picture files by role. `fault` says why there is no photo among them.

    `overlap` is the IoU of everything predicted with everything labelled, for a held-back image that has labels.
    """

    name: str
    width: int
    height: int
    rows: list[Row]
    layers: dict[str, str] = field(default_factory=dict)
    fault: str = ""
    overlap: float | None = None


def label_card(run: Run, pictures: Pictures, sample: Sample, labels: ImageLabels | None, rows: list[Row]) -> Card:
    card = _card(pictures, sample, labels, rows)
    if (fused := run.fused_map(sample.name)) is not None:
        card.layers["uncertainty"] = pictures.uncertainty(sample.name, fused)
    if sample.objects or sample.background or sample.ignore:
        card.layers["hints"] = pictures.hints(sample, size_for(sample, labels))
    return card


def prediction_card(run: Run, pictures: Pictures, sample: Sample, predicted: ImageLabels) -> Card:
    rows = [Row.of(label) for label in sorted(predicted.labels, key=lambda label: -label.confidence)]
    card = _card(pictures, sample, predicted, rows)
    labels = run.labels(sample.name)
    if labels and labels.masks:
        ours, theirs = (union(side.masks, sample.height, sample.width) for side in (predicted, labels))
        card.overlap = float(ious([ours], [theirs])[0, 0]) if ours.area or theirs.area else 1.0
    return card


def _card(pictures: Pictures, sample: Sample, labels: ImageLabels | None, rows: list[Row]) -> Card:
    card, size = Card(sample.name, sample.width, sample.height, rows), size_for(sample, labels)
    try:
        card.layers["photo"] = pictures.photo(sample, size)
    except ImageError as error:
        card.fault = str(error)
    if labels and labels.masks:
        card.layers["masks"] = pictures.masks(labels, size)
    return card
