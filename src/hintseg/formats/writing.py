"""From labels or predictions to files in users' formats."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from hintseg.errors import HintsegError
from hintseg.formats import coco, cvat, geometry, labelme, png, yolo
from hintseg.formats.exporting import Entry, Export
from hintseg.formats.locating import parts_of
from hintseg.hints import Dataset, Sample, Task
from hintseg.labels import ImageLabels, Label
from hintseg.masks import Rle

Labels = Callable[[str], ImageLabels | None]

_WRITERS = {"png": png.write, "coco": coco.write, "yolo": yolo.write, "labelme": labelme.write, "cvat": cvat.write}
FORMATS = tuple(_WRITERS)
REVIEW_FORMATS = ("labelme", "cvat")


def write(format: str, dataset: Dataset, labels: Labels, out: Path, task: Task) -> int:
    """Write the labels, or for a dataset without hints the predictions, and give the number of images written.

    `labels(name)` is called once for each image, in order.
    """
    if format not in FORMATS:
        raise HintsegError(f"There is no format called '{format}'. Choose one of: {', '.join(FORMATS)}.")
    return _write(format, Export(dataset, _entries(dataset, labels), task), out)


def write_doubtful(format: str, dataset: Dataset, labels: Labels, out: Path, count: int) -> int:
    """Write the `count` least confident labels with their images, for correction. Gives the number of labels."""
    if format not in REVIEW_FORMATS:
        raise HintsegError(f"Doubtful labels are corrected in {' or '.join(REVIEW_FORMATS)}. Choose one as --format.")
    if count < 1:
        raise HintsegError(f"--doubtful is {count}, but it is a number of labels. Give 1 or more.")
    open_labels = (
        (label.confidence, entry.sample.name, label.id)
        for entry in _entries(dataset, labels)
        for label, _ in entry.labels
        if label.kind != "mask"
    )
    chosen = defaultdict(set)
    for _, name, identity in heapq.nsmallest(count, open_labels):
        chosen[name].add(identity)
    if not chosen:
        raise HintsegError(
            "No label is in doubt: each is a finished mask, or has no mask yet. Export without --doubtful."
        )
    entries = (
        Entry(
            entry.sample,
            [(label, _visible(label, mask, entry.sample)) for label, mask in entry.labels if label.id in wanted],
            entry.turn,
            tuple((label, mask) for label, mask in entry.labels if label.id not in wanted and label.kind == "tag"),
            review=True,
        )
        for entry in _entries(dataset, lambda name: labels(name) if name in chosen else None)
        if (wanted := chosen.get(entry.sample.name))
    )
    _write(format, Export(dataset, entries, "instance", review=True), out)
    return sum(map(len, chosen.values()))


def _write(format: str, export: Export, out: Path) -> int:
    for sample in export.dataset.samples:
        if not sample.name or "/".join(parts_of(sample.name)) != sample.name.replace("\\", "/"):
            raise HintsegError(f"The image name '{sample.name}' would be written outside {out}. Rename the image.")
    return _WRITERS[format](export, out)


def _entries(dataset: Dataset, labels: Labels) -> Iterator[Entry]:
    """The images that have an answer. One that nobody labelled, or whose masks are still to come, is not empty."""
    predicting = not any(sample.labelled for sample in dataset.samples)
    turns = {correction.image: correction.turn for correction in dataset.corrections}
    for sample in dataset.samples:
        result = labels(sample.name)
        masked = [(label, label.mask) for label in result.labels if label.mask is not None] if result else []
        if result is not None and result.error:
            continue
        waiting = result is None or any(label.status == "pending" for label in result.labels)
        if masked or sample.known_empty or (not waiting and (predicting or sample.labelled)):
            yield Entry(sample, masked, None if predicting else turns.get(sample.name, 0) + 1)


def _visible(label: Label, mask: Rle, sample: Sample) -> Rle:
    """The mask, or in place of an empty one a patch over the object's hints, so that there is something to correct."""
    if mask.area:
        return mask
    spots = [label.peak] if label.peak else []
    for item in (item for item in sample.objects if item.id == label.id):
        spots += [*item.inside.pixels, *(geometry.corners(item.box) if item.box else ())]
    left, top, right, bottom = geometry.extent(spots or [(sample.width / 2, sample.height / 2)])
    margin = max(sample.width, sample.height, 100) / 50
    patch = geometry.corners((left - margin, top - margin, right + margin, bottom + margin))
    return geometry.fill(patch, sample.width, sample.height)
