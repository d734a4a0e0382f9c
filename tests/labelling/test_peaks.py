import pytest
import torch

from hintseg.labelling.peaks import MAX_PEAKS, find_peaks, merge_peaks
from hintseg.labelling.sam import Candidates
from hintseg.masks import centres


def hills(*tops):
    grid = torch.from_numpy(centres(50))
    return torch.stack([top * (-(grid - torch.tensor(at)).square().sum(-1) / 0.002).exp() for at, top in tops]).amax(0)


def answer(*spans, margin=5.0):
    """Masks that each cover a span of columns. The first is top-scored, and unstable if `margin` is under 1."""
    logits = torch.full((3, 4, 100), -5.0)
    for level, (start, stop) in zip(logits, spans, strict=True):
        level[:, start:stop] = 5
        level[0, start:stop] = margin
    return Candidates(logits, torch.tensor([0.9, 0.5, 0.4]))


def test_peaks_come_strongest_first_and_weak_ones_are_dropped():
    class_map = hills(((0.21, 0.71), 6), ((0.81, 0.31), 8), ((0.51, 0.51), 3)) - 0.1
    assert find_peaks(class_map, 0.5) == [(0.81, 0.31), (0.21, 0.71)]
    assert len(find_peaks(class_map, 0.3)) == 3


def test_close_peaks_are_one():
    assert find_peaks(hills(((0.51, 0.51), 8), ((0.57, 0.51), 7)), 0.5) == [(0.51, 0.51)]


def test_a_negative_map_gives_its_highest_point_and_a_flat_one_nothing():
    assert find_peaks(hills(((0.21, 0.71), 6), ((0.81, 0.31), 8)) - 20, 0.5) == [(0.81, 0.31)]
    assert find_peaks(torch.ones(8, 8), 0.5) == []


def test_noise_gives_a_bounded_number_of_peaks():
    assert len(find_peaks(torch.rand(64, 64, generator=torch.Generator().manual_seed(0)), 0.5)) == MAX_PEAKS


@pytest.mark.parametrize("stable", range(3))
def test_of_three_peaks_on_one_object_the_most_stable_stays(stable):
    parts = [
        answer((start, start + 10), (start, start + 4), (0, 30), margin=5 if index == stable else 0.5)
        for index, start in enumerate((0, 10, 20))
    ]
    other = answer((60, 70), (60, 65), (50, 90), margin=0.5)
    assert merge_peaks([*parts, other], 0.5) == [stable, 3]


def test_overlapping_pairs_chain_into_one_group():
    chain = [answer(*[(start, start + 40)] * 3) for start in (0, 10, 20)]
    assert len(merge_peaks(chain, 0.5)) == 1
    assert merge_peaks(chain[::2], 0.5) == [0, 1]
    assert merge_peaks(chain, 1) == [0, 1, 2]


def test_empty_masks_merge_with_nothing():
    assert merge_peaks([answer(*[(0, 0)] * 3)] * 2, 0.5) == [0, 1]
    assert merge_peaks([], 0.5) == []
