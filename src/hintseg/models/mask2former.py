"""Mask2Former from transformers, the network of WISH."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from hintseg import pretrained
from hintseg.errors import HintsegError
from hintseg.models.backbones import normalise
from hintseg.models.spec import Instances, Spec
from hintseg.recipes import ModelSettings

BACKBONES = ("resnet", "swin", "convnext", "convnextv2")


class Layer(NamedTuple):
    """One decoder layer's (batch, q, width) queries, their (batch, q, classes + 1) logits with "no object" last, and
    their (batch, q, side, side) mask logits."""

    queries: Tensor
    classes: Tensor
    masks: Tensor


class Mask2Former(nn.Module):
    """Batch norm is frozen. A `model.checkpoint` brings its own backbone, queries and layers, but not its classes."""

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        if spec.config:
            self.model = _build(spec.config)
        else:
            settings = spec.settings
            self.model = _from_checkpoint(settings.checkpoint) if settings.checkpoint else _from_backbone(settings)
            spec.config.update(_architecture(self.model.config.to_dict()))
        self.width: int = self.model.config.hidden_dim
        self.classifier = nn.Linear(self.width, len(spec.classes) + 1)
        for norm in self._batch_norms():
            norm.requires_grad_(False)
        # Deformable attention places its samples in the precision of these outputs, and bfloat16 is too coarse.
        for projection in self.model.pixel_level_module.decoder.input_projections:
            projection.register_forward_hook(lambda _module, _inputs, output: output.float())
        self.train()

    @property
    def backbone(self) -> Any:
        return self.model.pixel_level_module.encoder

    def _batch_norms(self) -> list[nn.Module]:
        return [module for module in self.modules() if isinstance(module, nn.BatchNorm2d)]

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for norm in self._batch_norms():
            norm.eval()
        return self

    def encode(self, images: Tensor) -> Sequence[Tensor]:
        """The backbone's maps, at strides 4, 8, 16 and 32."""
        return self.backbone(normalise(images).contiguous(memory_format=torch.channels_last)).feature_maps

    def decode(self, features: Sequence[Tensor]) -> list[Layer]:
        """What the initial queries predict, and then each decoder layer."""
        pixels = self.model.pixel_level_module.decoder([level.float() for level in features])
        output = self.model.transformer_module(pixels.multi_scale_features, pixels.mask_features)
        queries = [states.transpose(0, 1) for states in output.intermediate_hidden_states]
        return [
            Layer(states, self.classifier(states), masks)
            for states, masks in zip(queries, output.masks_queries_logits, strict=True)
        ]

    def forward(self, images: Tensor) -> Instances:
        """The likeliest pairs of a query and a class, each scored by that chance times its mask's mean certainty."""
        last = self.decode(self.encode(images))[-1]
        chances = last.classes.float().softmax(2)[..., :-1]
        scores, pairs = chances.flatten(1).topk(chances.shape[1])
        queries, classes = pairs // chances.shape[2], pairs % chances.shape[2]
        masks = last.masks.float().gather(1, queries[..., None, None].expand_as(last.masks))
        inside = (masks >= 0).float()
        certainty = (masks.sigmoid() * inside).sum((2, 3)) / inside.sum((2, 3)).clamp(min=1)
        return Instances(masks, scores * certainty, classes)


def _architecture(config: dict[str, Any]) -> dict[str, Any]:
    """Only the entries of a Mask2Former's configuration that shape it. Others can name paths, downloads or code."""
    import transformers

    def own(values: dict[str, Any], kind: Any) -> dict[str, Any]:
        names = {field.name for field in fields(kind)} - {field.name for field in fields(transformers.PreTrainedConfig)}
        return {name: values[name] for name in sorted(names) if name in values and not name.startswith("_")}

    backbone = config.get("backbone_config")
    if not isinstance(backbone, dict) or backbone.get("model_type") not in BACKBONES:
        raise HintsegError(
            f"Mask2Former needs a transformers backbone of one of these types: {', '.join(BACKBONES)}. "
            "Try model.backbone=microsoft/resnet-50, or another model.checkpoint."
        )
    stages = {"model_type": backbone["model_type"], "out_features": [f"stage{stage}" for stage in (1, 2, 3, 4)]}
    backbone = own(backbone, transformers.CONFIG_MAPPING[backbone["model_type"]]) | stages
    return own(config, transformers.Mask2FormerConfig) | {"backbone_config": backbone}


def _configuration(config: dict[str, Any]) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()  # it warns of every backbone but Swin
    architecture = _architecture(config)
    try:
        return transformers.Mask2FormerConfig(**architecture)
    except Exception as error:  # transformers and the hub's client each raise their own errors
        cause = " ".join(str(error).split())
        raise HintsegError(f"The Mask2Former's configuration is damaged ({cause}). Restore its file.") from None


def _build(config: dict[str, Any]) -> Any:
    from transformers import Mask2FormerModel

    return Mask2FormerModel(_configuration(config))


def _from_backbone(settings: ModelSettings) -> Any:
    weights = pretrained.fetch(settings.backbone)
    model = _build(
        {
            "backbone_config": weights.config,
            "num_queries": settings.queries,
            "decoder_layers": settings.decoder_layers + 1,  # transformers counts the initial queries as a layer
            "encoder_layers": settings.encoder_layers,
        }
    )
    pixels = model.pixel_level_module
    pixels.encoder = pretrained.from_transformers(type(pixels.encoder), weights, config=model.config.backbone_config)
    return model


def _from_checkpoint(name: str) -> Any:
    from transformers import Mask2FormerModel

    weights = pretrained.fetch(name)
    if weights.config.get("model_type") != "mask2former":
        raise HintsegError(
            f"{name} is not a Mask2Former. Try model.checkpoint=facebook/mask2former-swin-tiny-coco-instance."
        )
    return pretrained.from_transformers(Mask2FormerModel, weights, config=_configuration(weights.config)).float()
