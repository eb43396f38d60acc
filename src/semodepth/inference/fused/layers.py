"""Layers with constant weights in the working precision, on any device."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Linear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> None:
        super().__init__()
        self.weight = weight.detach().to(dtype).contiguous()
        self.bias = None if bias is None else bias.detach().to(dtype)

    def forward(self, tokens: Tensor) -> Tensor:
        return F.linear(tokens.to(self.weight.dtype), self.weight, self.bias)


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


class Residual(nn.Module):
    """A ResNet's basic block. It overwrites its input unless the shortcut makes a new map."""

    def __init__(self, first: Conv, second: Conv, shortcut: nn.Module) -> None:
        super().__init__()
        self.first, self.second, self.shortcut = first, second, shortcut

    def forward(self, features: Tensor) -> Tensor:
        return self.second(self.first(features), self.shortcut(features))
