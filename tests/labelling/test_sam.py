"""SAM as hintseg runs it, against transformers' own way."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from transformers import SamConfig, SamModel

from hintseg.labelling import choice
from hintseg.labelling.hiera import Hiera
from hintseg.labelling.prompts import Prompt
from hintseg.labelling.sam import Sam


@pytest.fixture(scope="module")
def sam():
    return Sam("facebook/sam2.1-hiera-tiny", 256, torch.device("cpu"))


@pytest.mark.parametrize("size", [96, 256])
def test_the_encoder_gives_what_transformers_gives(sam, size):
    pixels = torch.randn(2, 3, size, size, generator=torch.Generator().manual_seed(0))
    sam.model.backbone_feature_sizes = [(size // stride,) * 2 for stride in (4, 8, 16)]
    for ours, theirs in zip(Hiera(sam.model, size, size)(pixels), sam.model.get_image_embeddings(pixels), strict=True):
        torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("generation", [1, 2])
def test_a_full_frame_decodes_as_in_transformers(generation, tmp_path):
    torch.manual_seed(0)
    if generation == 1:
        SamModel(SamConfig(vision_config={"num_hidden_layers": 1, "initializer_range": 0.02})).save_pretrained(tmp_path)
    sam = Sam(str(tmp_path) if generation == 1 else "facebook/sam2.1-hiera-tiny", 1024, torch.device("cpu"))
    maps = [torch.randn(1, *shape) for shape in [(32, 256, 256), (64, 128, 128), (256, 64, 64)]][
        -3 if generation == 2 else -1 :
    ]
    prompt = Prompt(((0.25, 0.5),), ((0.75, 0.125),), (0.125, 0.25, 0.5, 0.75), torch.randn(256, 256))
    theirs = sam.model(
        image_embeddings=maps[0] if generation == 1 else maps,
        input_points=torch.tensor([[[[255.5, 511.5], [767.5, 127.5]]]]),
        input_labels=torch.tensor([[[1, 0]]]),
        input_boxes=torch.tensor([[[127.5, 255.5, 511.5, 767.5]]]),
        input_masks=prompt.sketch[None, None],
    ).pred_masks[0, 0]
    ours = sam.decode([torch.tensor([1024, 1024]), *maps], prompt).logits
    assert (ours - theirs).norm() < 1e-3 * theirs.norm()


def test_a_rough_map_settles_whether_a_click_means_the_part_or_the_whole():
    sam, image = Sam("facebook/sam2.1-hiera-tiny", 256, torch.device("cpu")), Image.new("RGB", (256, 256), "dimgrey")
    shapes = {"orange": (20, 40, 180, 200), "navy": (50, 80, 110, 140)}
    for colour, box in shapes.items():
        ImageDraw.Draw(image).ellipse(box, colour)
    (embedding,) = sam.encode([image])

    def ask(prompt, single):
        return sam.decode(embedding, prompt, single=single)

    for box in shapes.values():
        meant = Image.new("1", (64, 64))
        ImageDraw.Draw(meant).ellipse([edge / 4 for edge in box], 1)
        meant = torch.from_numpy(np.array(meant))
        rough, click = 4 * meant.roll(3, 1).float() - 2, Prompt(((0.31, 0.43),))
        found = choice.from_marks(click, ask(click, False), rough, ask, alone=False).logits > 0
        assert (found & meant).sum() / (found | meant).sum() > 0.85
