"""The measures of one predicted map against one true mask.

A map has at most 256 levels, so all but weighted F follow from how many pixels of each level lie outside and inside
the object. Such counts are (2, 256) arrays, background first.
"""

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from hintseg.masks import Mask

Floats = NDArray[np.float64]

_EPS = float(np.spacing(1))
_TRUE_VALUE = np.array([[0.0], [1.0]])
_BETA_SQUARED = 0.3
_HALF_LIFE = 5  # pixels over which the discount on a false positive near the object halves
_REACH = 14 * _HALF_LIFE  # farther away, the discount is under 2 ** -14 and is left out
_BLUR_SIGMA, _BLUR_RADIUS = 5, 3


def measure(prediction: NDArray[np.uint8], truth: Mask) -> dict[str, float]:
    """All measures, from arrays of one (height, width)."""
    quadrants = [_count(prediction[part], truth[part]) for part in _quadrants(truth) if truth[part].size]
    counts = np.sum(quadrants, axis=0)
    levels = _stretched_levels(counts)
    errors = (counts * np.abs(levels - _TRUE_VALUE)).sum(axis=1)
    (wrong, right), area = counts[:, 128:].sum(axis=1), counts[1].sum()
    return {
        "mae": errors.sum() / truth.size,
        "adaptive_f": _adaptive_f(counts, levels),
        "mean_e": _mean_e(counts, levels),
        "s_measure": _s_measure(quadrants, levels),
        "weighted_f": _weighted_f(prediction, truth, levels, errors[0]) if area else 0.0,
        "dice": 2 * right / (area + right + wrong) if area + wrong else 1.0,
        "iou": right / (area + wrong) if area + wrong else 1.0,
    }


def _quadrants(truth: Mask) -> list[tuple[slice, slice]]:
    """The four parts that meet just past the object's centroid."""
    profiles = (truth.sum(axis=axis, dtype=np.uint32) for axis in (1, 0))
    y, x = (round(int(profile @ np.arange(len(profile))) / max(int(profile.sum()), 1)) + 1 for profile in profiles)
    return [(rows, columns) for rows in (slice(y), slice(y, None)) for columns in (slice(x), slice(x, None))]


def _count(prediction: NDArray[np.uint8], truth: Mask) -> Floats:
    image = Image.fromarray(prediction)
    inside = np.array(image.histogram(Image.fromarray(truth.view(np.uint8))), np.float64)
    return np.stack([image.histogram() - inside, inside])


def _stretched_levels(counts: Floats) -> Floats:
    """Each level's value once the map is stretched to [0, 1]. A flat map stays as it is."""
    levels = np.arange(256) / 255
    least, most = levels[counts.any(axis=0)][[0, -1]]
    return ((levels - least) / (most - least)).clip(0, 1) if most > least else levels


def _mean(weights: Floats, values: Floats) -> float:
    return float((weights / weights.sum()) @ values)


def _adaptive_f(counts: Floats, levels: Floats) -> float:
    """F at a threshold of twice the map's mean (Achanta et al., 2009)."""
    wrong, right = counts[:, levels >= min(2 * _mean(counts.sum(axis=0), levels), 1)].sum(axis=1)
    return (1 + _BETA_SQUARED) * right / (_BETA_SQUARED * counts[1].sum() + right + wrong) if right else 0.0


def _mean_e(counts: Floats, levels: Floats) -> float:
    """Enhanced alignment (Fan et al., 2018), averaged over 256 thresholds."""
    size, area = counts.sum(), counts[1].sum()
    on = counts @ ((levels * 255).astype(int)[:, None] >= np.arange(256))
    table = np.stack([counts.sum(axis=1, keepdims=True) - on, on])  # predicted value, true value, threshold
    if area in (0, size):
        agreement = table[0, 0] + table[1, 1]
    else:
        predicted, true = _TRUE_VALUE[:, None] - on.sum(axis=0) / size, _TRUE_VALUE - area / size
        alignment = 2 * predicted * true / (predicted**2 + true**2 + _EPS)
        agreement = (table * (1 + alignment) ** 2 / 4).sum(axis=(0, 1))
    return float(agreement.mean() / max(size - 1, 1))


def _s_measure(quadrants: list[Floats], levels: Floats) -> float:
    """Structure measure (Fan et al., 2017): half object similarity, half region similarity."""
    counts = np.sum(quadrants, axis=0)
    sides = [(side, values) for side, values in zip(counts, (1 - levels, levels), strict=True) if side.any()]
    if len(sides) == 1:
        return _mean(*sides[0])
    objects = sum(side.sum() * _object_similarity(side, values) for side, values in sides)
    regions = sum(part.sum() * _region_similarity(part, levels) for part in quadrants)
    return max(0.0, (objects + regions) / (2 * counts.sum()))


def _object_similarity(side: Floats, values: Floats) -> float:
    mean = _mean(side, values)
    deviation = np.sqrt(side @ (values - mean) ** 2 / max(side.sum() - 1, 1))
    return float(2 * mean / (1 + mean**2 + deviation))


def _region_similarity(counts: Floats, levels: Floats) -> float:
    size = counts.sum()
    predicted, true = _mean(counts.sum(axis=0), levels), counts[1].sum() / size
    weights, x, y = counts / max(size - 1, 1), levels - predicted, _TRUE_VALUE - true
    above = 4 * predicted * true * (weights * x * y).sum()
    below = (predicted**2 + true**2) * (weights * (x**2 + y**2)).sum()
    return above / (below + _EPS) if above else float(below == 0)


def _weighted_f(prediction: NDArray[np.uint8], truth: Mask, levels: Floats, false_mass: float) -> float:
    """Weighted F (Margolin et al., 2014). `false_mass` is the sum of the map outside the object.

    Distances to the object are the cost, so they are found only where they count: in the object's surroundings, and
    as far out as the map is above its least.
    """
    body, reach = _bounds(truth, _BLUR_RADIUS), _bounds(truth, _REACH)
    needed = np.zeros_like(truth)
    needed[reach] = prediction[reach] > np.count_nonzero(levels == 0) - 1
    needed[body] = True
    window = _bounds(needed, 0)
    truth, values = truth[window], levels.astype(np.float32).take(prediction[window])
    rows, columns = ndimage.distance_transform_edt(~truth, return_distances=False, return_indices=True)

    height, width = truth.shape
    down, across = rows - np.arange(height, dtype=np.int32)[:, None], columns - np.arange(width, dtype=np.int32)
    distance = np.sqrt(np.square(down, dtype=np.float32) + np.square(across, dtype=np.float32))
    discount = (np.exp2(distance / -_HALF_LIFE) * values * ~truth).sum(dtype=np.float64)
    false_positives = 2 * false_mass - discount

    body = _bounds(truth, _BLUR_RADIUS)
    missed = 1 - values.take(rows[body].astype(np.intp) * width + columns[body])
    blurred = ndimage.gaussian_filter(missed, _BLUR_SIGMA, radius=_BLUR_RADIUS, mode="constant")
    area = np.count_nonzero(truth)
    true_positives = area - np.minimum(missed, blurred)[truth[body]].sum(dtype=np.float64)
    return float(2 * true_positives / (area + true_positives + false_positives))


def _bounds(mask: Mask, margin: int) -> tuple[slice, ...]:
    spans = (np.flatnonzero(mask.any(axis=axis)) for axis in (1, 0))
    return tuple(slice(max(span[0] - margin, 0), span[-1] + margin + 1) for span in spans)
