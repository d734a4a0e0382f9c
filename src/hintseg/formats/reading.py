"""From users' files to one dataset."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from hintseg.errors import HintsegError
from hintseg.formats.assembly import assemble
from hintseg.formats.locating import Subject, join
from hintseg.formats.sheets import IGNORE, Reading
from hintseg.formats.sources import sheets_in
from hintseg.hints import BACKGROUND, Dataset, Sample
from hintseg.images import ImageError, upright_size


def read(
    sources: Sequence[Path], images: Path | None = None, previous: Dataset | None = None, missing_as_empty: bool = False
) -> Dataset:
    """The hints in annotation files and folders, joined by image and class name."""
    reading = Reading(images, missing_as_empty)
    subjects = join(sheets_in(list(sources), reading), reading)
    samples = [sample for subject in subjects if (sample := _sample(subject, reading))]
    if not any(sample.present for sample in samples):
        raise HintsegError(f"No usable hint was found in {sources[0]}. " + " ".join(reading.problems[:3]))
    samples.sort(key=lambda sample: sample.name)
    return Dataset(tuple(samples), _classes(samples, reading.classes), reading.problems)


def _sample(subject: Subject, reading: Reading) -> Sample | None:
    try:
        size = upright_size(subject.path)
    except ImageError as error:
        reading.report(str(error))
        return None
    return assemble(Sample(subject.name, subject.path, *size), subject.sheets, reading)


def _classes(samples: Iterable[Sample], declared: dict[str, int | None]) -> dict[str, int]:
    """The classes that have an id or a hint, in the order of their ids."""
    used = {name for sample in samples for name in sample.present}
    by_id: dict[int, str] = {}
    for name, number in declared.items():
        if number is not None and name not in (BACKGROUND, IGNORE):
            by_id.setdefault(number, name)
    used -= set(by_id.values())
    rest = [*(name for name in declared if name in used), *sorted(used - set(declared))]
    by_id.update(enumerate(rest, max(by_id, default=0) + 1))
    return {name: number for number, name in sorted(by_id.items())}
