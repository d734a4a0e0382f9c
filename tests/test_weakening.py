import json
import shutil
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from hintseg import formats
from hintseg.errors import HintsegError
from hintseg.formats import geometry
from hintseg.masks import Rle
from hintseg.weakening import gestures, weaken
from hintseg.weakening.budget import allocate

VOC = 10_582
ROWS, COLUMNS = np.indices((60, 80))
RING = (np.hypot(COLUMNS - 25, ROWS - 30) - 15) ** 2 < 25
BLOCK = (COLUMNS >= 60) & (ROWS < 20)


def save(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(values.astype(np.uint8) * 255).save(path)


@pytest.fixture
def masks(tmp_path):
    """Binary masks with two regions each. The two folders use the same file names."""
    for name in ("a/1", "a/2", "b/1", "b/2"):
        save(tmp_path / "data" / "images" / f"{name}.jpg", RING & (name < "b"))
        save(tmp_path / "data" / "masks" / f"{name}.png", RING | BLOCK)
    return tmp_path / "data" / "masks"


@pytest.fixture
def coco(tmp_path):
    """Ten images, each with a cat in two pieces and a dog."""
    for number in range(10):
        save(tmp_path / "data" / "images" / f"{number}.jpg", RING)
    shapes = [Rle.from_array(mask).to_coco() for mask in (RING | BLOCK, ROWS > 55)]
    content = {
        "images": [{"id": n, "file_name": f"{n}.jpg", "width": 80, "height": 60} for n in range(10)],
        "categories": [{"id": 0, "name": "cat & <kitten>"}, {"id": 1, "name": "dog"}],
        "annotations": [
            {"id": 2 * n + k, "image_id": n, "category_id": k, "segmentation": shape}
            for n in range(10)
            for k, shape in enumerate(shapes)
        ],
    }
    (tmp_path / "data" / "truth.json").write_text(json.dumps(content))
    return tmp_path / "data" / "truth.json"


def weakened(truth, **options):
    out = truth.parent.parent / "elsewhere" / "deep" / "hints.xml"
    weaken(truth, out, **options)
    dataset = formats.read([out])
    assert dataset.problems == ()
    return dataset.samples


def covers(mask, points):
    return bool(points) and all(mask[int(y), int(x)] for x, y in points)


@pytest.mark.parametrize(
    ("mix", "budget", "prices", "counts"),
    [
        ({"tag": 1, "point": 1}, VOC, None, [5290, 882]),
        ({"tag": 3, "point": 3, "box": 2}, 10_572, None, [3966, 661, 220]),  # this column spends 10 less
        ({"tag": 1, "point": 1, "box": 2}, VOC, None, [2644, 441, 441]),
        ({"box": 1}, VOC, None, [882]),
        ({"tag": 1}, VOC, {"point": 1.2}, [10_582]),
        ({"tag": 2, "point": 1}, VOC, {"point": 1.2}, [7055, 2939]),
        ({"tag": 1, "point": 2}, VOC, {"point": 1.2}, [3527, 5879]),
        ({"point": 1}, VOC, {"point": 1.2}, [8818]),
    ],
)
def test_budgets_give_tables_1_and_2_of_the_wish_supplement(mix, budget, prices, counts):
    assert allocate(VOC, mix, budget, prices) == dict(zip(mix, counts, strict=True))


@pytest.mark.parametrize("images", range(1, 12))
def test_without_a_budget_every_image_is_dealt_a_kind(images):
    counts = allocate(images, {"box": 1, "tag": 1, "point": 1, "mask": 0})
    assert sum(counts.values()) == images
    assert max(counts.values()) - min(counts.values()) <= 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mix": {"clicks": 1}}, "'clicks', which is not a kind"),
        ({"mix": {"box": -1}}, "not negative"),
        ({"mix": {"box": 0}}, "no share above 0"),
        ({"prices": {"box": 2}}, "Add --budget"),
        ({"budget": float("nan")}, "above 0"),
        ({"budget": 1}, "Raise --budget"),
        ({"budget": 600}, "100 images, and 10 have masks"),
        ({"budget": 50, "mix": {"scribble": 1}}, "--prices scribble="),
        ({"seed": -1}, "--seed"),
    ],
)
def test_bad_options_are_refused(coco, options, message):
    with pytest.raises(HintsegError, match=message):
        weakened(coco, **options)


def test_binary_masks_get_one_click_inside_and_one_outside(masks):
    samples = weakened(masks)
    assert {sample.path for sample in samples} == set((masks.parent / "images").rglob("*.jpg"))
    for sample in samples:
        assert len(sample.objects) == len(sample.objects[0].inside.points) == len(sample.background.points) == 1
        assert covers(RING | BLOCK, sample.objects[0].inside.points)
        assert covers(~(RING | BLOCK), sample.background.points)


