"""From masks to polygons, for the formats that hold nothing else."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hintseg.formats import geometry
from hintseg.masks import Rle

Ring = NDArray[np.float64]
"""(corners, 2), as (x, y). The last corner joins the first."""


def pieces(mask: Rle, tolerance: float = 0) -> list[Ring]:
    """A polygon for each connected piece, with its holes joined in. `tolerance`, in pixels, gives fewer corners.

    Outlines run through the edge pixels, just outside `geometry.PROBE`. So the mask comes back exactly from
    `geometry.fill`, and also from the tools that round corners to whole pixels and paint the outline too.
    """
    from scipy import ndimage
    from skimage import measure

    crop, left, top = geometry.cut(mask)
    numbers, _ = ndimage.label(crop, np.ones((3, 3)))
    polygons = []
    for number, (rows, columns) in enumerate(ndimage.find_objects(numbers), 1):
        origin = np.array([left + columns.start, top + rows.start]) - 1 + geometry.PROBE
        rings = []
        for contour in measure.find_contours(np.pad(numbers[rows, columns] == number, 1), 0.99, "high"):
            rough = measure.approximate_polygon(contour, tolerance)
            rings.append(_corners((rough if len(rough) > 3 else contour)[:-1, ::-1] + origin))
        polygons.append(joined(rings).round(2))
    return polygons


def _corners(ring: Ring) -> Ring:
    (ax, ay), (bx, by) = (ring - np.roll(ring, 1, axis=0)).T, (np.roll(ring, -1, axis=0) - ring).T
    return ring[np.abs(ax * by - ay * bx) > 1e-6]


def joined(rings: Sequence[Ring]) -> Ring:
    """One polygon that goes round the longest ring, and from there to each other and back by the shortest line."""
    from scipy.spatial import KDTree

    main, *others = sorted(rings, key=len, reverse=True)
    if not others:
        return main
    tree = KDTree(main)
    detours: dict[int, list[Ring]] = defaultdict(list)
    for ring in others:
        distances, nearest = tree.query(ring)
        start = int(distances.argmin())
        detours[int(nearest[start])] += [ring[start:], ring[: start + 1], main[nearest[start]][None]]
    stops = sorted(detours)
    *legs, last = np.split(main, [stop + 1 for stop in stops])
    return np.concatenate(
        [*(part for leg, stop in zip(legs, stops, strict=True) for part in (leg, *detours[stop])), last]
    )
