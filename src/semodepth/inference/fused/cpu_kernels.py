# mypy: allow-untyped-defs
# ruff: noqa: ANN001, ANN201, ANN202
"""Numba kernels for the decoder. Thread `thread` of `threads` takes one contiguous share of the work."""

from semodepth.ops.cpu.kernels import helper
from semodepth.ops.cpu.simd import LANES, full, load, maximum, prefetch, scratch, store, totals

ROWS = LANES  # output rows a call
_SOURCES = 3 * (ROWS + 3)  # three taps for each coarse row that a call can read


@helper
def _pair(sources, weights, x):
    return sources[x, 0], sources[x, 1], weights[x, 0], weights[x, 1]


@helper
def _between(taps, row, pair, dy, dx, c):
    return load(taps, (row, pair[0], dy, dx, c)) * pair[2] + load(taps, (row, pair[1], dy, dx, c)) * pair[3]


def sum_taps(thread, threads, taps, rows, row_weights, columns, column_weights, head, lines, out):
    """Upsample (h, w, 3, 3, C) taps, shift each to its place, and add them to (ROWS, W, C) `out`.

    Rows and columns are bilinear sources and weights, from one before `out` to one after. With a (2, C) `head` of bias
    and readout, `out` has one channel and gets readout . relu(sum + bias), by way of (threads, ROWS) `lines`.
    """
    across, readouts = scratch(_SOURCES), scratch(ROWS)
    height, width, _ = out.shape
    for x in range(width * thread // threads, width * (thread + 1) // threads):
        left, middle, right = (
            _pair(columns, column_weights, x),
            _pair(columns, column_weights, x + 1),
            _pair(columns, column_weights, x + 2),
        )
        for c in range(0, taps.shape[4], LANES):
            for row in range(taps.shape[0]):
                for dy in range(3):
                    for dx in range(3):
                        prefetch(taps, (row, right[1] + 2, dy, dx, c))
                    across[3 * row + dy] = (
                        _between(taps, row, left, dy, 0, c)
                        + _between(taps, row, middle, dy, 1, c)
                        + _between(taps, row, right, dy, 2, c)
                    )
            for y in range(height):
                value = load(head, (0, c)) if len(head) else load(out, (y, x, c))
                for dy in range(3):
                    for side in range(2):
                        value += across[3 * rows[y + dy, side] + dy] * row_weights[y + dy, side]
                if len(head):
                    readouts[y] = (readouts[y] if c else full(0)) + maximum(value, 0.0) * load(head, (1, c))
                else:
                    store(out, (y, x, c), value)
        if len(head):
            store(lines, (thread, 0), totals(readouts))
            for y in range(height):
                out[y, x, 0] += lines[thread, y]


def modulate_relu(thread, threads, table, rows, features):
    """relu((1 + g) f + b) in place on (B, H, W, C). (B, H, W) rows pick g and b from a (B, rows, 2, C) table."""
    batch, height, width, channels = features.shape
    for b in range(batch):
        for y in range(height * thread // threads, height * (thread + 1) // threads):
            for x in range(width):
                for c in range(0, channels, LANES):
                    gain, shift = load(table, (b, rows[b, y, x], 0, c)), load(table, (b, rows[b, y, x], 1, c))
                    store(features, (b, y, x, c), maximum(load(features, (b, y, x, c)) * (1.0 + gain) + shift, 0.0))
