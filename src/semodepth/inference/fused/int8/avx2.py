# mypy: allow-untyped-defs
# ruff: noqa: ANN001, ANN202
"""The int8 matrix product for CPUs with only AVX2, where oneDNN widens every pair of products to 32 bits.

Here 16 products are summed in 16 bits first, which takes fewer multiplications. The sum cannot overflow: by
the Cauchy-Schwarz inequality it is at most the product of the two factors' norms, and the scales bound those.
"""

import math

import torch
from torch import Tensor

from semodepth.inference.fused.int8.rows import gelu, norm_of, rotated
from semodepth.ops.cpu.entry import helper
from semodepth.ops.cpu.launch import run
from semodepth.ops.cpu.simd import LANES, address, full, largest, load, maximum, prefetch, store, vector_at
from semodepth.ops.cpu.simd_integers import add_byte_products, add_products, as_floats, paired, sums_by_pair

_TOKEN_NORM, _WEIGHT_NORM = 200, 160  # of 16 integers. Rounding adds at most 2 to each, and 202 x 162 < 2^15
_QUADS = LANES // 4  # of bytes, in a group of channels
_GROUP = _QUADS + 1  # lanes of a token or vectors of a panel, with its step or its starting sums
_GROUPS_AT_ONCE, _ROWS_AT_ONCE = 12, 192  # so that weights stay in the first-level cache, and tokens in the second


class Avx2Product:
    """See `Int8Linear`. Each token has a scale for each group of channels."""

    def __init__(self, weight: Tensor) -> None:
        pairs = weight.view(len(weight), -1, _QUADS, 2, 2)  # the last axis but one tells which int16 a product ends in
        first, second = pairs.abs().unbind(-1)
        norms = torch.addcmul(first * first, second, second).sum(2).amax((1, 2)).sqrt()
        self.steps = torch.maximum((first + second).amax((1, 2, 3)) / 127, norms / _WEIGHT_NORM).clamp(min=1e-30)
        rounded = (pairs / self.steps.view(-1, 1, 1, 1, 1)).round_()
        # Tokens are stored as 128 more than they are, so each sum starts that much lower. It may wrap, and wraps back.
        starts = (-128 * rounded.sum(2).sum(-1)).int().short().view(torch.float32)
        lanes = torch.cat([starts, rounded.to(torch.int8).flatten(2).view(torch.float32)], 2)
        self.packed = lanes.view(len(weight) // LANES, LANES, -1).mT.flatten(1)  # (panels, groups x 9 x lanes)

    def __call__(
        self, rows: Tensor, epsilon: float, balance: Tensor, bias: Tensor, activate: bool, onto: Tensor | None
    ) -> Tensor:
        threads = torch.get_num_threads()
        tasks = threads * -(-len(rows) // (threads * _ROWS_AT_ONCE))
        out = torch.empty(len(rows), len(bias)) if onto is None else onto
        lines = torch.empty(tasks, rows.shape[1] + LANES)
        rounded = torch.empty(len(rows), rows.shape[1] // LANES * _GROUP)
        given = rows, epsilon, balance, lines, rounded, rounded.view(torch.uint8), self.packed, self.steps, bias
        run(_product, tasks, *given, activate, onto is not None, out)
        return out


@helper
def _quantise(rows, row, epsilon, balance, lines, task, rounded, rounded_bytes):
    """Each group's bytes, and then its step. Short loops let the CPU work on several groups at once."""
    mean, gain = norm_of(rows, row, epsilon)
    groups, values, steps = rows.shape[1] // LANES, address(lines, (task, 0)), address(rounded, (row, _QUADS))
    for group in range(groups):
        store(lines, (task, group * LANES), rotated(rows, row, group * LANES, mean, balance))
    for group in range(groups):
        squares = vector_at(values, group) * vector_at(values, group) + 1e-30
        limits = maximum(sums_by_pair(squares) * _TOKEN_NORM**-2.0, squares * 127**-2.0)
        steps[group * _GROUP] = math.sqrt(largest(limits))
    for group in range(groups):
        at = group * _GROUP
        store(rounded_bytes, (row, 4 * at), vector_at(values, group) * (1 / steps[at]) + 128.5)
        steps[at] *= gain


@helper
def _two_rows(first, second, panel, start, end):
    """Two tokens' products with a panel of 32 outputs, over some of the groups."""
    ones, first_total, second_total = paired(1.0, 1.0), full(0), full(0)
    for at in range(start * _GROUP, end * _GROUP, _GROUP):
        first_sums = second_sums = vector_at(panel, at)
        for half in range(0, _QUADS, 4):  # LLVM unrolls a loop of 4, but not one of 8
            for step in range(4):
                quad = at + half + step  # reading its weights twice takes fewer instructions than keeping them
                first_sums = add_byte_products(first_sums, first[quad], vector_at(panel, 1 + quad))
                second_sums = add_byte_products(second_sums, second[quad], vector_at(panel, 1 + quad))
        first_total += as_floats(add_products(full(0), first_sums, ones)) * first[at + _QUADS]
        second_total += as_floats(add_products(full(0), second_sums, ones)) * second[at + _QUADS]
    return first_total, second_total


def _product(
    task, tasks, rows, epsilon, balance, lines, rounded, rounded_bytes, packed, steps, bias, activate, add, out
):
    groups, top, bottom = rows.shape[1] // LANES, len(rows) * task // tasks, len(rows) * (task + 1) // tasks
    for row in range(top, bottom):
        _quantise(rows, row, epsilon, balance, lines, task, rounded, rounded_bytes)
    for c in range(0, len(steps), LANES):
        panel, panel_steps, panel_bias = address(packed, (c // LANES, 0)), address(steps, (c,)), address(bias, (c,))
        for start in range(0, groups, _GROUPS_AT_ONCE):
            end = min(start + _GROUPS_AT_ONCE, groups)
            for row in range(top, bottom, 2):
                for each in range(row, row + 2):
                    prefetch(packed, (c // LANES, (end * _GROUP + each - top) * LANES))
                    prefetch(out, (each, c))
                last = min(row + 1, bottom - 1)
                products = _two_rows(address(rounded, (row, 0)), address(rounded, (last, 0)), panel, start, end)
                for each in range(row, last + 1):
                    value = (products[0] if each == row else products[1]) * vector_at(panel_steps, 0)
                    if start == 0:
                        value += vector_at(panel_bias, 0)
                    if add or start:
                        value += load(out, (each, c))
                    store(out, (each, c), gelu(value) if activate and end == groups else value)
