"""From hints to masks, a model and its exports, with real weights."""

import json
import shutil

import numpy as np
import onnxruntime
import pytest
from PIL import Image, ImageDraw

import hintseg
from hintseg import devices, pretrained
from hintseg.labelling import appearance, learned
from hintseg.runs import Run


def test_labels_match_the_drawn_shapes(seen, binary_run, instance_run):
    assert (binary_run.manifest().task, instance_run.manifest().task) == ("binary", "instance")
    for name, boxes in seen.boxes.items():
        for run, categories in (binary_run, ["disc"]), (instance_run, list(boxes)):
            labels = run.labels(name).labels
            assert [label.category for label in labels] == categories
            assert all(seen.iou(label.mask.to_array(), name, label.category) > 0.85 for label in labels)


def test_the_binary_model_finds_discs_in_new_images_and_leaves_squares(binary_run, unseen, tmp_path):
    assert hintseg.predict(binary_run.path, unseen.folder / "images", tmp_path / "masks") == 3
    (tmp_path / "truth").mkdir()
    for name in unseen.boxes:
        Image.fromarray(unseen.truth(name, "disc")).save(tmp_path / "truth" / name)
        assert set(np.unique(Image.open(tmp_path / "masks" / name))) == {0, 255}
    assert hintseg.eval(tmp_path / "masks", tmp_path / "truth")["iou"] > 0.85
    assert (binary_run.report_folder / "index.html").is_file()


def test_the_instance_model_finds_each_object_once(instance_run, unseen, tmp_path):
    model = hintseg.load(instance_run.path)
    for name, boxes in unseen.boxes.items():
        found = model.predict(unseen.folder / "images" / name).confident().labels
        assert sorted(item.category for item in found) == sorted(boxes)
        assert all(unseen.iou(item.mask.to_array(), name, item.category) > 0.8 for item in found)
    hintseg.predict(instance_run.path, unseen.folder / "images", tmp_path)
    written = json.loads((tmp_path / "instances.json").read_text())
    assert sum(item["score"] > 0.3 for item in written["annotations"]) == 5


def test_tags_among_other_hints_get_masks(scenes, small, tmp_path):
    hintseg.label(scenes.hints(["box", "tag"], ("disc", "square")), tmp_path / "run", settings=small)
    for name in list(scenes.boxes)[1::2]:
        labels = [label for label in Run(tmp_path / "run").labels(name).labels if label.mask]
        assert sorted(label.category for label in labels) == sorted(scenes.boxes[name])
        assert all(scenes.iou(label.mask.to_array(), name, label.category) > 0.8 for label in labels)


def test_threads_label_images_that_taught_nothing_and_skip_a_broken_one(scenes, small, tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "workers", lambda device, images: 2)
    monkeypatch.setattr(appearance, "TEACHERS", 4)
    hints, broken = scenes.hints(["point"], ("disc", "square")), scenes.folder / "images" / "04.png"
    broken.write_bytes(broken.read_bytes()[:2000])
    hintseg.label(hints, tmp_path / "run", settings=small)
    found = {name: Run(tmp_path / "run").labels(name) for name in scenes.boxes}
    assert "cannot be read" in found.pop("04.png").error
    for name, held in found.items():
        assert [label.category for label in held.labels] == list(scenes.boxes[name])
        assert all(scenes.iou(label.mask.to_array(), name, label.category) > 0.85 for label in held.labels)


def test_one_image_with_one_click_is_enough_to_label(scenes, small, tmp_path):
    scenes.boxes = {"01.png": scenes.boxes["01.png"]}
    hintseg.label(scenes.hints(["point"]), tmp_path / "run", settings=small)
    (mask,) = Run(tmp_path / "run").labels("01.png").masks
    assert scenes.iou(mask.to_array(), "01.png", "disc") > 0.85


def test_touching_objects_of_one_class_stay_apart(small, tmp_path):
    image, centres = Image.new("RGB", (240, 160), "dimgrey"), [(82, 80), (158, 80)]
    for centre in centres:
        ImageDraw.Draw(image).circle(centre, 40, "orange", "saddlebrown", 2)
    image.save(tmp_path / "pair.png")
    (tmp_path / "clicks.csv").write_text("image,label,x,y\npair.png,ball,82,80\npair.png,ball,158,80\n")
    hintseg.label(tmp_path / "clicks.csv", tmp_path / "run", settings=small)
    boxes = sorted(mask.box for mask in Run(tmp_path / "run").labels("pair.png").masks)
    assert boxes == [pytest.approx((x - 40, y - 40, x + 40, y + 40), abs=6) for x, y in centres]


