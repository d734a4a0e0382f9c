"""The model as one ONNX file, with its preprocessing and class names inside."""

import io
import json
import logging
import warnings
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

from hintseg import files
from hintseg.errors import HintsegError
from hintseg.models.spec import Spec
from hintseg.prediction import CONFIDENT, Model


class Whole(nn.Module):
    """From a (height, width, 3) byte image of any size to results at that size."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.tiled, self.binary = model.tiled, model.task == "binary"

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        pixels = F.interpolate(image.permute(2, 0, 1)[None].float(), self.tiled.side, mode="bilinear", antialias=True)
        output = self.tiled(pixels / 255)
        if self.binary:
            return (F.interpolate(output[None], image.shape[:2], mode="bilinear")[0, 0].sigmoid(),)
        scores, order = output.scores[0].sort(descending=True)
        count = (scores >= CONFIDENT).sum().item()
        torch._check(count >= 0)
        torch._check(count <= len(scores))
        picked = torch.cat([order[:count], order[:1]])  # the spare one keeps Resize from an empty input
        chosen = self.tiled.on_image(*self.tiled.masks_of(pixels / 255, output, picked))[None]
        masks = F.interpolate(chosen, image.shape[:2], mode="bilinear")[0, :count] >= 0
        return masks, scores[:count], output.classes[0][order[:count]]


def write_onnx(network: nn.Module, spec: Spec, out: Path, example: Image.Image | None = None) -> None:
    """Export, and write the file only if ONNX Runtime agrees with PyTorch on `example`, noise and a blank image."""
    files.claim(out, folder=False)
    model = Model(network, spec, torch.device("cpu"))
    whole = Whole(model).eval()
    trials = [np.random.default_rng(0).integers(0, 256, (333, 517, 3), np.uint8), np.zeros((90, 70, 3), np.uint8)]
    trials += [np.array(example)] if example else []
    for library in "torch.onnx", "onnxscript":
        logging.getLogger(library).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()), torch.no_grad():
        program = torch.onnx.export(
            whole,
            (torch.from_numpy(trials[0]),),
            input_names=["image"],
            output_names=["probability"] if whole.binary else ["masks", "scores", "classes"],
            dynamic_shapes=({0: "height", 1: "width"},),
            opset_version=18,
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    proto.producer_name = files.SIGNATURE
    for part in proto.graph, *proto.graph.node:
        del part.metadata_props[:]  # the exporter's stack traces hold this computer's paths
    classes = [model.foreground] if whole.binary else model.classes
    proto.metadata_props.add(key="classes", value=json.dumps(classes))
    proto.metadata_props.add(key="task", value=model.task)
    content = proto.SerializeToString()
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    for image in trials:
        with torch.no_grad():
            expected = _coverage(whole(torch.from_numpy(image))[0].numpy())
        differing = float((np.abs(_coverage(session.run(None, {"image": image})[0]) - expected) > 0.02).mean())
        if differing > 0.01:
            raise HintsegError(
                f"ONNX Runtime and PyTorch differ on {differing:.0%} of a test image, so nothing was written. "
                "Upgrade torch, onnxscript and onnxruntime, and export again."
            )
    files.write(out, content)


def _coverage(output: np.ndarray) -> np.ndarray:
    """A probability map as it is, or how many masks cover each pixel: near ties may order objects differently."""
    return output if output.ndim == 2 else output.sum(axis=0)
