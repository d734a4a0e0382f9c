"""Recognising which format a file or folder is in."""

from pathlib import Path

from hintseg.formats import cvat, documents
from hintseg.formats.sheets import Reading, Sheet


def sheets_in(sources: list[Path], reading: Reading) -> list[Sheet]:
    sheets: list[Sheet] = []
    for path in sources:
        root = documents.load_xml(path)
        with documents.understanding(path, cvat.NAME):
            sheets += cvat.read(root, path, path.parent, reading)
    return sheets
