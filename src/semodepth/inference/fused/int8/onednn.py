# mypy: allow-untyped-defs
# ruff: noqa: ANN001, ANN202
"""The int8 matrix product on oneDNN, for CPUs with VNNI or AVX-512."""

import torch
from torch import Tensor

from semodepth.inference.fused.int8.rows import gelu, norm_of, peaks_of, rotated
from semodepth.ops.cpu.launch import run
from semodepth.ops.cpu.simd import LANES, full, largest, load, store

# Without VNNI, the CPU sums pairs of products in 16 bits, which saturate. At this limit hardly any pair does.
_LARGEST_WEIGHT = 80


class OneDnnProduct:
    """See `Int8Linear`. Each token has one scale."""

    def __init__(self, weight: Tensor) -> None:
        self.steps = weight.abs().amax(1).clamp(min=1e-30) / _LARGEST_WEIGHT
        self.packed = torch.ops.onednn.qlinear_prepack((weight / self.steps[:, None]).round_().to(torch.int8), None)
        self._as_is = torch.ones(1), torch.zeros(1, dtype=torch.long)

    def __call__(
        self, rows: Tensor, epsilon: float, balance: Tensor, bias: Tensor, activate: bool, onto: Tensor | None
    ) -> Tensor:
        threads, rounded = torch.get_num_threads(), torch.empty(rows.shape, dtype=torch.uint8)
        scales, lines = torch.empty(len(rows)), torch.empty(threads, rows.shape[1] + LANES)
        run(_quantise, threads, rows, epsilon, balance, lines, rounded, scales)
        sums = torch.ops.onednn.qlinear_pointwise(
            rounded, 1.0, 128, self.packed, *self._as_is, None, 1.0, 0, torch.float32, "none", [], ""
        )
        out = sums if onto is None else onto
        run(_rescale, threads, sums, scales, self.steps, bias, activate, onto is not None, out)
        return out


def _quantise(thread, threads, rows, epsilon, balance, lines, rounded, scales):
    """(N, C) rows as uint8 around 128, and the (N,) size of one step. `lines` is (threads, C) of room."""
    count, channels = rows.shape
    for row in range(count * thread // threads, count * (thread + 1) // threads):
        (mean, gain), peaks = norm_of(rows, row, epsilon), full(1e-30)
        for c in range(0, channels, LANES):
            values = rotated(rows, row, c, mean, balance)
            peaks = peaks_of(values, peaks)
            store(lines, (thread, c), values)
        steps = 127 / largest(peaks)
        for c in range(0, channels, LANES):
            store(rounded, (row, c), load(lines, (thread, c)) * steps + 128.5)
        scales[row] = gain / steps


def _rescale(thread, threads, sums, row_steps, column_steps, bias, activate, add, out):
    count, channels = sums.shape
    for row in range(count * thread // threads, count * (thread + 1) // threads):
        for c in range(0, channels, LANES):
            value = load(sums, (row, c)) * row_steps[row] * load(column_steps, (c,)) + load(bias, (c,))
            value = gelu(value) if activate else value
            store(out, (row, c), load(out, (row, c)) + value if add else value)
