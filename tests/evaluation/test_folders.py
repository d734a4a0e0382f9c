import numpy as np
import py_sod_metrics as reference
import pytest
from PIL import Image
from scipy import ndimage

from hintseg.errors import HintsegError
from hintseg.evaluation import evaluate, to_text
from hintseg.evaluation.measures import measure

pytestmark = pytest.mark.filterwarnings("ignore:This class will be removed")


def disc(x=100, y=90, radius=30, shape=(240, 330)):
    rows, columns = np.indices(shape)
    return (columns - x) ** 2 + (rows - y) ** 2 <= radius**2


def grey(values):
    return (np.asarray(values, float) * 255).round().astype(np.uint8)


def folder(path, masks):
    for name, values in masks.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (values if isinstance(values, Image.Image) else Image.fromarray(values)).save(path / name)
    return path


NOISE = np.random.default_rng(0).random((240, 330))
TRUTHS = {
    "disc": disc(),
    "pieces on the border": disc(0, 0) | disc(300, 235, 20),
    "one pixel": disc(radius=0),
    "speckles": NOISE.T.reshape(NOISE.shape) > 0.9,
    "empty": disc() & False,
    "full": disc() | True,
}
PREDICTIONS = {
    "exact": grey(disc()),
    "shifted with a far blob": grey(disc(110, 95) | disc(290, 200, 15)),
    "soft": grey(ndimage.gaussian_filter(disc(105).astype(float), 9)),
    "low contrast": grey(0.2 + 0.3 * disc() + 0.1 * NOISE),
    "noise": grey(NOISE),
    "inverted": grey(~disc()),
    "black": grey(NOISE * 0),
    "white": grey(NOISE * 0 + 1),
}


@pytest.mark.parametrize("truth", TRUTHS.values(), ids=TRUTHS)
@pytest.mark.parametrize("prediction", PREDICTIONS.values(), ids=PREDICTIONS)
def test_measures_equal_pysodmetrics(prediction, truth):
    results = {}
    for kind in (reference.MAE, reference.Fmeasure, reference.Emeasure, reference.Smeasure, reference.WeightedFmeasure):
        metric = kind()
        metric.step(prediction, grey(truth))
        results |= metric.get_results()
    expected = {
        "mae": results["mae"],
        "adaptive_f": results["fm"]["adp"],
        "mean_e": results["em"]["curve"].mean(),
        "s_measure": results["sm"],
        "weighted_f": results["wfm"],
    }
    ours = measure(prediction, truth)
    assert {name: ours[name] for name in expected} == pytest.approx(expected, abs=1e-5)


def test_dice_and_iou_cut_at_half_without_stretching():
    truth = np.array([[True, True, True, False]])
    scores = measure(np.array([[128, 255, 127, 200]], np.uint8), truth)
    assert (scores["dice"], scores["iou"]) == pytest.approx((2 / 3, 1 / 2))
    faint = np.array([[100, 100, 100, 0]], np.uint8)
    assert measure(faint, truth)["dice"] == 0
    assert measure(faint, truth & False)["dice"] == measure(faint, truth & False)["iou"] == 1


def test_an_object_in_the_last_column_has_finite_scores():
    truth = np.zeros((8, 8), bool)
    truth[2:5, -1] = True
    assert measure(grey(truth), truth)["s_measure"] == pytest.approx(1)


def test_scores_are_means_over_images_paired_by_path(tmp_path):
    truth = folder(tmp_path / "truth", {"a/1.png": grey(disc()), "b/1.png": grey(disc(200))})
    predictions = folder(tmp_path / "out", {"images/a/1.png": grey(disc()), "images/b/1.png": grey(disc())})
    scores = evaluate(predictions, truth)
    assert (scores["images"], scores["dice"], scores["iou"]) == (2, 0.5, 0.5)
    assert "Dice        0.5000" in to_text(scores)


def paletted(mask):
    image = Image.fromarray(mask.astype(np.uint8))
    image.putpalette([0, 0, 0, 128, 0, 0])
    return image


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("x.png", disc().astype(np.uint8)),
        ("x.png", disc()),
        ("x.png", disc().astype(np.uint16) * 65535),
        ("x.png", paletted(disc())),
        ("x.jpg", np.dstack([grey(disc())] * 3)),
    ],
    ids=["0/1", "1-bit", "16-bit", "palette", "noisy JPEG"],
)
def test_truth_is_read_as_people_save_it(tmp_path, name, stored):
    predictions = folder(tmp_path / "out", {"x.png": grey(disc())})
    assert evaluate(predictions, folder(tmp_path / "truth", {name: stored}))["iou"] == 1


def test_predictions_of_0_and_1_are_masks_only_if_all_are(tmp_path):
    ones = disc().astype(np.uint8)
    truth = folder(tmp_path / "truth", {"x.png": ones, "y.png": ones})
    assert evaluate(truth, truth)["dice"] == 1
    assert evaluate(folder(tmp_path / "out", {"x.png": ones, "y.png": ones * 255}), truth)["dice"] == 0.5


def test_a_prediction_is_resized_to_its_truth(tmp_path):
    predictions = folder(tmp_path / "out", {"x.png": grey(disc())[::2, ::2]})
    assert evaluate(predictions, folder(tmp_path / "truth", {"x.png": grey(disc())}))["iou"] > 0.95


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a.png", "c.png"], r"Only in .*out: c\.png\. Only in .*truth: b\.png"),
        (["a.png"], r"Only in .*truth: b\.png"),
        (["a.png", "b.png", "b.jpg"], r"out: b\.jpg"),
        ([], "out holds no images"),
    ],
)
def test_different_names_are_listed_and_not_scored(tmp_path, names, message):
    truth = folder(tmp_path / "truth", dict.fromkeys(["a.png", "b.png"], grey(disc())))
    (tmp_path / "out").mkdir()
    with pytest.raises(HintsegError, match=message):
        evaluate(folder(tmp_path / "out", dict.fromkeys(names, grey(disc()))), truth)


def test_wrong_paths_and_broken_files_are_named(tmp_path):
    truth = folder(tmp_path / "truth", {"x.png": grey(disc())})
    with pytest.raises(HintsegError, match="nowhere does not exist"):
        evaluate(tmp_path / "nowhere", truth)
    with pytest.raises(HintsegError, match="two folders of masks, or two COCO files"):
        evaluate(truth / "x.png", truth)
    (truth / "x.png").write_text("not a picture")
    with pytest.raises(HintsegError, match=r"x\.png cannot be read"):
        evaluate(truth, truth)
