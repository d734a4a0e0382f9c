"""Instance models, trained on voc/train and scored on voc/test, and what WISH's terms add to them."""

from pathlib import Path

from measuring import Truth, arguments, fork, objects_of, show, timed

import hintseg
from hintseg.predicting import write_predictions

TERMS = {
    "default": {},
    "prompt": {"training.beta": 5},
    "best-of-three": {"training.candidates": "best"},
    "self": {"training.self_weight": 1},
}
KINDS = ("points", "boxes", "mixed", "tags")
"""Points come first, from nothing. The other rows reuse that run's encoder passes, so they take less time."""
SHORT = {"training.epochs": 6}
"""The schedule on which terms are compared."""


FEATURES: dict[int, object] = {}


def scores(run: Path, test: Path) -> dict[str, float]:
    """Mask AP on the test images. All these models have the same frozen ViT, so its features are computed once."""
    model, out = hintseg.load(run), run.with_name(f"{run.name}-masks")
    encode = model.network.backbone.frozen

    def frozen(images: object) -> object:
        if (key := hash(images.cpu().numpy().tobytes())) not in FEATURES:
            FEATURES[key] = encode(images)
        return FEATURES[key]

    model.network.backbone.frozen = frozen
    write_predictions(model, [test / "images"], out, format=None, soft=False, min_score=None)
    found = hintseg.eval(out, test / "truth.json")
    return {name: found[name] for name in ("ap", "ap50", "ap75")}


def whole(voc: Path, work: Path, kind: str) -> None:
    run = fork(work / "voc-points", work / f"voc-{kind}")
    seconds = timed("run", voc / f"train/{kind}.xml", "--out", run)
    show(kind, **scores(run, voc / "test"), minutes=seconds / 60, label_iou=Truth(voc / "train").mean(objects_of(run)))


def compared(voc: Path, work: Path, name: str, file: str, settings: dict[str, object], seed: int = 0) -> None:
    run = fork(work / "voc-points", work / f"voc-{name}")
    hintseg.label(voc / "train" / file, run, settings=settings)
    hintseg.train(run, settings={"seed": seed})
    show(name, **scores(run, voc / "test"), label_iou=Truth(voc / "train").mean(objects_of(run)))


if __name__ == "__main__":
    given = arguments(__doc__, [*KINDS, "truth", "top-scored", *TERMS])
    voc = given.data / "voc"
    for row in given.rows:
        if row in KINDS:
            whole(voc, given.work, row)
        elif row == "truth":
            compared(voc, given.work, row, "truth.json", {})
        elif row == "top-scored":
            compared(voc, given.work, row, "points.xml", {"labelling.method": "top"})
        else:
            for seed in 0, 1:
                compared(voc, given.work, f"{row}-{seed}", "points.xml", TERMS[row] | SHORT, seed)
