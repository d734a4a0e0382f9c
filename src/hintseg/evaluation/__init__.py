"""Scores of predictions against true masks."""

from pathlib import Path
from typing import Any

from hintseg.errors import HintsegError

__all__ = ["evaluate", "to_text"]

_TITLES = {
    "images": "Images",
    "mae": "MAE",
    "adaptive_f": "Adaptive F",
    "mean_e": "Mean E",
    "s_measure": "S-measure",
    "weighted_f": "Weighted F",
    "dice": "Dice",
    "iou": "IoU",
}


def evaluate(predictions: Path, truth: Path) -> dict[str, Any]:
    """Score a folder of masks against another, or a COCO file (or a folder with `instances.json`) against another."""
    for path in (predictions, truth):
        if not path.exists():
            raise HintsegError(f"{path} does not exist. Give a folder of masks or a COCO file.")
    predictions, truth = (
        path / "instances.json" if (path / "instances.json").is_file() else path for path in (predictions, truth)
    )
    if predictions.is_dir() != truth.is_dir():
        raise HintsegError(
            f"{predictions} and {truth} cannot be compared: one is a folder and one a file. "
            "Give two folders of masks, or two COCO files."
        )
    if truth.is_dir():
        from hintseg.evaluation.folders import score_folders

        return score_folders(predictions, truth)
    from hintseg.evaluation.instances import score_instances

    return score_instances(predictions, truth)


def to_text(scores: dict[str, Any]) -> str:
    """What `evaluate` returned, as a table."""
    if "per_class" not in scores:
        return "\n".join(
            f"{title:<12}{scores[name]:{'d' if name == 'images' else '.4f'}}" for name, title in _TITLES.items()
        )
    rows = [(f"All ({scores['images']} images)", scores), *scores["per_class"].items()]
    width = max(len(name) for name, _ in rows)
    lines = [f"{name:<{width}}{row['ap']:7.1f}{row['ap50']:7.1f}{row['ap75']:7.1f}" for name, row in rows]
    return "\n".join([f"{'Mask AP':<{width}}{'AP':>7}{'AP50':>7}{'AP75':>7}", *lines])
