"""Checks a device against the CPU, and times labelling and training on it beside the plain SAM loop.

The models have the default architectures and random weights, so nothing is downloaded and the masks mean nothing.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import torch
from measuring import options, show, timed
from plain_sam import PlainLoop
from synthetic import write_images, write_models

import hintseg
from hintseg import formats, images
from hintseg.cache import TensorCache
from hintseg.labelling.sam import Sam
from hintseg.models.backbones import to_tensor
from hintseg.models.features import FrozenFeatures

LEAST_AGREEMENT = 0.98


def outputs(models: dict[str, object], photo: Path, runs: list[Path], device: str) -> dict[str, torch.Tensor]:
    image, where = images.load(photo), torch.device(device)
    pixels = to_tensor(image, (392, 392))
    features = FrozenFeatures(str(models["model.backbone"]), 392, where, TensorCache(photo.parent, 0))
    binary, instance = (hintseg.load(run, device=device) for run in runs)
    with torch.no_grad():
        return {
            "sam": Sam(str(models["labelling.sam"]), 512, where).encode([image])[0][-1],
            "features": features.of([""], lambda index: pixels)[0],
            "binary": binary.predict(image).logits,
            "instance": instance.network(pixels[None].to(where)).scores,
        }


def main(folder: Path, device: str, count: int) -> bool:
    models, hints = write_models(folder, tiny=False), write_images(folder, count, (640, 480), 1, 150)
    samples, runs = list(formats.read([hints]).samples), [folder / "binary", folder / "instance"]
    loop = PlainLoop(str(models["labelling.sam"]), device)
    loop.label(samples[0])
    show("plain loop", seconds_per_image=loop.seconds(samples[:12]))
    for run in runs:
        seconds = timed("label", hints, "--out", run, "--task", run.name, "--device", device, *options(models))
        show(f"label {run.name}", seconds_per_image=seconds / count)
        seconds = timed("train", run, "--device", device, "--set", "training.epochs=2")
        show(f"train {run.name}", seconds_per_example=seconds / (2 * count))
    model, start = hintseg.load(runs[0], device=device), time.perf_counter()
    for sample in samples:
        model.predict(sample.path)
    show("predict", seconds_per_image=(time.perf_counter() - start) / count)
    here, there = (outputs(models, samples[0].path, runs, name) for name in ("cpu", device))
    agreement = {
        name: float(torch.cosine_similarity(here[name].float().flatten(), there[name].cpu().float().flatten(), 0))
        for name in here
    }
    show("cosine with the CPU", **agreement)
    return min(agreement.values()) >= LEAST_AGREEMENT


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--images", type=int, default=512)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(0 if main(Path(temporary), given.device, given.images) else "The device and the CPU disagree.")
