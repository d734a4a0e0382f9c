"""Seeded properties of the maps between an image, its crops and its training views."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from hintseg.labelling.zoom import window_for
from hintseg.masks import Rle
from hintseg.training.augmentation import random_tile, random_warp

seeded = settings(derandomize=True, deadline=None, max_examples=60)
sides = st.integers(100, 900)


@seeded
@given(st.integers(0, 2**32), sides, sides, st.sampled_from([1, 0.4]))
def test_a_view_s_pixels_mask_and_points_move_together(seed, width, height, extent):
    random, image = np.random.default_rng(seed), Image.new("RGB", (width, height))
    ImageDraw.Draw(image).ellipse((0.2 * width, 0.3 * height, 0.6 * width, 0.9 * height), "white")
    warp = random_tile(random, random_warp(random, "strong", rotate=True), extent, [(0.2, 0.3, 0.6, 0.9)])
    mask = Rle.from_array(np.asarray(image)[..., 0] > 0).at(warp.grid(64))
    assert (mask != (np.asarray(warp.image(image, 64))[..., 0] > 127)).mean() < 0.025
    points = random.random((5, 2))
    assert warp.to_image(warp.to_view(points)) == pytest.approx(points)


@seeded
@given(st.floats(0, 0.9), st.floats(0, 0.9), st.floats(0.001, 0.1), st.integers(200, 6000), st.integers(200, 6000))
def test_a_crop_lies_in_the_image_and_holds_its_object(x, y, side, width, height):
    window = window_for((x, y, x + side, y + side), width, height, 0.3)
    assert 0 <= min(window.box) <= max(window.box) <= 1
    assert all(-1e-9 <= value <= 1 + 1e-9 for value in (*window.point((x, y)), *window.point((x + side, y + side))))
