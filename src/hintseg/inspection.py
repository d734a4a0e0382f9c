"""What was understood of the user's files, said before any model is loaded."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from hintseg import files
from hintseg.formats.reading import gather
from hintseg.formats.sheets import Reading
from hintseg.hints import KINDS, Dataset, Sample, Task
from hintseg.images import ImageError, load

PREVIEWS = 8
PREVIEW_SIDE = 1024
_LISTED = 15
_NOUNS = {"tag": "tag", "point": "clicked object", "box": "boxed object", "scribble": "scribbled object"}


@dataclass(frozen=True)
class Inspection:
    """`hints` counts tags, and objects by their strongest hint. `background` counts negative clicks and strokes."""

    images: int
    classes: list[str]
    hints: dict[str, int]
    problems: list[str]
    formats: list[str]
    unlabelled: int
    empty: int
    background: int
    images_per_class: dict[str, int]
    splits: dict[str, int]
    task: Task
    task_reason: str
    previews: list[str]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def to_text(self) -> str:
        images = [f"{self.images - self.unlabelled - self.empty:,} with hints"]
        images += [f"{self.empty:,} known to be empty"] if self.empty else []
        images += [f"{self.unlabelled:,} not labelled yet, and left out of training"] if self.unlabelled else []
        hints = [_many(count, _NOUNS.get(kind, "finished mask")) for kind, count in self.hints.items() if count]
        hints += [_many(self.background, "background mark")] if self.background else []
        classes = [f"{name} ({_many(count, 'image')})" for name, count in self.images_per_class.items()]
        unused = len(self.classes) - len(classes)
        rows = {
            "Read as": ", ".join(self.formats),
            "Images": f"{self.images:,}: {', '.join(images)}",
            "Splits": ", ".join(f"{count:,} {split}" for split, count in self.splits.items()),
            "Hints": ", ".join(hints),
            "Classes": ", ".join(_first(classes)) + (f"; {unused:,} more with no hints" if unused else ""),
            "Task": f"{self.task}, because {self.task_reason}. Choose another with --task.",
            "Preview": f"{_many(len(self.previews), 'image')}, such as {self.previews[0]}" if self.previews else "",
        }
        lines = [f"{title + ':':<10}{value}" for title, value in rows.items() if value]
        if not self.problems:
            return "\n".join([*lines, "Nothing was skipped."])
        return "\n".join([*lines, "Problems:", *(f"  - {problem}" for problem in _first(self.problems))])


def _many(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _first(items: list[str]) -> list[str]:
    return items[:_LISTED] + ([f"and {len(items) - _LISTED:,} more (--json lists all)"] if items[_LISTED:] else [])


def choose_task(dataset: Dataset) -> tuple[Task, str]:
    """The task that suits the hints, and the reason, worded to follow "because"."""
    hinted = [sample for sample in dataset.samples if sample.present]
    classes = {name for sample in hinted for name in sample.present}
    if len(classes) > 1:
        return "instance", f"there are {len(classes)} classes"
    several = sum(len(sample.objects) > 1 for sample in hinted)
    share = f"{several:,} of {len(hinted):,} hinted images have several objects"
    if 3 * several > len(hinted):
        return "instance", f"{share}, which is over a third"
    return "binary", f"there is one class, and {f'only {share}' if several else 'no image has several objects'}"


def inspect(
    sources: Sequence[Path], images: Path | None = None, preview: Path | None = None, missing_as_empty: bool = False
) -> Inspection:
    """Read the sources and count what they hold. With `preview`, draw the hints on a few images in that folder."""
    reading = Reading(images, missing_as_empty)
    dataset = gather(sources, reading)
    samples = dataset.samples
    kinds = Counter(item.kind for sample in samples for item in sample.objects)
    kinds["tag"] = sum(len(sample.tags) for sample in samples)
    negatives = [
        marks for sample in samples for marks in (sample.background, *(item.outside for item in sample.objects))
    ]
    per_class = Counter(name for sample in samples for name in sample.present)
    labelled = sum(sample.labelled for sample in samples)
    for name in sorted({name for sample in samples for name in sample.unlocated if per_class[name] == labelled}):
        reading.report(
            f"The tag '{name}' is on every labelled image, so it cannot show where its objects are. "
            "Add images without it, tagged `background`, or give clicks or boxes."
        )
    previews = _draw(samples, preview, reading) if preview else []
    task, reason = choose_task(dataset)
    return Inspection(
        images=len(samples),
        classes=list(dataset.classes),
        hints={kind: kinds[kind] for kind in KINDS},
        problems=list(reading.problems),
        formats=list(+reading.formats),
        unlabelled=len(samples) - labelled,
        empty=sum(sample.known_empty for sample in samples),
        background=sum(len(marks.points) + len(marks.scribbles) for marks in negatives),
        images_per_class={name: per_class[name] for name in dataset.classes if per_class[name]},
        splits=dict(Counter(sample.split for sample in samples if sample.split)),
        task=task,
        task_reason=reason,
        previews=previews,
    )


def _draw(samples: Sequence[Sample], folder: Path, reading: Reading) -> list[str]:
    """Draw one image for each mix of hints, then others from all over the dataset."""
    from hintseg.review.drawing import draw_hints

    files.claim(folder, folder=True)
    hinted = [sample for sample in samples if sample.present]
    mixes = {frozenset(item.kind for item in sample.objects): sample for sample in reversed(hinted)}
    spread = hinted[:: max(len(hinted) // PREVIEWS, 1)]
    chosen = list({sample.name: sample for sample in (*mixes.values(), *spread)}.values())[:PREVIEWS]
    names, drawn = files.output_names((sample.name for sample in chosen), ".png"), []
    for sample in chosen:
        try:
            image = load(sample.path, PREVIEW_SIDE)
        except ImageError as error:
            reading.report(str(error))
            continue
        image.thumbnail((PREVIEW_SIDE, PREVIEW_SIDE))
        files.write_png(folder / names[sample.name], draw_hints(image, sample))
        drawn.append(str(folder / names[sample.name]))
    return drawn
