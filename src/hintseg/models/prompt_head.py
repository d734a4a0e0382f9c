"""WISH's prompt head."""

from torch import nn


def prompt_head(width: int, channels: int) -> nn.Sequential:
    """From (..., width) queries to (..., 3, channels) latents: one as a point, and two as a box's corners."""
    return nn.Sequential(
        nn.Linear(width, width),
        nn.ReLU(),
        nn.Linear(width, width),
        nn.ReLU(),
        nn.Linear(width, 3 * channels),
        nn.Unflatten(-1, (3, channels)),
    )
