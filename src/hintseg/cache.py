"""Encoder outputs on disk, named by what they depend on. The folder is safe to delete at any time."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from hintseg import devices, files

SPARE_BYTES = 2e9
"""What the cache leaves free on its disk, for labels and models."""


class TensorCache:
    """Once it holds `gigabytes`, nothing more is stored: work passes over the images in order, so evicting the oldest
    entry would lose each one just before its next use."""

    def __init__(self, folder: Path, gigabytes: float) -> None:
        self._folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        held = sum(path.stat().st_size for path in folder.glob("*.safetensors"))
        self._room = min(gigabytes * 1e9 - held, shutil.disk_usage(folder).free - SPARE_BYTES)

    @property
    def has_room(self) -> bool:
        """Whether a batch of entries would still fit."""
        return self._room > 2e8

    def fill(
        self, keys: list[str], compute: Callable[[list[int]], list[list[Tensor]]], batch: int
    ) -> list[list[Tensor]]:
        """The entries. Missing ones are computed, by their places in `keys`, in batches that fit in memory."""
        results = {index: held for index, key in enumerate(keys) if (held := self._get(key)) is not None}

        def complete(batch: int) -> None:
            while missing := [index for index in range(len(keys)) if index not in results][:batch]:
                for index, tensors in zip(missing, compute(missing), strict=True):
                    results[index] = tensors
                    self._put(keys[index], tensors)

        if len(results) < len(keys):
            devices.shrinking(complete, batch)
        return [results[index] for index in range(len(keys))]

    def _get(self, key: str) -> list[Tensor] | None:
        try:
            stored = load((self._folder / f"{key}.safetensors").read_bytes())
        except (FileNotFoundError, SafetensorError):
            return None
        return [stored[str(index)] for index in range(len(stored))]

    def _put(self, key: str, tensors: list[Tensor]) -> None:
        size = sum(tensor.nbytes for tensor in tensors)
        if size <= self._room:
            self._room -= size
            content = save({str(index): tensor.cpu().contiguous() for index, tensor in enumerate(tensors)})
            with suppress(FileNotFoundError):  # another process stored the same entry at the same moment
                files.write(self._folder / f"{key}.safetensors", content)
