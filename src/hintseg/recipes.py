"""Typed settings, and the four recipes. A recipe lists only what differs from the default."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from hintseg.errors import HintsegError
from hintseg.hints import Task

Share = Annotated[float, Field(ge=0, le=1)]
Side = Annotated[int, Field(ge=56, le=2048)]

MOST_TILES = 8
DINO_SMALL = "timm/vit_small_patch14_reg4_dinov2.lvd142m"
DINO_BASE = "timm/vit_base_patch14_reg4_dinov2.lvd142m"


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class LabellingSettings(Section):
    method: Literal["learned", "top"] = "learned"
    sam: str = "facebook/sam2.1-hiera-tiny"
    sam_size: Annotated[Side, Field(multiple_of=32)] | None = None
    features: str = DINO_SMALL
    features_size: Side = 392
    views: PositiveInt = 1
    fusion: bool = True
    joint_prompt: bool = False
    selection: bool = False
    tau_a: PositiveFloat = 0.1
    tau_r: PositiveFloat = 0.5
    peak_threshold: Share = 0.5
    merge_iou: Share = 0.5


class ModelSettings(Section):
    network: Literal["dense", "refiner", "mask2former"] = "dense"
    backbone: str = DINO_SMALL
    size: Side = 392
    tiles: Annotated[int, Field(ge=1, le=MOST_TILES)] | None = None
    tuned_blocks: NonNegativeInt = 0
    groups: Annotated[tuple[Literal[1, 2, 4, 8, 16, 32], ...], Field(max_length=3)] = (4, 2)
    rounds: PositiveInt = 3
    gate: Literal["learned", "fixed"] = "learned"
    checkpoint: str | None = None
    queries: PositiveInt = 300
    decoder_layers: PositiveInt = 9
    encoder_layers: PositiveInt = 6


class TrainingSettings(Section):
    epochs: PositiveFloat | None = None
    batch: PositiveInt = 4
    learning_rate: PositiveFloat = 1e-3
    backbone_rate: NonNegativeFloat = 0.1
    weight_decay: NonNegativeFloat = 0.05
    clip: PositiveFloat | None = 1.0
    decay_at: tuple[Share, ...] | None = None
    augmentation: Literal["strong", "mild", "none"] = "strong"
    cached_views: NonNegativeInt | None = None
    finishing_blocks: NonNegativeInt = 4
    hold_back: NonNegativeInt = 6
    pixel_weighting: bool = True
    marks_weight: NonNegativeFloat = 0.02
    alpha: NonNegativeFloat = 2
    beta: NonNegativeFloat = 0
    gamma: NonNegativeFloat = 5
    candidates: Literal["best", "label", 0, 1, 2] = "label"
    candidates_warm_up: Share = 0.1
    cam_weight: NonNegativeFloat = 1
    self_weight: NonNegativeFloat = 0
    cam_warm_up: Share = 0.1
    peak_refreshes: PositiveInt = 10


class Settings(Section):
    seed: NonNegativeInt = 0
    cache_gb: NonNegativeFloat = 12
    labelling: LabellingSettings = LabellingSettings()
    model: ModelSettings = ModelSettings()
    training: TrainingSettings = TrainingSettings()


_INSTANCE: dict[str, Any] = {"training.learning_rate": 2e-3}
_BEST: dict[str, Any] = {
    "labelling.sam": "facebook/sam2.1-hiera-large",
    "labelling.sam_size": 1024,
    "labelling.views": 4,
    "labelling.features": DINO_BASE,
    "labelling.features_size": 518,
    "model.backbone": DINO_BASE,
    "model.size": 518,
    "training.cached_views": 0,
    "training.batch": 8,
    "training.epochs": 40,
}
_PAPER: dict[str, Any] = {
    "labelling.method": "top",
    "labelling.sam": "facebook/sam-vit-huge",
    "labelling.sam_size": 1024,
    "model.tiles": 1,
    "training.learning_rate": 1e-4,
}
_WS_SAM = _PAPER | {
    "labelling.views": 12,
    "labelling.joint_prompt": True,
    "labelling.selection": True,
    "model.network": "refiner",
    "model.backbone": "timm/resnet50.a1_in1k",
    "model.size": 352,
    "training.epochs": 160,
    "training.batch": 36,
    "training.marks_weight": 1,
    "training.backbone_rate": 1,
    "training.weight_decay": 0,
    "training.clip": None,
    "training.decay_at": (0.5,),
    "training.augmentation": "mild",
}
_WISH = _PAPER | {
    "model.network": "mask2former",
    "model.backbone": "microsoft/resnet-50",
    "model.size": 1024,
    "model.queries": 100,
    "training.epochs": 50,
    "training.batch": 16,
    "training.clip": 0.01,
    "training.beta": 5,
    "training.candidates": "best",
    "training.self_weight": 1,
    "training.decay_at": (0.9, 0.95),
}
RECIPES: dict[str, dict[Task, dict[str, Any]]] = {
    "default": {"binary": {}, "instance": _INSTANCE},
    "best": {"binary": _BEST | {"model.tuned_blocks": 12}, "instance": _INSTANCE | _BEST},
    "ws-sam": {"binary": _WS_SAM},
    "wish": {"instance": _WISH},
}


def tasks_of(recipe: str) -> list[Task]:
    if recipe not in RECIPES:
        raise HintsegError(f"There is no recipe {recipe!r}. Choose one of: {', '.join(RECIPES)}.")
    return list(RECIPES[recipe])


def resolve(recipe: str, task: Task, overrides: Mapping[str, Any] | None = None) -> Settings:
    """A recipe's settings for a task. Overrides are nested, or have dotted names."""
    if task not in tasks_of(recipe):
        raise HintsegError(f"Recipe {recipe} has no task {task!r}. Choose one of: {', '.join(tasks_of(recipe))}.")
    return check(override(override(Settings(), RECIPES[recipe][task]), overrides or {}), task)


