"""Label Studio's JSON export."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from hintseg.formats import geometry, runlengths
from hintseg.formats.documents import stated_size
from hintseg.formats.locating import usual_folders
from hintseg.formats.sheets import Reading, Shape, Sheet, split_name
from hintseg.images import SUFFIXES
from hintseg.masks import Rle

NAME = "Label Studio"
_UPLOAD_HASH = re.compile(r"^[0-9a-f]{8}-")


def recognises(document: object) -> bool:
    task = document[0] if isinstance(document, list) and document else document
    return isinstance(task, dict) and "images" not in task and ("annotations" in task or "completions" in task)


def read(document: Any, path: Path, top: Path, reading: Reading) -> Iterator[Sheet]:
    for task in document if isinstance(document, list) else [document]:
        data = task.get("data") or {}
        names = _image_names(data) or (path.stem,)
        sheet = Sheet(path, names[-1], usual_folders(path), names, full=100, split=split_name(str(data.get("split"))))
        done = [
            item for item in task.get("annotations") or task.get("completions") or () if not item.get("was_cancelled")
        ]
        if len(done) > 1:
            reading.count("Tasks annotated more than once (the ground truth is read, or else the newest)", path)
        if done:
            best = max(reversed(done), key=lambda item: (bool(item.get("ground_truth")), item.get("updated_at") or ""))
            _add_regions(best["result"], sheet, reading)
        yield sheet


def _image_names(data: dict[str, Any]) -> tuple[str, ...]:
    """What the task's image may be called on this computer. Nothing is downloaded."""
    texts = [value for value in (data.get("image"), data.get("img"), *data.values()) if isinstance(value, str)]
    if not texts:
        return ()
    url = urlsplit(
        next((text for text in texts if PurePosixPath(text.split("?")[0]).suffix.lower() in SUFFIXES), texts[0])
    )
    path = parse_qs(url.query).get("d", [unquote(url.path)])[0]
    if "/upload/" in path:
        return PurePosixPath(path).name, _UPLOAD_HASH.sub("", PurePosixPath(path).name)
    return (path.lstrip("/"),)


def _add_regions(rows: list[dict[str, Any]], sheet: Sheet, reading: Reading) -> None:
    regions: dict[str, list[dict[str, Any]]] = {}
    for number, row in enumerate(rows):
        if "value" in row:
            regions.setdefault(str(row.get("id") or number), []).append(row)
            sheet.size = sheet.size or stated_size(row.get("original_width"), row.get("original_height"))
    for identity, same in regions.items():
        value = {key: item for row in same for key, item in row["value"].items()}
        labels = [str(label) for key, item in value.items() if key.endswith("labels") for label in item]
        choices = [*value.get("choices", ()), *(branch[-1] for branch in value.get("taxonomy", ()))]
        if shape := _shape(value, next(iter(labels or choices), "")):
            shape.group = next((str(row["parentID"]) for row in same if row.get("parentID")), identity)
            shape.where = f"{sheet.reference}, region {identity}"
            sheet.shapes.append(shape)
        elif choices:
            sheet.shapes += [Shape("tag", str(choice)) for choice in choices]
        else:
            reading.skip(sheet, same[0].get("type"))


def _shape(value: dict[str, Any], label: str) -> Shape | None:
    if "rle" in value:
        return Shape("mask", label, paint=lambda *size: Rle.from_array(runlengths.from_brush(value["rle"], *size)))
    if "points" in value:
        return Shape("polygon", label, tuple((float(x), float(y)) for x, y in value["points"]))
    if "x" not in value:
        return None
    x, y, degrees = float(value["x"]), float(value["y"]), float(value.get("rotation") or 0)
    if "radiusX" in value:
        points = geometry.ellipse((x, y), float(value["radiusX"]), float(value["radiusY"]))
        return Shape("box", label, points, pivot=(x, y), degrees=degrees)
    if "height" in value:
        points = geometry.corners((x, y, x + float(value["width"]), y + float(value["height"])))
        return Shape("box", label, points, pivot=(x, y) if degrees else None, degrees=degrees)
    return Shape("points", label, ((x, y),))
