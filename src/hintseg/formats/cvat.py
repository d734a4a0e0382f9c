"""CVAT for images 1.1."""

import json
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from hintseg import files
from hintseg.errors import HintsegError
from hintseg.formats import geometry, runlengths
from hintseg.formats.documents import stated_size
from hintseg.formats.exporting import Entry, Export, copy_image, new_folder, note
from hintseg.formats.locating import usual_folders
from hintseg.formats.sheets import Reading, Shape, ShapeKind, Sheet, Stamp, split_name
from hintseg.hints import BACKGROUND, Point
from hintseg.masks import Rle

NAME = "CVAT"
STAMP = "hintseg"
"""The attribute that holds a stamp, and the label of the tags that keep stamps when their masks are deleted."""
_POINT_LISTS: dict[str, ShapeKind] = {"points": "points", "polyline": "line", "polygon": "polygon"}


def recognises(document: object) -> bool:
    return isinstance(document, Element) and document.tag == "annotations"


def _review_images(path: Path) -> Path:
    return path.with_name(f"{path.stem}_images")


def read(root: Element, path: Path, top: Path, reading: Reading) -> Iterator[Sheet]:
    if root.find("track") is not None:
        raise HintsegError(f"{path} is in CVAT's video format. Export it as 'CVAT for images 1.1'.")
    for label in root.iterfind("meta/*/labels/label/name"):
        reading.declare(label.text or "")
    ours = root.find(f"image/*/attribute[@name='{STAMP}']") is not None
    folders = (*([_review_images(path)] if ours else []), *usual_folders(path))
    for image in root.iterfind("image"):
        name, subset = image.attrib["name"], image.get("subset") or root.findtext("meta/*/subset")
        sheet = Sheet(path, name, folders, (f"{subset}/{name}", name) if subset else ())
        sheet.split = split_name(image.get("split"), subset)
        sheet.size = stated_size(image.get("width"), image.get("height"))
        for element in image:
            try:
                _add(element, sheet, reading)
            except (ValueError, KeyError) as error:
                raise ValueError(f"a <{element.tag}> of {name} has a bad or missing value ({error})") from None
        if ours:
            sheet.exported = sheet.stamps[0].image if sheet.stamps else name
        yield sheet


def _add(element: Element, sheet: Sheet, reading: Reading) -> None:
    record = element.findtext(f"attribute[@name='{STAMP}']") if len(element) else None
    stamp = Stamp.parse(json.loads(record)) if record and record.strip() else None
    if element.get("label") == STAMP:
        if stamp and all(stamp.id != known.id for known in sheet.stamps):
            sheet.stamps.append(stamp)
    elif (shape := _shape(element)) is None:
        reading.skip(sheet, element.tag)
    else:
        shape.group = int(element.get("group_id") or 0) or None
        sheet.shapes.append(shape)
        if stamp:  # CVAT gives a new group id to shapes that the user groups
            shape.group = shape.group or stamp.id
            sheet.stamps = [known for known in sheet.stamps if known.id != stamp.id]
            sheet.stamps.append(replace(stamp, group=shape.group))


def _points(element: Element) -> tuple[Point, ...]:
    pairs = (pair.split(",") for pair in element.attrib["points"].split(";") if pair.strip())
    return tuple((float(x), float(y)) for x, y in pairs)


def _shape(element: Element) -> Shape | None:
    label, degrees = element.get("label", ""), float(element.get("rotation") or 0)

    def numbers(*names: str) -> list[float]:
        return [float(element.attrib[name]) for name in names]

    match element.tag:
        case "tag":
            return Shape("tag", label)
        case "points" | "polyline" | "polygon":
            return Shape(_POINT_LISTS[element.tag], label, _points(element))
        case "skeleton":
            seen = (
                part for part in element.findall("points") if "1" not in (part.get("outside"), part.get("occluded"))
            )
            return Shape("points", label, tuple(point for part in seen for point in _points(part)))
        case "box":
            left, top, right, bottom = numbers("xtl", "ytl", "xbr", "ybr")
            pivot = ((left + right) / 2, (top + bottom) / 2) if degrees else None
            return Shape("box", label, geometry.corners((left, top, right, bottom)), pivot=pivot, degrees=degrees)
        case "ellipse":
            x, y, rx, ry = numbers("cx", "cy", "rx", "ry")
            return Shape("box", label, geometry.ellipse((x, y), rx, ry), pivot=(x, y), degrees=degrees)
        case "mask":
            place = [round(number) for number in numbers("left", "top", "width", "height")]
            return Shape("mask", label, paint=partial(_paint, element.attrib["rle"], *place))
    return None


