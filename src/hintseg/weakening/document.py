"""An image's masks as CVAT shapes of one kind, and the file that holds them."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from xml.etree.ElementTree import Comment, Element, SubElement, indent, tostring

import numpy as np

from hintseg import files
from hintseg.formats import geometry, runlengths
from hintseg.formats.sheets import IGNORE
from hintseg.hints import BACKGROUND, Dataset, Point, Sample
from hintseg.masks import Rle, union
from hintseg.weakening import gestures


def shapes(sample: Sample, kind: str, binary: bool, random: np.random.Generator) -> list[Element]:
    """A hint for each object.

    A binary mask follows WS-SAM: it gets one click, or a box or stroke for each region, and clicks and strokes come
    with one on the background.
    """
    masks = [(item.category, item.mask) for item in sample.objects if item.mask is not None and item.mask.area]
    if kind == "tag" or not masks:
        return [Element("tag", label=label) for label in sorted({label for label, _ in masks}) or [BACKGROUND]]
    ignored = [sample.ignore] if sample.ignore else []
    if binary and kind in ("box", "scribble"):
        masks = [(label, region) for label, mask in masks for region in gestures.regions(mask)]
    if binary and kind in ("point", "scribble"):
        rest = ~union([*(mask for _, mask in masks), *ignored], sample.height, sample.width).to_array()
        masks += [(BACKGROUND, Rle.from_array(rest))] if rest.any() else []
    if kind == "mask":
        masks += [(IGNORE, mask) for mask in ignored]
    return [_shape(kind, label, mask, random) for label, mask in masks]


def _shape(kind: str, label: str, mask: Rle, random: np.random.Generator) -> Element:
    def element(tag: str, **values: object) -> Element:
        return Element(tag, {"label": label, "occluded": "0", **{key: str(value) for key, value in values.items()}})

    match kind:
        case "point":
            return element("points", points=_listed([gestures.click(mask, random)]))
        case "scribble":
            return element("polyline", points=_listed(gestures.stroke(mask, random)))
        case "box":
            left, top, right, bottom = mask.box
            return element("box", xtl=left, ytl=top, xbr=right, ybr=bottom)
    crop, x, y = geometry.cut(mask)
    return element("mask", rle=runlengths.to_cvat(crop), left=x, top=y, width=crop.shape[1], height=crop.shape[0])


def _listed(points: Iterable[Point]) -> str:
    return ";".join(f"{x},{y}" for x, y in points)


def document(dataset: Dataset, hints: Mapping[str, list[Element]], out: Path) -> bytes:
    """Every image of the dataset, with the shapes that `hints` has under its name."""
    root = Element("annotations")
    root.append(Comment(f" {files.SIGNATURE} "))
    SubElement(root, "version").text = "1.1"
    labels = SubElement(SubElement(SubElement(root, "meta"), "task"), "labels")
    used = (shape.attrib["label"] for found in hints.values() for shape in found)
    for name in dict.fromkeys([*dataset.classes, *used]):
        SubElement(SubElement(labels, "label"), "name").text = name
    for number, sample in enumerate(dataset.samples):
        size = {"width": str(sample.width), "height": str(sample.height)}
        image = SubElement(root, "image", {"id": str(number), "name": _reference(sample.path, out), **size})
        if sample.split:
            image.set("subset", sample.split)
        image.extend(hints.get(sample.name, ()))
    indent(root)
    return tostring(root, "utf-8", xml_declaration=True)


def _reference(image: Path, out: Path) -> str:
    """The image's path from the `images` folder beside the file if it is in there, and otherwise from the file."""
    folder = Path(os.path.abspath(out)).parent
    if image.anchor != folder.anchor:
        return image.as_posix()
    start = folder / "images" if image.is_relative_to(folder / "images") else folder
    return Path(os.path.relpath(image, start)).as_posix()
