import json
from dataclasses import replace

import numpy as np
import pytest
import yaml
from PIL import Image
from pycocotools.coco import COCO

from hintseg.errors import HintsegError
from hintseg.formats import FORMATS, read, write
from hintseg.hints import Dataset, HintedObject, Sample
from hintseg.labels import ImageLabels, Label


def out_path(tmp_path, format):
    return tmp_path / {"coco": "out.json", "cvat": "out.xml"}.get(format, "out")


def scene(desk, masks, classes=None, **fields):
    """A dataset with a box for each (class, mask) of each image, and its labels."""
    samples, labels = [], {}
    for name, found in masks.items():
        path = desk.root / "images" / name
        hints = tuple(HintedObject(str(n), category, box=(0, 0, 9, 9)) for n, (category, _) in enumerate(found))
        samples.append(Sample(name, path if path.exists() else desk.image(f"images/{name}"), 100, 80, hints, **fields))
        labels[name] = ImageLabels(name, tuple(Label(str(n), c, "box", mask, 0.5) for n, (c, mask) in enumerate(found)))
    return Dataset(tuple(samples), classes or {"cat": 1, "dog": 2}), labels


def exported(tmp_path, format, dataset, labels, task="instance"):
    out = out_path(tmp_path, format)
    write(format, dataset, labels.get, out, task)
    return out


def read_back(desk, out):
    return read([out], None if out.is_dir() and not (out / "objects.json").exists() else desk.root / "images")


@pytest.mark.parametrize("format", FORMATS)
def test_rings_pieces_and_awkward_names_come_back_exactly(desk, tmp_path, format):
    names = ["a/1.png", "b/1.png", "images/x.png", "x.jpg", "x.png", "é b.c.png"]
    masks = {
        name: [
            ("dog", desk.mask((0, 0, 40 + n, 40), (10, 10, 30, 30))),
            ("cat", desk.mask((50, 0, 60, 9), (90, 70, 100, 80))),
        ]
        for n, name in enumerate(names)
    }
    back = read_back(desk, exported(tmp_path, format, *scene(desk, masks)))
    assert back.problems == ()
    found = [[item.mask for item in sample.objects] for sample in back.samples]
    assert sorted(found, key=lambda pair: pair[0].area) == [[mask for _, mask in pair] for pair in masks.values()]
    assert format == "png" or [item.category for item in back.samples[0].objects] == ["dog", "cat"]


@pytest.mark.parametrize("format", FORMATS)
def test_only_images_with_an_answer_are_written(desk, tmp_path, format):
    cat = [("cat", desk.mask((0, 0, 9, 9)))]
    names = {
        "cat.png": cat,
        "empty.png": [],
        "error.png": cat,
        "pending.png": cat,
        "skipped.png": cat,
        "unseen.png": [],
    }
    dataset, labels = scene(desk, names)
    dataset = replace(dataset, samples=tuple(replace(s, known_empty=s.name == "empty.png") for s in dataset.samples))
    labels["error.png"] = ImageLabels("error.png", error="unreadable")
    labels["pending.png"] = ImageLabels("pending.png", (Label("0", "cat", "tag", None, 0, "pending"),))
    del labels["skipped.png"]
    asked, out = [], out_path(tmp_path, format)
    assert write(format, dataset, lambda name: asked.append(name) or labels.get(name), out, "instance") == 2
    assert asked == list(names)
    assert [(s.path.name, s.known_empty) for s in read_back(desk, out).samples] == [
        ("cat.png", False),
        ("empty.png", True),
    ]


@pytest.mark.parametrize("format", FORMATS)
def test_predictions_without_objects_are_empty(desk, tmp_path, format):
    dataset, labels = scene(desk, {"a.png": [], "b.png": []})
    labels["a.png"] = ImageLabels("a.png", (Label("0", "cat", None, desk.mask((0, 0, 9, 9)), 0.9),))
    a, b = read_back(desk, exported(tmp_path, format, dataset, labels)).samples
    assert a.objects[0].mask.area == 81 and b.known_empty


@pytest.mark.parametrize("format", ["coco", "yolo", "labelme", "cvat"])
def test_an_empty_mask_does_not_shift_classes(desk, tmp_path, format):
    masks = {"a.png": [("cat", desk.mask()), ("dog", desk.mask((0, 0, 9, 9)))], "b.png": [("cat", desk.mask())]}
    back = read_back(desk, exported(tmp_path, format, *scene(desk, masks)))
    assert [(item.category, item.mask.area) for item in back.samples[0].objects] == [("dog", 81)]
    assert not any(sample.known_empty for sample in back.samples)


def test_coco_gives_ids_back_and_keeps_every_object(desk, tmp_path):
    desk.image("a.png")
    source = {
        "images": [{"id": 0, "file_name": "a.png"}],
        "categories": [{"id": 0, "name": "cat"}, {"id": 90, "name": "dog"}],
        "annotations": [{"id": n, "image_id": 0, "category_id": c, "bbox": [n, 1, 5, 5]} for n, c in ((1, 90), (0, 0))],
    }
    dataset = read([desk.file("in.json", source)])
    dog, cat = dataset.samples[0].objects
    mask = desk.mask((0, 0, 9, 9))
    labels = (
        Label("new", "cat", "point", mask, 0.75),
        Label(dog.id, "dog", "box", mask, 0.25, "rejected"),
        Label(cat.id, "cat", "box", desk.mask(), 0, "flagged"),
        Label("same", "cat", "box", None, 0, "merged"),
    )
    result = COCO(exported(tmp_path, "coco", dataset, {"a.png": ImageLabels("a.png", labels)}))
    rows = [(key, row["image_id"], row["category_id"], row["score"]) for key, row in result.anns.items()]
    assert rows == [(2, 0, 0, 0.75), (1, 0, 90, 0.25), (0, 0, 0, 0)]
    assert np.array_equal(result.annToMask(result.anns[1]), mask.to_array())


