"""Finding the image that each sheet is about, and joining the sheets that are about one image."""

import filecmp
import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath, PureWindowsPath

from hintseg import images
from hintseg.formats.sheets import Reading, Sheet


def parts_of(reference: str) -> tuple[str, ...]:
    """A path from any computer, without its drive or any `..`."""
    path = PureWindowsPath(reference)
    return tuple(part for part in path.parts if part not in (path.anchor, ".."))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


class Names:
    """Relative paths, looked up by a reference that may lack their folders or their suffix, or have more folders."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        for name in names:
            self._by_stem[_folded(PurePosixPath(name).stem)].append(name)

    def matches(self, reference: str, any_suffix: bool = False) -> list[str]:
        """The names that agree best with the end of the reference. One that differs in a folder is no match."""
        *folders, file = [_folded(part) for part in parts_of(reference)] or [""]
        stem = PurePosixPath(file).stem
        ranked = defaultdict(list)
        for name in {*self._by_stem.get(stem, ()), *self._by_stem.get(file, ())}:
            *own_folders, own_file = _folded(name).split("/")
            fits = own_file == file or (any_suffix and own_file == stem) or PurePosixPath(own_file).stem == file
            shared = min(len(folders), len(own_folders))
            if (fits or any_suffix) and (not shared or folders[-shared:] == own_folders[-shared:]):
                ranked[shared, len(own_folders) == shared, fits].append(name)
        return sorted(ranked[max(ranked)]) if ranked else []


@dataclass
class Subject:
    """An image file, its name in the dataset, and the sheets about it."""

    name: str
    path: Path
    sheets: list[Sheet] = field(default_factory=list)


class Finder:
    """Looks for images where their format keeps them, or under `--images`."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._listings: dict[Path, Names] = {}

    def find(self, sheet: Sheet) -> Subject | None:
        folders = (self._reading.images,) if self._reading.images else sheet.folders
        reference = sheet.reference.replace("\\", "/")
        for folder in () if sheet.any_suffix else folders:
            for relative in (f"{sheet.subset}/{reference}", reference) if sheet.subset else (reference,):
                path = Path(os.path.abspath(folder / relative))
                if os.path.isfile(path) and (path.is_relative_to(os.path.abspath(folder)) or not self._reading.images):
                    name = Path(os.path.relpath(path, folder))
                    return Subject(path.name if ".." in name.parts else name.as_posix(), path)
        for folder in () if sheet.path else folders:
            if len(found := self._listing(folder).matches(reference, sheet.any_suffix)) == 1:
                return Subject(found[0], Path(os.path.abspath(folder / found[0])))
        return Subject("/".join(parts_of(reference)) or sheet.path.name, sheet.path.absolute()) if sheet.path else None

    def _listing(self, folder: Path) -> Names:
        if folder not in self._listings:
            self._listings[folder] = Names(path.relative_to(folder).as_posix() for path in images.find(folder))
        return self._listings[folder]

    def missing(self, sheet: Sheet) -> str:
        """Why the sheet has no image."""
        folders = (self._reading.images,) if self._reading.images else sheet.folders
        for folder in folders:
            if found := self._listing(folder).matches(sheet.reference, sheet.any_suffix):
                return f"{sheet.origin}: '{sheet.reference}' could be {' or '.join(found[:3])}. Rename or move one."
        places = " or ".join(dict.fromkeys(map(str, folders)))
        return f"{sheet.origin}: the image for '{sheet.reference}' is missing from {places}. Give its folder with --images."


def join(sheets: Iterable[Sheet], reading: Reading) -> list[Subject]:
    """The images that the sheets are about. Two files are one image if they have the same name and content."""
    finder, lost = Finder(reading), []
    by_path: dict[Path, Subject] = {}
    by_name: dict[str, Subject] = {}
    for sheet in sheets:
        if (found := finder.find(sheet)) is None:
            lost.append(sheet)
            continue
        if found.path not in by_path:
            namesake = by_name.get(found.name)
            if namesake and filecmp.cmp(namesake.path, found.path, shallow=False):
                found.sheets = namesake.sheets
            else:
                found.name = _unused_name(found, by_name)
                by_name[found.name] = found
            by_path[found.path] = found
        by_path[found.path].sheets.append(sheet)
    names = Names(by_name if lost else ())
    for sheet in lost:
        others = names.matches(sheet.reference, sheet.any_suffix)
        if len(others) == 1 and all(other.origin != sheet.origin for other in by_name[others[0]].sheets):
            by_name[others[0]].sheets.append(sheet)
        else:
            reading.report(finder.missing(sheet))
    return list(by_name.values())


def _unused_name(subject: Subject, taken: dict[str, Subject]) -> str:
    """Its name, with as many of its folders in front as it takes."""
    name, folders = subject.name, list(subject.path.parts[1 : -len(subject.name.split("/"))])
    while name in taken:
        name = f"{folders.pop() if folders else '_'}/{name}"
    return name
