"""What the benchmarks share: their arguments, timed commands, subsets, and the scoring of labels against the truth."""

import argparse
import json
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
from hintseg.masks import Rle

Objects = list[tuple[str, Rle]]


def arguments(description: str | None, choices: Collection[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that holds polyp/, camouflage/ and voc/")
    parser.add_argument("work", type=Path, help="where runs and results are kept")
    parser.add_argument("rows", nargs="*", default=list(choices), help=f"some of: {', '.join(choices)}")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    return options


def timed(*words: object) -> float:
    """The seconds that a hintseg command takes, from the start of its process."""
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "hintseg", *map(str, words)], check=True)
    return time.perf_counter() - start


def show(row: str, **figures: object) -> None:
    print(
        row, json.dumps({name: round(v, 3) if isinstance(v, float) else v for name, v in figures.items()}), flush=True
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
