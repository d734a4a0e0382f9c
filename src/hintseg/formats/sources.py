"""Recognising what each file or folder holds, and handing it to its reader."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from hintseg import files, images
from hintseg.errors import HintsegError
from hintseg.formats import coco, cvat, documents, folders, labelme, labelstudio, table, voc, yolo
from hintseg.formats.sheets import Reading, Sheet, class_name

_LOADERS: dict[str, Callable[[Path], object]] = {
    ".json": documents.load_json,
    ".xml": documents.load_xml,
    ".csv": table.load,
    ".tsv": table.load,
}
_READERS = (cvat, voc, labelme, coco, labelstudio, table)
_ONE_FILE_AN_IMAGE = (voc.NAME, labelme.NAME)
_ADVICE = {
    ".csv": "Its header needs an `image` column, and `label`, `x` and `y`, or `xmin`, `ymin`, `xmax` and `ymax`.",
    ".json": "JSON is read as COCO, labelme or Label Studio's full export (not JSON-MIN).",
    ".xml": "XML is read as 'CVAT for images 1.1' or PASCAL VOC.",
    ".txt": "For YOLO labels, give the data.yaml, or a folder with the class names in classes.txt.",
    ".zip": "Unzip it, and give the folder.",
    ".xlsx": "Save it as CSV.",
}
_GENERAL_ADVICE = "Give an export from CVAT, labelme, Label Studio, COCO, YOLO or VOC, a CSV, or a folder."


def sheets_in(sources: Sequence[Path], reading: Reading) -> list[Sheet]:
    """The sheets of all the sources. Those of bare image folders come last, as other sources say what they mean."""
    sheets: list[Sheet] = []
    bare = []
    for source in {source.resolve(): source for source in sources}.values():
        if not source.exists():
            raise HintsegError(f"{source} does not exist. Check the path.")
        with documents.understanding(source, "as a source of hints"):
            found = _folder(source, reading) if source.is_dir() else _file(source, source.parent, reading)
        if found is not None:
            sheets += found
        elif not source.is_dir():
            advice = _ADVICE.get(source.suffix.lower(), _GENERAL_ADVICE)
            raise HintsegError(f"{source} is not in a format that hintseg reads. {advice}")
        else:
            bare.append(source)
    hinted = {class_name(shape.label) for sheet in sheets for shape in sheet.shapes} if bare else set()
    return sheets + [sheet for folder in bare for sheet in folders.read_images(folder, hinted, reading)]


def _collected(name: str, path: Path, sheets: Iterable[Sheet], reading: Reading) -> list[Sheet]:
    with documents.understanding(path, name):
        found = list(sheets)
    reading.formats[name] += len(found)
    return found


def _file(path: Path, top: Path, reading: Reading) -> list[Sheet] | None:
    """The file's sheets, or None if it is in no known format. `top` is the folder that the user gave."""
    if yolo.is_config(path):
        return _collected(yolo.NAME, path, yolo.read(path, reading), reading)
    document = _LOADERS[path.suffix.lower()](path) if path.suffix.lower() in _LOADERS else None
    for reader in _READERS:
        if reader.recognises(document):
            return _collected(reader.NAME, path, reader.read(document, path, top, reading), reading)
    return None


def _folder(folder: Path, reading: Reading) -> list[Sheet] | None:
    """The sheets of the annotations in a folder, or None if it has only images."""
    paths = images.walk(folder)
    configs = sorted(filter(yolo.is_config, paths), key=lambda path: (len(path.parts), path.name == "classes.txt"))
    if configs and configs[0].parent == folder and configs[0].name != "classes.txt":
        return _file(configs[0], folder, reading)
    if (sheets := _documents(folder, paths, reading)) is not None:
        return sheets
    if configs:
        return _file(configs[0], folder, reading)
    if drawn := folders.label_folders(folder, reading):
        return [sheet for labels in drawn for sheet in folders.read_labels(labels, reading)]
    if text := next((path for path in paths if path.suffix == ".txt"), None):
        reading.report(f"{text} was not read. {_ADVICE['.txt']}")
    return None


def _documents(folder: Path, paths: list[Path], reading: Reading) -> list[Sheet] | None:
    """The sheets of each annotation file, and of the images that could have had such a file and do not."""
    sheets: list[Sheet] = []
    before, broken = sum(reading.formats[name] for name in _ONE_FILE_AN_IMAGE), set()
    candidates = [path for path in paths if path.suffix.lower() in _LOADERS]
    # Among the user's own annotations, a file that hintseg wrote is a result and not a hint.
    for path in [path for path in candidates if not files.is_signed(path)] or candidates:
        try:
            found = _file(path, folder, reading)
        except HintsegError as error:
            reading.report(str(error))
            broken.add(path.stem)
            continue
        sheets += found or []
        if found is None and not files.is_signed(path):
            reading.count("Skipped files in no known format", path)
    if not sheets:
        return None
    annotated = [sheet for sheet in sheets if sheet.exported is None]
    if sum(reading.formats[name] for name in _ONE_FILE_AN_IMAGE) == before or not annotated or reading.images:
        return sheets
    taken = broken | {sheet.origin.stem for sheet in sheets if sheet.exported is not None}
    places = {sheet.origin.parent for sheet in annotated}
    photos = [path for path in paths if path.suffix.lower() in images.SUFFIXES and path.stem not in taken]
    sheets += folders.plain(folder, (path for path in photos if path.parent in places))
    for place in {place for sheet in annotated for place in sheet.folders} - places - {folder}:
        sheets += folders.plain(place, images.find(place)) if place.absolute().is_relative_to(folder.absolute()) else []
    return sheets
