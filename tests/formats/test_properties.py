"""Seeded property tests of the run-length codecs, the polygons and whole round trips."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from pycocotools import mask as coco

from hintseg.formats import FORMATS, geometry, read, runlengths, tracing, write
from hintseg.hints import Dataset, Sample
from hintseg.labels import ImageLabels, Label
from hintseg.masks import Rle, union

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
masks = arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=14), fill=st.nothing())


@seeded
@given(masks, st.integers(-16, 16), st.integers(-16, 16), st.integers(1, 20), st.integers(1, 20))
def test_a_pasted_crop_is_what_pycocotools_encodes(crop, left, top, width, height):
    canvas = np.zeros((60, 60), np.uint8)
    canvas[20 + top : 20 + top + crop.shape[0], 20 + left : 20 + left + crop.shape[1]] = crop
    expected = Rle.from_coco(coco.encode(np.asfortranarray(canvas[20 : 20 + height, 20 : 20 + width])))
    assert geometry.paste(crop, left, top, width, height) == expected
    assert geometry.paste(*geometry.cut(expected), width, height) == expected


@seeded
@given(masks)
def test_cvat_and_coco_runs_come_back(mask):
    height, width = mask.shape
    assert np.array_equal(runlengths.from_cvat(runlengths.to_cvat(mask), width, height), mask)
    assert np.array_equal(runlengths.from_coco(Rle.from_array(mask).to_coco(), width, height).to_array(), mask)


@seeded
@given(st.text([chr(code) for code in range(46, 114)], max_size=4))
def test_any_string_is_a_whole_mask_or_is_refused(counts):
    try:
        mask = runlengths.from_coco({"counts": counts}, 3, 2)
    except ValueError as error:
        assert "run lengths" in str(error)
    else:
        assert mask.runs().sum() == 6 and mask.runs().min() >= 0


@seeded
@given(masks, st.booleans())
def test_a_brush_comes_back(mask, repeats):
    words = np.repeat(np.where(mask, 200, 100).ravel(), 4).tolist()
    bits = f"{len(words):032b}{7:05b}" + "".join(f"{width - 1:04b}" for width in (3, 4, 8, 16))
    for word, run in itertools.groupby(words):
        length = len(list(run))
        bits += f"{repeats:d}11{length - 1:016b}" + f"{word:08b}" * (1 if repeats else length)
    data = np.packbits([int(bit) for bit in bits]).tolist()
    assert np.array_equal(runlengths.from_brush(data, *mask.shape[::-1]), mask)
    with pytest.raises(ValueError, match="cut short"):
        runlengths.from_brush(data[:-2], *mask.shape[::-1])


@seeded
@given(masks)
def test_traced_polygons_fill_to_the_same_mask(mask):
    (height, width), expected = mask.shape, Rle.from_array(mask)
    pieces = tracing.pieces(expected)
    assert union([geometry.fill(piece, width, height) for piece in pieces], height, width) == expected
    assert not pieces or geometry.fill(tracing.joined(pieces), width, height) == expected


@pytest.mark.parametrize("format", FORMATS)
@settings(seeded, max_examples=20)
@given(masks.filter(np.any), st.text("ab é猫&<\"':#", min_size=1, max_size=6).filter(lambda name: name == name.strip()))
def test_formats_give_back_masks_and_class_names(tmp_path_factory, format, mask, name):
    folder, expected = tmp_path_factory.mktemp(format), Rle.from_array(mask)
    (folder / "images").mkdir()
    Image.new("RGB", mask.shape[::-1]).save(folder / "images/a.png")
    dataset = Dataset((Sample("a.png", folder / "images/a.png", *mask.shape[::-1], tags=(name,)),), {name: 1})
    out = folder / {"coco": "out.json", "cvat": "out.xml"}.get(format, "out")
    write(format, dataset, lambda _: ImageLabels("a.png", (Label("1", name, "tag", expected, 1),)), out, "binary")
    (item,) = read([out]).samples[0].objects
    assert (item.mask, item.category) == (expected, "object" if format == "png" else name)
