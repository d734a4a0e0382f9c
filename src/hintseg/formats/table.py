"""A CSV of clicks, boxes or tags, as a spreadsheet saves it."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from hintseg.errors import HintsegError
from hintseg.formats.documents import text, understanding
from hintseg.formats.locating import usual_folders
from hintseg.formats.sheets import Reading, Shape, Sheet, split_name

NAME = "CSV"
_HEADINGS = {
    "image": "image filename file imagename imagefile imagepath filepath path img imageid",
    "label": "label class classname category tag",
    "labels": "labels tags classes",
    "x": "x",
    "y": "y",
    "width": "width w",
    "height": "height h",
    "left": "xmin x1 left xtl",
    "top": "ymin y1 top ytl",
    "right": "xmax x2 right xbr",
    "bottom": "ymax y2 bottom ybr",
    "group": "group groupid object objectid instance",
    "split": "split subset set",
}
_COLUMNS = {heading: column for column, headings in _HEADINGS.items() for heading in headings.split()}
_MAX_TITLE_ROWS = 20


@dataclass(frozen=True)
class Table:
    """The rows under the header, each with its line number and its filled cells by column."""

    rows: list[tuple[int, dict[str, str]]]
    unused: list[str]
    decimal_comma: bool


def _column(heading: str) -> str | None:
    return _COLUMNS.get(re.sub(r"\(.*\)|[\W_]", "", heading.casefold()))


def load(path: Path) -> Table | None:
    """The table, or None if no header names an image column and a label or a coordinate."""
    with understanding(path, NAME):
        content = text(path)
        for delimiter in ",;\t":
            lines = csv.reader(io.StringIO(content, newline=""), delimiter=delimiter, skipinitialspace=True)
            for header in islice(lines, _MAX_TITLE_ROWS):
                columns = [_column(heading) for heading in header]
                if "image" in columns and {"label", "labels", "x", "left"} & set(columns):
                    rows = [(lines.line_num, _cells(row, columns, lines.line_num)) for row in lines if row != header]
                    unused = [name for name, column in zip(header, columns, strict=True) if name and not column]
                    return Table([row for row in rows if row[1]], unused, delimiter != ",")
    return None


def _cells(row: list[str], columns: list[str | None], line: int) -> dict[str, str]:
    """Where two headings mean one column, the first is read."""
    if any(cell.strip() for cell in row[len(columns) :]):
        raise ValueError(f"line {line} has more cells than the header")
    cells = reversed(list(zip(columns, row, strict=False)))
    return {column: cell.strip() for column, cell in cells if column and cell.strip()}


def recognises(document: object) -> bool:
    return isinstance(document, Table)


def read(table: Table, path: Path, top: Path, reading: Reading) -> Iterator[Sheet]:
    if table.unused:
        reading.report(f"{path}: the columns {', '.join(table.unused)} were not read.")
    sheets: dict[str, Sheet] = {}
    for line, row in table.rows:
        if "image" not in row:
            reading.report(f"{path}, line {line}: skipped a row that names no image.")
            continue
        if row["image"] not in sheets:
            sheets[row["image"]] = Sheet(path, row["image"], usual_folders(path))
        sheet = sheets[row["image"]]
        sheet.split = sheet.split or split_name(row.get("split"))
        for shape in _shapes(row, line, table.decimal_comma):
            shape.group, shape.where = row.get("group"), f"line {line}"
            sheet.shapes.append(shape)
    values = [value for sheet in sheets.values() for shape in sheet.shapes for point in shape.points for value in point]
    if any(value % 1 for value in values) and max(values) < 1.2:
        raise HintsegError(f"{path} seems to give coordinates as fractions of the image. Give them in pixels.")
    yield from sheets.values()


def _shapes(row: dict[str, str], line: int, decimal_comma: bool) -> list[Shape]:
    def numbers(*columns: str) -> Iterator[float]:
        for column in columns:
            cell = row.get(column, "")
            try:
                yield float(cell.replace(",", ".") if decimal_comma else cell)
            except ValueError:
                raise ValueError(f"line {line} has '{cell}' for {column}, where a number should be") from None

    label, shapes = row.get("label") or row.get("labels", ""), []
    if row.keys() & {"right", "bottom"}:
        left, top, right, bottom = numbers("left", "top", "right", "bottom")
        shapes.append(Shape("box", label, ((left, top), (right, bottom))))
    elif row.keys() & {"left", "top"} or row.keys() >= {"x", "width"}:
        left, top, width, height = numbers(*(("x", "y") if "x" in row else ("left", "top")), "width", "height")
        return [Shape("box", label, ((left, top), (left + width, top + height)))]
    if row.keys() & {"x", "y"}:
        x, y = numbers("x", "y")
        shapes.append(Shape("points", label, ((x, y),)))
    tags = [label] if "label" in row else re.split("[,;|]", label)
    return shapes or [Shape("tag", tag) for tag in tags if tag.strip()]
