"""Binary models, trained on `train` and scored on `test`."""

import random
import shutil
from pathlib import Path

from measuring import Truth, arguments, evenly, fork, names_in, objects_of, options, show, subset, timed

import hintseg

FROZEN = {"training.finishing_blocks": 0}
ROWS = {
    "polyp-points": ("polyp", "points", {}),
    "polyp-boxes": ("polyp", "boxes", {}),
    "polyp-mixed-150": ("polyp", "mixed", {}),
    "polyp-frozen": ("polyp", "points", FROZEN),
    "kvasir-to-clinicdb": ("polyp", "points", FROZEN),
    "camouflage-points": ("camouflage", "points", {}),
    "camouflage-frozen": ("camouflage", "points", FROZEN),
    "camouflage-no-mfg": ("camouflage", "points", FROZEN | {"model.groups": []}),
}
"""Each set's points come first, from nothing. Other rows reuse that run's encoder passes, so they take less time."""


def measure(data: Path, work: Path, row: str) -> None:
    name, kind, settings = ROWS[row]
    train, test, run = data / name / "train", data / name / "test", work / row
    hints = train / f"{kind}.xml"
    names = names_in(hints)
    if row == "polyp-mixed-150":
        hints = subset(hints, random.Random(0).sample(names, 150), work / f"{row}.xml")
    elif row == "kvasir-to-clinicdb":
        clinic = [one for one in names if Path(one).stem.isdigit()]
        hints, test = subset(hints, set(names) - set(clinic), work / f"{row}.xml"), work / "clinicdb"
        for folder in "images", "truth":
            (test / folder).mkdir(parents=True, exist_ok=True)
        for one in evenly(clinic, 100):
            shutil.copy(train / "images" / one, test / "images")
            shutil.copy((train / "truth" / one).with_suffix(".png"), test / "truth")
    fork(work / f"{name}-points", run)
    words = hints, "--images", train / "images", "--out", run, *options(settings)
    labelling, training = timed("label", *words), timed("run", *words)
    predicting = timed("predict", run, test / "images", "--out", work / f"{row}-masks", "--soft")
    scores = hintseg.eval(work / f"{row}-masks", test / "truth")
    figures = {"minutes": (labelling + training) / 60, "label_seconds": labelling}
    figures["predict_seconds_per_image"] = predicting / scores["images"]
    show(row, **scores, **figures, label_iou=Truth(train).mean(objects_of(run)))


if __name__ == "__main__":
    given = arguments(__doc__, ROWS)
    for row in given.rows:
        measure(given.data, given.work, row)
