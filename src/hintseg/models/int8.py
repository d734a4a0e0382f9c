"""Frozen linear layers in 8-bit integers, which run twice as fast on x86 processors that lack bfloat16."""

import torch
from torch import Tensor, nn

from hintseg import devices

LEAST_WIDTH = 192
"""In narrower layers, rounding the input costs more than the product saves."""


class Int8Linear(nn.Module):
    """Each token has a scale of its own: a ViT has a few huge ones, which would round all the others to nothing."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight = linear.weight.detach()
        self.scales = weight.abs().amax(1).clamp(min=1e-12) / 63  # AVX2 adds two products in 16 bits
        self.packed = torch.ops.onednn.qlinear_prepack((weight / self.scales[:, None]).round().to(torch.int8), None)
        self.zeros = torch.zeros(len(weight), dtype=torch.long)
        self.bias = torch.zeros(()) if linear.bias is None else linear.bias.detach()

    def forward(self, inputs: Tensor) -> Tensor:
        tokens = inputs.flatten(0, -2)
        step = tokens.amax(1, keepdim=True).maximum(-tokens.amin(1, keepdim=True)).clamp(min=1e-12) / 127
        rounded = torch.addcmul(torch.tensor(128.5), tokens, 1 / step).to(torch.uint8)
        product = torch.ops.onednn.qlinear_pointwise(
            rounded, 1.0, 128, self.packed, self.scales, self.zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(self.bias, product, step, out=product).unflatten(0, inputs.shape[:-1])


def suits(device: torch.device) -> bool:
    """Whether integers are this device's fastest arithmetic."""
    x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512") and torch.backends.mkldnn.is_available()
    return device.type == "cpu" and x86 and not devices.has_bfloat16(device)


def quantise(module: nn.Module) -> None:
    """Replace a module's wide linear layers. It can then be neither trained nor saved."""
    for name, child in module.named_children():
        if isinstance(child, nn.Linear) and child.in_features >= LEAST_WIDTH:
            setattr(module, name, Int8Linear(child))
        else:
            quantise(child)
