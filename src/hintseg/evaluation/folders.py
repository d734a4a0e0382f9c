"""Scoring a folder of predicted maps against a folder of true masks."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from hintseg import images
from hintseg.evaluation.measures import measure
from hintseg.evaluation.pairing import pair
from hintseg.masks import Mask

_MAX_THREADS = 8


def score_folders(predictions: Path, truth: Path) -> dict[str, Any]:
    """Each measure's mean over the images."""
    predicted, true = images.find(predictions), images.find(truth)
    order = pair(
        [path.relative_to(predictions).as_posix() for path in predicted],
        [path.relative_to(truth).as_posix() for path in true],
        predictions,
        truth,
    )
    # One map with no value over 1 is a confident "nothing here"; a whole folder of them holds 0/1 masks.
    gain = np.uint8(1 if any(np.asarray(_grey(path)).max() > 1 for path in predicted) else 255)

    def score(index: int, path: Path) -> dict[str, float]:
        mask = _true_mask(path)
        prediction = Image.fromarray(np.asarray(_grey(predicted[index])) * gain)
        return measure(np.asarray(prediction.resize(mask.shape[::-1], Image.Resampling.BILINEAR)), mask)

    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as pool:
        rows = list(pool.map(score, order, true))
    return {"images": len(rows), **{name: float(np.mean([row[name] for row in rows])) for name in rows[0]}}


def _grey(path: Path) -> Image.Image:
    with images.opened(path) as image:
        return (ImageOps.exif_transpose(image) if image.mode in ("1", "L") else images.to_rgb(image)).convert("L")


def _true_mask(path: Path) -> Mask:
    values = np.asarray(_grey(path))
    noisy = path.suffix.lower() in (".jpg", ".jpeg")
    return values > (128 if noisy or values.max() > 128 else 0)
