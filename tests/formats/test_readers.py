"""What is particular to each format."""

import base64
import io

import numpy as np
import pytest
from PIL import Image

from hintseg.errors import HintsegError
from hintseg.formats import documents, read


def objects(*sources):
    return [item for sample in read(sources).samples for item in sample.objects]


def test_cvat_turned_boxes_ellipses_and_masks(desk):
    turned, ellipse, mask = objects(
        desk.cvat(
            '<box label="a" xtl="30" ytl="35" xbr="70" ybr="45" rotation="90"/>'
            '<ellipse label="b" cx="50" cy="40" rx="20" ry="10" rotation="90"/>'
            '<mask label="c" rle="1, 2, 3" left="10" top="20" width="3" height="2"/>'
        )
    )
    assert turned.box == pytest.approx((45, 20, 55, 60))
    assert ellipse.box == pytest.approx((40, 20, 60, 60))
    assert mask.mask == desk.mask((11, 20, 13, 21))


def test_cvat_subsets_name_the_split_and_the_folder(desk):
    desk.image("images/Train/1.png", "images/Validation/1.png")
    body = "".join(
        f'<image name="1.png" subset="{name}"><tag label="cat"/></image>' for name in ("Train", "Validation")
    )
    meta = "<meta><project><owner><email>someone@example.com</email></owner></project></meta>"
    dataset = read([desk.file("a.xml", f"<annotations>{meta}{body}</annotations>")])
    assert [(item.name, item.split) for item in dataset.samples] == [
        ("Train/1.png", "train"),
        ("Validation/1.png", "val"),
    ]
    assert "example.com" not in repr(dataset)


def encoded(image):
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    return base64.b64encode(buffer.getvalue()).decode()


def test_labelme_shapes_flags_and_embedded_image(desk):
    def shape(label, kind, points, **more):
        return {"label": label, "shape_type": kind, "points": points, **more}

    shapes = [
        shape("cat", "polygon", [[0, 0], [10, 0], [10, 10], [0, 10]], group_id=0),
        shape("cat", "mask", [[20.4, 30], [22.4, 31]], group_id=0, mask=encoded(Image.new("L", (3, 2), 1))),
        shape("dog", "circle", [[50, 40], [53, 44]], group_id=0),
        shape("cow", "rectangle", [[1, 2], [9, 2], [9, 7], [1, 7]]),
        shape("__ignore__", "rectangle", [[90, 70], [100, 80]]),
    ]
    document = {"shapes": shapes, "flags": {"hen": True, "fox": False}, "imagePath": "..\\gone\\a.png"}
    path = desk.file("a.json", document | {"imageData": encoded(Image.new("RGB", (100, 80)))})
    (sample,) = read([path]).samples
    cat, dog, cow = sample.objects
    assert (sample.name, sample.path, sample.tags) == ("a.png", path, ("hen",))
    assert cat.mask == desk.mask((0, 0, 10, 10), (20, 30, 23, 32))
    assert dog.box == pytest.approx((45, 35, 55, 45)) and cow.box == (1, 2, 9, 7)
    assert sample.ignore == desk.mask((90, 70, 100, 80))


def test_a_labelme_folder_with_a_broken_file_and_an_unlabelled_image(desk):
    desk.image("x/1.png", "y/1.png", "y/2.png", "y/3.png")
    for name in "xy":
        desk.file(f"{name}/1.json", {"shapes": [], "flags": {name: True}, "imagePath": "1.png"})
    desk.file("y/3.json", "{")
    dataset = read([desk.root], missing_as_empty=True)
    assert {item.name: item.tags or item.known_empty for item in dataset.samples} == {
        "x/1.png": ("x",),
        "y/1.png": ("y",),
        "y/2.png": True,
    }
    assert "3.json is not valid JSON" in dataset.problems[0]


def test_label_studio_regions_and_annotators(desk):
    desk.image("pets/a.png")
    box = {"x": 50, "y": 25, "width": 20, "height": 12.5, "rotation": 90}
    rows = [
        {"id": "p", "parentID": "b", "value": {"x": 45, "y": 40, "width": 0.2, "keypointlabels": ["nose"]}},
        {"id": "b", "value": box},
        {"id": "b", "value": box | {"labels": ["cat"]}},
        {"type": "relation", "from_id": "p", "to_id": "b"},
        {"id": "c", "value": {"choices": ["dog"]}},
        {"id": "t", "type": "textarea", "value": {"text": ["a remark"]}},
    ]
    other = [{"value": {"choices": ["wrong"]}}]
    annotations = [
        {"result": rows, "updated_at": "2024-02"},
        {"result": other, "updated_at": "2024-01"},
        {"result": other, "updated_at": "2024-03", "was_cancelled": True},
    ]
    task = {"data": {"image": "/data/local-files/?d=home/pets/a.png"}, "annotations": annotations}
    dataset = read([desk.file("export.json", [task])])
    (cat,) = dataset.samples[0].objects
    assert cat.box == pytest.approx((40, 20, 50, 40)) and cat.inside.points == ((45, 32),)
    assert list(dataset.classes) == ["cat", "dog"]
    assert "more than once" in dataset.problems[0] and "'textarea': 1" in dataset.problems[1]


