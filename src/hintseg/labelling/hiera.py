"""SAM 2.1's image encoder, run on transformers' own layers with less arithmetic.

Windows of 14 cells do not divide the maps, so transformers pads a map of 32 cells to 42 and sends the padding through
the linear layers too. A padded cell's query, key and value are just the bias, so here the padding comes after them.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

STRIP_CELLS = 2048
"""A CPU takes a block's windows a few rows at a time, so that they stay in its cache."""


class Hiera(nn.Module):
    """The encoder of a `Sam2Model`, for images of `size` px that take the middle of a frame of `frame` px."""

    positions: Tensor

    def __init__(self, model: Any, size: int, frame: int) -> None:
        super().__init__()
        backbone, neck, decoder = model.vision_encoder.backbone, model.vision_encoder.neck, model.mask_decoder
        self.patches = backbone.patch_embed.projection
        self.blocks, self.stage_ends = backbone.blocks, backbone.stage_ends
        start = (frame - size) // 64 * 8  # in whole windows
        middle = slice(start, start + size // 4)
        self.register_buffer(
            "positions", backbone._get_pos_embed((frame // 4, frame // 4))[:, middle, middle].contiguous()
        )
        coarsest, coarse, medium, fine = neck.convs
        self.outputs = nn.ModuleList(
            [_linear(fine, decoder.conv_s0), _linear(medium, decoder.conv_s1), _linear(coarse), _linear(coarsest)]
        )
        self.no_memory = model.no_memory_embedding

    def forward(self, pixels: Tensor) -> list[Tensor]:
        """The three (batch, channels, side, side) maps that the decoder takes, finest first."""
        cells = self.patches(pixels.contiguous(memory_format=torch.channels_last)).permute(0, 2, 3, 1) + self.positions
        maps: list[Tensor] = []
        for index, block in enumerate(self.blocks):
            side, window = cells.shape[2], block.window_size
            if cells.is_cpu and window and side % window == 0:
                rows = max(STRIP_CELLS // (side * window), 1) * window
                cells = torch.cat([_block(block, strip) for strip in cells.split(rows, 1)], 1)
            else:
                cells = _block(block, cells)
            if index in self.stage_ends:
                maps.append(self.outputs[len(maps)](cells).permute(0, 3, 1, 2))
        return [*maps[:2], maps[2] + F.interpolate(maps[3], scale_factor=2) + self.no_memory.view(-1, 1, 1)]


def _linear(*convolutions: Any) -> nn.Linear:
    """One layer that does the work of several 1×1 convolutions in a row."""
    weight, bias = convolutions[0].weight.flatten(1), convolutions[0].bias
    for after in convolutions[1:]:
        weight, bias = after.weight.flatten(1) @ weight, after.weight.flatten(1) @ bias + after.bias
    layer = nn.Linear(weight.shape[1], len(weight), device="meta")
    layer.weight, layer.bias = nn.Parameter(weight, False), nn.Parameter(bias, False)
    return layer


def _block(block: Any, cells: Tensor) -> Tensor:
    """(batch, height, width, channels). A stage's first block halves the height and the width."""
    normed, (height, width) = block.layer_norm1(cells), cells.shape[1:3]
    if block.dim != block.dim_out:
        cells = _halve(block.proj(normed))
    window = block.window_size or width
    down, across, heads = -(-height // window), -(-width // window), block.attn.num_attention_heads
    padded = projected = block.attn.qkv(normed)
    if width % window:
        padded = block.attn.qkv.bias.to(projected).repeat(len(cells), down * window, across * window, 1)
        padded[:, :height, :width] = projected
    windows = padded.unflatten(1, (down, -1)).unflatten(3, (across, -1)).transpose(2, 3).flatten(0, 2)
    query, key, value = windows.chunk(3, -1)
    query = _halve(query) if block.query_stride else query
    mixed = F.scaled_dot_product_attention(
        *(part.flatten(1, 2).unflatten(2, (heads, -1)).transpose(1, 2) for part in (query, key, value))
    )
    mixed = (
        mixed.transpose(1, 2).reshape(-1, down, across, *query.shape[1:]).transpose(2, 3).flatten(3, 4).flatten(1, 2)
    )
    cells = block.attn.proj(mixed[:, : cells.shape[1], : cells.shape[2]]) + cells
    return block.mlp(block.layer_norm2(cells)) + cells


def _halve(cells: Tensor) -> Tensor:
    return F.max_pool2d(cells.permute(0, 3, 1, 2), 2).permute(0, 2, 3, 1)
