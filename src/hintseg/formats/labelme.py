"""labelme and X-AnyLabeling: one JSON file for each image."""

import base64
import io
import json
import math
import os
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from PIL import Image

from hintseg import files
from hintseg.formats import geometry, tracing
from hintseg.formats.documents import stated_size
from hintseg.formats.exporting import Entry, Export, copy_image, new_folder, note
from hintseg.formats.locating import usual_folders
from hintseg.formats.sheets import Reading, Shape, ShapeKind, Sheet, Stamp, split_name
from hintseg.hints import BACKGROUND
from hintseg.masks import Rle, union

NAME = "labelme"
_KINDS: dict[str, ShapeKind] = {
    "point": "points",
    "points": "points",
    "line": "line",
    "linestrip": "line",
    "polygon": "polygon",
    "rectangle": "box",
    "rotation": "box",
    "oriented_rectangle": "box",
    "circle": "box",
    "mask": "mask",
}


def recognises(document: object) -> bool:
    return isinstance(document, dict) and "shapes" in document


def read(document: dict[str, Any], path: Path, top: Path, reading: Reading) -> Iterator[Sheet]:
    within = path.parent.relative_to(top)
    stated = PureWindowsPath(document.get("imagePath") or f"{path.stem}.png")
    reference = Path(os.path.normpath(within / stated.as_posix())).as_posix()
    beside = [(within / name).as_posix() for name in (stated.name, path.stem + stated.suffix)]
    sheet = Sheet(path, reference, (top, *usual_folders(top / path.name)), (reference, *beside))
    sheet.size = stated_size(document.get("imageWidth"), document.get("imageHeight"))
    sheet.split = split_name(*within.parts)
    if document.get("imageData"):
        sheet.path, sheet.reference = path, beside[1]
    if record := document.get("hintseg"):
        sheet.exported, sheet.stamps = str(record["image"]), [Stamp.parse(stamp) for stamp in record["objects"]]
    sheet.shapes = [Shape("tag", name) for name, on in (document.get("flags") or {}).items() if on is True]
    for number, item in enumerate(document["shapes"] or (), 1):
        if (kind := item.get("shape_type") or "polygon") in _KINDS:
            sheet.shapes.append(_shape(item, kind, f"shape {number}"))
        else:
            reading.skip(sheet, kind)
    yield sheet


def _shape(item: dict[str, Any], kind: str, where: str) -> Shape:
    points, group = tuple((float(x), float(y)) for x, y in item["points"]), item.get("group_id")
    shape = Shape(_KINDS[kind], str(item.get("label") or ""), points, where=where)
    shape.group = None if group in (None, "") else int(group) if str(group).isdecimal() else str(group)
    if kind == "circle":
        radius = math.dist(*points)
        shape.points, shape.pivot = geometry.ellipse(points[0], radius, radius), points[0]
    elif kind in ("rotation", "oriented_rectangle"):
        shape.pivot = points[0]
    elif kind == "mask":
        shape.paint = partial(_paint, item["mask"], *map(int, geometry.extent(points)[:2]))
    return shape


def _paint(encoded: str, left: int, top: int, width: int, height: int) -> Rle:
    try:
        with Image.open(io.BytesIO(base64.b64decode(encoded)), formats=["PNG"]) as crop:
            return geometry.paste(np.asarray(crop.convert("L")) > 0, left, top, width, height)
    except (OSError, SyntaxError, Image.DecompressionBombError):
        raise ValueError("its PNG is damaged") from None


def write(export: Export, out: Path) -> int:
    """A folder of images, each with its JSON file. Masks are polygons, which both tools can show and edit."""
    names, count = export.output_names(".json"), 0
    with new_folder(out) as folder:
        for entry in export.entries:
            path = folder / names[entry.sample.name]
            if image := copy_image(entry.sample, path):
                files.write(path, json.dumps(_document(entry, image.name)))
                count += 1
    return count


def _document(entry: Entry, image: str) -> dict[str, Any]:
    width, height = entry.sample.width, entry.sample.height
    tolerance = max(1, max(width, height) / 1000) if entry.review else 0
    outlines = [[piece.tolist() for piece in tracing.pieces(mask, tolerance)] for _, mask in entry.labels]
    document: dict[str, Any] = {
        "version": "5.4.1",
        "flags": {} if entry.labels else {BACKGROUND: True},
        "shapes": [
            {
                "label": label.category,
                "points": polygon,
                "group_id": group,
                "description": note(label),
                "shape_type": "polygon",
                "flags": {},
            }
            for group, ((label, _), polygons) in enumerate(zip(entry.labels, outlines, strict=True), 1)
            for polygon in polygons
        ],
        "imagePath": image,
        "imageData": None,
        "imageHeight": height,
        "imageWidth": width,
    }
    if entry.turn is not None:
        written = (union([geometry.fill(p, width, height) for p in polygons], height, width) for polygons in outlines)
        document["hintseg"] = {"image": entry.sample.name, "objects": list(map(asdict, entry.stamps(written)))}
    return document
