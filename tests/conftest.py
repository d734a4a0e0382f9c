"""Drawn scenes with known masks, and runs on them with real weights at a small size."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw
from skimage import data

import hintseg
from hintseg.runs import Run

WIDTH, HEIGHT = 200, 160
SMALL = {"labelling.sam_size": 256, "labelling.features_size": 168, "model.size": 168, "training.cached_views": 3}


@dataclass
class Scenes:
    """Each scene is gravel with a mottled orange disc, and most have a blue square too."""

    folder: Path
    boxes: dict

    @classmethod
    def draw(cls, folder, count, seed):
        random, boxes = np.random.default_rng(seed), {}
        (folder / "images").mkdir(parents=True)
        scenes = cls(folder, boxes)
        textures = {
            "disc": Image.fromarray(data.grass()).convert("RGB").point([255] * 256 + list(range(256)) + [0] * 256),
            "square": Image.new("RGB", (451, 300), "royalblue"),
        }
        for index in range(count):
            name, sides = f"{index:02}.png", random.permutation([8, 108])
            image = Image.fromarray(data.gravel()).crop((10 * index, seed, 10 * index + WIDTH, seed + HEIGHT))
            image, boxes[name] = image.convert("RGB"), {}
            for category, left in zip(["disc", "square"][: 2 if index % 3 else 1], sides, strict=False):
                side, top = int(random.integers(56, 80)), int(random.integers(8, 70))
                boxes[name][category] = int(left), top, int(left) + side, top + side
                texture = textures[category].crop((120, 60, 120 + WIDTH, 60 + HEIGHT))
                image.paste(texture, mask=Image.fromarray(scenes.truth(name, category)))
            image.save(folder / "images" / name)
        return scenes

    def truth(self, name, category):
        mask = Image.new("1", (WIDTH, HEIGHT))
        if box := self.boxes[name].get(category):
            pen = ImageDraw.Draw(mask)
            (pen.ellipse if category == "disc" else pen.rectangle)((*box[:2], box[2] - 1, box[3] - 1), 1)
        return np.asarray(mask)

    def iou(self, mask, name, category):
        truth = self.truth(name, category)
        return (mask & truth).sum() / (mask | truth).sum()

    def hints(self, kinds, categories=("disc",), file="hints.xml"):
        """Write a CVAT file in which the images take the kinds in turn."""
        entries = []
        for index, (name, boxes) in enumerate(self.boxes.items()):
            shapes = ""
            for category, (left, top, right, bottom) in boxes.items():
                x, y, label = (left + right) / 2, (top + bottom) / 2, f'label="{category}"'
                shapes += (category in categories) * {
                    "tag": f"<tag {label}/>",
                    "point": f'<points {label} points="{x},{y}"/>',
                    "scribble": f'<polyline {label} points="{x - 15},{y - 8};{x + 15},{y + 8}"/>',
                    "box": f'<box {label} xtl="{left}" ytl="{top}" xbr="{right}" ybr="{bottom}"/>',
                }[kinds[index % len(kinds)]]
            entries.append(f'<image name="{name}" width="{WIDTH}" height="{HEIGHT}">{shapes}</image>')
        (self.folder / file).write_text(f"<annotations>{''.join(entries)}</annotations>")
        return self.folder / file


@pytest.fixture(scope="session")
def small():
    return SMALL


@pytest.fixture(scope="session")
def unseen(tmp_path_factory):
    return Scenes.draw(tmp_path_factory.mktemp("unseen"), 3, seed=200)


@pytest.fixture(scope="session")
def seen(tmp_path_factory):
    return Scenes.draw(tmp_path_factory.mktemp("seen"), 9, seed=1)


@pytest.fixture
def scenes(seen, tmp_path):
    """A copy of the training scenes that a test may change."""
    return Scenes(shutil.copytree(seen.folder, tmp_path / "scenes"), seen.boxes)


@pytest.fixture(scope="session")
def binary_run(seen, tmp_path_factory):
    """Discs, from clicks, boxes and scribbles."""
    out = tmp_path_factory.mktemp("binary")
    hintseg.run(seen.hints(["point", "box", "scribble"]), out, settings=SMALL | {"training.epochs": 24})
    return Run(out)


@pytest.fixture(scope="session")
def instance_run(seen, tmp_path_factory):
    """Discs and squares, from clicks and boxes."""
    out, hints = tmp_path_factory.mktemp("instance"), seen.hints(["point", "box"], ("disc", "square"), "two.xml")
    hintseg.run(hints, out, settings=SMALL | {"training.epochs": 30})
    return Run(out)


@pytest.fixture
def copy(binary_run, tmp_path):
    """A copy of the binary run that a test may change."""
    return Run(shutil.copytree(binary_run.path, tmp_path / "copy"))