def test_binary_masks_get_a_box_or_stroke_for_each_region(masks):
    boxed = weakened(masks, mix={"box": 1})[0]
    assert {item.box for item in boxed.objects} == {(6, 11, 45, 50), (60, 0, 80, 20)}
    for sample in weakened(masks, mix={"scribble": 1}):
        assert [item.kind for item in sample.objects] == ["scribble"] * 2
        assert covers(BLOCK, sample.objects[0].inside.pixels)
        assert covers(RING, sample.objects[1].inside.pixels)
        assert covers(~(RING | BLOCK), sample.background.pixels)


@pytest.mark.parametrize("kind", ["tag", "point", "box", "scribble", "mask"])
def test_empty_and_full_masks_stay_so(masks, kind):
    save(masks / "a" / "1.png", RING & False)
    save(masks / "a" / "2.png", RING | True)
    empty, full, *_ = weakened(masks, mix={kind: 1})
    assert (empty.known_empty, full.known_empty, bool(full.present), bool(full.background)) == (
        True,
        False,
        True,
        False,
    )


def test_instances_get_one_hint_each_in_the_mix(coco):
    samples = weakened(coco, mix=dict.fromkeys(["tag", "point", "box", "scribble", "mask"], 1))
    kinds = {sample.objects[0].kind if sample.objects else "tag": sample for sample in samples}
    assert Counter(item.kind for sample in samples for item in sample.objects) == dict.fromkeys(
        kinds.keys() - {"tag"}, 4
    )
    assert all(sample.present == {"cat & <kitten>", "dog"} and not sample.background for sample in samples)
    assert kinds["box"].objects[0].box == (6, 0, 80, 50)
    assert np.array_equal(kinds["mask"].objects[0].mask.to_array(), RING | BLOCK)
    assert covers(ROWS > 55, kinds["point"].objects[1].inside.points)


def test_images_beyond_the_budget_are_left_unlabelled(coco, tmp_path):
    out = tmp_path / "hints.xml"
    assert weaken(coco, out, mix={"tag": 1, "box": 4}, budget=15) == {"tag": 3, "box": 1}
    assert Counter(sample.labelled for sample in formats.read([out]).samples) == {True: 4, False: 6}


def test_the_seed_decides_the_hints(coco):
    first = weakened(coco, seed=1)
    assert weakened(coco, seed=1) == first != weakened(coco, seed=2)
    clicked = {sample for sample in weakened(coco, seed=1, mix={"point": 1, "tag": 1}) if sample.objects}
    assert len(clicked) == 5
    assert clicked <= set(first)


def test_a_file_beside_its_images_has_plain_names(masks):
    weaken(masks, masks.parent / "hints.xml")
    assert 'name="a/1.jpg"' in (masks.parent / "hints.xml").read_text()


def test_images_are_found_after_a_move(coco, tmp_path):
    weaken(coco, tmp_path / "out" / "hints.xml")
    shutil.move(coco.parent / "images", tmp_path / "moved")
    assert len(formats.read([tmp_path / "out" / "hints.xml"], tmp_path / "moved").samples) == 10


def test_no_file_of_the_user_is_overwritten(coco, masks, tmp_path):
    (tmp_path / "mine.xml").write_text("<annotations/>")
    with pytest.raises(HintsegError, match="will not be overwritten"):
        weaken(coco, tmp_path / "mine.xml")
    with pytest.raises(HintsegError, match="only read"):
        weaken(masks, masks / "hints.xml")


def test_truth_without_masks_is_refused(coco, tmp_path):
    weaken(coco, tmp_path / "boxes.xml", mix={"box": 1})
    with pytest.raises(HintsegError, match="without a mask in"):
        weaken(tmp_path / "boxes.xml", tmp_path / "points.xml")


def test_specks_are_not_regions():
    assert [region.area for region in gestures.regions(Rle.from_array(RING | (ROWS + COLUMNS == 0)))] == [RING.sum()]


def test_clicks_reach_every_pixel_of_the_mask_and_no_other():
    mask, random = np.array([[1, 0, 1], [1, 1, 0], [0, 0, 1]], bool), np.random.default_rng(0)
    clicks = {gestures.click(Rle.from_array(mask), random) for _ in range(100)}
    assert clicks == {(x + 0.5, y + 0.5) for y, x in np.argwhere(mask).tolist()}


@pytest.mark.parametrize(
    "mask",
    [
        np.kron(RING, np.ones((20, 20), bool)),
        np.indices((500, 500))[0] % 2 == 0,
        np.eye(30, dtype=bool),
        np.ones((1, 1), bool),
    ],
    ids=["large ring", "stripes", "diagonal", "one pixel"],
)
def test_strokes_stay_inside(mask):
    line = gestures.stroke(Rle.from_array(mask), np.random.default_rng(0))
    pixels = geometry.stroke(line, *mask.shape[::-1])
    assert covers(mask, pixels)
    assert len(pixels) >= len(mask) / 4
    assert not geometry.is_outline(line)
