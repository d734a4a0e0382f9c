"""Cheap hints made from full masks, to find out which hints are worth buying."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from hintseg import files, formats, progress
from hintseg.errors import HintsegError
from hintseg.weakening.budget import allocate
from hintseg.weakening.document import document, shapes

__all__ = ["weaken"]


def weaken(
    truth: Path,
    out: Path,
    *,
    images: Path | None = None,
    mix: Mapping[str, float] | None = None,
    budget: float | None = None,
    prices: Mapping[str, float] | None = None,
    seed: int = 0,
) -> dict[str, int]:
    """Write hints for the masks in `truth` as a CVAT file, and return how many images got each kind.

    `mix` gives each kind's share of the images, or with a `budget`, its share of that; by default all get points.
    `prices` are per image, and add to tag 1, point 6 and box 12. Images that the budget does not reach get no hints.
    """
    if seed < 0:
        raise HintsegError(f"--seed is {seed}. Give 0 or more.")
    if out.resolve().is_relative_to(truth.resolve()):
        raise HintsegError(f"{out} is in {truth}, which is only read. Choose an --out elsewhere.")
    files.claim(out, folder=False)
    dataset = formats.read([truth], images)
    for problem in dataset.problems:
        progress.say(problem)
    pool = [sample for sample in dataset.samples if sample.labelled]
    for sample in pool:
        if sample.unlocated or any(item.mask is None for item in sample.objects):
            raise HintsegError(f"{truth} has an object without a mask in {sample.name}. Give a mask for every object.")
    counts = allocate(len(pool), mix or {"point": 1}, budget, prices)
    binary = truth.is_dir() and len(dataset.classes) == 1 and all(len(sample.objects) <= 1 for sample in pool)

    dealt = [kind for kind, count in counts.items() for _ in range(count)]
    hints = {}
    for index, kind in progress.track(
        zip(np.random.default_rng(seed).permutation(len(pool)), dealt, strict=False), "Making hints", len(dealt)
    ):
        # Each image has its own generator, so its clicks are the same in any mix.
        hints[pool[index].name] = shapes(pool[index], kind, binary, np.random.default_rng([seed, index]))
    files.write(out, document(dataset, hints, out))
    return counts
