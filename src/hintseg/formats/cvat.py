"""CVAT for images 1.1."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from hintseg.errors import HintsegError
from hintseg.formats import geometry
from hintseg.formats.documents import stated_size
from hintseg.formats.sheets import Reading, Shape, ShapeKind, Sheet, split_name
from hintseg.hints import Point
from hintseg.masks import Rle

NAME = "CVAT"
_POINT_LISTS: dict[str, ShapeKind] = {"points": "points", "polyline": "line", "polygon": "polygon"}


def recognises(document: object) -> bool:
    return isinstance(document, Element) and document.tag == "annotations"


def read(root: Element, path: Path, top: Path, reading: Reading) -> Iterator[Sheet]:
    if root.find("track") is not None:
        raise HintsegError(f"{path} is in CVAT's video format. Export it as 'CVAT for images 1.1'.")
    for name in root.iterfind("meta/*/labels/label/name"):
        reading.declare(name.text or "")
    folders = (path.parent / "images", path.parent)
    for image in root.iterfind("image"):
        subset = image.get("subset") or root.findtext("meta/*/subset")
        size = stated_size(image.get("width"), image.get("height"))
        sheet = Sheet(path, image.attrib["name"], folders, size=size, split=split_name(subset), subset=subset)
        for element in image:
            try:
                shape = _shape(element)
            except (ValueError, KeyError) as error:
                raise ValueError(
                    f"a <{element.tag}> of {sheet.reference} has a bad or missing value ({error})"
                ) from None
            if shape is None:
                reading.count(f"Skipped shapes of the unused kind '{element.tag}'", f"{path}, {sheet.reference}")
                continue
            shape.group = int(element.get("group_id") or 0) or None
            sheet.shapes.append(shape)
        yield sheet


def _points(element: Element) -> tuple[Point, ...]:
    pairs = (pair.split(",") for pair in element.attrib["points"].split(";") if pair.strip())
    return tuple((float(x), float(y)) for x, y in pairs)


def _shape(element: Element) -> Shape | None:
    label, rotation = element.get("label", ""), float(element.get("rotation") or 0)

    def numbers(*names: str) -> list[float]:
        return [float(element.attrib[name]) for name in names]

    match element.tag:
        case "tag":
            return Shape("tag", label)
        case "points" | "polyline" | "polygon":
            return Shape(_POINT_LISTS[element.tag], label, _points(element))
        case "skeleton":
            seen = (
                part for part in element.iterfind("points") if "1" not in (part.get("outside"), part.get("occluded"))
            )
            return Shape("points", label, tuple(point for part in seen for point in _points(part)))
        case "box":
            left, top, right, bottom = numbers("xtl", "ytl", "xbr", "ybr")
            if not rotation:
                return Shape("box", label, ((left, top), (right, bottom)))
            centre = (left + right) / 2, (top + bottom) / 2
            points = geometry.turned(geometry.corners((left, top, right, bottom)), rotation, centre)
            return Shape("box", label, points, computed=True)
        case "ellipse":
            x, y, rx, ry = numbers("cx", "cy", "rx", "ry")
            return Shape("box", label, geometry.around_ellipse((x, y), rx, ry, rotation), computed=True)
        case "mask":
            place = map(int, numbers("left", "top", "width", "height"))
            return Shape("mask", label, paint=partial(_paint, element.attrib["rle"], *place))
    return None


def _paint(rle: str, left: int, top: int, columns: int, rows: int, width: int, height: int) -> Rle:
    """Runs go row by row inside the crop, zeros first."""
    runs = [int(run) for run in rle.split(",")]
    if not (0 < columns <= 2 * width and 0 < rows <= 2 * height) or min(runs) < 0 or sum(runs) != columns * rows:
        raise ValueError("its run lengths do not fit its size")
    crop = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(rows, columns)
    return geometry.paste(crop, left, top, width, height)
