import numpy as np
import pytest
from PIL import Image

from hintseg.hints import Dataset, HintedObject, Marks, Sample
from hintseg.labels import ImageLabels, Label
from hintseg.masks import Rle
from hintseg.runs import Run

MASK = Rle.from_crop(np.ones((20, 20), bool), 10, 10, 60, 80)
CLICK = Marks(((20, 20),))


@pytest.fixture
def make_run(tmp_path):
    """Makes a run from {image name: (fields of its sample, its labels or None)}."""

    def make(images, problems=()):
        run, samples = Run(tmp_path / "run"), []
        for index, (name, (hints, labels)) in enumerate(images.items()):
            samples.append(Sample(name, tmp_path / f"{index}.png", 80, 60, **hints))
            Image.new("RGB", (80, 60), "grey").save(samples[-1].path)
            if labels is not None:
                run.save_labels(ImageLabels(name, **labels), np.full((8, 8), 0.5, np.float32))
        classes = sorted({name for sample in samples for name in sample.present})
        run.start(Dataset(tuple(samples), dict.fromkeys(classes, 1), problems), "instance", "default", {})
        return run

    return make


@pytest.fixture
def clicked():
    """Makes an image for `make_run` with one clicked object."""

    def make(category="cat", confidence=0.9, status="ok", reason=""):
        label = Label("1", category, "point", MASK, confidence, status, reason)
        return {"objects": (HintedObject("1", category, CLICK),)}, {"labels": (label,)}

    return make


@pytest.fixture
def run(make_run, clicked):
    """Every way that a hint can end."""
    boxes = tuple(HintedObject(name, "dog", box=(10, 10, 30, 30)) for name in "12")
    boxed = (
        Label("1", "dog", "box", MASK, 0.5, "flagged", "It spills over."),
        Label("2", "dog", "box", None, 0, "merged"),
    )
    found = Label("a", "cat", "tag", MASK, 0.8, peak=(20, 20)), Label("b", "cat", "tag", MASK, 0.4, "flagged")
    images = {
        "good.png": clicked(),
        "boxes.png": ({"objects": boxes, "tags": ("dog",)}, {"labels": boxed}),
        "worst.png": clicked(confidence=0.1, status="rejected", reason="The views disagree."),
        "tagged.png": ({"tags": ("cat",)}, {"labels": found}),
        "broken.png": (clicked()[0], {"error": "broken.png is cut short."}),
        "waiting.png": (clicked()[0], None),
        "empty.png": ({"known_empty": True}, {}),
        "unseen.png": ({}, None),
    }
    return make_run(images, ("Two cuboids were skipped.",))
