"""From cheap hints to masks, and to a model that needs no hints."""

import os

from hintseg.errors import HintsegError
from hintseg.pipeline import demo, eval, export, inspect, label, load, predict, report, run, train, weaken

# PyTorch's threads spin while they wait. At OpenMP's default length, another busy program slows them over tenfold.
os.environ.setdefault("GOMP_SPINCOUNT", "10000")

__all__ = [
    "HintsegError",
    "demo",
    "eval",
    "export",
    "inspect",
    "label",
    "load",
    "predict",
    "report",
    "run",
    "train",
    "weaken",
]
