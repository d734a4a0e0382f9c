"""The cache stays within its cap and its disk, and answers the same either way."""

import shutil
from types import SimpleNamespace

import pytest
import torch

from hintseg.cache import SPARE_BYTES, TensorCache


@pytest.mark.parametrize(("gigabytes", "free", "stored"), [(1, 1e12, 4), (9e-6, 1e12, 2), (1, SPARE_BYTES + 5000, 1)])
def test_entries_are_stored_only_while_there_is_room(tmp_path, monkeypatch, gigabytes, free, stored):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=free))
    cache, computed = TensorCache(tmp_path, gigabytes), []

    def compute(missing):
        computed.extend(missing)
        return [[torch.full((1000,), float(index))] for index in missing]

    for _ in range(2):
        assert [entry[0][0] for entry in cache.fill(list("abcd"), compute, 1)] == [0, 1, 2, 3]
    assert computed == [*range(4), *range(stored, 4)]
