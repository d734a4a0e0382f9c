import math

import pytest
import torch

from hintseg.labelling.fusion import Uncertainty, entropy


def fused(**counts):
    values = {"none": 0, "quarter": 0.25, "third": 1 / 3, "half": 0.5, "most": 0.75, "all": 1}
    return torch.tensor([values[name] for name, count in counts.items() for _ in range(count)])


def test_entropy_is_in_bits():
    # -(1/4) log2(1/4) - (3/4) log2(3/4) = 0.5 + 0.3113, and log2(3) - 2/3 = 0.9183
    values = entropy(fused(none=1, quarter=1, third=1, half=1, most=1, all=1))
    assert values.tolist() == pytest.approx([0, 0.8113, 0.9183, 1, 0.8113, 0], abs=1e-4)


def test_uncertainties_count_pixels_above_point_nine():
    # Uncertain: the thirds and halves, 5 of 100. Certain object: 5 + 15. The quarters are neither.
    found = Uncertainty.of(fused(none=65, quarter=10, third=2, half=3, most=5, all=15))
    assert (found.absolute, found.relative) == (5 / 100, 5 / 20)
    assert found.keeps(0.1, 0.5)


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({"none": 30, "half": 10, "all": 60}, (0.1, 1 / 6)),
        ({"none": 94, "half": 2, "all": 4}, (0.02, 0.5)),
        ({"none": 99, "quarter": 1}, (0, math.inf)),
    ],
)
def test_an_image_at_either_threshold_or_with_no_certain_object_is_rejected(counts, expected):
    found = Uncertainty.of(fused(**counts))
    assert (found.absolute, found.relative) == pytest.approx(expected)
    assert not found.keeps(0.1, 0.5)
