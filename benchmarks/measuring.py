"""What the benchmarks share: their arguments, timed commands, subsets, and the scoring of labels against the truth."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Collection
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from PIL import Image
from scipy.optimize import linear_sum_assignment

from hintseg import formats, masks
from hintseg.labels import Label
from hintseg.masks import Rle
from hintseg.runs import Run

Objects = list[tuple[str, Rle]]


def arguments(description: str | None, choices: Collection[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that holds polyp/, camouflage/ and voc/")
    parser.add_argument("work", type=Path, help="where runs and results are kept")
    parser.add_argument("rows", nargs="*", default=list(choices), help=f"some of: {', '.join(choices)}")
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    return given


def measured(*words: object) -> tuple[float, float]:
    """A hintseg command's seconds from the start of its process, and its peak memory in GiB.

    The memory is right on Linux, where it is never less than this process's own.
    """
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "hintseg", *map(str, words)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"hintseg {words[0]} failed.")
    return time.perf_counter() - start, usage.ru_maxrss / 2**20


def timed(*words: object) -> float:
    return measured(*words)[0]


def options(settings: dict[str, object]) -> list[str]:
    return [f"--set={name}={value}" for name, value in settings.items()]


def fork(source: Path, run: Path) -> Path:
    """A run that starts as another, if that exists, and so shares its encoders' passes. Runs only replace files."""
    if source.exists() and not run.exists():
        shutil.copytree(source, run, copy_function=os.link, ignore=shutil.ignore_patterns(".lock*", "report"))
    return run


def labels_of(run: Path) -> dict[str, list[Label]]:
    """Each image's labels that have a mask."""
    folder = Run(run)
    stored = ((sample.name, folder.labels(sample.name)) for sample in folder.dataset().samples)
    return {name: [label for label in held.labels if label.mask] if held else [] for name, held in stored}


def objects_of(run: Path) -> dict[str, Objects]:
    return {name: [(one.category, one.mask) for one in labels] for name, labels in labels_of(run).items()}


def show(row: str, **figures: object) -> None:
    print(
        row, json.dumps({name: round(v, 4) if isinstance(v, float) else v for name, v in figures.items()}), flush=True
    )


def evenly(names: list[str], count: int) -> list[str]:
    return [names[index] for index in np.linspace(0, len(names) - 1, min(count, len(names))).round().astype(int)]


def names_in(hints: Path) -> list[str]:
    return [image.attrib["name"] for image in ElementTree.parse(hints).iter("image")]


def subset(hints: Path, names: Collection[str], out: Path) -> Path:
    """Write a CVAT file with only these images."""
    tree = ElementTree.parse(hints)
    for image in tree.findall("image"):
        if image.get("name") not in names:
            tree.getroot().remove(image)
    tree.write(out)
    return out


class Truth:
    """A split's true masks."""

    def __init__(self, split: Path) -> None:
        self.split = split
        self.instances: dict[str, Objects] | None = None
        if (split / "truth.json").exists():
            samples = formats.read([split / "truth.json"], split / "images").samples
            self.instances = {s.name: [(item.category, item.mask) for item in s.objects if item.mask] for s in samples}

    def ious(self, name: str, found: Objects) -> list[float]:
        """One IoU for a binary image. Otherwise one for each true object, matched one to one within its class."""
        if self.instances is None:
            image = Image.open((self.split / "truth" / name).with_suffix(".png"))
            true = Rle.from_array(np.asarray(image.convert("L")) > 127)
            return [
                float(masks.ious([masks.union([mask for _, mask in found], true.height, true.width)], [true])[0, 0])
            ]
        objects = self.instances[name]
        table = masks.ious([mask for _, mask in objects], [mask for _, mask in found])
        table *= np.array([[one == other for other, _ in found] for one, _ in objects]).reshape(table.shape)
        rows, columns = linear_sum_assignment(table, maximize=True)
        best = np.zeros(len(objects))
        best[rows] = table[rows, columns]
        return best.tolist()

    def mean(self, found: dict[str, Objects]) -> float:
        return float(np.mean([iou for name, objects in found.items() for iou in self.ious(name, objects)]))
