"""Settles a run's recipe, task and settings before any long work, and refuses what cannot succeed."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from hintseg import recipes
from hintseg.errors import HintsegError
from hintseg.hints import Dataset, Task
from hintseg.inspection import choose_task
from hintseg.progress import say
from hintseg.recipes import Settings
from hintseg.runs import Manifest

PROBLEMS_SHOWN = 10


@dataclass(frozen=True)
class Plan:
    recipe: str
    task: Task
    settings: Settings


def plan(
    dataset: Dataset, stored: Manifest | None, recipe: str | None, task: Task | None, overrides: Mapping[str, Any]
) -> Plan:
    """A stored run goes on as it was. Naming a recipe, or another task, starts again from that recipe's settings."""
    for problem in dataset.problems[:PROBLEMS_SHOWN]:
        say(problem)
    if len(dataset.problems) > PROBLEMS_SHOWN:
        say(f"`hintseg inspect` lists {len(dataset.problems) - PROBLEMS_SHOWN} more problems.")
    name = recipe or (stored.recipe if stored else "default")
    possible = recipes.tasks_of(name)
    if task is not None:
        reason = "it was asked for"
    elif len(possible) == 1:
        task, reason = possible[0], f"it is the task of recipe {name}"
    elif stored:
        task, reason = stored.task, "the run already has it"
    else:
        task, reason = choose_task(dataset)
    say(f"The task is {task}: {reason.rstrip('.')}.")
    if stored and recipe is None and task == stored.task:
        settings = _resumed(stored, overrides)
    else:
        settings = recipes.resolve(name, task, overrides)
    _check_tags(dataset, settings)
    return Plan(name, task, settings)


def replan(stored: Manifest, overrides: Mapping[str, Any]) -> Plan:
    """A stored run's plan, with changes to the model or its training."""
    settings = _resumed(stored, overrides)
    if settings.labelling != _resumed(stored, {}).labelling:
        raise HintsegError("Training does not change labels. Give labelling settings to `hintseg label`.")
    return Plan(stored.recipe, stored.task, settings)


def _resumed(stored: Manifest, overrides: Mapping[str, Any]) -> Settings:
    return recipes.resolve(stored.recipe, stored.task, recipes.flatten(stored.settings) | recipes.flatten(overrides))


def _check_tags(dataset: Dataset, settings: Settings) -> None:
    labelled = [sample for sample in dataset.samples if sample.labelled]
    tagged = {category for sample in labelled for category in sample.unlocated}
    if tagged and settings.labelling.method == "top" and settings.model.network != "mask2former":
        raise HintsegError("These settings cannot use tags. Use recipe default or wish, or give each object a click.")
    located = {item.category for sample in labelled for item in sample.objects}
    for category in sorted(tagged - located):
        if all(category in sample.present for sample in labelled):
            raise HintsegError(
                f"Every labelled image is tagged {category!r}, so nothing shows what sets it apart. "
                "Add images without it (tag them `background`), or click it in some."
            )
