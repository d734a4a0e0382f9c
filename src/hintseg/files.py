"""Writing without loss: every write is atomic, and nothing of the user's is overwritten."""

import io
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from PIL import Image, PngImagePlugin

from hintseg.errors import HintsegError

SIGNATURE = "made by hintseg"
"""Stands in the first kilobyte of each output that a later command may replace."""
PARTIAL = ".hintseg-partial"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path that becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name[:100]}{PARTIAL}")
    try:
        yield partial
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def write(path: Path, content: bytes | str) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


def write_png(path: Path, image: Image.Image) -> None:
    """Write a signed PNG."""
    info = PngImagePlugin.PngInfo()
    info.add_text("Software", SIGNATURE)
    buffer = io.BytesIO()
    image.save(buffer, "PNG", pnginfo=info, compress_level=3)
    write(path, buffer.getvalue())


def claim(path: Path, *, folder: bool, replace: bool = True) -> None:
    """Refuse an output path that holds anything but our own signed files, or with `replace` off, anything at all."""
    if not path.exists():
        return
    if path.is_dir() != folder:
        wanted, found = ("folder", "file") if folder else ("file", "folder")
        raise HintsegError(f"{path} is a {found}, but this output is a {wanted}. Choose another --out.")
    for item in path.rglob("*") if folder else [path]:
        if item.is_symlink() or (item.is_file() and not _is_litter(item) and not (replace and is_signed(item))):
            raise HintsegError(f"{item} is in the way, and will not be overwritten. Choose a new or empty --out.")


def _is_litter(path: Path) -> bool:
    return path.name.endswith(PARTIAL) or path.name in (".DS_Store", "Thumbs.db")


def is_signed(path: Path) -> bool:
    with path.open("rb") as stream:
        return SIGNATURE.encode() in stream.read(1024)


def output_names(names: Iterable[str], suffix: str) -> dict[str, str]:
    """Each image's output path: its own with `suffix`. Images that differ only in suffix keep it: `x.jpg.png`."""
    short = {name: str(PurePosixPath(name).with_suffix(suffix)) for name in names}
    uses = Counter(output.casefold() for output in short.values())
    uses.update((name + suffix).casefold() for name in short)
    return {name: output if uses[output.casefold()] == 1 else name + suffix for name, output in short.items()}
