"""What the writers share: the labels to write, their stamps, and copies of their images."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from hintseg import files, images
from hintseg.formats.sheets import HIDDEN, Stamp, fingerprint
from hintseg.hints import Dataset, Sample, Task
from hintseg.labels import Label
from hintseg.masks import Rle
from hintseg.progress import say

_COMMON_FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG", ".bmp": "BMP", ".webp": "WEBP"}


@dataclass(frozen=True)
class Entry:
    """An image and the labels to write, each with its mask. `hidden` are its objects from tags that are not written.

    `turn` is the round of correction that the export begins, or None for predictions, which correct nothing.
    """

    sample: Sample
    labels: list[tuple[Label, Rle]]
    turn: int | None
    hidden: tuple[tuple[Label, Rle], ...] = ()
    review: bool = False

    def stamps(self, written: Iterable[Rle]) -> list[Stamp]:
        """A stamp for each label, given its mask as written, then for each hidden one. Groups count from 1."""
        if self.turn is None:
            return []
        checks = [*map(fingerprint, written), *("" for _ in self.hidden)]
        return [
            Stamp(
                image=self.sample.name,
                id=label.id,
                category=label.category,
                group=group if group <= len(self.labels) else HIDDEN,
                check=check,
                box=mask.box,
                turn=self.turn,
                review=self.review,
                found=label.kind == "tag",
                peak=label.peak,
            )
            for group, ((label, mask), check) in enumerate(zip([*self.labels, *self.hidden], checks, strict=True), 1)
        ]


@dataclass(frozen=True)
class Export:
    """`entries` can be gone through once, and may run a model for each."""

    dataset: Dataset
    entries: Iterable[Entry]
    task: Task
    review: bool = False

    def output_names(self, suffix: str) -> dict[str, str]:
        return files.output_names((sample.name for sample in self.dataset.samples), suffix)


def note(label: Label) -> str:
    """A line for the person who opens the label in their tool."""
    return f"Confidence {label.confidence:.2f}. {label.reason}".strip()


@contextmanager
def new_folder(out: Path) -> Iterator[Path]:
    """A place for files that move into `out` once all are written. Users edit these, so none is ever replaced."""
    staging = out / f".export{files.PARTIAL}"
    shutil.rmtree(staging, ignore_errors=True)
    files.claim(out, folder=True, replace=False)
    staging.mkdir(parents=True)
    try:
        yield staging
        for item in list(staging.iterdir()):
            item.replace(out / item.name)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def copy_image(sample: Sample, beside: Path) -> Path | None:
    """Copy the image under the stem of `beside`, upright and in a form that any tool shows as we see it.

    None, with a message, if it cannot be read.
    """
    suffix = PurePosixPath(sample.name).suffix
    target = beside.with_suffix(suffix if suffix.lower() in _COMMON_FORMATS else ".png")
    wanted = _COMMON_FORMATS[target.suffix.lower()]
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with images.opened(sample.path) as image:
            as_it_is = image.format == wanted and image.mode in ("RGB", "L") and images.orientation(image) == 1
            converted = None if as_it_is and sample.path.suffix.lower() != ".json" else images.to_rgb(image)
    except images.ImageError as error:
        say(f"Left out: {error}")
        return None
    if converted is None:
        shutil.copyfile(sample.path, target)
    else:
        converted.save(target, wanted, quality=95, compress_level=3)
    return target
