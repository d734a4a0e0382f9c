"""The objects that WISH finds from tags. They move as the class maps learn, so training finds them again and again."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import torch
from accelerate import PartialState
from accelerate.utils import gather_object
from PIL import Image
from torch import Tensor

from hintseg.hints import HintedObject, Marks, Point, Sample
from hintseg.labelling.encoders import Encoders, Picture, file_digest
from hintseg.labelling.peaks import find_peaks, merge_peaks
from hintseg.labelling.prompts import from_hints
from hintseg.labelling.sam import Candidates
from hintseg.labels import ImageLabels, Label
from hintseg.rasters import to_rle
from hintseg.training.job import Job

Peaks = dict[str, list[Point]]
"""One image's peaks by class, in pixels."""
ClassMaps = Callable[[Image.Image], Tensor]
"""Gives an image's (classes, side, side) maps."""


class TagObjects:
    """`found` holds the current labels by image name, for the `samples` of the job that have a tag to locate."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.samples = [sample for sample in job.samples if self.sought(sample)]
        self.encoders = Encoders(job.run.dataset(), job.settings.labelling, job.device, job.cache)
        self.found: dict[str, list[Label]] = {}

    def sought(self, sample: Sample) -> list[str]:
        """The classes that labelling leaves to training, even if an earlier training has already located them."""
        return sample.unlocated if self.job.settings.labelling.method == "top" else []

    def combined(self, sample: Sample, stored: ImageLabels, found: Iterable[Label]) -> ImageLabels:
        """An image's labels, with `found` in place of those of its sought classes."""
        sought = self.sought(sample)
        return replace(stored, labels=(*(label for label in stored.labels if label.category not in sought), *found))

    def refresh(self, class_maps: ClassMaps) -> None:
        self._update(lambda picture: self.find(picture, class_maps))

    def peaks(self) -> dict[str, Peaks]:
        """All that `restore` needs to make `found` again."""
        peaks: dict[str, Peaks] = {name: {} for name in self.found}
        for name, labels in self.found.items():
            for label in labels:
                peaks[name].setdefault(label.category, []).extend([label.peak] if label.peak else [])
        return peaks

    def restore(self, peaks: dict[str, Peaks]) -> None:
        if peaks:
            self._update(lambda picture: self._labels(picture, peaks[picture.sample.name]))

    def _update(self, labels_of: Callable[[Picture], list[Label]]) -> None:
        """Processes share the images out, and each ends with the labels of all."""
        state = PartialState()
        share = self.samples[state.process_index :: state.num_processes]
        self.found = dict(gather_object([(sample.name, labels_of(picture_of(sample))) for sample in share]))

    def find(self, picture: Picture, class_maps: ClassMaps) -> list[Label]:
        """A label for each object of the image's sought classes, with SAM's top-scored mask and its candidates."""
        sample, maps = picture.sample, class_maps(picture.image).cpu()
        if sample.ignore:
            maps[:, torch.from_numpy(sample.ignore.resized(maps.shape[1]))] = maps.min()
        by_class = dict(zip(self.job.spec.classes, maps, strict=True))
        threshold = self.job.settings.labelling.peak_threshold
        peaks = {
            name: [(x * sample.width, y * sample.height) for x, y in find_peaks(by_class[name], threshold)]
            for name in self.sought(sample)
        }
        return self._labels(picture, peaks)

    def _labels(self, picture: Picture, peaks: Peaks) -> list[Label]:
        sample, embedding = picture.sample, self.encoders.embedding(picture)
        labels = []
        for category, points in peaks.items():
            clicks = [HintedObject("", category, Marks(((x, y),))) for x, y in points]
            proposed = [self.encoders.sam.decode(embedding, from_hints(click, sample)) for click in clicks]
            kept = merge_peaks(proposed, self.job.settings.labelling.merge_iou)
            made = [_label(clicks[index], proposed[index], sample) for index in kept]
            filled = [label for label in made if label.mask and label.mask.area]
            labels += [replace(label, id=f"tag-{category}-{number}") for number, label in enumerate(filled)]
        return labels


def picture_of(sample: Sample) -> Picture:
    return Picture(sample, file_digest(sample.path))


def _label(click: HintedObject, proposed: Candidates, sample: Sample) -> Label:
    masks = tuple(to_rle(logits, sample.width, sample.height) for logits in proposed.logits)
    score = float(proposed.scores[proposed.top])
    return Label(
        click.id, click.category, "tag", masks[proposed.top], score, candidates=masks, peak=click.inside.points[0]
    )
