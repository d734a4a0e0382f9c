"""The verbs. Each imports what it needs when called, so that the light ones never load PyTorch."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hintseg.errors import HintsegError

if TYPE_CHECKING:
    from hintseg.hints import Dataset, Task
    from hintseg.inspection import Inspection
    from hintseg.prediction import Model
    from hintseg.runs import Run

Location = str | os.PathLike[str]
Locations = Location | Sequence[Location]


@dataclass(frozen=True)
class Summary:
    """Where a run stands: its labels counted by status, and its images that could not be read."""

    path: Path
    task: Task
    labels: dict[str, int]
    failed_images: list[str]


def inspect(
    data: Locations, *, images: Location | None = None, preview: Location | None = None, missing_as_empty: bool = False
) -> Inspection:
    """Say what was understood of annotation files, without loading a model."""
    from hintseg import inspection

    return inspection.inspect(_paths(data), _optional(images), _optional(preview), missing_as_empty)


def label(
    data: Locations,
    out: Location,
    *,
    images: Location | None = None,
    recipe: str | None = None,
    task: Task | None = None,
    settings: Mapping[str, Any] | None = None,
    device: str | None = None,
    missing_as_empty: bool = False,
) -> Summary:
    """Turn hints into masks, each with a confidence. An existing run keeps its recipe, task and settings."""
    from hintseg import formats, planning
    from hintseg.runs import Run

    folder = Run(Path(out), _optional(images))
    previous = folder.dataset() if folder.has_dataset else None
    dataset = formats.read(_paths(data), _optional(images), previous, missing_as_empty)
    plan = planning.plan(dataset, folder.manifest() if folder.exists else None, recipe, task, settings or {})

    from hintseg import devices
    from hintseg.labelling.stage import label_run

    where = devices.pick(device)
    with _writing(folder) as first:
        if first:
            folder.start(dataset, plan.task, plan.recipe, plan.settings.model_dump())
        revisions = label_run(folder, dataset, plan.settings, plan.task, where)
        if first:
            folder.amend(revisions=folder.manifest().revisions | revisions)
    return _summary(folder, dataset, plan.task)


def train(
    run: Location,
    *,
    images: Location | None = None,
    settings: Mapping[str, Any] | None = None,
    device: str | None = None,
) -> Summary:
    """Train the prompt-free model on a run's labels."""
    from hintseg import planning
    from hintseg.runs import Run

    folder = Run.open(Path(run), _optional(images))
    plan = planning.replan(folder.manifest(), settings or {})

    from hintseg import devices
    from hintseg.training.stage import train_run

    where, dataset = devices.pick(device), folder.dataset()
    with _writing(folder) as first:
        if first:
            folder.amend(settings=plan.settings.model_dump())
        revisions = train_run(folder, dataset, plan.settings, plan.task, where)
        if first:
            folder.amend(revisions=folder.manifest().revisions | revisions)
    return _summary(folder, dataset, plan.task, quiet=True)


def run(
    data: Locations,
    out: Location,
    *,
    images: Location | None = None,
    recipe: str | None = None,
    task: Task | None = None,
    settings: Mapping[str, Any] | None = None,
    device: str | None = None,
    missing_as_empty: bool = False,
) -> Summary:
    """`label`, `train` and `report`."""
    label(
        data,
        out,
        images=images,
        recipe=recipe,
        task=task,
        settings=settings,
        device=device,
        missing_as_empty=missing_as_empty,
    )
    summary = train(out, device=device)

    from accelerate import PartialState

    if PartialState().is_main_process:
        report(out)
    return summary


def report(run: Location, *, images: Location | None = None) -> Path:
    """Write the review report, and return its page."""
    from hintseg.progress import say
    from hintseg.review import write_report
    from hintseg.runs import Run

    folder = Run.open(Path(run), _optional(images))
    with folder.locked():
        page = write_report(folder)
    say(f"The report is {page}")
    return page


