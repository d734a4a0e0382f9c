import pytest
import torch
from torch import nn

from hintseg.models import int8


@pytest.mark.skipif(torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"), reason="needs an x86 processor")
def test_every_token_stays_close_beside_a_huge_one():
    torch.manual_seed(0)
    layers, tokens = nn.Sequential(nn.Linear(256, 64)), torch.randn(2, 5, 256)
    tokens[0, 0] *= 1000
    tokens[0, 1] = 0
    expected = layers(tokens)
    int8.quantise(layers)
    assert isinstance(layers[0], int8.Int8Linear)
    assert ((layers(tokens) - expected).norm(dim=2) / expected.norm(dim=2)).max() < 0.02
