"""Shows that recipe `wish` trains, at a size that suits a CPU. Prints one line of JSON for each check.

    python benchmarks/wish.py VOC_TRAIN --out FOLDER [--checks points boxes tags full] [--set NAME=VALUE ...]

VOC_TRAIN holds images/, the CVAT files points.xml, boxes.xml and tags.xml, and truth.json, which only scores.
"""

import argparse
import json
import resource
import time
from pathlib import Path
from statistics import fmean
from typing import Any
from xml.etree import ElementTree

import torch
from torchvision.ops import box_iou

import hintseg
from hintseg import formats, recipes
from hintseg.hints import Sample
from hintseg.runs import Run

SMALL_SAM = {"labelling.sam": "facebook/sam2.1-hiera-tiny", "labelling.sam_size": 512}
REDUCED = SMALL_SAM | {
    "model.size": 256,
    "model.queries": 20,
    "model.decoder_layers": 3,
    "model.encoder_layers": 1,
    "training.batch": 4,
    "training.learning_rate": 5e-4,
    "training.candidates_warm_up": 0.6,
    "training.augmentation": "none",
}
CHECKS = {
    "points": ("points", REDUCED | {"training.epochs": 90}),
    "boxes": ("boxes", REDUCED | {"training.epochs": 90}),
    "tags": ("tags", REDUCED | {"training.epochs": 16, "training.cam_warm_up": 0.35, "training.peak_refreshes": 2}),
    "full": ("boxes", SMALL_SAM | {"training.batch": 2, "training.epochs": 1.5}),
}
TAGGED_IMAGES = 36
FITTED_IMAGES = 4
POOL = 24
LEAST_IOU = 0.7


def choose(data: Path, check: str, out: Path) -> list[str]:
    """The first images by name. One to be fitted needs several objects, and for each a click whose SAM mask spans its
    box: where SAM finds only a part, the score would measure SAM and not the training. The truth is not read."""
    boxed = formats.read([data / "boxes.xml"]).samples
    if check == "tags":
        return [sample.name for sample in boxed[:TAGGED_IMAGES]]
    pool = [sample for sample in boxed if len(sample.objects) > 1][:POOL]
    write_subset(data, "points", [sample.name for sample in pool], out)
    hintseg.label(out / "hints.xml", out / "run", images=data / "images", recipe="wish", settings=SMALL_SAM)

    def spanned(sample: Sample) -> bool:
        labels = Run(out / "run").labels(sample.name)
        if labels is None or len(labels.masks) != len(sample.objects):
            return False
        boxes = torch.tensor([item.box for item in sample.objects]), torch.tensor([mask.box for mask in labels.masks])
        return bool(box_iou(*boxes).amax(1).min() >= LEAST_IOU)

    return [sample.name for sample in filter(spanned, pool)][:FITTED_IMAGES]


def write_subset(data: Path, kind: str, names: list[str], out: Path) -> None:
    """hints.xml and truth.json, for these images alone."""
    hints = ElementTree.parse(data / f"{kind}.xml")
    for image in hints.findall("image"):
        if image.attrib["name"] not in names:
            hints.getroot().remove(image)
    truth = json.loads((data / "truth.json").read_bytes())
    truth["images"] = [image for image in truth["images"] if image["file_name"] in names]
    ids = {image["id"] for image in truth["images"]}
    truth["annotations"] = [item for item in truth["annotations"] if item["image_id"] in ids]
    out.mkdir(parents=True, exist_ok=True)
    hints.write(out / "hints.xml")
    (out / "truth.json").write_text(json.dumps(truth))


def falls(run: Run) -> dict[str, list[float]]:
    """Each loss over the first and the last tenth of the steps in which it was on."""
    history = run.history()
    assert history
    ends = {}
    for name, curve in history.losses.items():
        if values := [value for value in curve if value]:
            tenth = max(len(values) // 10, 1)
            ends[name] = [round(fmean(part), 3) for part in (values[:tenth], values[-tenth:])]
    return ends


def measure(data: Path, check: str, out: Path, overrides: dict[str, Any]) -> dict[str, Any]:
    (kind, settings), names, run = CHECKS[check], choose(data, check, out.parent / "pool"), out / "run"
    write_subset(data, kind, names, out)
    hintseg.label(out / "hints.xml", run, images=data / "images", recipe="wish", settings=settings | overrides)
    start = time.perf_counter()
    summary = hintseg.train(run)
    result = {"check": check, "images": names, "training_seconds": round(time.perf_counter() - start)}
    result |= {"labels": summary.labels, "losses": falls(Run(run))}
    if check != "full":
        hintseg.export(run, "coco", out / "labels.json")
        hintseg.predict(run, [data / "images" / name for name in names], out / "predicted")
        for name, path in ("label_ap", out / "labels.json"), ("model_ap", out / "predicted"):
            scores = hintseg.eval(path, out / "truth.json")
            result[name] = {measure: round(scores[measure], 1) for measure in ("ap", "ap50")}
    return result | {"peak_memory_gb": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6, 1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--checks", nargs="+", choices=CHECKS, default=list(CHECKS))
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE")
    arguments = parser.parse_args()
    for check in arguments.checks:
        result = measure(arguments.data, check, arguments.out / check, recipes.parse(arguments.set))
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
