# mypy: allow-untyped-defs
# ruff: noqa: ANN001, ANN202
"""The histograms of `nn.light.histograms`, each in one pass and with no gradient. That module is their reference."""

import math

import torch
from torch import Tensor

from semodepth.ops.cpu.entry import helper
from semodepth.ops.cpu.launch import run
from semodepth.ops.cpu.simd import LANES, address, full, load, store

_FARTHEST = 1e6  # bins; beyond it, and at NaN, a position has no defined integer


def histogram(weights: Tensor, cells: Tensor, position: Tensor, shape: tuple[int, int, int]) -> Tensor:
    counts = torch.zeros(len(weights), *shape)
    run(_count, 1, weights, cells, position, counts.flatten(1, 2))
    return counts


def read_bins(counts: Tensor, cells: Tensor, position: Tensor, reach: int) -> Tensor:
    found = torch.empty(*position.shape, 2 * reach + 1)
    run(_read, 1, counts.contiguous().flatten(1, 2), cells, position, found)
    return found


def blur(counts: Tensor) -> Tensor:
    blurred = torch.empty(counts.shape)
    run(_blur, 1, counts.contiguous(), blurred)
    return blurred


@helper
def _split(position):
    below = math.floor(position) if abs(position) < _FARTHEST else int(math.copysign(_FARTHEST, position))
    return below, position - below


def _count(thread, threads, weights, cells, position, counts):
    for b in range(len(counts)):
        for n in range(weights.shape[1]):
            below, fraction = _split(position[b, n])
            for place, share in ((below, 1 - fraction), (below + 1, fraction)):
                if 0 <= place < counts.shape[2]:
                    counts[b, cells[b, n], place] += share * weights[b, n]


def _read(thread, threads, counts, cells, position, found):
    last, taps = counts.shape[2] - 1, found.shape[2]
    for b in range(len(found)):
        for n in range(found.shape[1]):
            (below, fraction), bins = _split(position[b, n]), address(counts, (b, cells[b, n], 0))
            first, out = below - taps // 2, address(found, (b, n, 0))
            low = bins[min(max(first, 0), last)]
            for tap in range(taps):
                high = bins[min(max(first + tap + 1, 0), last)]
                out[tap], low = low + (high - low) * fraction, high


@helper
def _down(counts, b, y, x, c):
    if x >= counts.shape[2]:
        return full(0)
    above = load(counts, (b, y - 1, x, c)) if y else full(0)
    below = load(counts, (b, y + 1, x, c)) if y + 1 < counts.shape[1] else full(0)
    return load(counts, (b, y, x, c)) + (above + below) * 0.5


def _blur(thread, threads, counts, blurred):
    batch, height, width, bins = counts.shape
    for line in range(batch * height):
        b, y = divmod(line, height)
        for c in range(0, bins, LANES):
            left, middle = full(0), _down(counts, b, y, 0, c)
            for x in range(width):
                right = _down(counts, b, y, x + 1, c)
                store(blurred, (b, y, x, c), middle + (left + right) * 0.5)
                left, middle = middle, right
