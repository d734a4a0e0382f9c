"""Scribble PNGs, as in S-COD: 0 is unlabelled, 1 is an object, and 2 is background."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from hintseg.formats import geometry
from hintseg.formats.sheets import Shape
from hintseg.hints import BACKGROUND

NAME = "scribble PNGs"


def shapes(found: NDArray[np.integer]) -> Iterator[Shape]:
    """Each connected stroke."""
    from scipy import ndimage

    if found.max() > 2:
        raise ValueError(f"it has the value {found.max()}, but scribbles are 1 for an object and 2 for background")
    for value, label in ((1, ""), (2, BACKGROUND)):
        numbers, _ = ndimage.label(found == value, np.ones((3, 3)))
        for number, (rows, columns) in enumerate(ndimage.find_objects(numbers), 1):
            down, across = np.nonzero(numbers[rows, columns] == number)
            yield Shape("pixels", label, geometry.scribble(across + columns.start, down + rows.start))
