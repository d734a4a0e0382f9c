"""Mask AP of one COCO file against another."""

import io
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from hintseg.errors import HintsegError
from hintseg.evaluation.pairing import pair
from hintseg.formats import documents, runlengths
from hintseg.formats.sheets import class_name
from hintseg.masks import Rle


@dataclass(frozen=True)
class _Instance:
    image: int
    category: str
    mask: Rle
    score: float
    crowd: bool


@dataclass(frozen=True)
class _Document:
    """An instance's `image` is a position in `names` and `sizes`."""

    names: list[str]
    sizes: list[tuple[int, int]]
    classes: list[str]
    instances: list[_Instance]


def score_instances(predictions: Path, truth: Path) -> dict[str, Any]:
    """AP, AP50 and AP75 from 0 to 100, over all classes and for each class that has a true object."""
    predicted, true = _read(predictions), _read(truth)
    order = pair(predicted.names, true.names, predictions, truth)
    for index, name, size in zip(order, true.names, true.sizes, strict=True):
        if predicted.sizes[index] != size:
            raise HintsegError(
                f"{name} has (height, width) {predicted.sizes[index]} in {predictions}, but {size} in {truth}. "
                "Predict on the images that the truth was drawn on."
            )
    present = {item.category for item in true.instances if not item.crowd}
    classes = [name for name in dict.fromkeys(true.classes) if name in present]
    if not classes:
        raise HintsegError(f"{truth} has no objects other than crowds, so AP is undefined. Give a file with masks.")
    if predicted.instances and present.isdisjoint(predicted.classes):
        raise HintsegError(
            f"{predictions} has the classes {', '.join(predicted.classes)}, but {truth} has {', '.join(classes)}. "
            "Classes are joined by name: rename them in one file."
        )
    with redirect_stdout(io.StringIO()):
        scorer = COCOeval(_indexed(true, list(range(len(order))), classes), _indexed(predicted, order, classes), "segm")
        scorer.params.areaRng, scorer.params.maxDets = [[0, np.inf]], [100]
        scorer.evaluate()
        scorer.accumulate()
    precision = 100 * scorer.eval["precision"][..., 0, 0]  # IoU threshold, recall, class
    per_class = {name: _averages(precision[..., index]) for index, name in enumerate(classes)}
    return {"images": len(order), **_averages(precision), "per_class": per_class}


def _averages(precision: NDArray[np.float64]) -> dict[str, float]:
    return {"ap": float(precision.mean()), "ap50": float(precision[0].mean()), "ap75": float(precision[5].mean())}


def _read(path: Path) -> _Document:
    document = documents.load_json(path)
    with documents.understanding(path, "COCO"):
        position = {image["id"]: index for index, image in enumerate(document["images"])}
        names = [str(image["file_name"]) for image in document["images"]]
        sizes = [(int(image["height"]), int(image["width"])) for image in document["images"]]
        classes = {category["id"]: class_name(str(category["name"])) for category in document["categories"]}
        instances = [
            _Instance(
                position[item["image_id"]],
                classes[item["category_id"]],
                _mask(item, *sizes[position[item["image_id"]]]),
                float(item.get("score", 1)),
                bool(item.get("iscrowd")) and "occluded" not in (item.get("attributes") or ()),  # CVAT's are objects
            )
            for item in document["annotations"]
        ]
    return _Document(names, sizes, [*classes.values()], instances)


def _mask(annotation: dict[str, Any], height: int, width: int) -> Rle:
    """pycocotools fills the polygons, as it does for published figures."""
    shape, name = annotation.get("segmentation") or [], f"annotation {annotation.get('id')}"
    if isinstance(shape, dict):
        return runlengths.from_coco(shape, width, height)
    polygons = [part for part in shape if len(part) >= 6]
    if not polygons:
        raise ValueError(f"{name} has no mask")
    if not all(abs(number) < 4 * max(height, width) for part in polygons for number in part):
        raise ValueError(f"{name} lies far outside its image")
    return Rle.from_coco(coco.merge(coco.frPyObjects(polygons, height, width)))


def _indexed(document: _Document, order: list[int], classes: list[str]) -> COCO:
    """The document with its images numbered as in `order`, and its classes as in `classes`."""
    image_ids = {image: number for number, image in enumerate(order)}
    class_ids = {name: number for number, name in enumerate(classes)}
    sizes = (document.sizes[image] for image in order)
    indexed = COCO()
    indexed.dataset = {
        "images": [{"id": number, "height": height, "width": width} for number, (height, width) in enumerate(sizes)],
        "categories": [{"id": number} for number in class_ids.values()],
        "annotations": [
            {
                "id": number,  # pycocotools takes an id of 0 to mean "no match"
                "image_id": image_ids[item.image],
                "category_id": class_ids[item.category],
                "segmentation": item.mask.to_coco(),
                "area": item.mask.area,
                "score": item.score,
                "iscrowd": int(item.crowd),
            }
            for number, item in enumerate(document.instances, 1)
            if item.category in class_ids
        ],
    }
    indexed.createIndex()
    return indexed
