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

IMAGE_FOLDERS = frozenset({"images", "image", "imgs", "img", "jpegimages", "photos", "frames"})


def parts_of(reference: str) -> tuple[str, ...]:
    """A path from any computer, without its drive or any `..`."""
    path = PureWindowsPath(reference)
    return tuple(part for part in path.parts if part not in (path.anchor, ".."))


def usual_folders(path: Path) -> tuple[Path, ...]:
    """Where an annotation file's images may be: in `images/`, beside it, or beside its `annotations/` folder."""
    above = Path(os.path.abspath(path)).parent.parent
    beside = (above / "JPEGImages", above / "images") if path.absolute().parent.name.lower() == "annotations" else ()
    return path.parent / "images", path.parent, *beside


def _folded(name: str) -> str:
    """The name, less the ways in which file systems and uploads change it."""
    return unicodedata.normalize("NFC", name).casefold().replace(" ", "_")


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
        wanted = {stem, file} if any_suffix else {file}
        ranked = defaultdict(list)
        for name in {name for key in (file, stem, PurePosixPath(stem).stem) for name in self._by_stem.get(key, ())}:
            *own_folders, own_file = _folded(name).split("/")
            shared = min(len(folders), len(own_folders))
            same_folders = not shared or folders[-shared:] == own_folders[-shared:]
            if same_folders and wanted & {own_file, PurePosixPath(own_file).stem}:
                ranked[shared, len(own_folders) == shared].append(name)
        return sorted(ranked[max(ranked)]) if ranked else []

    def of(self, sheet: Sheet) -> list[str]:
        """The matches for the first of the sheet's candidates that has any."""
        found = (self.matches(reference, sheet.any_suffix) for reference in sheet.candidates or [sheet.reference])
        return next(filter(None, found), [])


@dataclass
class Subject:
    """An image file, its name in the dataset, and the sheets about it."""

    name: str
    path: Path
    sheets: list[Sheet] = field(default_factory=list)

    def accepts(self, sheet: Sheet) -> bool:
        """False if the sheet's own file has called this image by another name, and so means another."""
        called = sheet.reference, sheet.candidates
        return all(own.origin != sheet.origin or (own.reference, own.candidates) == called for own in self.sheets)


class _Finder:
    """Looks for images where their format keeps them, or under `--images`."""

    def __init__(self, override: Path | None) -> None:
        self._override = override
        self._listings: dict[Path, Names] = {}

    def _folders(self, sheet: Sheet) -> tuple[Path, ...]:
        return (self._override,) if self._override and sheet.folders else sheet.folders

    def _matches(self, sheet: Sheet) -> tuple[Path, list[str]]:
        for folder in self._folders(sheet):
            if folder not in self._listings:
                self._listings[folder] = Names(path.relative_to(folder).as_posix() for path in images.find(folder))
            if found := self._listings[folder].of(sheet):
                return folder, found
        return Path(), []

    def exactly(self, sheet: Sheet) -> Subject | None:
        """The image at a path that the sheet gives."""
        for reference in () if sheet.any_suffix else sheet.candidates or [sheet.reference]:
            for folder in self._folders(sheet):
                path = os.path.abspath(os.path.join(folder, reference.replace("\\", "/")))
                if os.path.isfile(path):
                    name = Path(os.path.relpath(path, folder))
                    if ".." not in name.parts:
                        return Subject(name.as_posix(), Path(path))
                    if not self._override:
                        return Subject(name.name, Path(path))
        if sheet.path is None:
            return None
        return Subject("/".join(parts_of(sheet.reference)) or sheet.path.name, Path(os.path.abspath(sheet.path)))

    def by_search(self, sheet: Sheet) -> Subject | None:
        """The one image in the sheet's folders whose name fits."""
        folder, found = self._matches(sheet)
        return Subject(found[0], Path(os.path.abspath(folder / found[0]))) if len(found) == 1 else None

    def why_not(self, sheet: Sheet) -> str:
        folder, found = self._matches(sheet)
        if len(found) > 1:
            return f"{sheet.origin}: '{sheet.reference}' could be {' or '.join(found[:3])} in {folder}. Rename one."
        places = " or ".join(dict.fromkeys(map(str, self._folders(sheet)[:3])))
        return f"{sheet.origin}: the image '{sheet.reference}' is missing from {places}. Give its folder with --images."


def join(sheets: Iterable[Sheet], reading: Reading) -> list[Subject]:
    """The images that the sheets are about. Two files are one image if they have the same name and content."""
    finder = _Finder(reading.images)
    by_path: dict[Path, Subject] = {}
    by_name: dict[str, list[Subject]] = defaultdict(list)

    def place(sheet: Sheet, found: Subject | None, sure: bool) -> bool:
        if found is None:
            return False
        if found.path not in by_path:
            copies = (other for other in by_name[found.name] if filecmp.cmp(other.path, found.path, shallow=False))
            by_path[found.path] = next(copies, found)
            if by_path[found.path] is found:
                by_name[found.name].append(found)
        if accepted := sure or by_path[found.path].accepts(sheet):
            by_path[found.path].sheets.append(sheet)
        return accepted

    lost = [sheet for sheet in sheets if not place(sheet, finder.exactly(sheet), True)]
    lost = [sheet for sheet in lost if not place(sheet, finder.by_search(sheet), False)]
    subjects = _named_apart(by_name)
    names = Names(subjects if lost else ())
    for sheet in lost:
        others = names.of(sheet)  # another source may have found the image
        if not (len(others) == 1 and place(sheet, subjects[others[0]], False)):
            reading.missing.append(finder.why_not(sheet))
    return list(subjects.values())


def _named_apart(by_name: dict[str, list[Subject]]) -> dict[str, Subject]:
    """The subjects under unique names: those that share a name get their folders in front of it."""
    subjects = {name: same[0] for name, same in by_name.items() if len(same) == 1}
    for same in (same for same in by_name.values() if len(same) > 1):
        above = os.path.commonpath([subject.path.parent for subject in same])
        for subject in same:
            subject.name = subject.path.relative_to(above).as_posix()
            while subject.name in subjects:
                subject.name = f"_/{subject.name}"
            subjects[subject.name] = subject
    return subjects
