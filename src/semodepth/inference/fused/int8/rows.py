# mypy: allow-untyped-defs
# ruff: noqa: ANN001, ANN201
"""What the integer kernels do to a row before and after."""

from semodepth.ops.cpu.entry import helper
from semodepth.ops.cpu.kernels import LOG2_E
from semodepth.ops.cpu.simd import LANES, exp2, full, hadamard, load, maximum, total


@helper
def norm_of(rows, row, epsilon):
    """The mean and the gain of a layer norm; with no `epsilon`, 0 and 1. The gain is not finite if the row is not."""
    channels, sums, squares = rows.shape[1], full(0), full(0)
    for c in range(0, channels, LANES):
        sums += load(rows, (row, c))
    mean = total(sums) / channels
    if not epsilon:
        return 0 * mean, 1 + 0 * mean
    for c in range(0, channels, LANES):
        centred = load(rows, (row, c)) - mean
        squares += centred * centred
    return mean, (total(squares) / channels + epsilon) ** -0.5


@helper
def rotated(rows, row, c, mean, balance):
    return hadamard((load(rows, (row, c)) - mean) * load(balance, (c,)))


@helper
def peaks_of(values, before):
    """The largest magnitude so far in each lane."""
    return maximum(maximum(values, 0.0 - values), before)


@helper
def gelu(value):
    """The usual tanh form, which is within 0.0005."""
    return value / (1.0 + exp2(value * (-1.5957691 * LOG2_E - 0.07135481 * LOG2_E * value * value)))
