from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from hintseg.labelling.prompts import Prompt, nine_box
from hintseg.labelling.views import ALL_VIEWS, View, draw_views

WIDTH, HEIGHT = 40, 24


def picture():
    """An L, which no flip or turn maps onto itself."""
    pixels = np.zeros((HEIGHT, WIDTH), np.uint8)
    pixels[2:16, 4:12] = pixels[10:16, 4:30] = 200
    return pixels


def test_there_are_24_different_views():
    assert len({(view.image(Image.fromarray(picture())).tobytes(), view.turns % 2) for view in ALL_VIEWS}) == 24


@pytest.mark.parametrize("view", ALL_VIEWS, ids=str)
def test_a_view_moves_a_prompt_with_the_image(view):
    pixels = np.zeros((HEIGHT, WIDTH), np.uint8)
    pixels[4:8, 6:14] = 255
    seen = np.asarray(view.image(Image.fromarray(pixels))) > 127
    rows, columns = np.nonzero(seen)
    size = np.array(seen.shape[::-1])
    click, box = (10 / WIDTH, 6 / HEIGHT), (6 / WIDTH, 4 / HEIGHT, 14 / WIDTH, 8 / HEIGHT)

    moved = view.prompt(Prompt((click,), (click,), box, torch.from_numpy(pixels)))

    assert np.array_equal(moved.sketch > 127, np.asarray(replace(view, scale=1).image(Image.fromarray(pixels))) > 127)
    assert moved.inside == moved.outside
    assert moved.inside[0] * size == pytest.approx([columns.mean() + 0.5, rows.mean() + 0.5])
    assert moved.box * np.tile(size, 2) == pytest.approx([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])


@pytest.mark.parametrize("view", ALL_VIEWS, ids=str)
def test_a_view_returns_a_mask_exactly(view):
    seen = torch.from_numpy(np.asarray(view.image(Image.fromarray(picture()))) > 100)
    restored = Image.fromarray(view.restore(seen).contiguous().numpy()).resize(
        (WIDTH, HEIGHT), Image.Resampling.NEAREST
    )
    assert np.array_equal(restored, picture() > 100)
    assert torch.equal(view.maps(view.restore(seen)), seen)


def test_views_are_seeded_and_do_not_repeat():
    assert draw_views(12, "a") == draw_views(12, "a") != draw_views(12, "b")
    assert len(set(draw_views(12, "a"))) == 12
    assert draw_views(1, "a") == [View()]


def test_nine_box_takes_the_middle_pixel_of_each_cell():
    filled = [(x + 0.5, y + 0.5) for x in range(9) for y in range(9)]
    assert sorted(nine_box(filled)) == [(x, y) for x in (1.5, 4.5, 7.5) for y in (1.5, 4.5, 7.5)]


def test_nine_box_gives_nothing_for_an_empty_cell():
    assert nine_box([(i + 0.5, i + 0.5) for i in range(9)]) == [(1.5, 1.5), (4.5, 4.5), (7.5, 7.5)]
    assert nine_box([(3.5, 3.5)]) == [(3.5, 3.5)]
    assert nine_box([]) == []
