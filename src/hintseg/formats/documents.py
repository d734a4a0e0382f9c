"""Parsing annotation files within stated limits. A file cannot run code, or expand entities."""

import csv
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from hintseg.errors import HintsegError
from hintseg.hints import Point

MAX_BYTES = 1 << 30
MAX_DEPTH = 100


@contextmanager
def understanding(path: Path, what: str) -> Iterator[None]:
    """Turn whatever a malformed file raises into a message that names it."""
    try:
        yield
    except OSError as error:
        raise HintsegError(f"{error.filename or path} cannot be read: {error.strerror}. Check the file.") from None
    except UnicodeError:
        raise HintsegError(f"{path} is not UTF-8 text. Save it again with the encoding UTF-8.") from None
    except RecursionError:
        raise HintsegError(f"{path} is nested too deeply to be {what}. Export it again.") from None
    except DefusedXmlException:
        raise HintsegError(f"{path} declares XML entities, which are not read. Remove its DOCTYPE.") from None
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, ParseError, csv.Error) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else " ".join(str(error).split())[:300]
        raise HintsegError(f"{path} is not valid {what}: {cause}. Fix that, or export it again.") from None


def content(path: Path) -> bytes:
    if path.stat().st_size > MAX_BYTES:
        raise HintsegError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB. Split it into several files.")
    return path.read_bytes()


def text(path: Path) -> str:
    return content(path).decode("utf-8-sig")


def load_json(path: Path) -> Any:
    with understanding(path, "JSON"):
        return json.loads(content(path))


def load_xml(path: Path) -> Element:
    with understanding(path, "XML"):
        root: Element = ElementTree.fromstring(content(path))
        level = [root]
        for _ in range(MAX_DEPTH):
            level = [child for element in level for child in element]
        if level:
            raise RecursionError
    return root


def stated_size(width: Any, height: Any) -> tuple[int, int] | None:
    """The size that a file gives for an image. Tools write nothing, 0 or -1 where they do not know it."""
    size = round(float(width or 0)), round(float(height or 0))
    return size if min(size) > 0 else None


def pairs(numbers: Sequence[Any]) -> tuple[Point, ...]:
    """Points from x, y, x, y, ..."""
    if len(numbers) % 2:
        raise ValueError("a polygon has an odd number of coordinates")
    return tuple(zip(map(float, numbers[::2]), map(float, numbers[1::2]), strict=True))
