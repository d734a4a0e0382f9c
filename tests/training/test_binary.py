"""WS-SAM's loss, on cases worked by hand."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch

from hintseg.hints import HintedObject, Marks, Sample
from hintseg.labels import ImageLabels, Label
from hintseg.masks import Rle
from hintseg.training.augmentation import Warp
from hintseg.training.binary import BinaryTargets, binary_targets, three_terms
from hintseg.training.examples import Example

FUSED = np.array([[1, 0.5], [0.25, 0]], np.float32)


def example(status="ok", warp=None):
    item = HintedObject("a", "thing", Marks(((0.5, 0.5),)))
    sample = Sample("x.png", Path("x.png"), 2, 2, (item,), background=Marks(((1.5, 1.5),)))
    labels = ImageLabels("x.png", (Label("a", "thing", "point", Rle.from_array(FUSED >= 0.5), 0.5, status),))
    return Example(torch.zeros(3, 2, 2), warp or Warp.identity(), sample, labels, FUSED, 0)


def test_the_target_is_the_fused_map_weighted_by_one_less_its_entropy():
    targets = binary_targets(example(), 2, pixel_weighting=True, by_confidence=False)
    assert targets.mask.tolist() == FUSED.tolist()
    assert targets.weight.flatten().tolist() == pytest.approx([1, 0, 1 - 0.811278, 1], abs=1e-5)
    assert targets.marks.tolist() == [[1, 0], [0, -1]]
    assert binary_targets(example(), 2, pixel_weighting=False, by_confidence=False).weight.min() == 1


def test_marks_and_masks_follow_a_flip():
    targets = binary_targets(example(warp=Warp(np.diag([-1.0, 1]), np.array([1.0, 0]))), 2, True, False)
    assert targets.mask.tolist() == FUSED[:, ::-1].tolist()
    assert targets.marks.tolist() == [[0, 1], [-1, 0]]


def test_a_rejected_image_trains_through_its_marks_alone():
    targets = binary_targets(example("rejected"), 2, True, False)
    terms = three_terms(torch.zeros(1, 2, 2), BinaryTargets(*(value[None] for value in vars(targets).values())))
    assert {name: float(term) for name, term in terms.items()} == pytest.approx(
        {"marks": math.log(2), "cross_entropy": 0, "iou": 0}
    )


def test_the_three_terms():
    logits = torch.tensor([[[0.75, 0.5], [0.5, 0.25]]]).logit()
    mask, weight, marks = torch.tensor([[[1.0, 1], [0, 0]], [[1, 0], [0.5, 1]], [[1, 0], [0, 0]]])[:, None]
    terms = three_terms(logits, BinaryTargets(mask, weight, marks))
    assert float(terms["marks"]) == pytest.approx(math.log(4 / 3))
    assert float(terms["cross_entropy"]) == pytest.approx((2 * math.log(4 / 3) + math.log(2) / 2) / 4)
    assert float(terms["iou"]) == pytest.approx(1 - (0.75 + 1) / (1 + 0.25 + 0.25 + 1))
