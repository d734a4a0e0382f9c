"""Drawn images and models with random weights, for benchmarks that need no data and no download."""

from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image, ImageDraw
from transformers import Sam2Config, Sam2HieraDetConfig, Sam2ImageProcessor, Sam2Model, Sam2Processor


def write_images(folder: Path, count: int, size: tuple[int, int], objects: int, radius: int) -> Path:
    """Images of discs, and a CVAT file of their boxes, which is returned."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    random, entries = np.random.default_rng(0), []
    for index in range(count):
        image, boxes = Image.new("RGB", size, tuple(random.integers(0, 90, 3).tolist())), ""
        for x, y in random.integers(radius, np.subtract(size, radius), (objects, 2)).tolist():
            ImageDraw.Draw(image).circle((x, y), radius, "orange")
            boxes += f'<box label="disc" xtl="{x - radius}" ytl="{y - radius}" xbr="{x + radius}" ybr="{y + radius}"/>'
        image.save(folder / "images" / f"{index:05}.jpg")
        entries.append(f'<image name="{index:05}.jpg" width="{size[0]}" height="{size[1]}">{boxes}</image>')
    (folder / "boxes.xml").write_text(f"<annotations>{''.join(entries)}</annotations>")
    return folder / "boxes.xml"


def write_models(folder: Path, tiny: bool) -> dict[str, object]:
    """Settings that name a random SAM and ViT: of the default architectures, or as small as will run."""
    torch.manual_seed(0)
    config = Sam2Config()
    if tiny:
        backbone = {"hidden_size": 8, "embed_dim_per_stage": [8, 16, 32, 64], "blocks_per_stage": [1, 1, 1, 1]}
        config = Sam2Config(
            vision_config={"backbone_config": Sam2HieraDetConfig(**backbone), "backbone_channel_list": [64, 32, 16, 8]},
            mask_decoder_config={"num_hidden_layers": 1, "mlp_dim": 16},
        )
    Sam2Model(config).save_pretrained(folder / "sam2")
    Sam2Processor(Sam2ImageProcessor()).save_pretrained(folder / "sam2")
    vit = timm.create_model("test_vit" if tiny else "vit_small_patch14_reg4_dinov2", num_classes=0)
    timm.models.save_for_hf(vit, folder / "vit", safe_serialization=True)
    names = {"labelling.sam": folder / "sam2", "labelling.features": folder / "vit", "model.backbone": folder / "vit"}
    sizes = {"labelling.sam_size": 64, "labelling.features_size": 64, "model.size": 64} if tiny else {}
    return {name: str(path) for name, path in names.items()} | sizes
