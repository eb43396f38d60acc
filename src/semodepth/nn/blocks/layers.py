"""Small pieces that several blocks share."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from semodepth.nn.blocks.cells import Size

Norm = Callable[[int], nn.Module]  # from the number of channels


class ConvNorm(nn.Module):
    """A convolution that keeps the size, then a norm."""

    def __init__(self, inputs: int, outputs: int, kernel: int, norm: Norm, bias: bool = False) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=bias)
        self.norm = norm(outputs)

    def forward(self, features: Tensor) -> Tensor:
        return self.norm(self.conv(features))


def upsample(features: Tensor, size: Size) -> Tensor:
    with torch.autocast("cuda", enabled=False):  # which would double the largest tensors, to float32
        return F.interpolate(features, size, mode="bilinear")


def joined(coarser: Tensor | None, features: Tensor) -> Tensor:
    """[up(coarser), features] along the channels."""
    if coarser is None:
        return features
    return torch.cat([upsample(coarser, (features.shape[2], features.shape[3])), features], 1)


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


def zeroed[Layer: nn.Module](layer: Layer) -> Layer:
    """The layer with all its parameters at zero, so that a new network ignores its branch."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer
