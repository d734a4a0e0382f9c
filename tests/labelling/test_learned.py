import numpy as np
import pytest
import torch

import hintseg
from hintseg.labelling import choice, learned, zoom
from hintseg.labelling.prompts import Prompt
from hintseg.labelling.sam import Candidates, Sam
from hintseg.runs import Run


@pytest.mark.parametrize(("sure", "passes"), [(0, 9), (2, 18)])
def test_a_box_in_doubt_gets_one_more_pass_and_its_mask_stays_in_place(
    sure, passes, seen, small, tmp_path, monkeypatch
):
    real, encoded = Sam.encode, []
    monkeypatch.setattr(Sam, "encode", lambda sam, images: encoded.extend(images) or real(sam, images))
    monkeypatch.setattr(learned, "SURE_BOX", sure)
    hintseg.label(seen.hints(["box"], file="boxes.xml"), tmp_path, settings=small)
    assert len(encoded) == passes
    for name, boxes in seen.boxes.items():
        (mask,) = Run(tmp_path).labels(name).masks
        assert seen.iou(mask.to_array(), name, "disc") > 0.93
        assert np.abs(np.subtract(mask.box, boxes["disc"])).max() <= 2


def test_the_crop_around_a_thin_box_has_room_across_and_stays_in_the_image():
    assert zoom.around((0.5, 0, 0.501, 0.8)).box == pytest.approx((0.42, 0, 0.581, 0.96))


def test_a_class_with_few_hints_gets_sam_s_own_answer_at_full_size(seen, small, tmp_path, monkeypatch):
    monkeypatch.setattr(learned, "TRAINED_SIZE", small["labelling.sam_size"])
    hints = seen.hints(["point"], file="clicks.xml")
    hintseg.label(hints, tmp_path / "ours", settings=small)
    hintseg.label(hints, tmp_path / "top", settings=small | {"labelling.method": "top"})
    for name in seen.boxes:
        assert Run(tmp_path / "ours").labels(name).masks == Run(tmp_path / "top").labels(name).masks


def test_sam_s_own_answer_avoids_a_background_click_and_the_cells_that_are_taken():
    logits, taken = torch.full((2, 8, 8), -5.0), torch.zeros(8, 8, dtype=torch.bool)
    logits[0], logits[1, :4], taken[3] = 5, 5, True
    prompt = Prompt(inside=((0.5, 0.1),), outside=((0.5, 0.9),))
    chosen = choice.as_answered(prompt, Candidates(logits, torch.tensor([0.9, 0.7])), taken)
    assert (chosen.logits >= 0).sum(1).tolist() == [8, 8, 8, 0, 0, 0, 0, 0]