def coco(desk, annotations, name="coco.json", categories=({"id": 3, "name": "cat"},)):
    rows = [{"id": number, "image_id": 0, "category_id": 3} | row for number, row in enumerate(annotations)]
    images = [{"id": 0, "file_name": "a.png", "width": 100, "height": 80}]
    desk.image(name.replace(name.split("/")[-1], "a.png"))
    return desk.file(name, {"images": images, "annotations": rows, "categories": categories})


def test_coco_segmentations_and_crowds(desk):
    mask = desk.mask((1, 0, 2, 5))
    runs = {"size": [80, 100], "counts": [80, 5, 7915]}
    annotations = [
        {"segmentation": [[1, 0, 2, 0, 2, 2, 1, 2], [1, 2, 2, 2, 2, 5, 1, 5]]},
        {"segmentation": runs},
        {"segmentation": mask.to_coco()},
        {"segmentation": runs, "iscrowd": 1, "attributes": {"occluded": False}},
        {"segmentation": desk.mask((5, 5, 9, 9)).to_coco(), "iscrowd": 1},
    ]
    (sample,) = read([coco(desk, annotations)]).samples
    assert [(item.user_id, item.mask) for item in sample.objects] == list(enumerate([mask] * 4))
    assert sample.ignore == desk.mask((5, 5, 9, 9))


@pytest.mark.parametrize("counts", ["", "o" * 40, "é", "0\0", "PPPPPP1", "O", [8001, -1], [5], [1 << 70], None])
def test_damaged_run_lengths_are_reported(desk, counts):
    dataset = read([coco(desk, [{"segmentation": {"size": [80, 100], "counts": counts}}, {"bbox": [1, 1, 5, 5]}])])
    assert [item.kind for item in dataset.samples[0].objects] == ["box"]
    assert "annotation 0" in dataset.problems[0]


def test_roboflow_layout(desk):
    categories = [{"id": 0, "name": "pets", "supercategory": "none"}, {"id": 3, "name": "cat", "supercategory": "pets"}]
    for split in ("train", "valid"):
        coco(desk, [{"bbox": [1, 1, 5, 5]}], f"{split}/_annotations.coco.json", categories)
    dataset = read([desk.root])
    assert [(item.name, item.split) for item in dataset.samples] == [("train/a.png", "train"), ("valid/a.png", "val")]
    assert dataset.classes == {"cat": 3}


def test_yolo_splits_and_empty_or_missing_labels(desk):
    desk.image("train/images/a.png", "train/images/b.png", "train/images/c.png", "valid/images/a.png")
    desk.file("train/labels/a.txt", "1 0.1 0.25 0.5 0.25 0.5 0.75 0.1 0.75")
    desk.file("train/labels/b.txt", "\n")
    desk.file("valid/labels/a.txt", "0 0.5 0.5 0.2 0.2 0.93")
    path = desk.file("data.yaml", "train: ../train/images\nval: [../valid/images]\nnames: {0: no, 1: 007}")
    dataset = read([path])
    assert dataset.classes == {"no": 0, "007": 1}
    assert [(item.split, item.labelled, item.known_empty) for item in dataset.samples] == [
        ("train", True, False),
        ("train", True, True),
        ("train", False, False),
        ("val", True, False),
    ]
    assert dataset.samples[0].objects[0].mask == desk.mask((10, 20, 50, 60))
    assert read([path], missing_as_empty=True).samples[2].known_empty


@pytest.mark.parametrize("names", ["obj.names", "classes.txt"])
def test_yolo_overshoot_is_clipped_and_gross_rows_are_named(desk, names):
    desk.image("obj_train_data/a.png")
    desk.file(names, "cat\n")
    if names == "obj.names":
        desk.file("train.txt", "data/obj_train_data/a.png\n")
    desk.file("obj_train_data/a.txt", "0 0.937 0.5 0.2 0.5\n\n0 50 40 20 20\n7 0.5 0.5 0.1 0.1\n0 0,5 0,5 0,1 0,1")
    dataset = read([desk.root])
    assert [item.box for item in dataset.samples[0].objects] == [pytest.approx((83.7, 20, 100, 60))]
    assert "clipped" in dataset.problems[0]
    assert all(any(f"a.txt, line {line}" in problem for problem in dataset.problems) for line in (1, 3, 4, 5))


def test_voc_floats_count_from_zero_and_the_devkit_gives_splits(desk):
    box = "<bndbox><xmin>10.0</xmin><ymin>20.0</ymin><xmax>50.0</xmax><ymax>60.0</ymax></bndbox>"
    for name, split in (("a", "train"), ("b", "val")):
        desk.image(f"JPEGImages/{name}.jpg")
        desk.file(f"ImageSets/Main/{split}.txt", f"{name}\n")
        desk.file(f"Annotations/{name}.xml", f"<annotation><object><name>cat</name>{box}</object></annotation>")
    samples = read([desk.root]).samples
    assert [(item.split, item.objects[0].box) for item in samples] == [(s, (10, 20, 50, 60)) for s in ("train", "val")]


