"""From masks to polygons, for the formats that hold nothing else."""

from collections.abc import Sequence
from itertools import accumulate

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
            rough = _corners(measure.approximate_polygon(contour, tolerance))
            rings.append((rough if len(rough) > 2 else _corners(contour))[:, ::-1] + origin)
        polygons.append(joined(rings).round(2))
    return polygons


def _corners(contour: NDArray[np.float64]) -> Ring:
    """The points at which a closed contour turns."""
    ring = contour[:-1]
    (ax, ay), (bx, by) = (ring - np.roll(ring, 1, axis=0)).T, (np.roll(ring, -1, axis=0) - ring).T
    return ring[np.abs(ax * by - ay * bx) > 1e-6]


def joined(rings: Sequence[Ring]) -> Ring:
    """One polygon through all the rings. It crosses between them and back by the shortest lines that connect them."""
    from scipy.cluster.hierarchy import DisjointSet
    from scipy.spatial import Delaunay

    if len(rings) == 1:
        return rings[0]
    points, lengths = np.concatenate(rings), np.array([len(ring) for ring in rings])
    owner, ends = np.repeat(np.arange(len(rings)), lengths), lengths.cumsum()
    triangles = Delaunay(points, qhull_options="QJ").simplices  # its edges include the shortest lines
    lines = np.concatenate([triangles[:, :2], triangles[:, 1:], triangles[:, ::2]])
    lines = lines[owner[lines[:, 0]] != owner[lines[:, 1]]]
    lines = lines[np.linalg.norm(points[lines[:, 0]] - points[lines[:, 1]], axis=1).argsort(kind="stable")]
    following = np.arange(1, len(points) + 1)
    following[ends - 1] = ends - lengths
    stops, after, linked = list(range(len(points))), following.tolist(), DisjointSet(range(len(rings)))
    for (a, b), pair in zip(lines.tolist(), owner[lines].tolist(), strict=True):
        if linked.merge(*pair):  # from a, cross to a new stop at b and go on from there; and likewise from b
            stops += [b, a]
            after += [after[b], after[a]]
            after[a], after[b] = len(stops) - 2, len(stops) - 1
    tour = accumulate(stops[1:], lambda stop, _: after[stop], initial=0)
    return points[[stops[stop] for stop in tour]]