def test_tags_alone_are_enough_with_some_empty_images(scenes, small, tmp_path):
    hints = scenes.hints(["tag"], ("square",))
    hintseg.label(hints, tmp_path / "run", settings=small, missing_as_empty=True)
    found = {name: Run(tmp_path / "run").labels(name).masks for name in scenes.boxes}
    assert all(not masks for name, masks in found.items() if "square" not in scenes.boxes[name])
    assert np.mean([scenes.iou(masks[0].to_array(), name, "square") for name, masks in found.items() if masks]) > 0.8


def test_doubtful_labels_are_fused_over_views(scenes, small, tmp_path, monkeypatch):
    monkeypatch.setattr(learned, "DOUBTFUL", 1)
    scenes.boxes = {"01.png": scenes.boxes["01.png"]}
    hintseg.label(scenes.hints(["point"]), tmp_path / "run", settings=small | {"labelling.views": 3})
    run = Run(tmp_path / "run")
    assert set(np.unique(run.fused_map("01.png") * 3).round(2)) == {0, 1, 2, 3}
    assert scenes.iou(run.labels("01.png").masks[0].to_array(), "01.png", "disc") > 0.85


def test_a_path_an_image_and_an_array_give_one_mask_offline_after_a_move(copy, unseen, tmp_path, monkeypatch):
    monkeypatch.setattr(pretrained, "fetch", lambda name: pytest.fail(f"{name} was fetched"))
    shutil.rmtree(copy.cache_folder)
    model, path = hintseg.load(copy.path.rename(tmp_path / "moved")), unseen.folder / "images" / "01.png"
    image = Image.open(path)
    first, *others = (model.predict(given).mask for given in (path, image, np.asarray(image), np.asarray(image) / 255))
    assert unseen.iou(first, "01.png", "disc") > 0.8
    assert all(np.array_equal(first, other) for other in others)


def test_a_run_holds_no_pickle(binary_run):
    suffixes = {path.suffix for path in binary_run.path.rglob("*") if path.is_file() and "report" not in path.parts}
    assert suffixes <= {".json", ".png", ".safetensors", ".hintseg-partial"}


@pytest.mark.parametrize("task", ["binary", "instance"])
def test_onnx_segments_a_raw_image(task, request, unseen, tmp_path):
    run = request.getfixturevalue(f"{task}_run")
    session = onnxruntime.InferenceSession(hintseg.export(run.path, "onnx", tmp_path / "model.onnx"))
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    outputs = session.run(None, {"image": np.asarray(Image.open(unseen.folder / "images" / "01.png"))})
    found = (
        {"disc": outputs[0] > 0.5} if task == "binary" else {classes[i]: m for m, _, i in zip(*outputs, strict=True)}
    )
    assert sorted(found) == sorted(classes)
    assert all(unseen.iou(mask, "01.png", category) > 0.8 for category, mask in found.items())
    assert b"site-packages" not in (tmp_path / "model.onnx").read_bytes()


def test_ws_sam_fuses_views_and_its_network_learns(scenes, small, tmp_path):
    scenes.boxes = dict(list(scenes.boxes.items())[:2])
    settings = {
        "labelling": {"sam": "facebook/sam2.1-hiera-tiny", "sam_size": 256, "views": 3},
        "model": {"backbone": "timm/resnet18.a1_in1k", "size": 96},
        "training": {"batch": 2, "epochs": 40, "learning_rate": 1e-3, "augmentation": "none"},
    }
    hintseg.run(scenes.hints(["scribble"]), tmp_path / "run", recipe="ws-sam", settings=settings)
    model = hintseg.load(tmp_path / "run")
    for name in scenes.boxes:
        assert set(np.unique(Run(tmp_path / "run").fused_map(name) * 3).round(2)) <= {0, 1, 2, 3}
        assert scenes.iou(model.predict(scenes.folder / "images" / name).mask, name, "disc") > 0.8
