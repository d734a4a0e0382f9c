"""Trains a run's model: whether it is needed, and what is kept."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from accelerate import PartialState

from hintseg import images, pretrained
from hintseg.cache import TensorCache
from hintseg.errors import HintsegError
from hintseg.hints import Dataset, Sample, Task
from hintseg.labelling.encoders import file_digest, sample_key
from hintseg.models import store
from hintseg.models.spec import Spec
from hintseg.prediction import Model
from hintseg.progress import say
from hintseg.recipes import Settings
from hintseg.runs import History, Run, fingerprint
from hintseg.training import schedule
from hintseg.training.job import Job
from hintseg.training.loop import Loop, has_checkpoint
from hintseg.training.objective import Objective

PREVIEWS = 24


def train_run(run: Run, dataset: Dataset, settings: Settings, task: Task, device: torch.device) -> dict[str, str]:
    """Train, unless the stored model already came from these labels and settings. Returns the backbone's revision."""
    state = PartialState()
    usable, keys, digests = _usable(run, dataset)
    training, shown = schedule.split(usable, settings)
    if not any(sample.present for sample in training):
        raise HintsegError("No training image has an object. Add hints to images outside the val and test splits.")
    source = settings.model.checkpoint or settings.model.backbone
    revision = pretrained.fetch(source).revision
    tiles = schedule.count_tiles(run, training, settings, task)
    steps = schedule.count_steps(len(training), tiles, settings, task)
    key = fingerprint(
        settings.model,
        settings.training,
        settings.seed,
        dataset.classes,
        revision,
        steps,
        [keys[s.name] for s in training],
    )
    current = store.describe(run)
    state.wait_for_everyone()
    if current and current.key == key:
        say("The model is already trained on these labels and settings.")
        return {source: revision}

    say(f"Training on {len(training)} images for {steps} steps of {settings.training.batch}, on {device}.")
    if tiles > 1:
        say(f"The model sees each image as {tiles} by {tiles} tiles, so that small objects are not lost.")
    torch.manual_seed(settings.seed)
    spec = Spec(task, dataset.classes, settings.model, tiles=tiles)
    cache, views = (
        TensorCache(run.cache_folder, settings.cache_gb),
        schedule.count_views(len(training), tiles, settings),
    )
    job = Job(run, training, spec, settings, device, steps, cache, views, digests)
    objective, history = _train(job, key)
    spec = objective.job.spec
    found = list(objective.found_labels())
    if state.is_main_process:
        for labels in found:
            run.save_labels(replace(labels, source=(run.labels(labels.name) or labels).source))
        model, previews = Model(objective.network, spec, device), []
        for sample in shown[:: math.ceil(len(shown) / PREVIEWS) or 1]:
            previews.append(replace(model.predict(sample.path).confident(), name=sample.name))
        run.save_results(history, previews)
        store.save(run, objective.network, store.Trained(spec, key))
        with suppress(OSError):
            run.checkpoint_file.unlink()
            run.checkpoint_file.parent.rmdir()
    state.wait_for_everyone()
    return {source: revision}


def _train(job: Job, key: str) -> tuple[Objective, History]:
    last, last_key = schedule.finishing(job), f"{key} finishing"
    weights, history = None, History()
    if not (last and has_checkpoint(job.run, last_key)):
        objective = _objective(job)
        history = Loop(objective, key).run()
        if last is None:
            return objective, history
        weights = objective.state_dict()
    objective = _objective(last)
    if weights:
        objective.load_state_dict(weights)
    say(f"Finishing with {last.steps} slower steps that tune the backbone.")
    return objective, Loop(objective, last_key, history, after=job.steps).run()


def _usable(run: Run, dataset: Dataset) -> tuple[list[Sample], dict[str, str], dict[str, str]]:
    """The samples whose images are there and unchanged since labelling, their labels' keys, and their digests."""
    usable, keys, digests = [], {}, {}
    for sample in dataset.samples:
        labels, digest = run.labels(sample.name), file_digest(sample.path) if sample.labelled else ""
        try:
            if labels and labels.error:
                raise images.ImageError(labels.error)
            if not digest:
                images.load(sample.path, at_least=64)
            elif labels is None or labels.source != sample_key(sample, digest):
                raise HintsegError(f"{sample.name} is not labelled, or has changed since. Run `hintseg label` again.")
        except images.ImageError as error:
            say(f"Skipped: {error}")
            continue
        usable.append(sample)
        keys[sample.name], digests[sample.name] = labels.key if labels else "", digest
    if not usable:
        raise HintsegError(f"No image of {run.path} can be read. If they have moved, give their folder with --images.")
    return usable, keys, digests


def _objective(job: Job) -> Objective:
    network: Any = store.build(job.spec)
    if job.spec.task == "binary":
        from hintseg.training.binary import BinaryObjective

        return BinaryObjective(network, job)
    if job.spec.settings.network == "dense":
        from hintseg.training.instance import InstanceObjective

        return InstanceObjective(network, job)
    from hintseg.training.wish import WishObjective

    return WishObjective(network, job)
