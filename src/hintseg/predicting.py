"""Predictions for a folder of images, written to disk."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from hintseg import files, formats, images
from hintseg.errors import HintsegError
from hintseg.hints import Dataset, Sample
from hintseg.labels import ImageLabels
from hintseg.prediction import CONFIDENT, Model
from hintseg.progress import say, track
from hintseg.review.drawing import draw_labels

FORMATS = ("png", "coco", "yolo", "labelme", "cvat", "overlay")


def find_samples(sources: Sequence[Path]) -> list[Sample]:
    """The readable images among files and folders, named relative to their folder."""
    samples: dict[str, Sample] = {}
    for source in sources:
        if not source.exists():
            raise HintsegError(f"{source} does not exist. Give an image, or a folder of images.")
        for path in images.find(source) if source.is_dir() else [source]:
            name = path.relative_to(source if source.is_dir() else source.parent).as_posix()
            if name in samples and not path.samefile(samples[name].path):
                raise HintsegError(
                    f"{path} and {samples[name].path} would share an output. Give the folder above both."
                )
            try:
                samples[name] = Sample(name, path, *images.upright_size(path))
            except images.ImageError as error:
                say(f"Skipped: {error}")
    if not samples:
        raise HintsegError(f"There is no readable image in {', '.join(map(str, sources))}.")
    return [samples[name] for name in sorted(samples)]


def write_predictions(
    model: Model, sources: Sequence[Path], out: Path, format: str | None, soft: bool, min_score: float | None
) -> int:
    """Returns the number of images written."""
    format = format or ("png" if model.task == "binary" else "coco")
    if format not in FORMATS:
        raise HintsegError(f"There is no format {format!r} for predictions. Choose one of: {', '.join(FORMATS)}.")
    if soft and (model.task, format) != ("binary", "png"):
        raise HintsegError("--soft writes a binary model's probabilities as PNG. Leave it out here.")
    if min_score is None:  # a format without scores should hold only what the model believes
        min_score = 0 if format == "coco" else CONFIDENT
    if any(out.resolve().is_relative_to(source.resolve()) for source in sources):
        raise HintsegError(
            f"{out} is inside the images' folder, where masks would pass for images. Choose another --out."
        )
    samples = {sample.name: sample for sample in find_samples(sources)}
    files.claim(out, folder=True)
    ticks = track(samples, "Predicting", len(samples))

    def predict(name: str) -> ImageLabels | None:
        next(ticks)
        try:
            prediction = model.predict(samples[name].path)
            labels = replace(prediction.confident(min_score), name=name)
            if soft:
                files.write_png(
                    out / outputs[name], Image.fromarray((prediction.probability * 255).round().astype(np.uint8))
                )
            elif format == "overlay":
                files.write_png(
                    out / outputs[name], draw_labels(images.load(samples[name].path), labels, list(classes))
                )
        except images.ImageError as error:
            say(f"Skipped: {error}")
            return None
        return labels

    outputs = files.output_names(samples, ".png")
    classes = model.spec.classes
    if model.task == "binary":
        classes = {model.foreground: classes.get(model.foreground, 1)}
    if soft or format == "overlay":
        count = sum(predict(name) is not None for name in samples)
    else:
        target = out / {"coco": "instances.json", "cvat": "annotations.xml"}.get(format, "")
        count = formats.write(format, Dataset(tuple(samples.values()), classes), predict, target, model.task)
    next(ticks, None)
    return count
