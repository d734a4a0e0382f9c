import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from hintseg.errors import HintsegError
from hintseg.evaluation import evaluate, to_text
from hintseg.masks import Rle


def square(left, top=10, side=20):
    return Rle.from_crop(np.ones((side, side), bool), left, top, 60, 100).to_coco()


def document(path, objects, names=("a.jpg", "b.jpg"), classes=("cat", "dog", "bird"), width=100):
    """`objects` are (file name, class name, segmentation, other fields). Ids start at 0."""
    content = {
        "info": {},
        "images": [{"id": i, "file_name": name, "height": 60, "width": width} for i, name in enumerate(names)],
        "categories": [{"id": i, "name": name} for i, name in enumerate(classes)],
        "annotations": [
            {"id": i, "image_id": names.index(name), "category_id": classes.index(label), "segmentation": shape, **more}
            for i, (name, label, shape, more) in enumerate(objects)
        ],
    }
    path.write_text(json.dumps(content))
    return path


@pytest.fixture
def truth(tmp_path):
    polygon = [[50, 10, 70, 10, 70, 30, 50, 30]]
    return document(tmp_path / "truth.json", [("a.jpg", "cat", square(10), {}), ("b.jpg", "dog", polygon, {})])


def test_files_are_joined_by_names_and_not_by_ids(tmp_path, truth, capsys):
    objects = [("x/b.jpg", "dog", square(54), {"score": 0.8}), ("x/a.jpg", "cat", square(10), {"score": 0.9})]
    document(tmp_path / "instances.json", objects, ("x/b.jpg", "x/a.jpg"), ("fish", "dog", "cat"))
    scores = evaluate(tmp_path, truth)
    assert list(scores["per_class"]) == ["cat", "dog"]
    assert scores["per_class"]["dog"] == pytest.approx({"ap": 40, "ap50": 100, "ap75": 0})  # an IoU of 2/3
    assert (scores["ap"], scores["ap50"], scores["ap75"]) == pytest.approx((70, 100, 50))
    assert capsys.readouterr().out == ""
    assert to_text(scores).splitlines()[-1].split() == ["dog", "40.0", "100.0", "0.0"]


def test_scores_equal_the_usual_pycocotools_summary(tmp_path):
    random = np.random.default_rng(0)
    places = [(name, label, left) for name in ("a.jpg", "b.jpg") for label in ("cat", "dog") for left in (5, 35, 65)]
    true = [(*key, square(x), {"id": i + 1, "area": 400, "iscrowd": int(i == 3)}) for i, (*key, x) in enumerate(places)]
    found = [(*key, square(x + random.integers(8)), {"score": random.random()}) for *key, x in places * 2]
    truth, predictions = document(tmp_path / "t.json", true), document(tmp_path / "p.json", found)
    index = COCO(str(truth))
    scorer = COCOeval(index, index.loadRes(json.loads(predictions.read_text())["annotations"]), "segm")
    scorer.evaluate()
    scorer.accumulate()
    scorer.summarize()
    scores = evaluate(predictions, truth)
    assert [scores["ap"], scores["ap50"], scores["ap75"]] == pytest.approx(100 * scorer.stats[:3])


def test_masks_that_cvat_calls_crowds_are_objects(tmp_path):
    objects = [("a.jpg", "cat", square(10), {"iscrowd": 1, "attributes": {"occluded": False}})]
    truth = document(tmp_path / "cvat.json", objects)
    assert evaluate(truth, truth)["ap"] == pytest.approx(100)


def test_no_predictions_score_zero(tmp_path, truth):
    assert evaluate(document(tmp_path / "p.json", []), truth)["ap"] == 0


@pytest.mark.parametrize(
    ("objects", "changes", "message"),
    [
        ([], {"names": ("a.jpg", "c.jpg")}, r"p\.json: c\.jpg.*truth\.json: b\.jpg"),
        ([], {"width": 50}, r"a\.jpg has .*\(60, 50\)"),
        ([("a.jpg", "Katze", square(10), {})], {"classes": ("Katze",)}, "joined by name"),
        ([("a.jpg", "cat", [], {})], {}, "annotation 0 has no mask"),
        ([("a.jpg", "cat", [[0, 0, 9e3, 0, 5, 5]], {})], {}, "far outside its image"),
        ([("a.jpg", "cat", {"size": [60, 100], "counts": [5, 5]}, {})], {}, "do not add up"),
    ],
)
def test_files_that_do_not_fit_are_refused(tmp_path, truth, objects, changes, message):
    with pytest.raises(HintsegError, match=message):
        evaluate(document(tmp_path / "p.json", objects, **changes), truth)


@pytest.mark.parametrize("content", ["{", "[]", "{}"])
def test_other_files_are_refused(tmp_path, truth, content):
    (tmp_path / "p.json").write_text(content)
    with pytest.raises(HintsegError, match=r"p\.json is not valid (JSON|COCO)"):
        evaluate(tmp_path / "p.json", truth)


def test_truth_without_objects_is_refused(tmp_path, truth):
    with pytest.raises(HintsegError, match="AP is undefined"):
        evaluate(truth, document(tmp_path / "empty.json", []))
