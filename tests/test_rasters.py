import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

from hintseg import rasters
from hintseg.masks import Rle
from hintseg.training.augmentation import random_warp

seeded = settings(derandomize=True, deadline=None, database=None)


@seeded
@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=70)))
def test_a_mask_sampled_at_its_pixels_is_itself(mask):
    rows, columns = np.indices(mask.shape) + 0.5
    positions = np.stack([columns / mask.shape[1], rows / mask.shape[0]], axis=-1)
    assert np.array_equal(Rle.from_array(mask).at(positions), mask)


def test_long_runs_are_decoded():
    runs = [5_000_000, 3, 70_000, 2_000_000, 1, 4_929_996]
    assert Rle.from_runs(runs, 3000, 4000).runs().tolist() == runs


@seeded
@given(st.integers(0, 1000), st.integers(16, 300), st.integers(16, 300))
def test_enlarging_only_the_object_equals_enlarging_everything(seed, width, height):
    logits = torch.full((16, 16), -3.0)
    logits[seed % 12 : seed % 12 + 5, seed % 13 : seed % 13 + 4] += 6 * torch.rand(
        (), generator=torch.Generator().manual_seed(seed)
    )
    whole = rasters.resize(logits, (height, width))
    differing = rasters.to_rle(logits, width, height).to_array() != (whole >= 0).numpy()
    assert not (differing & (whole.abs() > 1e-3).numpy()).any()


def test_a_window_puts_a_mask_in_its_place():
    logits = torch.full((8, 8), -1.0)
    logits[2:6, 4:] = 1
    assert rasters.to_rle(logits, 400, 200, (0.5, 0.2, 0.7, 0.6)).box == (240, 60, 280, 100)


@seeded
@given(st.integers(0, 10**6))
def test_augmentation_moves_pixels_masks_and_clicks_together(seed):
    mask = np.zeros((240, 320), bool)
    mask[100:140, 120:180] = True
    warp = random_warp(np.random.default_rng(seed), "strong", rotate=True)
    seen = np.asarray(warp.image(Image.fromarray(mask).convert("RGB"), 128))[..., 0] > 127
    drawn = Rle.from_array(mask).at(warp.grid(128))
    assert (seen & drawn).sum() / (seen | drawn).sum() > 0.9
    centre = (np.argwhere(drawn).mean(axis=0)[::-1] + 0.5) / 128
    assert warp.to_view((150 / 320, 120 / 240)) == pytest.approx(centre, abs=0.01)
