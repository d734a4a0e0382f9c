"""Which prediction belongs to which truth."""

import posixpath
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from hintseg.errors import HintsegError

_LISTED = 10


def pair(predicted: Sequence[str], true: Sequence[str], predictions: Path, truth: Path) -> list[int]:
    """For each true name, the index of its prediction. Every name on either side must have one partner."""
    for names, source in ((predicted, predictions), (true, truth)):
        if not names:
            raise HintsegError(f"{source} holds no images. Check the path.")
    spellings = list(zip(_spellings(predicted), _spellings(true), strict=True))
    for ours, theirs in spellings:
        index = {key: position for position, key in enumerate(ours)}
        if len(index) == len(ours) == len(theirs) and index.keys() == set(theirs):
            return [index[key] for key in theirs]
    ours, theirs = max(spellings, key=lambda keys: len(set(keys[0]) & set(keys[1])))
    faults = [*_faults(predicted, ours, set(theirs), predictions), *_faults(true, theirs, set(ours), truth)]
    raise HintsegError(
        f"Predictions and truth name different images. {' '.join(faults)} "
        "Predict exactly the images that have truth, under the same names."
    )


def _spellings(names: Sequence[str]) -> list[list[str]]:
    """The names in full, then without suffixes, then also without the folder that all of them share."""
    full = [unicodedata.normalize("NFC", name).replace("\\", "/") for name in names]
    stems = [posixpath.splitext(name)[0] for name in full]
    shared = posixpath.commonprefix(stems).rfind("/") + 1
    return [full, stems, [stem[shared:] for stem in stems]]


def _faults(names: Sequence[str], keys: list[str], others: set[str], source: Path) -> Iterator[str]:
    uses = Counter(keys)
    alone = [name for name, key in zip(names, keys, strict=True) if key not in others]
    repeated = [name for name, key in zip(names, keys, strict=True) if uses[key] > 1]
    for fault, found in (("Only", alone), ("More than once", repeated)):
        if found:
            more = f" and {len(found) - _LISTED} more" if len(found) > _LISTED else ""
            yield f"{fault} in {source}: {', '.join(found[:_LISTED])}{more}."
