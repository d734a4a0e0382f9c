"""The run folder. No other code knows its layout.

run.json            format version, task, settings and the pretrained models' revisions
dataset.json        the images and their hints, corrections included
labels/             per image: its labels (.json) and their fused map (.png)
model/              weights.safetensors, model.json, history.json, and predictions on held-back images
checkpoint/         the state of unfinished training
report/             the review report
cache/              safe to delete
"""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, TypeVar

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray
from PIL import Image
from pydantic import TypeAdapter, ValidationError

from hintseg import files, images
from hintseg.errors import HintsegError
from hintseg.hints import Dataset, Sample, Task
from hintseg.labels import ImageLabels

FORMAT = 1
T = TypeVar("T")


@dataclass(frozen=True)
class Manifest:
    """`home` is where the folder was when its image paths were stored."""

    hintseg_format: int
    task: Task
    recipe: str
    settings: dict[str, Any]
    home: str
    revisions: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class History:
    """Mean losses by name, each at the steps listed."""

    steps: list[int] = field(default_factory=list)
    losses: dict[str, list[float]] = field(default_factory=dict)


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def fingerprint(*parts: Any) -> str:
    """A short hash of records and plain values."""
    return hashlib.sha256(_adapter(Any).dump_json(parts)).hexdigest()[:24]


def read_record(path: Path, kind: type[T]) -> T:
    try:
        return _adapter(kind).validate_json(path.read_bytes())
    except ValidationError as error:
        raise HintsegError(f"{path} is damaged ({error.errors()[0]['msg']}). Restore it, or delete it.") from None


def write_record(path: Path, record: object) -> None:
    files.write(path, _adapter(type(record)).dump_json(record))


class Run:
    """A run folder. `images` is where its images are now, if they have moved."""

    def __init__(self, path: Path, images: Path | None = None) -> None:
        self.path = path
        self.images = images
        self.report_folder = path / "report"
        self.cache_folder = path / "cache"
        self.checkpoint_file = path / "checkpoint" / "state.safetensors"
        self.weights_file = path / "model" / "weights.safetensors"
        self.model_file = path / "model" / "model.json"
        self._manifest_file = path / "run.json"
        self._dataset_file = path / "dataset.json"
        self._history_file = path / "model" / "history.json"
        self._held_back_file = path / "model" / "held-back.json"

    @classmethod
    def open(cls, path: Path, images: Path | None = None) -> "Run":
        """An existing run."""
        run = cls(path, images)
        if not run.exists:
            raise HintsegError(f"{path} is not a run folder. Make one with: hintseg label DATA --out {path}")
        run.manifest()
        return run

    @property
    def exists(self) -> bool:
        return self._manifest_file.is_file() and b'"hintseg_format"' in self._manifest_file.read_bytes()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder for writing, making it if it is new."""
        lock_file = self.path / f".lock{files.PARTIAL}"
        if not self.exists:
            files.claim(self.path, folder=True, replace=False)
        elif link := next((item for item in self.path.rglob("*") if item.is_symlink()), None):
            raise HintsegError(f"{link} is a link, so writing there could change files outside the run. Remove it.")
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(lock_file, timeout=0).acquire()
        except Timeout:
            raise HintsegError(f"Another hintseg command is using {self.path}. Wait for it to end.") from None
        with held:
            yield

    def manifest(self) -> Manifest:
        manifest = read_record(self._manifest_file, Manifest)
        if manifest.hintseg_format > FORMAT:
            raise HintsegError(f"{self.path} was made by a newer hintseg. Upgrade hintseg to open it.")
        return manifest

    def start(self, dataset: Dataset, task: Task, recipe: str, settings: dict[str, Any]) -> None:
        """Store what the run is about."""
        revisions = self.manifest().revisions if self.exists else {}
        samples = tuple(replace(sample, path=sample.path.absolute()) for sample in dataset.samples)
        write_record(self._manifest_file, Manifest(FORMAT, task, recipe, settings, str(self.path.resolve()), revisions))
        write_record(self._dataset_file, replace(dataset, samples=samples))

    def amend(self, **changes: Any) -> None:
        """Change fields of the manifest."""
        write_record(self._manifest_file, replace(self.manifest(), **changes))

    @property
    def has_dataset(self) -> bool:
        return self.exists and self._dataset_file.is_file()

    def dataset(self) -> Dataset:
        """The stored hints, with each image's path as it is now."""
        if not self.has_dataset:
            raise HintsegError(f"{self.path} has no hints yet. Run: hintseg label DATA --out {self.path}")
        dataset = read_record(self._dataset_file, Dataset)
        home = self.manifest().home
        return replace(dataset, samples=tuple(self._located(sample, home) for sample in dataset.samples))

    def _located(self, sample: Sample, home: str) -> Sample:
        name = PureWindowsPath(sample.name)
        if name.anchor or ".." in name.parts or not name.name:
            raise HintsegError(f"{self._dataset_file} names an image outside its folder: {sample.name}")
        if self.images is not None:
            return replace(sample, path=self.images / PurePosixPath(sample.name))
        if not sample.path.exists():
            beside = Path(os.path.normpath(self.path.resolve() / os.path.relpath(sample.path, home)))
            if beside.exists():  # the run and its images moved together
                return replace(sample, path=beside)
        return sample

    def _labels_file(self, name: str, suffix: str) -> Path:
        return self.path / "labels" / (fingerprint(name) + suffix)

    def labels(self, name: str) -> ImageLabels | None:
        """One image's labels, or None if it has not been labelled."""
        path = self._labels_file(name, ".json")
        return read_record(path, ImageLabels) if path.is_file() else None

    def fused_map(self, name: str) -> NDArray[np.float32] | None:
        """The share of SAM's masks that cover each pixel, 0 to 1, at a reduced size; None if one view was used."""
        path = self._labels_file(name, ".png")
        if not path.is_file():
            return None
        with images.opened(path) as image:
            return np.divide(np.asarray(image), 255, dtype=np.float32)

    def drop_labels(self, name: str) -> None:
        for suffix in (".json", ".png"):
            self._labels_file(name, suffix).unlink(missing_ok=True)

    def save_labels(self, labels: ImageLabels, fused_map: NDArray[np.float32] | None = None) -> None:
        self.drop_labels(labels.name)
        if fused_map is not None:
            image = Image.fromarray((fused_map * 255).round().astype(np.uint8))
            files.write_png(self._labels_file(labels.name, ".png"), image)
        write_record(self._labels_file(labels.name, ".json"), labels)

    def history(self) -> History | None:
        """The training curves, or None before training."""
        return read_record(self._history_file, History) if self._history_file.is_file() else None

    def held_back(self) -> list[ImageLabels]:
        """The model's predictions on images of the dataset that it did not train on."""
        return read_record(self._held_back_file, list[ImageLabels]) if self._held_back_file.is_file() else []

    def save_results(self, history: History, held_back: list[ImageLabels]) -> None:
        write_record(self._history_file, history)
        files.write(self._held_back_file, json.dumps(_adapter(list[ImageLabels]).dump_python(held_back, mode="json")))