@pytest.mark.parametrize(
    "content",
    [
        "image,label,x,y\na.png,cat,5.5,6\n",
        "Clicks;;;\r\n\r\nFile name;Class;X (px);Y (px)\r\na.png; cat ;5,5;6\r\n;;;\r\n",
        'y\tx\tlabel\timage\n6\t5.5\t"cat"\tC:\\photos\\A.PNG',
    ],
)
def test_tables_as_spreadsheets_save_them(desk, content):
    desk.image("a.png")
    assert [(item.category, item.inside.points) for item in objects(desk.file("t.csv", content))] == [
        ("cat", ((5.5, 6),))
    ]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", "image,x,y\na.png,5,6\na.png,five,6", "line 3 has 'five' for x"),
        ("t.csv", "image,x,y\na.png,5,5,6,5", "line 2 has more cells"),
        ("t.csv", "image,x,y\na.png,0.5,0.25", "in pixels"),
        ("t.csv", "a.png,5,6", "header"),
        ("a.xml", "<annotations><track/></annotations>", "video"),
        ("a.xml", '<annotations><image name="a.png"><box xtl="1"/></image></annotations>', "<box> of a.png"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY e "cat">]><annotations>&e;</annotations>', "entities"),
        ("a.xml", "<a>" * 5000 + "</a>" * 5000, "nested"),
        ("a.json", "[" * 100_000, "nested"),
        ("a.json", '{"shapes": [{"label": "cat"}]}', "'points' is missing"),
        ("a.json", "[1]", "not in a format"),
        ("a.yaml", "names: [!!python/object/apply:str [cat]]", "not valid YOLO"),
        ("a.yaml", "names: " + "[" * 5000, "nested"),
        ("a.zip", "PK", "Unzip"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_files_are_refused_with_their_cause(desk, name, content, cause):
    desk.image("a.png")
    with pytest.raises(HintsegError, match=f"{name}.*{cause}"):
        read([desk.file(name, content)])


def test_a_file_over_the_limit_is_refused(desk, monkeypatch):
    monkeypatch.setattr(documents, "MAX_BYTES", 20)
    with pytest.raises(HintsegError, match="over the limit"):
        read([desk.cvat(desk.click("cat", 5, 5))])


def test_scribbles_are_palette_indices_and_take_the_only_class(desk):
    pixels = np.zeros((80, 100), np.uint8)
    pixels[10, 10:20], pixels[30, 10:20], pixels[70, :5] = 1, 1, 2
    image = Image.fromarray(pixels)
    image.putpalette([255, 255, 255, 0, 0, 255, 255, 0, 0])
    image.save(desk.path("drawn/b.png"))
    desk.image("images/b.jpg")
    dataset = read([desk.cvat(desk.click("polyp", 5, 5)), desk.root / "drawn"])
    assert [item.kind for item in dataset.samples[1].objects] == ["scribble", "scribble"]
    assert len(dataset.samples[1].background.scribbles[0]) == 5
    assert dataset.classes == {"polyp": 1}


@pytest.mark.parametrize(("name", "value"), [("a.png", 1), ("a.png", 255), ("a.jpg", 255)])
def test_masks_of_any_scale(desk, name, value):
    mask = desk.mask((13, 21, 50, 60))
    desk.image("images/a.jpg", "images/b.jpg")
    desk.file(f"masks/{name}", mask.to_array() * np.uint8(value))
    desk.file("masks/b.png", np.zeros((80, 100), np.uint8))
    a, b = read([desk.root]).samples
    assert [item.mask for item in a.objects] == [mask] and b.known_empty


def test_numbered_masks_with_a_void(desk):
    pixels = np.zeros((80, 100), np.uint8)
    pixels[:10], pixels[10:12], pixels[12:40] = 1, 255, 2
    desk.image("images/a.jpg")
    (sample,) = read([desk.file("masks/a.png", pixels).parent]).samples
    assert [item.mask.area for item in sample.objects] == [1000, 2800] and sample.ignore.area == 200


def test_one_folder_for_each_class(desk):
    desk.image("train/cat/1.png", "train/background/1.png", "val/dog/2.png")
    assert [(item.tags, item.known_empty, item.split) for item in read([desk.root]).samples] == [
        ((), True, "train"),
        (("cat",), False, "train"),
        (("dog",), False, "val"),
    ]


def test_subfolders_that_name_no_hinted_class_are_not_tags(desk):
    hints = desk.cvat({"monday/1.png": desk.click("cat", 5, 5), "tuesday/1.png": ""})
    assert read([hints, desk.root / "images"]).classes == {"cat": 1}
