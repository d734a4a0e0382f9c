"""From cheap hints to masks, and to a model that needs no hints."""

from hintseg.errors import HintsegError
from hintseg.pipeline import demo, eval, export, inspect, label, load, predict, report, run, train, weaken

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
