"""COCO, in its own layout and in Roboflow's."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from hintseg import files
from hintseg.formats import runlengths
from hintseg.formats.documents import pairs, stated_size
from hintseg.formats.exporting import Export
from hintseg.formats.locating import usual_folders
from hintseg.formats.sheets import IGNORE, Reading, Shape, Sheet, split_name

NAME = "COCO"


def recognises(document: object) -> bool:
    return isinstance(document, dict) and "images" in document and "categories" in document


def _whole(identity: object) -> int | None:
    return identity if isinstance(identity, int) else None


def read(document: dict[str, Any], path: Path, top: Path, reading: Reading) -> Iterator[Sheet]:
    annotations = document.get("annotations") or []
    classes = {str(category["id"]): str(category["name"]) for category in document["categories"]}
    parents = {category.get("supercategory") for category in document["categories"] if category["id"] != 0}
    used = {str(annotation["category_id"]) for annotation in annotations}
    for category in document["categories"]:
        if not (category["id"] == 0 and "0" not in used and category["name"] in parents):  # Roboflow's parent
            reading.declare(str(category["name"]), _whole(category["id"]))
    sheets = _sheets(document, path, top)
    all_crowds = all(annotation.get("iscrowd") for annotation in annotations)
    for number, annotation in enumerate(annotations):
        sheet, label = sheets.get(str(annotation["image_id"])), classes.get(str(annotation["category_id"]))
        where = f"annotation {annotation.get('id', number)}"
        if sheet is None:
            reading.count("Skipped annotations of an image that is not listed", f"{path}, {where}")
            continue
        if label is None:
            sheet.incomplete = True
            reading.count("Skipped annotations of a category that is not listed", f"{path}, {where}")
            continue
        from_cvat = all_crowds or "occluded" in (annotation.get("attributes") or ())  # it calls every mask a crowd
        for shape in _shapes(annotation, IGNORE if annotation.get("iscrowd") and not from_cvat else label):
            shape.group, shape.user_id, shape.where = number, _whole(annotation.get("id")), where
            sheet.shapes.append(shape)
    yield from sheets.values()


def _sheets(document: dict[str, Any], path: Path, top: Path) -> dict[str, Sheet]:
    words, parent = re.split(r"[_.\- ]", path.stem), path.absolute().parent
    subset = next((word for word in words if split_name(word)), None)
    folders = usual_folders(path)
    if subset:
        named = (parent / subset, parent.parent / subset, parent.parent / "images" / subset)
        folders = (*filter(Path.is_dir, named), *folders)
    within = path.parent.relative_to(top)
    ours = files.SIGNATURE in str(document.get("info"))
    sheets: dict[str, Sheet] = {}
    for image in document["images"]:
        name = str(image["file_name"])
        sheet = Sheet(path, name, folders, empty=ours, user_id=_whole(image["id"]))
        if within.parts and (path.parent / name).is_file():
            sheet.folders, sheet.candidates = (top,), ((within / name).as_posix(),)
        sheet.size = stated_size(image.get("width"), image.get("height"))
        sheet.split = split_name(image.get("split"), subset, parent.name)
        if sheets.setdefault(str(image["id"]), sheet) is not sheet:
            raise ValueError(f"two images have the id {image['id']}")
    return sheets


def _shapes(annotation: dict[str, Any], label: str) -> list[Shape]:
    segmentation = annotation.get("segmentation") or []
    if isinstance(segmentation, dict):
        return [Shape("mask", label, paint=partial(runlengths.from_coco, segmentation))]
    parts = segmentation if all(isinstance(part, list) for part in segmentation) else [segmentation]
    if polygons := [Shape("polygon", label, pairs(part)) for part in parts if len(part) >= 6]:
        return polygons
    shapes, keypoints = [], annotation.get("keypoints") or []
    triples = zip(keypoints[::3], keypoints[1::3], keypoints[2::3], strict=True)
    if seen := tuple((float(x), float(y)) for x, y, visibility in triples if visibility == 2):
        shapes.append(Shape("points", label, seen))
    if annotation.get("bbox"):
        left, top, width, height = map(float, annotation["bbox"])
        if (width and height) or not seen:
            shapes.append(Shape("box", label, ((left, top), (left + width, top + height))))
    return shapes or [Shape("tag", label)]


class _Ids:
    """Gives each user's id back once, and otherwise an id that no user's record has."""

    def __init__(self, users: Iterable[int | None]) -> None:
        self._unspent = set(users) - {None}
        self._fresh = itertools.filterfalse(frozenset(self._unspent).__contains__, itertools.count(1))

    def take(self, user_id: int | None) -> int:
        if user_id is None or user_id not in self._unspent:
            return next(self._fresh)
        self._unspent.remove(user_id)
        return user_id


def write(export: Export, out: Path) -> int:
    """One file with every object as run lengths. Annotations go to disk as they come."""
    files.claim(out, folder=False)
    dataset, images, separator = export.dataset, [], ""
    image_ids = _Ids(sample.user_id for sample in dataset.samples)
    object_ids = _Ids(item.user_id for sample in dataset.samples for item in sample.objects)
    categories = [{"id": number, "name": name} for name, number in dataset.classes.items()]
    with files.replacing(out) as partial_file, partial_file.open("w", encoding="ascii") as stream:
        stream.write(f'{{"info": {{"description": "{files.SIGNATURE}"}}, "licenses": [],\n"annotations": [')
        for entry in export.entries:
            sample = entry.sample
            image = {"id": image_ids.take(sample.user_id), "file_name": sample.name}
            image |= {"width": sample.width, "height": sample.height} | (
                {"split": sample.split} if sample.split else {}
            )
            images.append(image)
            user_ids = {item.id: item.user_id for item in sample.objects}
            for label, mask in entry.labels:
                left, top, right, bottom = mask.box
                annotation = {
                    "id": object_ids.take(user_ids.get(label.id)),
                    "image_id": image["id"],
                    "category_id": dataset.classes[label.category],
                    "segmentation": mask.to_coco(),
                    "area": mask.area,
                    "bbox": [left, top, right - left, bottom - top],
                    "iscrowd": 0,
                    "score": float(label.confidence),
                }
                if label.kind is not None:
                    annotation["hintseg"] = {"id": label.id, "hint": label.kind, "status": label.status}
                stream.write(f"{separator}\n{json.dumps(annotation)}")
                separator = ","
        stream.write(f'],\n"images": {json.dumps(images)},\n"categories": {json.dumps(categories)}}}\n')
    return len(images)
