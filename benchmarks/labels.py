"""Labels on the test splits: their IoU beside the plain SAM loops', confidence, speed, and corrections."""

import json
import random
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from measuring import Objects, Truth, arguments, evenly, fork, labels_of, names_in, objects_of, show, subset, timed
from plain_sam import TINY, VIT_B, PlainLoop

import hintseg
from hintseg import formats
from hintseg.masks import Rle

SETS = {"polyp": "binary", "camouflage": "binary", "voc": "instance"}
KINDS = ("points", "boxes", "scribbles")
LOOPS = {"tiny": TINY, "vit-b": VIT_B}
SCORED = 30
TIMED = 12


def kinds_in(split: Path) -> list[str]:
    return [kind for kind in KINDS if (split / f"{kind}.xml").exists()]


def auroc(good: list[bool], confidence: list[float]) -> float:
    """The chance that a good label is trusted more than a bad one."""
    values, chosen = np.array(confidence), np.array(good)
    return float((np.sign(values[chosen][:, None] - values[~chosen]).mean() + 1) / 2)


def ours(data: Path, work: Path, name: str) -> None:
    """Points are labelled first, from nothing, and timed."""
    split, truth = data / name / "test", Truth(data / name / "test")
    for kind in kinds_in(split):
        run = work / f"{name}-test-{kind}"
        shutil.rmtree(run, ignore_errors=True)
        fork(work / f"{name}-test-points", run)
        seconds = timed("label", split / f"{kind}.xml", "--out", run, "--task", SETS[name])
        found, labels = objects_of(run), labels_of(run)
        figures = {"iou": truth.mean(found)}
        if kind == "points":
            figures["seconds_per_image"] = seconds / len(found)
        if kind == "points" and SETS[name] == "binary":
            good = [truth.ious(image, objects)[0] >= 0.5 for image, objects in found.items()]
            figures["auroc"] = auroc(good, [min(label.confidence for label in own) for own in labels.values()])
        show(f"{name} {kind}", **figures)


def plain(data: Path, work: Path, sam: str) -> None:
    """Scores a plain loop on evenly spaced images, beside our labels of the same. Its masks are kept."""
    loop = PlainLoop(sam)
    for name in SETS:
        split, truth = data / name / "test", Truth(data / name / "test")
        hints = {kind: {s.name: s for s in formats.read([split / f"{kind}.xml"]).samples} for kind in kinds_in(split)}
        kept = work / f"{name}-{Path(sam).name}.json"
        made = json.loads(kept.read_text()) if kept.exists() else {}
        chosen = evenly(list(hints["points"]), SCORED)
        for image in (image for image in chosen if image not in made):
            results = loop.label(*(samples[image] for samples in hints.values()))
            made[image] = [[(label, mask.height, mask.width, mask.counts) for label, mask in one] for one in results]
            kept.write_text(json.dumps(made))
        for place, kind in enumerate(hints):
            theirs: dict[str, Objects] = {i: [(label, Rle(*rle)) for label, *rle in made[i][place]] for i in chosen}
            found = objects_of(work / f"{name}-test-{kind}")
            show(f"{name} {kind} {sam}", plain=truth.mean(theirs), ours=truth.mean({i: found[i] for i in chosen}))


def few(data: Path, work: Path) -> None:
    """Labels the plain loops' images again from points, as datasets of one image and of five."""
    for name in SETS:
        split, run = data / name / "test", fork(work / f"{name}-test-points", work / f"{name}-few")
        chosen, figures = evenly(names_in(split / "points.xml"), SCORED), {}
        for size in 1, 5:
            found: dict[str, Objects] = {}
            for start in range(0, SCORED, size):
                hints = subset(split / "points.xml", chosen[start : start + size], work / "few.xml")
                hintseg.label(hints, run, images=split / "images")
                found |= objects_of(run)
            figures[f"of_{size}"] = Truth(split).mean(found)
        show(f"{name} few", **figures)


def loop_speed(data: Path) -> None:
    samples = list(formats.read([data / "polyp/test/points.xml"]).samples[:TIMED])
    for sam in LOOPS.values():
        show(f"plain loop {sam}", seconds_per_image=PlainLoop(sam).seconds(samples))


def corrections(data: Path, work: Path) -> None:
    """Gives a tenth of the camouflage clicks their boxes, through `export --doubtful` and as a user would."""
    split, start = data / "camouflage/test", work / "camouflage-test-points"
    truth, before = Truth(split), objects_of(start)
    boxes = {image.get("name"): image.findall("box") for image in ElementTree.parse(split / "boxes.xml").iter("image")}
    count, gains = round(len(before) / 10), []
    for seed in None, 0, 1, 2:  # the doubtful tenth, then random ones
        folder = work / "corrections"
        shutil.rmtree(folder, ignore_errors=True)
        run = fork(start, folder / "run")
        fixes = hintseg.export(run, "cvat", folder / "fixes.xml", doubtful=count if seed is None else len(before))
        tree, chosen = ElementTree.parse(fixes), random.Random(seed).sample(sorted(before), count)
        for image in tree.iter("image"):
            if seed is None or image.get("name") in chosen:
                image.extend(boxes[image.get("name")])
        tree.write(fixes)
        hintseg.label(fixes, run)
        gains.append(truth.mean(objects_of(run)) - truth.mean(before))
    show("corrections", doubtful=gains[0], random=[round(gain, 4) for gain in gains[1:]])


if __name__ == "__main__":
    given = arguments(__doc__, [*SETS, "speed", "corrections", "few", *LOOPS])
    for row in given.rows:
        if row in SETS:
            ours(given.data, given.work, row)
        elif row == "speed":
            loop_speed(given.data)
        elif row == "few":
            few(given.data, given.work)
        elif row == "corrections":
            corrections(given.data, given.work)
        else:
            plain(given.data, given.work, LOOPS[row])
