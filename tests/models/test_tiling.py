"""Tiles, around networks that simply report the bright pixels."""

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image, ImageDraw
from scipy import ndimage
from torch import nn

import hintseg
from hintseg.models.spec import Instances, Spec
from hintseg.models.tiling import Tiled
from hintseg.prediction import Model
from hintseg.recipes import ModelSettings


class Bright(nn.Module):
    def forward(self, images):
        return 20 * images.mean(1) - 10


class BrightPieces(nn.Module):
    def forward(self, images):
        numbers = torch.from_numpy(np.stack([ndimage.label(image.mean(0) > 0.5)[0] for image in images]))
        masks = numbers[:, None] == torch.arange(1, 13)[:, None, None]
        return Instances(8.0 * masks - 4, masks.any(3).any(2) * 0.9, torch.zeros(len(images), 12, dtype=torch.long))


def dots(size, centres, radius, colours=("black", "white")):
    image = Image.new("RGB", size, colours[0])
    for centre in centres:
        ImageDraw.Draw(image).circle(centre, radius, colours[1])
    return image


@pytest.mark.parametrize("tiles", [2, 3])
def test_every_object_is_found_once_wherever_the_seams_lie(tiles):
    centres = [(x, y) for x in (40, 210, 300, 390, 560) for y in (140, 200, 260)]
    image = dots((600, 400), centres, 16)
    truth = np.asarray(image)[..., 0] > 0
    for task, network in ("binary", Bright()), ("instance", BrightPieces()):
        spec = Spec(task, {"dot": 1}, ModelSettings(size=128), tiles=tiles)
        found = Model(network, spec, torch.device("cpu")).predict(image)
        assert (found.mask & truth).sum() / (found.mask | truth).sum() > 0.85
        assert len(found.objects) == (1 if task == "binary" else len(centres))


def test_a_tile_s_mask_is_placed_on_the_image():
    tiled = Tiled(Bright(), Spec("instance", {}, ModelSettings(), tiles=2))
    placed = tiled.on_image(torch.ones(1, 8, 8), torch.tensor([1]))[0] > 0
    assert placed.shape == (14, 14) and placed[:8, 6:].all() and placed.sum() == 64


@pytest.mark.parametrize("task", ["binary", "instance"])
def test_small_objects_in_large_images_survive_training_prediction_and_onnx(tmp_path, small, task):
    random = np.random.default_rng(0)
    for folder in "images", "masks":
        (tmp_path / folder).mkdir()
    for index in range(3):
        centres = (50 + 100 * np.stack(np.divmod(random.permutation(64)[:12], 8), axis=1)).tolist()
        dots((800, 800), centres, 39, ("darkgreen", "orange")).save(tmp_path / "images" / f"{index}.png")
        numbers = ndimage.label(np.asarray(dots((800, 800), centres, 39))[..., 0])[0]
        mask = numbers if task == "instance" else 255 * (numbers > 0)
        Image.fromarray(mask.astype(np.uint8)).save(tmp_path / "masks" / f"{index}.png")
    truth = np.asarray(Image.open(tmp_path / "masks" / "2.png")) > 0
    (tmp_path / "masks" / "2.png").unlink()
    settings = small | {"training.epochs": 16, "training.cached_views": 16}
    hintseg.run(tmp_path / "masks", tmp_path / "run", task=task, settings=settings)
    model = hintseg.load(tmp_path / "run")
    found = model.predict(tmp_path / "images" / "2.png").mask
    assert model.spec.tiles > 1
    assert (found & truth).sum() / (found | truth).sum() > 0.75
    session = onnxruntime.InferenceSession(hintseg.export(tmp_path / "run", "onnx", tmp_path / "model.onnx"))
    output = session.run(None, {"image": np.asarray(Image.open(tmp_path / "images" / "2.png"))})[0]
    exported = output >= 0.5 if task == "binary" else output.any(0)
    assert (exported & found).sum() / (exported | found).sum() > 0.9
    assert task == "binary" or len(output) == 12
