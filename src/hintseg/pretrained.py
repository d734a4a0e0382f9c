"""Pretrained weights, by Hugging Face name or from a folder. Only JSON and safetensors are fetched or read."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from huggingface_hub import constants, snapshot_download, try_to_load_from_cache

from hintseg.errors import HintsegError
from hintseg.progress import say
from hintseg.runs import fingerprint


@dataclass(frozen=True)
class Weights:
    """`revision` is the hub's commit, or for a folder a fingerprint of its files."""

    folder: Path
    revision: str

    @property
    def config(self) -> dict[str, Any]:
        return json.loads((self.folder / "config.json").read_bytes())


def fetch(name: str) -> Weights:
    """Find a model, downloading it only if it is not on this computer yet."""
    local = Path(name).is_dir()
    folder = Path(name) if local else _download(name)
    tensors = sorted(folder.glob("*.safetensors"))
    if not tensors or not (folder / "config.json").is_file():
        raise HintsegError(f"{name} lacks config.json or .safetensors weights. Give a model that has both.")
    stamps = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in tensors]
    return Weights(folder, fingerprint(stamps) if local else folder.name)


@cache
def _download(name: str) -> Path:
    try:
        held = [try_to_load_from_cache(name, file) for file in ("config.json", "model.safetensors")]
        if all(isinstance(path, str) for path in held):
            return Path(str(held[0])).parent
        say(f"Downloading {name} to {constants.HF_HUB_CACHE}")
        return Path(snapshot_download(name, allow_patterns=["*.json", "*.safetensors"]))
    except Exception as error:  # the hub's client raises its own errors, its HTTP library's and the system's
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise HintsegError(
            f"The weights {name} could not be downloaded ({cause}). Check the name and the connection, or download "
            f"them elsewhere (hf download {name} --local-dir DIR) and give that folder in their place with --set."
        ) from None


def from_transformers(kind: Any, weights: Weights, **options: Any) -> Any:
    """Load a transformers model class quietly."""
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    return kind.from_pretrained(weights.folder, use_safetensors=True, dtype="float32", **options)
