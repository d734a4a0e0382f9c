"""Recipe `ws-sam`: its labelling as published, its network on a few images, and what fusion and selection do."""

import shutil
from pathlib import Path

import numpy as np
from measuring import Truth, arguments, evenly, labels_of, names_in, objects_of, options, show, subset, timed

import hintseg
from hintseg.masks import Rle

CHEAPER = {"labelling.sam": "facebook/sam2.1-hiera-tiny", "labelling.sam_size": 512}


def label(split: Path, run: Path, kind: str, count: int, settings: dict[str, object]) -> float:
    hints = subset(split / f"{kind}.xml", evenly(names_in(split / f"{kind}.xml"), count), run.with_suffix(".xml"))
    return timed("label", hints, "--images", split / "images", "--out", run, "--recipe", "ws-sam", *options(settings))


def published(split: Path, work: Path) -> None:
    seconds = label(split, run := work / "ws-sam", "points", 2, {})
    statuses = [one.status for labels in labels_of(run).values() for one in labels]
    show("ViT-H, K = 12", minutes=seconds / 60, iou=Truth(split).mean(objects_of(run)), statuses=statuses)


def fit(split: Path, work: Path) -> None:
    shutil.rmtree(run := work / "ws-sam-fit", ignore_errors=True)
    label(split, run, "boxes", 3, CHEAPER | {"labelling.views": 2, "labelling.selection": "false"})
    training = {"batch": 3, "epochs": 50, "learning_rate": 3e-4, "decay_at": [0.9], "augmentation": "none"}
    seconds = timed("train", run, *options({f"training.{name}": value for name, value in training.items()}))
    model = hintseg.load(run)
    found = {name: [("", Rle.from_array(model.predict(split / "images" / name).mask))] for name in labels_of(run)}
    show("fit", minutes=seconds / 60, label_iou=Truth(split).mean(objects_of(run)), model_iou=Truth(split).mean(found))


def fusion(split: Path, work: Path) -> None:
    truth, run = Truth(split), work / "ws-sam-fusion"
    label(split, run, "points", 30, CHEAPER | {"labelling.fusion": "false"})
    one_view = truth.mean(objects_of(run))
    label(split, run, "points", 30, CHEAPER)
    ious = np.array([truth.ious(name, objects)[0] for name, objects in objects_of(run).items()])
    kept = np.array([labels[0].status != "rejected" for labels in labels_of(run).values()])
    figures = {"kept": int(kept.sum()), "iou_kept": ious[kept].mean(), "iou_rejected": ious[~kept].mean()}
    show("fusion", one_view=one_view, fused=ious.mean(), **figures)


if __name__ == "__main__":
    rows = {"published": published, "fit": fit, "fusion": fusion}
    given = arguments(__doc__, rows)
    for row in given.rows:
        rows[row](given.data / "polyp/test", given.work)
