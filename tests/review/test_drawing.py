from pathlib import Path

import numpy as np
from PIL import Image, ImageColor

from hintseg.hints import HintedObject, Marks, Sample
from hintseg.labels import ImageLabels, Label
from hintseg.masks import Rle
from hintseg.review import drawing

GREY = (100, 100, 100)
OBJECT, BACKGROUND = ImageColor.getrgb(drawing.OBJECT), ImageColor.getrgb(drawing.BACKGROUND)


def square(left, top, side):
    return Rle.from_crop(np.ones((side, side), bool), left, top, 3000, 4000)


def test_hints_land_in_place_on_a_reduced_copy():
    objects = (
        HintedObject("1", "cat", Marks(((1000, 2000),)), Marks(scribbles=(((3500, 500),),))),
        HintedObject("2", "猫\n", box=(2000, 1000, 3000, 2000)),
        HintedObject("3", "dog", mask=square(200, 200, 1000)),
    )
    sample = Sample("a", Path("a"), 4000, 3000, objects, ("cat",), Marks(((500, 2500),)), square(3000, 2500, 400))
    image = Image.new("RGB", (400, 300), GREY)
    drawn = drawing.draw_hints(image, sample)
    assert [drawn.getpixel(place) for place in [(100, 200), (250, 200), (20, 100)]] == [OBJECT] * 3
    assert [drawn.getpixel(place) for place in [(350, 50), (50, 252)]] == [BACKGROUND] * 2
    assert drawn.getpixel((320, 270)) < GREY == drawn.getpixel((250, 170))
    assert image.getcolors() == [(400 * 300, GREY)]


def test_masks_cover_their_place_in_their_class_colour():
    labels = (
        Label("small", "cat", "box", square(1500, 1000, 200), 1),
        Label("large", "dog", "box", square(1000, 500, 1000), 1),
        Label("speck", "cat", "point", square(3001, 2001, 2), 1),
        Label("empty", "cat", "point", square(0, 0, 0), 0, "flagged"),
        Label("merged", "cat", "point", None, 0, "merged"),
    )
    drawn = drawing.draw_labels(Image.new("RGB", (400, 300), GREY), ImageLabels("a", labels), ["cat", "dog"])
    expected = np.zeros((300, 400), bool)
    expected[50:150, 100:200] = expected[200, 300] = True
    assert np.array_equal((np.asarray(drawn) != GREY).any(axis=2), expected)
    cat, dog = map(ImageColor.getrgb, drawing.CLASS_COLOURS[:2])
    assert (drawn.getpixel((150, 110)), drawn.getpixel((100, 110))) == (cat, dog)
    assert drawn.getpixel((120, 110)) not in (GREY, dog)


def test_uncertainty_is_as_opaque_as_the_entropy():
    layer = drawing.uncertainty_layer(np.array([[0, 0.11, 0.5, 0.89, 1]], np.float32))
    alpha = np.asarray(layer.convert("RGBA"))[0, :, 3]
    assert np.allclose(alpha / alpha.max(), [0, 0.5, 1, 0.5, 0], atol=0.02)
