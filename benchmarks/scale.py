"""Time and memory as the input grows. Tiny random models leave only hintseg's own costs."""

import shutil
import time
from pathlib import Path

import numpy as np
from measuring import arguments, measured, options, show, timed
from PIL import Image, ImageFilter
from synthetic import write_images, write_models

import hintseg


def start_up(data: Path, work: Path) -> None:
    show("help", seconds=min(timed("--help") for _ in range(3)))
    show("inspect 100 images", seconds=min(timed("inspect", data / "polyp/test/mixed.xml") for _ in range(3)))
    hints = write_images(work / "inspect", 10_000, (64, 48), 10, 4)
    start = time.perf_counter()
    hintseg.inspect(hints)
    show("inspect 100,000 hints", python=time.perf_counter() - start, command=timed("inspect", hints))


def growth(data: Path, work: Path) -> None:
    settings = options(write_models(work / "tiny", tiny=True) | {"model.tiles": 1})
    for count in 1_000, 10_000:
        shutil.rmtree(folder := work / f"growth-{count}", ignore_errors=True)
        hints, run = write_images(folder, count, (96, 72), 1, 16), folder / "run"
        for name, *words in (
            ("label", "label", hints, "--out", run, *settings),
            ("label again", "label", hints, "--out", run),
            ("train", "train", run, "--set", "training.epochs=0.05"),
            ("report", "report", run),
            ("export", "export", run, "--format", "coco", "--out", folder / "labels.json"),
        ):
            seconds, memory = measured(*words)
            show(f"{name} {count}", seconds=seconds, gib=memory)


def large_image(data: Path, work: Path) -> None:
    """With the default models."""
    shutil.rmtree(folder := work / "large", ignore_errors=True)
    seconds, memory = measured("label", write_images(folder, 1, (4000, 3000), 300, 60), "--out", folder / "run")
    show("300 boxes on 12 megapixels", seconds=seconds, gib=memory)


def again(data: Path, work: Path) -> None:
    """On the run that binary.py leaves."""
    run = work / "camouflage-points"
    show("label again", seconds=timed("label", data / "camouflage/train/points.xml", "--out", run))
    shutil.rmtree(run / "report", ignore_errors=True)
    show("report", seconds=timed("report", run))
    for format in "png", "coco", "yolo":
        shutil.rmtree(work / "exported", ignore_errors=True)
        show(f"export {format}", seconds=timed("export", run, "--format", format, "--out", work / "exported" / format))


def evaluation(data: Path, work: Path) -> None:
    """Blurred copies of the true masks stand for predictions. It needs the `test` extra."""
    import py_sod_metrics as reference

    masks, truth = work / "blurred", data / "camouflage/test/truth"
    masks.mkdir(exist_ok=True)
    for path in truth.iterdir():
        Image.open(path).convert("L").rotate(3).filter(ImageFilter.BoxBlur(9)).save(masks / path.name, compress_level=1)
    start = time.perf_counter()
    metrics = [kind() for kind in (reference.MAE, reference.Fmeasure, reference.Emeasure, reference.Smeasure)]
    metrics.append(reference.WeightedFmeasure())
    for path in sorted(masks.iterdir()):
        pair = [np.asarray(Image.open(folder / path.name).convert("L")) for folder in (masks, truth)]
        for metric in metrics:
            metric.step(*pair)
    results = {name: value for metric in metrics for name, value in metric.get_results().items()}
    theirs = time.perf_counter() - start
    expected = {"mae": results["mae"], "adaptive_f": results["fm"]["adp"], "mean_e": results["em"]["curve"].mean()}
    expected |= {"s_measure": results["sm"], "weighted_f": results["wfm"]}
    scores = hintseg.eval(masks, truth)
    gap = max(abs(scores[name] - value) for name, value in expected.items())
    show("eval", command=timed("eval", masks, truth), pysodmetrics=theirs, largest_gap=f"{gap:.0e}")


if __name__ == "__main__":
    rows = {"start-up": start_up, "growth": growth, "large-image": large_image, "again": again, "eval": evaluation}
    given = arguments(__doc__, rows)
    for row in given.rows:
        rows[row](given.data, given.work)
