"""The report's picture files. Each is named after what it shows, so one that exists is up to date."""

import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hintseg import files, images
from hintseg.hints import Sample
from hintseg.labels import ImageLabels
from hintseg.review import drawing
from hintseg.runs import fingerprint

FOLDER = "pictures"

_STYLE = 1  # raise it when the drawing changes
_SIDE, _DETAILED_SIDE = 720, 1600
_SMALL_OBJECT = 1 / 30  # of the image's longer side
_OURS = re.compile(r"[0-9a-f]{24}\.(jpg|png)")


def size_for(sample: Sample, labels: ImageLabels | None) -> drawing.Size:
    """The size of an image's layers, and the most for its photo: larger if it has small objects."""
    longer = max(sample.width, sample.height)
    boxes = (mask.box for mask in (labels.masks if labels else ()))
    small = any(0 < max(right - left, bottom - top) < longer * _SMALL_OBJECT for left, top, right, bottom in boxes)
    scale = (min(max(longer, _SIDE), _DETAILED_SIDE) if small else _SIDE) / longer
    return max(1, round(sample.width * scale)), max(1, round(sample.height * scale))


class Pictures:
    """Each method makes sure that a file exists, and returns its name."""

    def __init__(self, report_folder: Path, classes: Sequence[str]) -> None:
        self._folder = report_folder / FOLDER
        self._classes = classes
        self._used: set[str] = set()

    def photo(self, sample: Sample, size: drawing.Size) -> str:
        """Raises `ImageError` for an image that is missing or broken."""

        def reduced() -> Image.Image:
            image = images.load(sample.path, at_least=min(size))
            image.thumbnail(size, Image.Resampling.BILINEAR)
            image.info.clear()
            return image

        with images.opened(sample.path):
            stat = sample.path.stat()
        return self._file(".jpg", reduced, sample.name, size, stat.st_size, stat.st_mtime_ns)

    def hints(self, sample: Sample, size: drawing.Size) -> str:
        return self._file(".png", lambda: drawing.hints_layer(size, sample), size, replace(sample, path=Path()))

    def masks(self, labels: ImageLabels, size: drawing.Size) -> str:
        shown = [(label.category, label.mask, label.peak) for label in labels.labels]
        classes = self._classes
        return self._file(
            ".png", lambda: drawing.labels_layer(size, labels, classes), labels.name, size, shown, classes
        )

    def uncertainty(self, name: str, fused: NDArray[np.float32]) -> str:
        digest = hashlib.sha256(fused.tobytes()).hexdigest()
        return self._file(".png", lambda: drawing.uncertainty_layer(fused), name, fused.shape, digest)

    def remove_unused(self) -> None:
        for path in self._folder.glob("*"):
            if path.name not in self._used and (_OURS.fullmatch(path.name) or path.name.endswith(files.PARTIAL)):
                path.unlink()

    def _file(self, suffix: str, make: Callable[[], Image.Image], *content: object) -> str:
        path = self._folder / (fingerprint(_STYLE, *content) + suffix)
        if not path.is_file():
            if suffix == ".png":
                files.write_png(path, make())
            else:
                with files.replacing(path) as partial:
                    make().save(partial, "JPEG", quality=80)
        self._used.add(path.name)
        return path.name
