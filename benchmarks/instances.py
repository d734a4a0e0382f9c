"""Instance models, trained on voc/train and scored on voc/test, and what WISH's terms add to them."""

from pathlib import Path

from measuring import Truth, arguments, fork, objects_of, options, show, timed

import hintseg

TERMS = {
    "prompt": {"training.beta": 5},
    "best-of-three": {"training.candidates": "best"},
    "self": {"training.self_weight": 1},
}
ROWS = {
    **{kind: (f"{kind}.xml", {}) for kind in ("points", "boxes", "mixed", "tags")},
    "truth": ("truth.json", {}),
    "top-scored": ("points.xml", {"labelling.method": "top"}),
    "points-seed-1": ("points.xml", {}),
    **{f"{term}{seed}": ("points.xml", settings) for seed in ("", "-seed-1") for term, settings in TERMS.items()},
}
"""Points come first, from nothing. The other rows reuse that run's encoder passes, so they take less time."""


def measure(data: Path, work: Path, row: str) -> None:
    (file, settings), train, test = ROWS[row], data / "voc/train", data / "voc/test"
    run = fork(work / "voc-points", work / f"voc-{row}")
    settings = options(settings | {"seed": int(row.endswith("seed-1"))})
    seconds = timed("run", train / file, "--out", run, "--task", "instance", *settings)
    predicting = timed("predict", run, test / "images", "--out", work / f"voc-{row}-masks")
    scores = hintseg.eval(work / f"voc-{row}-masks", test / "truth.json")
    show(
        row,
        **{name: scores[name] for name in ("ap", "ap50", "ap75")},
        minutes=seconds / 60,
        predict_seconds_per_image=predicting / len(list((test / "images").iterdir())),
        label_iou=Truth(train).mean(objects_of(run)),
    )


if __name__ == "__main__":
    given = arguments(__doc__, ROWS)
    for row in given.rows:
        measure(given.data, given.work, row)