def check(settings: Settings, task: Task) -> Settings:
    """Refuse settings that do not go together, before any work is done."""
    model = settings.model
    if model.network == ("mask2former" if task == "binary" else "refiner"):
        raise HintsegError(f"model.network={model.network} cannot do the {task} task. Change it, or --task.")
    if model.network == "mask2former" and model.tiles not in (None, 1):
        raise HintsegError("model.tiles is not for Mask2Former. Raise model.size instead.")
    if model.checkpoint and model.network != "mask2former":
        raise HintsegError(
            "model.checkpoint is for Mask2Former. Add --set model.network=mask2former, or --recipe wish."
        )
    return settings


def override(settings: Settings, overrides: Mapping[str, Any]) -> Settings:
    tree = settings.model_dump()
    known = flatten(tree)
    for name, value in flatten(overrides).items():
        if name not in known:
            raise HintsegError(f"There is no setting {name!r}. The settings are: {', '.join(known)}.")
        section, _, key = name.rpartition(".")
        (tree[section] if section else tree)[key] = None if value == "none" and key != "augmentation" else value
    try:
        return Settings.model_validate(tree)
    except ValidationError as error:
        first = error.errors()[0]
        name = ".".join(map(str, first["loc"][:2]))
        raise HintsegError(f"Setting {name} cannot be {first['input']!r}. {first['msg']}.") from None


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings by their dotted names."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value}
    return flat


def parse(assignments: list[str], file: Path | None = None) -> dict[str, Any]:
    """Overrides from a TOML file and then from `name=value` texts, whose values are TOML or bare words."""
    try:
        overrides = flatten(tomllib.loads(file.read_text("utf-8-sig"))) if file else {}
    except (OSError, ValueError) as error:
        raise HintsegError(f"{file} cannot be read as UTF-8 TOML: {error}") from None
    for assignment in assignments:
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise HintsegError(f"--set {assignment} has no value. Write it as name=value, like labelling.views=4.")
        try:
            overrides[name] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            overrides[name] = text
    return overrides
