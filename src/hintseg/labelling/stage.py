"""Labels a whole run: only the images whose result could have changed, shared out among the processes."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

import torch
from accelerate import PartialState

from hintseg import devices, images
from hintseg.cache import TensorCache
from hintseg.hints import Dataset, Sample, Task
from hintseg.labelling import appearance, learned, top
from hintseg.labelling.encoders import Encoders, Picture, file_digest, sample_key
from hintseg.labelling.lessons import lesson_for
from hintseg.labelling.outcomes import Outcome, merge_repeats
from hintseg.labels import ImageLabels, Label
from hintseg.progress import duration, say, track
from hintseg.recipes import Settings
from hintseg.runs import Run, fingerprint

T = TypeVar("T")


def label_run(run: Run, dataset: Dataset, settings: Settings, task: Task, device: torch.device) -> dict[str, str]:
    """Bring the run's labels up to date. Returns the revisions of the pretrained models."""
    state = PartialState()
    encoders = Encoders(dataset, settings.labelling, device, TensorCache(run.cache_folder, settings.cache_gb))
    samples = [sample for sample in dataset.samples if sample.labelled]
    with ThreadPoolExecutor() as pool:
        digests = dict(
            zip((sample.name for sample in samples), pool.map(file_digest, (s.path for s in samples)), strict=True)
        )
    method = fingerprint(settings.labelling, encoders.sam.size, settings.seed, task, encoders.revisions)
    sources = {sample.name: sample_key(sample, digests[sample.name]) for sample in samples}
    own = {s.name: fingerprint(method, sources[s.name]) for s in samples}

    learning = settings.labelling.method == "learned"
    if learning:
        teachers = [sample for sample in appearance.teachers(dataset, settings.seed) if sample.name in digests]
        classes = sorted({name for sample in teachers for name in sample.present})
        fit_key = fingerprint([sample_key(sample, digests[sample.name]) for sample in teachers])
        own = {s.name: fingerprint(own[s.name], fit_key) if s.needs_sam else own[s.name] for s in samples}
    stale = [sample for sample in samples if (held := run.labels(sample.name)) is None or held.key != own[sample.name]]
    state.wait_for_everyone()
    if len(stale) < len(samples):
        say(f"{len(samples) - len(stale)} of {len(samples)} images are already labelled.")

    def each(work: Callable[[Picture], T], chosen: list[Sample], what: str) -> Iterator[T]:
        pictures = (Picture(sample, digests[sample.name]) for sample in chosen)
        # The threads change the rounding, so their number follows the dataset, and not what is left of it.
        workers = devices.workers(device, len(samples)) if any(sample.needs_sam for sample in chosen) else 1
        return track(encoders.each(work, pictures, workers), what, len(chosen))

    def mine(chosen: list[Sample]) -> list[Sample]:
        return chosen[state.process_index :: state.num_processes]

    choose: Callable[[Picture], Outcome] = partial(top.label_image, encoders=encoders, settings=settings, task=task)
    if count := sum(sample.needs_sam for sample in stale):
        passes = settings.labelling.views if settings.labelling.fusion and not learning else 1
        seconds = devices.seconds_for(encoders.sam.operations * passes * count / state.num_processes, device)
        say(f"Labelling {count} images on {device} will take roughly {duration(seconds)}, or less from the cache.")
    if count and learning:
        teach = partial(lesson_for, classes=classes, encoders=encoders)
        if state.num_processes > 1:  # share out the encoding; each process then fits the same model from the cache
            for _ in each(teach, mine(teachers), "Encoding"):
                pass
            state.wait_for_everyone()
        lessons = filter(None, each(teach, teachers, "Learning from the hints"))
        model = appearance.fit(list(lessons), classes, settings.seed)
        choose = partial(learned.label_image, encoders=encoders, model=model, settings=settings, task=task)

    def attempt(picture: Picture) -> tuple[Sample, Outcome | images.ImageError]:
        try:
            if not picture.sample.needs_sam:
                picture.image.load()  # an image that cannot be decoded must not reach training
            return picture.sample, choose(picture) if picture.sample.needs_sam else Outcome([])
        except images.ImageError as error:
            return picture.sample, error

    for sample, outcome in each(attempt, mine(stale), "Labelling"):
        if isinstance(outcome, images.ImageError):
            say(f"Skipped: {outcome}")
            run.save_labels(ImageLabels(sample.name, error=str(outcome)))
            continue
        finished = [Label(i.id, i.category, "mask", i.mask, 1, user_id=i.user_id) for i in sample.objects if i.mask]
        order = {item.id: place for place, item in enumerate(sample.objects)}
        labels = sorted(finished + outcome.labels, key=lambda label: order.get(label.id, len(order)))
        labels = merge_repeats(labels, sample.objects)
        run.save_labels(
            ImageLabels(sample.name, tuple(labels), own[sample.name], source=sources[sample.name]), outcome.fused_map
        )
    if state.is_main_process:
        for sample in dataset.samples:
            if not sample.labelled:
                run.drop_labels(sample.name)
    state.wait_for_everyone()
    return encoders.revisions
