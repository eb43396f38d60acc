# mypy: allow-untyped-defs
# ruff: noqa: ANN001, ANN201, ANN202
"""Numba kernels for inference. Thread `thread` of `threads` takes one contiguous share of the work."""

from semodepth.nn.light.upsampling import REACH
from semodepth.ops.cpu.kernels import LOG2_E, helper
from semodepth.ops.cpu.simd import (
    LANES,
    exp2,
    full,
    load,
    maximum,
    prefetch,
    scratch,
    store,
    totals,
)

ROWS = LANES  # output rows a call
_SOURCES = 3 * (ROWS + 3)  # three taps for each coarse row that a call can read
_SIDE = 2 * REACH + 1
_NEIGHBOURS = _SIDE**2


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


def mix_cells(thread, threads, keys, values, pixels, apart, out):
    """`LikenessUpsampling.mix`, with a cell's pixels as lanes. Keys and values have a border of REACH cells."""
    batch, height, width, looks, places = pixels.shape
    weights = scratch(_NEIGHBOURS)
    for line in range(batch * height * thread // threads, batch * height * (thread + 1) // threads):
        b, y = divmod(line, height)
        for x in range(width):
            for p in range(0, places, LANES):
                best, sums = full(-1e30), full(0)
                for n in range(_NEIGHBOURS):
                    row, column = y + n // _SIDE, x + n % _SIDE
                    logit = keys[b, row, column, looks] - load(apart, (n, p))
                    for d in range(looks):
                        logit += load(pixels, (b, y, x, d, p)) * keys[b, row, column, d]
                    weights[n], best = logit, maximum(logit, best)
                for n in range(_NEIGHBOURS):
                    weights[n] = exp2(maximum(weights[n] - best, -40.0) * LOG2_E)  # the floor keeps denormals out
                    sums += weights[n]
                for c in range(values.shape[3]):
                    mixed = full(0)
                    for n in range(_NEIGHBOURS):
                        mixed += weights[n] * values[b, y + n // _SIDE, x + n % _SIDE, c]
                    store(out, (b, y, x, c, p), mixed / sums)


def enlarge(
    thread, threads, maps, rows, row_weights, columns, column_weights, sky_from, sky_m, lines, depth, confidence
):
    """Bilinear (B, 3, h, w) depth, confidence and sky logit. `lines` keeps two rows of each at the full width."""
    batch, height, width = depth.shape
    last = -1  # the last row of `maps` that is in `lines`, counted over the batch
    for line in range(batch * height * thread // threads, batch * height * (thread + 1) // threads):
        b, y = divmod(line, height)
        for tap in range(2):
            row = rows[y, tap]
            if b * maps.shape[2] + row > last:
                last = b * maps.shape[2] + row
                source, wide = maps[b, :, row], lines[thread, row % 2]
                for x in range(width):
                    left, right, left_share, right_share = _pair(columns, column_weights, x)
                    for c in range(3):
                        wide[c, x] = source[c, left] * left_share + source[c, right] * right_share
        top, bottom, top_share, bottom_share = _pair(rows, row_weights, y)
        above, below = lines[thread, top % 2], lines[thread, bottom % 2]
        for x in range(width):
            sky = above[2, x] * top_share + below[2, x] * bottom_share > sky_from
            depth[b, y, x] = sky_m if sky else above[0, x] * top_share + below[0, x] * bottom_share
            confidence[b, y, x] = 0 if sky else above[1, x] * top_share + below[1, x] * bottom_share


def resample(thread, threads, image, rows, row_weights, columns, column_weights, scale, offset, lines, out):
    """Weighted sums of (B, H, W x 3) uint8 rows, then of their columns, into (B, h, w, 3) `out`, scaled and offset."""
    batch, height, width, _ = out.shape
    for line in range(batch * height * thread // threads, batch * height * (thread + 1) // threads):
        b, y = divmod(line, height)
        for x in range(0, image.shape[2], LANES):
            value = full(0)
            for tap in range(rows.shape[1]):
                value += load(image, (b, rows[y, tap], x)) * row_weights[y, tap]
            store(lines, (thread, x), value)
        for x in range(width):
            for c in range(3):
                level = lines[thread, 3 * columns[x, 0] + c] * column_weights[x, 0]
                for tap in range(1, columns.shape[1]):
                    level += lines[thread, 3 * columns[x, tap] + c] * column_weights[x, tap]
                out[b, y, x, c] = level * scale[c] + offset[c]
