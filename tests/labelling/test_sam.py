"""SAM 2.1 as hintseg runs it, with real weights."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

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


def test_a_sketch_settles_whether_a_click_means_the_part_or_the_whole():
    sam, image = Sam("facebook/sam2.1-hiera-tiny", 256, torch.device("cpu")), Image.new("RGB", (256, 256), "dimgrey")
    shapes = {"orange": (20, 40, 180, 200), "navy": (50, 80, 110, 140)}
    for colour, box in shapes.items():
        ImageDraw.Draw(image).ellipse(box, colour)
    (embedding,) = sam.encode([image])
    for box in shapes.values():
        meant = Image.new("1", (64, 64))
        ImageDraw.Draw(meant).ellipse([edge / 4 for edge in box], 1)
        meant = torch.from_numpy(np.array(meant))
        sketch = 10 * meant.roll(2, 1).float() - 5
        found = sam.decode(embedding, Prompt(((0.31, 0.43),), sketch=sketch), single=True).logits[0] > 0
        assert (found & meant).sum() / (found | meant).sum() > 0.8