def _paint(runs: str, left: int, top: int, columns: int, rows: int, width: int, height: int) -> Rle:
    if not (0 < columns <= 2 * width and 0 < rows <= 2 * height):
        raise ValueError(f"its size of {columns} x {rows} does not fit the image")
    return geometry.paste(runlengths.from_cvat(runs, columns, rows), left, top, width, height)


def write(export: Export, out: Path) -> int:
    """One XML file. An export for review also gets a folder beside it, with its images and the task's labels."""
    files.claim(out, folder=False, replace=False)
    attribute = {"mutable": False, "input_type": "text", "default_value": "", "values": [""]}
    names = [*export.dataset.classes, BACKGROUND, *([STAMP] if export.review else [])]
    count = 0
    with files.replacing(out) as partial_file, partial_file.open("w", encoding="utf-8") as stream:
        stream.write('<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n  <version>1.1</version>\n')
        stream.write(_text(_meta(names)))
        with new_folder(_review_images(out)) if export.review else nullcontext() as folder:
            copies = export.output_names(".png")
            for entry in export.entries:
                name = entry.sample.name
                if folder:
                    if (copy := copy_image(entry.sample, folder / copies[name])) is None:
                        continue
                    name = copy.relative_to(folder).as_posix()
                stream.write(_text(_image(entry, count, name)))
                count += 1
            if folder:
                attributes = [{"name": name, **attribute} for name in (STAMP, "note")]
                labels = [{"name": name, "type": "any", "attributes": attributes} for name in names]
                files.write(folder / "cvat-labels.txt", json.dumps(labels, ensure_ascii=False, indent=2))
        stream.write("</annotations>\n")
    return count


def _text(element: Element) -> str:
    indent(element, level=1)
    return f"  {tostring(element, 'unicode')}\n"


def _meta(names: list[str]) -> Element:
    meta = Element("meta")
    labels = SubElement(SubElement(meta, "task"), "labels")
    for name in names:
        label = SubElement(labels, "label")
        SubElement(label, "name").text = name
        attributes = SubElement(label, "attributes")
        for key in (STAMP, "note"):
            attribute = SubElement(attributes, "attribute")
            fields = {"name": key, "mutable": "False", "input_type": "text", "default_value": "", "values": ""}
            for tag, value in fields.items():
                SubElement(attribute, tag).text = value
    return meta


def _image(entry: Entry, number: int, name: str) -> Element:
    sample = entry.sample
    image = Element("image", id=str(number), name=name, width=str(sample.width), height=str(sample.height))
    if sample.split:  # not as `subset`: Datumaro drops the images whose subset is not the file's name
        image.set("split", sample.split)
    stamps = [json.dumps(asdict(stamp)) for stamp in entry.stamps(mask for _, mask in entry.labels)]
    for index, (label, mask) in enumerate(entry.labels):
        crop, left, top = geometry.cut(mask)
        place = {"left": left, "top": top, "width": crop.shape[1], "height": crop.shape[0], "group_id": index + 1}
        shape = SubElement(image, "mask", label=label.category, source="auto", occluded="0", z_order="0")
        shape.attrib |= {key: str(value) for key, value in place.items()} | {"rle": runlengths.to_cvat(crop)}
        SubElement(shape, "attribute", name="note").text = note(label)
        if stamps:
            SubElement(shape, "attribute", name=STAMP).text = stamps[index]
    for stamp in stamps if entry.review else ():
        SubElement(SubElement(image, "tag", label=STAMP, source="auto"), "attribute", name=STAMP).text = stamp
    if not entry.labels:
        SubElement(image, "tag", label=BACKGROUND, source="auto")
    return image
