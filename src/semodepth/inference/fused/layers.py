"""Layers with constant weights in the working precision, on any device."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from semodepth.nn.blocks.cells import RadarCells
from semodepth.nn.blocks.selection import FourDirectionLayer, Stacked, select


class Linear(nn.Module):
    """The weight is (outputs, inputs); or (G, outputs, inputs), with no bias, for (G, rows, inputs) tokens."""

    def __init__(self, weight: Tensor, dtype: torch.dtype, bias: Tensor | None = None) -> None:
        super().__init__()
        self.weight = weight.detach().to(dtype).contiguous()
        self.bias = None if bias is None else bias.detach().to(dtype)

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens.to(self.weight.dtype)
        return F.linear(tokens, self.weight, self.bias) if self.weight.ndim == 2 else tokens @ self.weight.mT


class Conv(nn.Module):
    def __init__(self, conv: nn.Conv2d, dtype: torch.dtype, relu: bool = False) -> None:
        super().__init__()
        self.weight = conv.weight.detach().to(dtype, memory_format=torch.channels_last)
        self.bias = None if conv.bias is None else conv.bias.detach().to(dtype)
        self.stride, self.padding, self.dilation, self.groups = conv.stride, conv.padding, conv.dilation, conv.groups
        self.relu = relu

    def forward(self, features: Tensor, onto: Tensor | None = None) -> Tensor:
        """The result is added to `onto`, which may be overwritten, before any ReLU."""
        features = features.to(self.weight.dtype)
        result = F.conv2d(features, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups)
        result = result if onto is None else result.add_(onto)
        return result.relu_() if self.relu else result


class Scans:
    """A four-direction layer's scans, with its weights joined once."""

    def __init__(self, layer: FourDirectionLayer, dtype: torch.dtype, linear: type[Linear] = Linear) -> None:
        blocks, merges = layer.directions()
        self.weights = Stacked.of(blocks, partial(linear, dtype=dtype))
        self.merge = linear(torch.cat(merges, 1), dtype, layer.merge.bias)

    def __call__(self, tokens: Tensor, radar: RadarCells) -> Tensor:
        return self.merge(select(self.weights, tokens, radar, radar.size[1]))


class Residual(nn.Module):
    """A ResNet's basic block. It overwrites its input unless the shortcut makes a new map."""

    def __init__(self, first: Conv, second: Conv, shortcut: nn.Module) -> None:
        super().__init__()
        self.first, self.second, self.shortcut = first, second, shortcut

    def forward(self, features: Tensor) -> Tensor:
        return self.second(self.first(features), self.shortcut(features))
