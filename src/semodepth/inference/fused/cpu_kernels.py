# mypy: allow-untyped-defs
# ruff: noqa: ANN001, ANN201
"""Numba kernels for the decoder. Thread `thread` of `threads` takes one contiguous share of the work."""

from semodepth.ops.cpu.simd import LANES, full, load, maximum, scratch, store, totals

ROWS = LANES  # output rows a call
_SOURCES = 3 * (ROWS + 3)  # three taps for each coarse row that a call can read


def sum_taps(thread, threads, taps, rows, row_weights, columns, column_weights, head, lines, out):
    """Upsample (h, w, 3, 3, C) taps, shift each to its place, and add them to (ROWS, W, C) `out`.

    Rows and columns are bilinear sources and weights, from one before `out` to one after. With a (2, C) `head` of bias
    and readout, `out` has one channel and gets readout . relu(sum + bias), by way of (threads, ROWS) `lines`.
    """
    across, readouts = scratch(_SOURCES), scratch(ROWS)
    height, width, _ = out.shape
    for x in range(width * thread // threads, width * (thread + 1) // threads):
        for c in range(0, taps.shape[4], LANES):
            for row in range(taps.shape[0]):
                for dy in range(3):
                    value = full(0)
                    for dx in range(3):
                        for side in range(2):
                            tap = load(taps, (row, columns[x + dx, side], dy, dx, c))
                            value += tap * column_weights[x + dx, side]
                    across[3 * row + dy] = value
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
