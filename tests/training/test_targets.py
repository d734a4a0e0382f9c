"""Instance targets, and their prompts' latents against SAM's own encoder."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from transformers import SamConfig, SamModel

from hintseg import HintsegError
from hintseg.hints import HintedObject, Marks, Sample
from hintseg.labelling.sam import Sam
from hintseg.labels import ImageLabels, Label
from hintseg.masks import Rle
from hintseg.training.augmentation import Warp
from hintseg.training.examples import Example
from hintseg.training.latent import PromptLatent
from hintseg.training.targets import instance_targets

CLASSES = ["cat", "dog", "owl"]
WHOLE = Warp.identity()
FLIP = Warp(np.diag([-1.0, 1]), np.array([1.0, 0]))
FLIPPED_RIGHT_HALF = Warp(np.diag([-0.5, 1]), np.array([1.0, 0]))


def block(left, top, right, bottom):
    return Rle.from_crop(np.ones((bottom - top, right - left), bool), left, top, 100, 200)


def click(x, y):
    return HintedObject("1", "cat", Marks(((x, y),)))


def cat(mask, **changes):
    return replace(Label("1", "cat", "point", mask, 0.8), **changes)


def targets(objects, labels, warp=WHOLE, candidates="best", **known):
    sample = Sample("a.png", Path("a.png"), 200, 100, tuple(objects), **known)
    example = Example(torch.zeros(3, 80, 80), warp, sample, ImageLabels("a.png", tuple(labels)), None, 0)
    return instance_targets(example, CLASSES, 20, candidates)


@pytest.mark.parametrize(("choice", "cells"), [("best", [16, 4, 36]), ("label", [16]), (0, [4]), (2, [36])])
def test_the_setting_chooses_the_candidates(choice, cells):
    levels = tuple(block(0, 0, 20 * size, 10 * size) for size in (1, 2, 3))
    labels = [cat(levels[1], candidates=levels), Label("2", "dog", "mask", block(100, 50, 115, 55), 1)]
    made = targets([click(5, 5)], labels, candidates=choice)
    assert made.masks.sum((2, 3)).tolist() == [cells, [1.5] * len(cells)]
    assert made.classes.tolist() == [0, 1]
    assert made.confidence.tolist() == pytest.approx([0.8, 1])


def test_masks_follow_the_view():
    expected = torch.zeros(1, 1, 20, 20)
    expected[..., 2:8, 10:] = 1
    assert torch.equal(targets([click(110, 20)], [cat(block(80, 10, 150, 40))], FLIPPED_RIGHT_HALF).masks, expected)


def test_an_object_cropped_out_vanishes_and_a_tag_stays():
    made = targets([click(5, 5)], [cat(block(0, 0, 20, 20))], FLIPPED_RIGHT_HALF, tags=("owl",))
    assert made.masks.shape == (0, 1, 20, 20)
    assert made.present.tolist() == [0, 0, 1]


def test_a_click_out_of_view_leaves_its_mask_but_no_prompt_and_no_empty_candidate():
    whole = block(40, 0, 150, 50)
    made = targets([click(50, 5)], [cat(whole, candidates=(block(40, 0, 60, 9), whole, whole))], FLIPPED_RIGHT_HALF)
    assert made.prompted.tolist() == [False]
    assert (made.masks.sum((2, 3)) == 100).all()


@pytest.mark.parametrize(
    ("hint", "peak", "prompt"),
    [
        (HintedObject("1", "cat", Marks(scribbles=(((20, 10), (90, 50), (40, 20)),))), None, [0.8, 0.2, 0.8, 0.2]),
        (HintedObject("1", "cat", Marks(((30, 30),)), box=(0, 0, 60, 70)), None, [0.7, 0, 1, 0.7]),
        (HintedObject("1", "cat", Marks(((30, 30),)), mask=block(20, 10, 100, 50)), None, [0.5, 0.1, 0.9, 0.5]),
        (None, (60, 40), [0.7, 0.4, 0.7, 0.4]),
    ],
    ids=["scribble", "box", "mask", "peak"],
)
def test_each_kind_of_hint_has_a_prompt(hint, peak, prompt):
    made = targets([hint] if hint else [], [cat(block(20, 10, 100, 50), peak=peak)], FLIP)
    assert made.prompts[0].tolist() == pytest.approx(prompt)
    assert made.boxed.tolist() == [prompt[0] != prompt[2]]


def test_rejected_labels_and_ignore_regions_are_not_valid():
    labels = [cat(block(0, 0, 20, 100)), Label("2", "dog", "point", block(0, 0, 100, 100), 0, "rejected")]
    made = targets([click(5, 5)], labels, ignore=block(180, 0, 200, 100))
    assert made.classes.tolist() == [0]
    assert made.valid.mean(0).tolist() == [1] * 2 + [0] * 8 + [1] * 8 + [0] * 2


@pytest.fixture(scope="module", params=["first", "second"])
def sam_name(request, tmp_path_factory):
    if request.param == "second":
        return "facebook/sam2.1-hiera-tiny"
    vision = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "mlp_dim": 8, "image_size": 64}
    model = SamModel(SamConfig(vision_config=vision, prompt_encoder_config={"image_size": 64}))
    for value in model.prompt_encoder.parameters():
        torch.nn.init.normal_(value)
    folder = tmp_path_factory.mktemp("sam")
    model.save_pretrained(folder)
    return str(folder)


def test_the_latent_is_sams_own_after_a_flip_and_a_crop(sam_name):
    objects = [click(120, 30), HintedObject("2", "dog", box=(60, 20, 180, 90)), replace(click(50, 5), id="3")]
    labels = [cat(block(90, 0, 190, 100), id=item.id, category=item.category) for item in objects]
    with torch.autocast("cpu", torch.bfloat16):
        latents = PromptLatent(sam_name)(targets(objects, labels, FLIPPED_RIGHT_HALF))

    sam = Sam(sam_name, 256, torch.device("cpu"))
    encode = sam.model.prompt_encoder
    point = encode(torch.tensor([[[[0.8, 0.3]]]]) * sam.size - 0.5, torch.tensor([[[1]]]), None, None)[0]
    box = encode(None, None, torch.tensor([[[0.2, 0.2, 1, 0.9]]]) * sam.size - 0.5, None)[0]
    torch.testing.assert_close(latents.tokens[0, 0], point[0, 0, 0], atol=1e-4, rtol=0)
    torch.testing.assert_close(latents.tokens[1, 1:], box[0, 0, :2], atol=1e-4, rtol=0)
    assert latents.weights.tolist() == [[1, 0, 0], [0, 0.5, 0.5], [0, 0, 0]]


def test_weights_without_a_prompt_encoder_are_refused(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    save_file({"weight": torch.zeros(1)}, tmp_path / "model.safetensors")
    with pytest.raises(HintsegError, match="no SAM prompt encoder"):
        PromptLatent(str(tmp_path))
