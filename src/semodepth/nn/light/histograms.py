"""Histograms over log depth, one for each cell of a grid."""

import math
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

LOG_DEPTH_RANGE = (0.0, math.log(160))
_KERNEL_DTYPES = torch.float32, torch.int64


def _with_cpu_kernel(reference: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """A prediction on a CPU calls the kernel of the same name, since small operations cost it more than their work."""

    @wraps(reference)
    def either(*arguments: Any) -> Tensor:
        tensors = [each for each in arguments if isinstance(each, Tensor)]
        plain = all(type(each) is Tensor and each.is_cpu and each.dtype in _KERNEL_DTYPES for each in tensors)
        if plain and not torch.compiler.is_compiling() and torch.is_inference_mode_enabled():
            return getattr(import_module("semodepth.ops.cpu.histograms"), reference.__name__)(*arguments)
        return reference(*arguments)

    return either


def bin_count(step: float) -> int:
    return math.ceil((LOG_DEPTH_RANGE[1] - LOG_DEPTH_RANGE[0]) / step)


def bin_of(log_depth: Tensor, step: float) -> Tensor:
    """A fractional position among bins that are `step` apart."""
    return (log_depth - LOG_DEPTH_RANGE[0]) / step


@_with_cpu_kernel
def histogram(weights: Tensor, cells: Tensor, position: Tensor, shape: tuple[int, int, int]) -> Tensor:
    """(B, H, W, bins) sums of (B, N) weights in their row-major cells, each shared between the two nearest bins."""
    bins, fraction = _neighbouring_bins(position, 0)
    inside = (bins >= 0) & (bins < shape[2])
    shares = torch.cat([1 - fraction, fraction], -1) * inside * weights[..., None]
    index = cells[..., None] * shape[2] + bins.clamp(0, shape[2] - 1)
    total = weights.new_zeros(len(weights), math.prod(shape)).scatter_add(1, index.flatten(1), shares.flatten(1))
    return total.unflatten(1, shape)


def plan_view(weights: Tensor, columns: Tensor, log_depth: Tensor, width: int, step: float) -> Tensor:
    """(B, 1, width, bins) sums of (B, N) weights by image column and depth, shared with the columns beside them."""
    return blur(histogram(weights, columns, bin_of(log_depth, step), (1, width, bin_count(step))))


@_with_cpu_kernel
def read_bins(counts: Tensor, cells: Tensor, position: Tensor, reach: int) -> Tensor:
    """(B, N, 2 * reach + 1) bins of a (B, H, W, bins) histogram around (B, N) fractional positions."""
    bins, fraction = _neighbouring_bins(position, reach)
    index = cells[..., None] * counts.shape[3] + bins.clamp(0, counts.shape[3] - 1)
    found = counts.flatten(1).gather(1, index.flatten(1)).view_as(index)
    return torch.lerp(found[..., :-1], found[..., 1:], fraction)


def _neighbouring_bins(position: Tensor, reach: int) -> tuple[Tensor, Tensor]:
    below = position.floor()[..., None]
    return below.long() + torch.arange(-reach, reach + 2, device=position.device), position[..., None] - below


@_with_cpu_kernel
def blur(counts: Tensor) -> Tensor:
    """Give half of each cell of (B, H, W, bins) to each neighbour, across and then down."""
    padded = F.pad(counts, (0, 0, 1, 1))
    counts = counts.add(padded[:, :, :-2] + padded[:, :, 2:], alpha=0.5)
    if counts.shape[1] == 1:
        return counts
    padded = F.pad(counts, (0, 0, 0, 0, 1, 1))
    return counts.add(padded[:, :-2] + padded[:, 2:], alpha=0.5)
