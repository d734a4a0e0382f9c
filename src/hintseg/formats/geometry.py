"""From drawn shapes to pixels."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from hintseg.hints import MAX_SCRIBBLE_POINTS, Point
from hintseg.masks import Box, Mask, Rle

PROBE = 0.48
"""Where in a pixel a polygon is tested: just short of the centre, so that an edge through centres is never a tie."""
OUTLINE_GAP = 0.05
"""A line whose ends are this near, as a share of its length, is an outline."""
MAX_STEPS = 50_000_000


def extent(points: Iterable[Point]) -> Box:
    xs, ys = zip(*points, strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def corners(box: Box) -> tuple[Point, ...]:
    left, top, right, bottom = box
    return (left, top), (right, top), (right, bottom), (left, bottom)


def holds(box: Box, points: Iterable[Point]) -> bool:
    return all(box[0] <= x <= box[2] and box[1] <= y <= box[3] for x, y in points)


def turned(points: Iterable[Point], degrees: float, pivot: Point) -> tuple[Point, ...]:
    """The points turned clockwise on the screen."""
    cos, sin, (px, py) = math.cos(math.radians(degrees)), math.sin(math.radians(degrees)), pivot
    return tuple((px + (x - px) * cos - (y - py) * sin, py + (x - px) * sin + (y - py) * cos) for x, y in points)


def ellipse(centre: Point, rx: float, ry: float) -> tuple[Point, ...]:
    """Points around an upright ellipse."""
    return tuple((centre[0] + rx * math.cos(a), centre[1] + ry * math.sin(a)) for a in np.arange(64) * math.pi / 32)


def is_outline(line: Sequence[Point]) -> bool:
    """Whether the line comes back to its start around some area, and not along itself."""
    length = sum(math.dist(a, b) for a, b in pairwise(line))
    if len(line) < 4 or math.dist(line[0], line[-1]) > OUTLINE_GAP * length:
        return False
    area = abs(sum(ax * by - ay * bx for (ax, ay), (bx, by) in pairwise([*line, line[0]]))) / 2
    return area > length**2 / 500


def _steps(counts: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For segments of `counts` steps each: every step's segment, and its place in that segment."""
    if counts.sum() > MAX_STEPS:
        raise ValueError(f"it is over {MAX_STEPS:,} pixels long")
    segment = np.repeat(np.arange(len(counts)), counts)
    return segment, np.arange(len(segment)) - (np.cumsum(counts) - counts)[segment]


def scribble(columns: NDArray[np.integer], rows: NDArray[np.integer]) -> tuple[Point, ...]:
    """The centres of these pixels, thinned evenly."""
    kept = np.linspace(0, len(rows) - 1, min(len(rows), MAX_SCRIBBLE_POINTS)).round().astype(int)
    return tuple(zip((columns[kept] + 0.5).tolist(), (rows[kept] + 0.5).tolist(), strict=True))


def stroke(line: Sequence[Point], width: int, height: int) -> tuple[Point, ...]:
    """The scribble that a line draws: every pixel, or on a large image about 1,000 marks to its longer side."""
    spacing = max(max(width, height) // 1000, 1)
    starts = np.array(line, float)
    moves = np.diff(starts, axis=0, append=starts[-1:])
    counts = np.ceil(np.abs(moves).max(axis=1) / spacing).astype(np.int64).clip(min=1)
    segment, step = _steps(counts)
    along = starts[segment] + moves[segment] * (step / counts[segment])[:, None]
    columns, rows = np.minimum(along.astype(np.int64), (width - 1, height - 1)).T
    first = np.sort(np.unique(rows * width + columns, return_index=True)[1])
    return scribble(columns[first], rows[first])


def fill(polygon: Sequence[Point], width: int, height: int) -> Rle:
    """The pixels whose centres are inside, by the even-odd rule: a hole joined to its outline stays a hole."""
    ends = np.array(polygon, float) - PROBE
    edges = np.stack([ends, np.roll(ends, -1, axis=0)])
    (x0, y0), (x1, y1) = np.where((edges[0, :, 0] > edges[1, :, 0])[:, None], edges[::-1], edges).transpose(0, 2, 1)
    first, last = np.ceil([x0, x1]).clip(0, width).astype(np.int64)
    edge, step = _steps(last - first)
    columns = first[edge] + step
    crossings = y0[edge] + (columns - x0[edge]) * (y1 - y0)[edge] / (x1 - x0)[edge]
    flips, times = np.unique(columns * height + np.ceil(crossings).clip(0, height).astype(np.int64), return_counts=True)
    flips = flips[(times % 2 == 1) & (flips < width * height)]
    return Rle.from_runs(np.diff(flips, prepend=0, append=width * height).tolist(), height, width)


def paste(crop: Mask, left: int, top: int, width: int, height: int) -> Rle:
    """The part of a crop that falls in the image."""
    inside = crop[max(-top, 0) : max(height - top, 0), max(-left, 0) : max(width - left, 0)]
    return Rle.from_crop(inside, min(max(left, 0), width), min(max(top, 0), height), height, width)


def cut(mask: Rle) -> tuple[Mask, int, int]:
    """The mask's tight crop, with its left and top. An empty mask gives one empty pixel."""
    left, top, right, bottom = map(int, mask.box)
    columns, runs = max(right - left, 1), mask.runs()
    edges = runs.cumsum().clip(left * mask.height, (left + columns) * mask.height)
    strip = np.repeat(np.arange(len(runs)) % 2 == 1, np.diff(edges, prepend=left * mask.height))
    return strip.reshape(columns, mask.height).T[top : max(bottom, 1)], left, top