def test_an_export_among_the_hints_is_not_read_as_hints(desk):
    dataset = read([desk.cvat(desk.click("cat", 5, 5))])
    labels = ImageLabels("a.png", (Label("1", "cat", "point", desk.mask((0, 0, 9, 9)), 1),))
    write("coco", dataset, lambda _: labels, desk.root / "labels.json", "binary")
    assert read([desk.root]) == dataset


def test_binary_png_is_the_union(desk, tmp_path):
    masks = {"a/b.jpg": [("cat", desk.mask((0, 0, 9, 9))), ("cat", desk.mask((5, 0, 20, 9)))]}
    out = exported(tmp_path, "png", *scene(desk, masks), "binary")
    assert np.array_equal(Image.open(out / "a/b.png"), desk.mask((0, 0, 20, 9)).to_array() * 255)


@pytest.mark.parametrize("count", [3, 200, 300])
def test_instance_png_has_enough_bits_and_the_smaller_on_top(desk, tmp_path, count):
    dots = [("cat", desk.mask((n % 100, n // 100, n % 100 + 1, n // 100 + 1))) for n in range(count)]
    out = exported(tmp_path, "png", *scene(desk, {"a.png": [*dots, ("dog", desk.mask((0, 0, 100, 80)))]}))
    assert np.asarray(Image.open(out / "a.png")).ravel()[: count + 1].tolist() == list(range(1, count + 2))
    assert json.loads((out / "objects.json").read_text())["objects"]["a.png"][-1]["class"] == "dog"
    assert len(read_back(desk, out).samples[0].objects) == count + 1


@pytest.mark.parametrize("format", ["coco", "yolo", "cvat"])
def test_splits_come_back(desk, tmp_path, format):
    dataset, labels = scene(desk, {name: [("cat", desk.mask((0, 0, 9, 9)))] for name in ("a.png", "b.png")})
    a, b = dataset.samples
    dataset = replace(dataset, samples=(replace(a, split="train"), replace(b, split="val")))
    back = read_back(desk, exported(tmp_path, format, dataset, labels))
    assert [sample.split for sample in back.samples] == ["train", "val"]


def test_yolo_config_and_splits(desk, tmp_path):
    dataset, labels = scene(
        desk, {"valid/images/a.png": [("no", desk.mask((0, 0, 9, 9)))]}, {"é": 4, "no": 9}, split="val"
    )
    out = exported(tmp_path, "yolo", dataset, labels)
    config = yaml.safe_load((out / "data.yaml").read_bytes())
    assert config["names"] == {0: "é", 1: "no"} and (out / config["val"] / "a.png").is_file()
    assert (out / "labels/val/a.txt").read_text().startswith("1 ")


@pytest.mark.parametrize("format", ["yolo", "labelme"])
def test_copied_images_are_upright(desk, tmp_path, format):
    exif = Image.Exif()
    exif[274] = 6
    desk.image("images/a.jpg", size=(80, 100), exif=exif)
    (copy,) = exported(tmp_path, format, *scene(desk, {"a.jpg": [("cat", desk.mask((0, 0, 9, 9)))]})).rglob("*.jpg")
    assert Image.open(copy).size == (100, 80) and 274 not in Image.open(copy).getexif()


@pytest.mark.parametrize("format", FORMATS)
def test_nothing_that_a_user_may_have_made_is_overwritten(desk, tmp_path, format):
    dataset, labels = scene(desk, {"a.png": [("cat", desk.mask((0, 0, 9, 9)))]})
    out = exported(tmp_path, format, dataset, labels)
    if format in ("png", "coco"):
        assert write(format, dataset, labels.get, out, "instance") == 1
        (out / "a.png" if out.is_dir() else out).write_text("mine")
    with pytest.raises(HintsegError, match="in the way"):
        exported(tmp_path, format, dataset, labels)


@pytest.mark.parametrize("format", FORMATS)
def test_an_interrupted_export_can_be_run_again(desk, tmp_path, format):
    dataset, labels = scene(desk, {name: [("cat", desk.mask((0, 0, 9, 9)))] for name in ("a.png", "b.png")})
    with pytest.raises(KeyError):
        write(format, dataset, {"a.png": labels["a.png"]}.__getitem__, out_path(tmp_path, format), "binary")
    assert write(format, dataset, labels.get, out_path(tmp_path, format), "binary") == 2


@pytest.mark.parametrize("name", ["../a.png", "..\\a.png", "{}/a.png"])
def test_a_name_cannot_lead_out_of_the_output_folder(desk, tmp_path, name):
    sample = Sample(name.format(tmp_path), desk.image("a.png"), 100, 80, known_empty=True)
    with pytest.raises(HintsegError, match="outside"):
        exported(tmp_path, "png", Dataset((sample,), {}), {})
    assert not (tmp_path / "a.png").exists()
