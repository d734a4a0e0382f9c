"""YOLO: a text file of boxes or polygons for each image, with the class names in a YAML file or a list."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from hintseg import files, images
from hintseg.errors import HintsegError
from hintseg.formats import tracing
from hintseg.formats.documents import content, pairs, text, understanding
from hintseg.formats.exporting import Export, copy_image, new_folder
from hintseg.formats.locating import parts_of
from hintseg.formats.sheets import Reading, Shape, Sheet, split_name

NAME = "YOLO"
MAX_CONFIG_BYTES = 1 << 20
_NAMES_KEY = re.compile(rb"\bnames\W?:")
_SPLITS = ("train", "val", "valid", "test")


def is_config(path: Path) -> bool:
    """Whether this is a file that gives the class names."""
    is_yaml = path.suffix.lower() in (".yaml", ".yml")
    return path.suffix == ".names" or path.name == "classes.txt" or (is_yaml and bool(_NAMES_KEY.search(content(path))))


def _config(path: Path) -> dict[str, Any]:
    """What `data.yaml` holds, or would hold for a list of names."""
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise HintsegError(f"{path} is over the limit of 1 MiB for a list of classes. Check that it is the right file.")
    if path.suffix.lower() not in (".yaml", ".yml"):
        lists = {split: f"{split}.txt" for split in _SPLITS if (path.parent / f"{split}.txt").is_file()}
        return {"names": text(path).rstrip().splitlines(), **lists}
    try:
        return dict(yaml.load(text(path), yaml.BaseLoader))  # builds only text, so a class called `no` keeps its name
    except yaml.YAMLError as error:
        raise ValueError(str(error)) from None


def read(path: Path, reading: Reading) -> Iterator[Sheet]:
    config, root = _config(path), Path(os.path.abspath(path)).parent
    listed = config["names"].items() if isinstance(config["names"], dict) else enumerate(config["names"])
    names = {int(number): name.strip() for number, name in listed}
    if isinstance(config["names"], str):
        raise ValueError("its `names` are not a list")
    for number, name in names.items():
        reading.declare(name, number)
    root = root.parent if root.name == "labels" else root
    roots = [Path(os.path.abspath(root / config.get("path", ""))), root]
    members: dict[Path, str | None] = {}
    for key in filter(config.get, _SPLITS):
        for entry in [config[key]] if isinstance(config[key], str) else config[key]:
            found = _members(entry, roots)
            if not found and entry not in ("null", "~"):
                reading.report(f"{path}: nothing was found at '{entry}', which it gives for {key}.")
            members = dict.fromkeys(found, split_name(key)) | members
    if not members:
        folder = root / "images" if (root / "labels").is_dir() else root
        members = {
            item: split_name(*item.relative_to(root).parts[:-1])
            for item in _in_folder(folder)
            if item != path.absolute()
        }
    inside = (folder for folder in (roots[0] / "images", root / "images", *roots))
    base = next((folder for folder in inside if all(item.is_relative_to(folder) for item in members)), None)
    base = base or Path(os.path.commonpath([item.parent for item in members]))
    keypoint_size = int(config["kpt_shape"][1]) if "kpt_shape" in config else 0
    for item, split in members.items():
        label_file = _labels_folder(item.parent) / f"{item.stem}.txt"
        label_file = label_file if label_file.is_file() else item.with_suffix(".txt")
        sheet = Sheet(path, item.relative_to(base).as_posix(), (base,), any_suffix=item.suffix == ".txt", full=1)
        sheet.split = split
        if label_file.is_file():
            sheet.origin = label_file
            _add_rows(sheet, names, keypoint_size, reading)
        yield sheet


def _labels_folder(folder: Path) -> Path:
    """The folder with its last `images` changed to `labels`."""
    above, found, below = f"{folder.as_posix()}/".rpartition("/images/")
    return Path(f"{above}/labels/{below}") if found else folder


def _locate(entry: str, roots: list[Path]) -> Path | None:
    """Where a path from the config is. Exports keep folders in front of it that are not on this disk."""
    parts = parts_of(entry)
    tails = ["/".join(parts[start:]) for start in range(len(parts))]
    renamed = "/".join({"valid": "val", "val": "valid"}.get(part, part) for part in parts)
    paths = (Path(os.path.abspath(root / tail)) for tail in (*tails[:1], entry, renamed, *tails[1:]) for root in roots)
    return next((path for path in paths if path.exists() or _labels_folder(path).exists()), None)


def _members(entry: str, roots: list[Path]) -> list[Path]:
    """The images of a split, which is a folder or a list in a text file."""
    if (path := _locate(entry, roots)) is None:
        return []
    if not path.is_file():
        return _in_folder(path)
    with understanding(path, "list of images"):
        lines = [PurePosixPath(line.strip().replace("\\", "/")) for line in text(path).splitlines() if line.strip()]
    folders = {parent: _locate(str(parent), [path.parent, *roots]) for parent in {line.parent for line in lines}}
    return [(folders[line.parent] or path.parent) / line.name for line in lines]


def _in_folder(folder: Path) -> list[Path]:
    """The folder's images, and for each label file without one, the image's path with the suffix `.txt`."""
    found, labels = images.find(folder), _labels_folder(folder)
    labelled = {path.with_suffix(".txt") for path in found}
    texts = (path for path in images.walk(labels) if path.suffix == ".txt" and not is_config(path))
    return found + [item for path in texts if (item := folder / path.relative_to(labels)) not in labelled]


def _add_rows(sheet: Sheet, names: dict[int, str], keypoint_size: int, reading: Reading) -> None:
    with understanding(sheet.origin, "YOLO label file"):
        rows = [
            (number, line.split()) for number, line in enumerate(text(sheet.origin).splitlines(), 1) if line.strip()
        ]
    sheet.empty = not rows
    for number, row in rows:
        try:
            shapes = _shapes([float(word) for word in row], names, keypoint_size)
        except ValueError as error:
            sheet.incomplete = True
            reading.report(f"{sheet.origin}, line {number}: skipped, as it is not a YOLO row ({error}).")
            continue
        for shape in shapes:
            shape.group, shape.where = number, f"line {number}"
            sheet.shapes.append(shape)


def _shapes(row: list[float], names: dict[int, str], keypoint_size: int) -> list[Shape]:
    if row[0] not in names:
        raise ValueError(f"the class {row[0]:g} has no name")
    label, values = names[int(row[0])], row[1:]
    if len(values) < 4:
        raise ValueError("it needs a class and at least four numbers")
    if len(values) >= 6 and not keypoint_size:
        return [Shape("polygon", label, pairs(values[: len(values) // 2 * 2]))]  # an odd one out is a confidence
    x, y, width, height = values[:4]
    shapes = [Shape("box", label, ((x - width / 2, y - height / 2), (x + width / 2, y + height / 2)))]
    if keypoint_size:
        keypoints = (values[start : start + keypoint_size] for start in range(4, len(values) - 1, keypoint_size))
        if seen := tuple((u, v) for u, v, *visibility in keypoints if (u or v) and visibility in ([], [2])):
            shapes.append(Shape("points", label, seen))
    return shapes


def write(export: Export, out: Path) -> int:
    """`data.yaml`, `images/` and `labels/`. Classes are numbered from 0 in the order of their ids."""
    numbers = {name: number for number, name in enumerate(export.dataset.classes)}
    places, splits = _places(export), Counter[str]()
    with new_folder(out) as folder:
        for entry in export.entries:
            sample, rows = entry.sample, []
            for label, mask in entry.labels:
                if pieces := tracing.pieces(mask):
                    corners = tracing.joined(pieces) / (sample.width, sample.height)
                    rows.append(f"{numbers[label.category]} {' '.join(f'{n:.6f}' for n in corners.flat)}\n")
            passes_for_empty = entry.labels and not rows
            if not passes_for_empty and copy_image(sample, folder / "images" / places[sample.name]):
                files.write(folder / "labels" / places[sample.name], "".join(rows))
                splits[sample.split or "train"] += 1
        config = {"train": "images/train", "val": "images/train"} | {split: f"images/{split}" for split in splits}
        classes = {"nc": len(numbers), "names": dict(enumerate(numbers))}
        files.write(folder / "data.yaml", yaml.safe_dump(config | classes, allow_unicode=True, sort_keys=False))
    return splits.total()


def _places(export: Export) -> dict[str, str]:
    """Each label file's path under `labels/`. No folder in it is called `images`, which trainers would change."""
    short = {}
    for sample in export.dataset.samples:
        *folders, file = sample.name.split("/")
        kept = [
            name for name in folders if name != "images" and not (sample.split and split_name(name) == sample.split)
        ]
        short[sample.name] = "/".join([sample.split or "train", *kept, file])
    uses = Counter(short.values())
    for name, place in short.items():
        if uses[place] > 1:
            short[name] = f"{place.split('/')[0]}/{name.replace('images/', 'images_/')}"
    outputs = files.output_names(short.values(), ".txt")
    return {name: outputs[place] for name, place in short.items()}
