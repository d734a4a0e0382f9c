"""SAM and SAM 2.1 behind one interface: `encode` is the costly step, and `decode` the cheap one that repeats."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from hintseg import devices, pretrained
from hintseg.errors import HintsegError
from hintseg.labelling.prompts import Prompt
from hintseg.models import int8
from hintseg.models.backbones import normalise, to_tensor

Embedding = list[Tensor]
"""The (width, height) in input pixels that the image fills, then the encoder's maps."""


@dataclass(frozen=True)
class Candidates:
    """(n, side, side) mask logits stretched over the whole image, and SAM's (n,) predicted IoUs. On the CPU."""

    logits: Tensor
    scores: Tensor

    @property
    def top(self) -> int:
        return int(self.scores.argmax())

    @property
    def stability(self) -> Tensor:
        """The IoU of each mask cut at logit +1 with the same mask cut at -1."""
        return (self.logits > 1).sum((1, 2)) / (self.logits > -1).sum((1, 2)).clamp(min=1)


class Sam:
    """A frozen SAM, by hub name or folder. The first SAM always takes 1,024 px; SAM 2.1 takes `size`."""

    def __init__(self, name: str, size: int, device: torch.device) -> None:
        self.weights = pretrained.fetch(name)
        kind = self.weights.config.get("model_type")
        if kind not in ("sam", "sam2", "sam2_video"):
            raise HintsegError(f"{name} is not a SAM or SAM 2.1 model. Try labelling.sam=facebook/sam2.1-hiera-tiny.")
        self.first_generation = kind == "sam"
        self.size = self.weights.config["vision_config"].get("image_size", 1024) if self.first_generation else size
        self.device = device

    @cached_property
    def model(self) -> Any:
        """The transformers model, loaded at first use."""
        import transformers

        kind = transformers.SamModel if self.first_generation else transformers.Sam2Model
        model = pretrained.from_transformers(kind, self.weights).to(self.device).requires_grad_(False).eval()
        if not self.first_generation:
            model.backbone_feature_sizes = [(self.size // stride,) * 2 for stride in (4, 8, 16)]
            model.prompt_encoder.image_embedding_size = (self.size // 16,) * 2
            model.prompt_encoder.input_image_size = self.size
            if int8.suits(self.device):
                int8.quantise(model.vision_encoder)
        return model

    @property
    def operations(self) -> float:
        """About how many floating-point operations one image costs."""
        parameters = sum(path.stat().st_size for path in self.weights.folder.glob("*.safetensors")) / 4
        return 2 * parameters * (self.size // 16) ** 2

    @torch.no_grad()
    def encode(self, images: Sequence[Image.Image]) -> list[Embedding]:
        filled = [self._filled(image) for image in images]
        pixels = torch.cat(
            [
                F.pad(
                    normalise(to_tensor(image, size)[None].to(self.device)),
                    (0, self.size - size[0], 0, self.size - size[1]),
                )
                for image, size in zip(images, filled, strict=True)
            ]
        )
        with devices.fast_precision(self.device):
            output = self.model.get_image_embeddings(pixels)
        maps = [output] if self.first_generation else output
        return [[torch.tensor(size), *(level[i : i + 1].half() for level in maps)] for i, size in enumerate(filled)]

    def _filled(self, image: Image.Image) -> tuple[int, int]:
        """The first SAM keeps the image's shape and pads it, to whole cells of its output; SAM 2.1 stretches it."""
        if not self.first_generation:
            return self.size, self.size
        width, height = (max(4, 4 * round(side * self.size / max(image.size) / 4)) for side in image.size)
        return width, height

    @torch.no_grad()
    def decode(self, embedding: Embedding, prompt: Prompt, *, single: bool = False) -> Candidates:
        """SAM's three masks for one prompt, or with `single`, the one that it gives when a prompt is unambiguous."""
        filled = embedding[0].cpu()
        maps = [level.to(self.device).float() for level in embedding[1:]]

        def pixels(positions: object) -> Tensor:  # SAM counts from the centre of the first pixel
            return (torch.tensor(positions).view(-1, 2) * filled - 0.5).to(self.device)

        inputs = {}
        if prompt.inside or prompt.outside:
            signs = [1] * len(prompt.inside) + [0] * len(prompt.outside)
            inputs["input_points"] = pixels(prompt.inside + prompt.outside)[None, None]
            inputs["input_labels"] = torch.tensor([[signs]], device=self.device)
        if prompt.box:
            inputs["input_boxes"] = pixels(prompt.box).view(1, 1, 4)
        with torch.autocast(self.device.type, enabled=False):
            output = self.model(
                image_embeddings=maps[0] if self.first_generation else maps, multimask_output=not single, **inputs
            )
        logits = output.pred_masks[0, :, :, : filled[1] // 4, : filled[0] // 4]
        logits = F.interpolate(logits, self.size // 4, mode="bilinear")[0]
        return Candidates(logits.cpu(), output.iou_scores[0, 0].clamp(0, 1).cpu())
