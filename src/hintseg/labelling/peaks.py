"""From a tag to clicks: the peaks of its class map, and one peak for each object."""

import math
from collections.abc import Sequence

import torch
from scipy.sparse.csgraph import connected_components
from torch import Tensor
from torch.nn import functional as F

from hintseg.hints import Point
from hintseg.labelling.sam import Candidates

MAX_PEAKS = 10
MIN_DISTANCE = 0.08
"""Between two peaks, as a fraction of the side."""


def find_peaks(class_map: Tensor, threshold: float) -> list[Point]:
    """The local maxima of a (height, width) map that reach `threshold` of its highest value, strongest first.

    Positions are (x, y) fractions. A map with no positive value gives only its highest point, and a flat one none.
    """
    values = class_map.detach().to("cpu", torch.float32)
    height, width = values.shape
    highest = values.max()
    if not highest > values.min():
        return []
    local = values == F.max_pool2d(values[None], 3, stride=1, padding=1)[0]
    rows, columns = (local & (values >= min(threshold * highest, highest))).nonzero(as_tuple=True)
    order = values[rows, columns].argsort(descending=True, stable=True)
    peaks: list[Point] = []
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        point = (column + 0.5) / width, (row + 0.5) / height
        if all(math.dist(point, peak) >= MIN_DISTANCE for peak in peaks):
            peaks.append(point)
            if len(peaks) == MAX_PEAKS:
                break
    return peaks


def merge_peaks(candidates: Sequence[Candidates], iou: float) -> list[int]:
    """The indices of the peaks to keep, in order, given SAM's masks for each.

    Two peaks are on one object if any mask of one overlaps any mask of the other by more than `iou`, and such pairs
    chain into groups. Of each group, the peak whose top-scored mask is the most stable stays.
    """
    if not candidates:
        return []
    masks = torch.stack([item.logits >= 0 for item in candidates]).flatten(2).float()
    with torch.autocast("cpu", enabled=False):
        shared = torch.einsum("akp,blp->abkl", masks, masks)
    areas = masks.sum(2)
    overlaps = shared / (areas[:, None, :, None] + areas[None, :, None, :] - shared).clamp(min=1)
    count, groups = connected_components((overlaps.amax((2, 3)) > iou).numpy(), directed=False)
    stability = torch.stack([item.stability[item.top] for item in candidates])
    return sorted(int(stability.where(torch.from_numpy(groups == group), -1).argmax()) for group in range(count))