def load(run: Location, *, device: str | None = None) -> Model:
    """A run's trained model. It needs no network connection."""
    from hintseg.runs import Run

    folder = Run.open(Path(run))

    from hintseg import devices
    from hintseg.models import int8, store
    from hintseg.prediction import Model

    model = Model(*store.load(folder), devices.pick(device))
    if model.spec.settings.network == "dense" and int8.suits(model.device):
        int8.quantise(model.network.get_submodule("backbone"))
    return model


def predict(
    run: Location,
    images: Locations,
    out: Location,
    *,
    format: str | None = None,
    soft: bool = False,
    min_score: float | None = None,
    device: str | None = None,
) -> int:
    """Segment new images into the folder `out`, and return how many were written."""
    model = load(run, device=device)

    from hintseg.predicting import write_predictions

    return write_predictions(model, _paths(images), Path(out), format, soft, min_score)


def eval(predictions: Location, truth: Location) -> dict[str, Any]:
    """Score folders of PNG masks, or COCO files, against the truth."""
    from hintseg.evaluation import evaluate

    return evaluate(Path(predictions), Path(truth))


def export(
    run: Location, format: str, out: Location, *, images: Location | None = None, doubtful: int | None = None
) -> Path:
    """Write a run's labels, only the `doubtful` worst of them, or with format `onnx` its model."""
    from hintseg import formats
    from hintseg.runs import Run

    folder = Run.open(Path(run), _optional(images))
    if doubtful is not None:
        formats.write_doubtful(format, folder.dataset(), folder.labels, Path(out), doubtful)
    elif format == "onnx":
        from hintseg.images import ImageError
        from hintseg.images import load as load_image
        from hintseg.models import store
        from hintseg.portable import write_onnx

        example = None
        with suppress(ImageError):  # the model can be exported without its images
            example = load_image(folder.dataset().samples[0].path, at_least=512)
        write_onnx(*store.load(folder), Path(out), example)
    else:
        formats.write(format, folder.dataset(), folder.labels, Path(out), folder.manifest().task)
    return Path(out)


def weaken(
    truth: Location,
    out: Location,
    *,
    images: Location | None = None,
    mix: Mapping[str, float] | None = None,
    budget: float | None = None,
    prices: Mapping[str, float] | None = None,
    seed: int = 0,
) -> dict[str, int]:
    """Make hints from full masks, and return the number of images given each kind."""
    from hintseg import weakening

    return weakening.weaken(
        Path(truth), Path(out), images=_optional(images), mix=mix, budget=budget, prices=prices, seed=seed
    )


def demo(out: Location = "hintseg-demo", *, device: str | None = None) -> Path:
    """The whole job on built-in photographs. Returns the report's page."""
    from hintseg.example import run_demo

    return run_demo(Path(out), device)


def _paths(locations: Locations) -> list[Path]:
    paths = [Path(locations)] if isinstance(locations, str | os.PathLike) else [Path(one) for one in locations]
    if not paths:
        raise HintsegError("No file or folder was given.")
    return paths


def _optional(location: Location | None) -> Path | None:
    return None if location is None else Path(location)


@contextmanager
def _writing(folder: Run) -> Iterator[bool]:
    """Hold a run for all the processes of one launch. Yields whether this one is the first, which keeps the records."""
    from accelerate import PartialState

    state = PartialState()
    with folder.locked() if state.is_main_process else nullcontext():
        state.wait_for_everyone()
        yield state.is_main_process
    state.wait_for_everyone()


def _summary(folder: Run, dataset: Dataset, task: Task, quiet: bool = False) -> Summary:
    from hintseg.progress import say

    counts: Counter[str] = Counter()
    failed = []
    for labels in filter(None, (folder.labels(sample.name) for sample in dataset.samples)):
        counts.update(one.status for one in labels.labels)
        failed += [labels.name] if labels.error else []
    if not quiet:
        say(f"{counts.total()} labels: {', '.join(f'{count} {status}' for status, count in counts.most_common())}.")
        if counts["pending"]:
            say(f"Pending tags get their masks in training: hintseg train {folder.path}")
        if failed:
            say(f"{len(failed)} images could not be read. The report lists them.")
    return Summary(folder.path, task, dict(counts), failed)
