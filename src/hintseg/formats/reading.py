"""From users' files to one dataset."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from hintseg.errors import HintsegError
from hintseg.formats import corrections
from hintseg.formats.assembly import assemble
from hintseg.formats.locating import Names, join
from hintseg.formats.sheets import IGNORE, Reading, Sheet, class_name
from hintseg.formats.sources import sheets_in
from hintseg.hints import BACKGROUND, Correction, Dataset, Sample
from hintseg.images import ImageError, upright_size


def read(
    sources: Sequence[Path], images: Path | None = None, previous: Dataset | None = None, missing_as_empty: bool = False
) -> Dataset:
    """The hints in annotation files and folders, joined by image and class name.

    `images` is where the images are, if not where their format keeps them. `previous` is the dataset stored in the
    run: its corrections carry over, and sources that hold only corrections are applied to it. With
    `missing_as_empty`, an image with no hints is known to be empty.
    """
    return gather(sources, Reading(images, missing_as_empty), previous)


def gather(sources: Sequence[Path], reading: Reading, previous: Dataset | None = None) -> Dataset:
    """As `read`, for a caller that wants to look at the reading afterwards."""
    if reading.images is not None and not reading.images.is_dir():
        raise HintsegError(f"{reading.images} is not a folder. Give --images the folder that holds the images.")
    sheets = sheets_in(sources, reading)
    returned = [sheet for sheet in sheets if sheet.exported is not None]
    others = [sheet for sheet in sheets if sheet.exported is None]
    _name_the_unnamed(others)
    samples = {sample.name: sample for sample, _ in _assembled(others, reading)}
    if previous is not None and _only_corrects(previous, samples, returned):
        samples |= _before_corrections(previous)
        reading.classes = reading.classes | previous.classes
        for problem in previous.problems:
            reading.report(problem)
    fixes = corrections.merged(previous.corrections if previous else (), _take_back(returned, samples, reading))
    reading.classes |= _classes(samples.values(), reading.classes)  # a class that a correction adds comes after these
    by_image = defaultdict(list)
    for fix in fixes:
        by_image[fix.image].append(fix)
    uncorrected = tuple(samples[name] for name in by_image if name in samples)
    samples |= {sample.name: corrections.applied(sample, by_image[sample.name]) for sample in uncorrected}
    for name in sorted(by_image.keys() - samples.keys()):
        reading.count("Corrected images that are not in these sources (their corrections are kept)", name)
    if not any(sample.present for sample in samples.values()):
        raise HintsegError(_why_nothing(sources, sheets, bool(samples), reading.problems))
    ordered = [samples[name] for name in sorted(samples)]
    if all(
        sample.split in ("val", "test") for sample in ordered if sample.present
    ):  # nothing would be left to train on
        ordered = [replace(sample, split=None) for sample in ordered]
    classes = _classes(ordered, reading.classes)
    _report_lookalikes(classes, reading)
    return Dataset(tuple(ordered), classes, reading.problems, fixes, uncorrected)


def _name_the_unnamed(sheets: list[Sheet]) -> None:
    """Masks and scribble PNGs have no class. If all other hints have one class, they take it."""
    labels = {shape.label for sheet in sheets for shape in sheet.shapes}
    named = {class_name(label) for label in labels if label} - {BACKGROUND, IGNORE}
    if "" in labels and len(named) == 1:
        for shape in (shape for sheet in sheets for shape in sheet.shapes):
            shape.label = shape.label or min(named)


def _assembled(sheets: Iterable[Sheet], reading: Reading) -> Iterator[tuple[Sample, list[Sheet]]]:
    """Each usable image with its hints, and its sheets. Masks under review are not hints."""
    for subject in join(sheets, reading):
        try:
            blank = Sample(subject.name, subject.path, *upright_size(subject.path))
        except ImageError as error:
            reading.report(str(error))
            continue
        if all(_fits(sheet, blank, reading) for sheet in subject.sheets):
            hinted = [sheet for sheet in subject.sheets if not sheet.under_review]
            yield assemble(blank, hinted, reading) if hinted else blank, subject.sheets


def _fits(sheet: Sheet, sample: Sample, reading: Reading) -> bool:
    """Whether the sheet was drawn on an image of this size. It is reported if not."""
    if sheet.size is None or sheet.size == (sample.width, sample.height):
        return True
    turned = sheet.size == (sample.height, sample.width)
    fix = "Its EXIF rotation may have been lost or ignored: turn it to match" if turned else "Use the original image"
    reading.report(
        f"{sample.path} was left out: its size is {sample.width} x {sample.height}, "
        f"but {sheet.origin} says {sheet.size[0]} x {sheet.size[1]}. {fix}."
    )
    return False


def _only_corrects(previous: Dataset, samples: dict[str, Sample], returned: list[Sheet]) -> bool:
    """Whether the sources correct the run's dataset, and do not replace it."""
    if not returned or any(sample.name in samples and samples[sample.name].labelled for sample in previous.samples):
        return False
    from_hints = any(sample.tags or any(item.mask is None for item in sample.objects) for sample in previous.samples)
    return from_hints or bool(previous.corrections) or any(sheet.under_review for sheet in returned)


