"""SAM and SAM 2.1 behind one interface: `encode` is the costly step, and `decode` the cheap one that repeats."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from hintseg import devices, pretrained
from hintseg.errors import HintsegError
from hintseg.labelling.hiera import Hiera
from hintseg.labelling.prompts import Prompt
from hintseg.masks import centres
from hintseg.models import int8
from hintseg.models.backbones import normalise, to_tensor

TRAINED_SIZE = 1024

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
    """A frozen SAM, by hub name or folder. The first SAM always takes 1,024 px; SAM 2.1 takes `size`.

    A smaller image gets the positions of the middle of a 1,024 px frame, so that cells lie as far apart as in SAM's
    training. With the positions stretched over the image, its answers to clicks are speckled. Large boxes do better
    stretched, so a box is decoded both ways.
    """

    def __init__(self, name: str, size: int, device: torch.device) -> None:
        self.weights = pretrained.fetch(name)
        kind = self.weights.config.get("model_type")
        if kind not in ("sam", "sam2", "sam2_video"):
            raise HintsegError(f"{name} is not a SAM or SAM 2.1 model. Try labelling.sam=facebook/sam2.1-hiera-tiny.")
        self.first_generation = kind == "sam"
        self.size = self.weights.config["vision_config"].get("image_size", 1024) if self.first_generation else size
        self.frame = self.size if self.first_generation else max(self.size, TRAINED_SIZE)
        self.device = device
        self._positions: dict[float, Tensor] = {}

    @cached_property
    def model(self) -> Any:
        """The transformers model, loaded at first use."""
        import transformers

        kind = transformers.SamModel if self.first_generation else transformers.Sam2Model
        model = pretrained.from_transformers(kind, self.weights).to(self.device).requires_grad_(False).eval()
        if not self.first_generation:
            model.prompt_encoder.image_embedding_size = (self.size // 16,) * 2
            model.prompt_encoder.input_image_size = self.size
        return model

    @cached_property
    def encoder(self) -> Callable[[Tensor], list[Tensor]]:
        if self.first_generation:
            return lambda pixels: [self.model.get_image_embeddings(pixels)]
        encoder = Hiera(self.model, self.size, self.frame)
        if int8.suits(self.device):
            int8.quantise(encoder.blocks)
        return encoder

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
        encoder = self.encoder  # made in full precision
        with devices.fast_precision(self.device):
            maps = encoder(pixels)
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
        filled, maps = embedding[0].cpu(), [level.to(self.device).float() for level in embedding[1:]]
        width, height, side = *(filled // 4).tolist(), self.size // 4
        sketch = None
        if prompt.sketch is not None:
            sketch = F.interpolate(prompt.sketch[None, None], (height, width), mode="bilinear")
            sketch = F.pad(sketch, (0, side - width, 0, side - height), value=-10).to(self.device)
        spans = {self.size / self.frame, 1.0} if prompt.box else {self.size / self.frame}
        with torch.autocast(self.device.type, enabled=False):
            answers = [self._answer(maps, filled, prompt, sketch, span, single) for span in spans]
        logits, scores = (torch.stack(part).mean(0) for part in zip(*answers, strict=True))
        logits = F.interpolate(logits[0, :, :, :height, :width], side, mode="bilinear")[0]
        return Candidates(logits.cpu(), scores[0, 0].clamp(0, 1).cpu())

    def _answer(
        self, maps: list[Tensor], filled: Tensor, prompt: Prompt, sketch: Tensor | None, span: float, single: bool
    ) -> tuple[Tensor, Tensor]:
        """The decoder's logits and scores, with the image taking this share of the frame's side."""

        def pixels(positions: object) -> Tensor:  # SAM counts from the centre of the first pixel
            placed = torch.tensor(positions).view(1, 1, -1, 2) * filled * span + (1 - span) / 2 * self.size
            return (placed - 0.5).to(self.device)

        points = signs = None
        if prompt.inside or prompt.outside:
            points = pixels(prompt.inside + prompt.outside)
            signs = torch.tensor([[[1] * len(prompt.inside) + [0] * len(prompt.outside)]], device=self.device)
        box = pixels(prompt.box).view(1, 1, 4) if prompt.box else None
        sparse, dense = self.model.prompt_encoder(points, signs, box, sketch)
        if span not in self._positions:
            cells = torch.from_numpy(centres(self.size // 16)).float() * span + (1 - span) / 2
            self._positions[span] = self.model.shared_image_embedding(cells.to(self.device)).permute(2, 0, 1)[None]
        finer = {} if self.first_generation else {"high_resolution_features": maps[:-1]}
        return self.model.mask_decoder(maps[-1], self._positions[span], sparse, dense, not single, **finer)[:2]
