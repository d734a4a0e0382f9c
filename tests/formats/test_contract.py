"""Every reader, given the same cat at (10, 20, 50, 60) in its own format."""

import numpy as np
import pytest

from hintseg.errors import HintsegError
from hintseg.formats import read

NAME = "é x.1"


def cvat(desk):
    return desk.cvat({f"{NAME}.png": desk.box("cat", 10, 20, 50, 60)})


def labelme(desk):
    shape = {"label": "cat", "shape_type": "rectangle", "points": [[50, 60], [10, 20]]}
    return desk.file(f"{NAME}.json", {"shapes": [shape], "imagePath": f"images\\{NAME}.png"})


def label_studio(desk):
    row = {"id": "r", "value": {"x": 10, "y": 25, "width": 40, "height": 50, "rectanglelabels": ["cat"]}}
    task = {"data": {"image": "/data/upload/3/0a1b2c3d-%C3%A9_x.1.png"}, "annotations": [{"result": [row]}]}
    return desk.file("export.json", [task])


def coco(desk):
    annotation = {"id": 1, "image_id": 1, "category_id": 1, "bbox": [10, 20, 40, 40], "segmentation": []}
    images, categories = [{"id": 1, "file_name": f"{NAME}.png"}], [{"id": 1, "name": "cat"}]
    return desk.file("coco.json", {"images": images, "categories": categories, "annotations": [annotation]})


def yolo(desk):
    desk.file(f"labels/{NAME}.txt", "0.0 0.3 0.5 0.4 0.5\r\n")
    return desk.file("data.yaml", "train: images\nnames: [cat]")


def voc(desk):
    box = "<bndbox><xmin>11</xmin><ymin>21</ymin><xmax>50</xmax><ymax>60</ymax></bndbox>"
    item = f"<object><part><name>ear</name>{box.replace('50', '15')}</part><name>cat</name><difficult/>{box}</object>"
    return desk.file(f"Annotations/{NAME}.xml", f"<annotation><filename>{NAME}.png</filename>{item}</annotation>")


def table(desk):
    return desk.file("hints.csv", f"image,label,xmin,ymin,xmax,ymax\n{NAME}.png,cat,10,20,50,60\n")


def masks(desk):
    return desk.file(f"masks/{NAME}.png", desk.mask((10, 20, 50, 60)).to_array() * np.uint8(255)).parent


def scribbles(desk):
    pixels = np.zeros((80, 100), np.uint8)
    pixels[range(20, 60), range(10, 50)] = 1
    return desk.file(f"Scribble/{NAME}.png", pixels).parent


TEXT_FORMATS = [cvat, labelme, label_studio, coco, yolo, voc, table]


@pytest.fixture(params=[*TEXT_FORMATS, masks, scribbles])
def source(request, desk):
    desk.image(f"images/{NAME}.png")
    return request.param(desk)


def assert_the_cat(dataset):
    (sample,) = dataset.samples
    (item,) = sample.objects
    assert sample.name.endswith(f"{NAME}.png") and sample.path.is_file()
    assert (sample.width, sample.height) == (100, 80)
    assert list(dataset.classes) == [item.category] and item.category in ("cat", "object")
    if item.kind == "scribble":
        assert item.inside.scribbles == (tuple((10.5 + step, 20.5 + step) for step in range(40)),)
    else:
        assert (item.box or item.mask.box) == pytest.approx((10, 20, 50, 60))
    assert dataset.problems == ()


def test_it_is_read_by_name_and_from_its_folder(source, desk):
    before = sorted(desk.root.rglob("*"))
    assert_the_cat(read([source]))
    assert_the_cat(read([desk.root]))
    assert read([source]) == read([source, source])
    assert sorted(desk.root.rglob("*")) == before


def test_it_is_read_from_the_working_folder(source, desk, monkeypatch):
    monkeypatch.chdir(desk.root)
    assert_the_cat(read([source.relative_to(desk.root)]))
    assert_the_cat(read([desk.root.relative_to(desk.root)]))


def test_moved_images_are_asked_for_and_then_found(source, desk, tmp_path):
    moved = (desk.root / "images").rename(tmp_path / "elsewhere")
    with pytest.raises(HintsegError, match="--images"):
        read([source])
    dataset = read([source], moved)
    assert_the_cat(dataset)
    assert dataset.samples[0].path == moved / dataset.samples[0].name


def test_a_plain_folder_adds_unlabelled_images(source, desk):
    desk.image("images/more.png")
    for sources in ([source, desk.root / "images"], [desk.root / "images", source]):
        assert sorted(sample.labelled for sample in read(sources).samples) == [False, True]


@pytest.mark.parametrize("write", TEXT_FORMATS)
def test_a_byte_order_mark_changes_nothing(write, desk):
    desk.image(f"images/{NAME}.png")
    path = write(desk)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes())
    assert_the_cat(read([path]))


@pytest.mark.parametrize("write", TEXT_FORMATS)
def test_a_file_cut_short_is_named(write, desk):
    desk.image(f"images/{NAME}.png")
    path = write(desk)
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(HintsegError, match=path.name):
        read([path])
