"""PASCAL VOC's XML: one file of boxes for each image."""

from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from xml.etree.ElementTree import Element

from hintseg.formats.documents import stated_size, text
from hintseg.formats.locating import usual_folders
from hintseg.formats.sheets import Reading, Shape, Sheet, split_name

NAME = "VOC"


def recognises(document: object) -> bool:
    return isinstance(document, Element) and document.tag == "annotation"


def read(root: Element, path: Path, top: Path, reading: Reading) -> Iterator[Sheet]:
    stated = PureWindowsPath((root.findtext("filename") or "").strip() or path.stem)
    within = path.parent.relative_to(top)
    names = (path.stem + stated.suffix, stated.name)  # files are renamed more often than they are edited
    sheet = Sheet(path, stated.name, usual_folders(path), names)
    if within.parts and (path.parent / names[0]).is_file():
        sheet.folders, sheet.candidates = (top,), ((within / names[0]).as_posix(),)
    sheet.size = stated_size(root.findtext("size/width"), root.findtext("size/height"))
    sheet.split = _splits(path.absolute().parent.parent, reading).get(path.stem) or split_name(*within.parts)
    for number, item in enumerate(root.iterfind("object"), 1):
        if item.find("bndbox") is None:
            reading.skip(sheet, "object without a bndbox")
            continue
        values = [item.findtext(f"bndbox/{key}", f"no {key}").strip() for key in ("xmin", "ymin", "xmax", "ymax")]
        left, top_edge, right, bottom = map(float, values)
        if all(value.isdecimal() for value in values):  # the devkit counts whole pixels from 1, and others from 0
            left, top_edge = max(left - 1, 0.0), max(top_edge - 1, 0.0)
        corners = (left, top_edge), (right, bottom)
        sheet.shapes.append(Shape("box", item.findtext("name") or "", corners, where=f"object {number}"))
    yield sheet


def _splits(devkit: Path, reading: Reading) -> dict[str, str]:
    """Each file stem's split, from the devkit's lists."""
    if devkit not in reading.split_lists:
        lists = {split: devkit / "ImageSets" / "Main" / f"{split}.txt" for split in ("train", "val", "test")}
        reading.split_lists[devkit] = {
            stem.strip(): split for split, path in lists.items() if path.is_file() for stem in text(path).splitlines()
        }
    return reading.split_lists[devkit]