def _before_corrections(dataset: Dataset) -> dict[str, Sample]:
    samples = {sample.name: sample for sample in dataset.samples}
    return samples | {old.name: replace(old, path=samples[old.name].path) for old in dataset.uncorrected}


def _take_back(returned: list[Sheet], samples: dict[str, Sample], reading: Reading) -> list[Correction]:
    """The corrections in exported sheets. Where `samples` has no hints to correct, the sheets are added to it."""
    names, fixes, unknown = Names(samples if returned else ()), [], []
    for sheet in returned:
        matches = [sheet.exported] if sheet.exported in samples else names.matches(sheet.exported or "")
        sample = samples[matches[0]] if len(matches) == 1 else None
        if sample is None or not (sample.labelled or sheet.under_review):
            unknown.append(sheet)
        elif _fits(sheet, sample, reading):
            fixes += corrections.changes_in(sheet, sample, reading)
    for sample, own in _assembled(unknown, reading):
        samples[sample.name] = sample
        fixes += [fix for sheet in own if sheet.under_review for fix in corrections.changes_in(sheet, sample, reading)]
    return fixes


def _why_nothing(sources: Sequence[Path], sheets: list[Sheet], has_images: bool, problems: Sequence[str]) -> str:
    given = ", ".join(map(str, sources))
    if sheets and not has_images:
        cause = f"No usable image was found for {given}. If the images are elsewhere, give their folder with --images."
    elif any(sheet.under_review for sheet in sheets):
        cause = (
            f"{given} holds labels for review, and no correction. Add one, and give it to the run that it came from."
        )
    else:
        cause = f"No usable hint was found in {given}. Give annotations with tags, clicks, boxes, scribbles or masks."
    more = [f"... and {len(problems) - 3} more."] if len(problems) > 3 else []
    return "\n".join([cause, *problems[:3], *more])


def _report_lookalikes(classes: Iterable[str], reading: Reading) -> None:
    seen: dict[str, str] = {}
    for name in classes:
        if (other := seen.setdefault(re.sub(r"[\s._-]", "", name.casefold()), name)) != name:
            reading.report(f"'{other}' and '{name}' are read as two classes. If they are one, give them one spelling.")


def _classes(samples: Iterable[Sample], declared: dict[str, int | None]) -> dict[str, int]:
    """The classes that have an id or a hint, in the order of their ids."""
    used = {name for sample in samples for name in sample.present}
    by_id: dict[int, str] = {}
    for name, number in sorted(declared.items(), key=lambda item: item[0] not in used):
        if number is not None and name not in (BACKGROUND, IGNORE):
            by_id.setdefault(number, name)
    used -= set(by_id.values())
    rest = [*(name for name in declared if name in used), *sorted(used - set(declared))]
    by_id.update(enumerate(rest, max(by_id, default=0) + 1))
    return {name: number for number, name in sorted(by_id.items())}
