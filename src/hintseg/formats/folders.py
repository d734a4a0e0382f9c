"""Folders with no annotation file: label images beside photos, one folder for each class, or plain images."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from hintseg import files, images
from hintseg.formats import png, scribbles
from hintseg.formats.locating import IMAGE_FOLDERS
from hintseg.formats.sheets import Reading, Shape, Sheet, class_name, split_name
from hintseg.hints import BACKGROUND

_LABEL_FOLDER = re.compile(r"(.*[ _-])?(scribbles?|masks?|gts?|(ground)?truth|labels?|annotations?)([ _-].*)?", re.I)
_SAMPLED = 20


def label_folders(folder: Path, reading: Reading) -> list[Path]:
    """The folders of masks or scribbles that a source stands for: itself, one inside it, or one in each split."""
    folder = Path(os.path.abspath(folder))
    inside = sorted(path for path in folder.iterdir() if path.is_dir())
    named = [path for path in inside if _LABEL_FOLDER.fullmatch(path.name) and images.find(path)]
    if named and (reading.images or _photo_folders(named[0])):
        return [next((path for path in named if "scribble" in path.name.lower()), named[0])]
    if in_splits := [found for path in inside if split_name(path.name) for found in label_folders(path, reading)]:
        return in_splits
    found = images.find(folder)
    holds_photos = reading.images and folder.is_relative_to(os.path.abspath(reading.images))
    if not found or holds_photos or folder.name.lower() in IMAGE_FOLDERS:
        return []
    has_photos = reading.images or _photo_folders(folder)
    by_name = _LABEL_FOLDER.fullmatch(folder.name) and not any(path.name.lower() in IMAGE_FOLDERS for path in inside)
    return [folder] if _is_ours(found[0]) or ((by_name or has_photos) and _looks_drawn(found[0])) else []


def _photo_folders(labels: Path) -> tuple[Path, ...]:
    return tuple(path for path in sorted(labels.parent.iterdir()) if path.name.lower() in IMAGE_FOLDERS)


def _is_ours(path: Path) -> bool:
    with suppress(images.ImageError), images.opened(path) as image:
        return image.info.get("Software") == files.SIGNATURE
    return False


def _looks_drawn(path: Path) -> bool:
    """Whether nearly every pixel is black or white, or an index in a palette."""
    with suppress(images.ImageError), images.opened(path) as image:
        grey = np.asarray(image.convert("L"))
        return image.mode in ("P", "I;16") or bool(((grey < 32) | (grey > 223)).mean() > 0.9)
    return False


def _are_scribbles(folder: Path, found: list[Path]) -> bool:
    name, most = folder.name.lower(), 0
    if "scribble" in name or "mask" in name or _is_ours(found[0]):
        return "scribble" in name
    for path in found[:_SAMPLED]:
        with suppress(images.ImageError):
            most = max(most, int(png.values(path).max()))
    return most == 2


def read_labels(folder: Path, reading: Reading) -> Iterator[Sheet]:
    """A sheet for each mask or scribble image, then for each photo beside them."""
    found, photos = images.find(folder), _photo_folders(folder)
    reader = scribbles if _are_scribbles(folder, found) else png
    reading.formats[reader.NAME] += len(found)
    for path in found:
        name = path.relative_to(folder)
        sheet = Sheet(path, name.as_posix(), photos or (folder.parent / "images",), any_suffix=True)
        sheet.split = split_name(*name.parts[:-1], folder.parent.name)
        try:
            values = png.values(path)
            sheet.shapes, sheet.size = list(reader.shapes(values)), (values.shape[1], values.shape[0])
            sheet.empty = reader is png and not sheet.shapes
        except (images.ImageError, ValueError) as error:
            sheet.incomplete = True
            reading.report(str(error) if isinstance(error, images.ImageError) else f"{path}: skipped, as {error}.")
        yield sheet
    for photo_folder in () if reading.images else photos[:1]:
        yield from plain(photo_folder, images.find(photo_folder))


def plain(folder: Path, found: Iterable[Path]) -> list[Sheet]:
    """Sheets that say only that these images are there."""
    names = ((path, path.relative_to(folder)) for path in found)
    return [Sheet(path, name.as_posix(), path=path, split=split_name(*name.parts[:-1])) for path, name in names]


def read_images(folder: Path, hinted: set[str], reading: Reading) -> list[Sheet]:
    """The images, tagged by their subfolders if those are classes. `hinted` are the classes in the other sources."""
    sheets = plain(folder, images.find(folder))
    tags = [next((part for part in sheet.reference.split("/")[:-1] if _may_be_class(part)), None) for sheet in sheets]
    classes = {class_name(tag) for tag in tags if tag}
    are_classes = bool(classes & hinted) if hinted - {BACKGROUND} else len(classes) > 1
    for sheet, tag in zip(sheets, tags, strict=True):
        sheet.shapes = [Shape("tag", tag)] if tag and are_classes else []
    reading.formats["class folders" if are_classes else "plain images"] += len(sheets)
    return sheets


def _may_be_class(name: str) -> bool:
    return not split_name(name) and name.lower() not in IMAGE_FOLDERS
