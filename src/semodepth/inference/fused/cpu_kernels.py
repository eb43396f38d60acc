# mypy: allow-untyped-defs
# ruff: noqa: ANN001, ANN201, ANN202
"""Numba kernels for inference. Thread `thread` of `threads` takes one contiguous share of the work."""

import numpy as np

from semodepth.nn.light.upsampling import REACH
from semodepth.ops.cpu.entry import helper
from semodepth.ops.cpu.kernels import LOG2_E
from semodepth.ops.cpu.simd import (
    LANES,
    address,
    exp2,
    full,
    load,
    maximum,
    prefetch,
    scratch,
    store,
    totals,
    vector_at,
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


@helper
def _gather_cell(looks, b, y, x, factor, pixels):
    """A cell's pixels, as a row for each channel."""
    for d in range(looks.shape[1]):
        source, target = address(looks, (b, d, y * factor, x * factor)), address(pixels, (d, 0))
        for row in range(factor):
            for column in range(factor):
                target[row * factor + column] = source[row * looks.shape[3] + column]


def mix_cells(thread, threads, cells, looks, apart, room, out):
    """`LikenessUpsampling.mix`, with a cell's pixels as lanes, from (B, D, H, W) `looks` into (B, C, H, W) `out`.

    (B, h, w, D + 1 + C) `cells` hold keys and values, and have a border of REACH. `room` is (threads, D + C, P), and
    `apart` is (neighbours, P), with P in whole vectors. All are contiguous.
    """
    batch, height, width = len(cells), cells.shape[1] - 2 * REACH, cells.shape[2] - 2 * REACH
    count, factor, pixels = looks.shape[1], looks.shape[2] // height, room[thread]
    weights, vectors = scratch(_NEIGHBOURS), room.shape[2] // LANES
    own, result, distances = address(pixels, (0, 0)), address(pixels, (count, 0)), address(apart, (0, 0))
    for line in range(batch * height * thread // threads, batch * height * (thread + 1) // threads):
        b, y = divmod(line, height)
        for x in range(width):
            _gather_cell(looks, b, y, x, factor, pixels)
            corner = address(cells, (b, y, x, 0))
            for p in range(vectors):
                best, sums = full(-1e30), full(0)
                for n in range(_NEIGHBOURS):
                    at = (n // _SIDE * cells.shape[2] + n % _SIDE) * cells.shape[3]
                    logit = corner[at + count] - vector_at(distances, n * vectors + p)
                    for d in range(count):
                        logit += vector_at(own, d * vectors + p) * corner[at + d]
                    weights[n], best = logit, maximum(logit, best)
                for n in range(_NEIGHBOURS):
                    weights[n] = exp2(maximum(weights[n] - best, -40.0) * LOG2_E)  # the floor keeps denormals out
                    sums += weights[n]
                for c in range(out.shape[1]):
                    mixed = full(0)
                    for n in range(_NEIGHBOURS):
                        at = (n // _SIDE * cells.shape[2] + n % _SIDE) * cells.shape[3]
                        mixed += weights[n] * corner[at + count + 1 + c]
                    store(pixels, (count + c, p * LANES), mixed / sums)
            for c in range(out.shape[1]):
                for row in range(factor):
                    target = address(out, (b, c, y * factor + row, x * factor))
                    for column in range(factor):
                        target[column] = result[c * room.shape[2] + row * factor + column]


def enlarge(
    thread, threads, maps, rows, row_weights, columns, column_weights, sky_from, sky_m, lines, depth, confidence
):
    """Bilinear (B, 3, h, w) depth, confidence and sky logit, all contiguous. `lines` keeps two wide rows of each."""
    batch, height, width = depth.shape
    sources, shares = address(columns, (0, 0)), address(column_weights, (0, 0))
    last = -1  # the last row of `maps` that is in `lines`, counted over the batch
    for line in range(batch * height * thread // threads, batch * height * (thread + 1) // threads):
        b, y = divmod(line, height)
        for tap in range(2):
            row = rows[y, tap]
            if b * maps.shape[2] + row > last:
                last = b * maps.shape[2] + row
                for c in range(3):
                    source, wide = address(maps, (b, c, row, 0)), address(lines, (thread, row % 2, c, 0))
                    for x in range(width):
                        left, right = source[sources[2 * x]], source[sources[2 * x + 1]]
                        wide[x] = left * shares[2 * x] + right * shares[2 * x + 1]
        top, bottom, top_share, bottom_share = _pair(rows, row_weights, y)
        above, below = address(lines, (thread, top % 2, 0, 0)), address(lines, (thread, bottom % 2, 0, 0))
        metres, sure = address(depth, (b, y, 0)), address(confidence, (b, y, 0))
        for x in range(width):
            sky = above[2 * width + x] * top_share + below[2 * width + x] * bottom_share > sky_from
            blended = above[x] * top_share + below[x] * bottom_share
            certainty = above[width + x] * top_share + below[width + x] * bottom_share
            metres[x], sure[x] = sky_m if sky else blended, np.float32(0) if sky else certainty


def resample(thread, threads, image, rows, row_weights, columns, column_weights, scale, offset, lines, out):
    """Weighted sums of (B, H, W x 3) uint8 rows, then of their columns, into (B, h, w, 3) `out`, scaled and offset."""
    batch, height, width, _ = out.shape
    sources, shares = address(columns, (0, 0)), address(column_weights, (0, 0))
    for line in range(batch * height * thread // threads, batch * height * (thread + 1) // threads):
        b, y = divmod(line, height)
        for x in range(0, image.shape[2], LANES):
            value = full(0)
            for tap in range(rows.shape[1]):
                value += load(image, (b, rows[y, tap], x)) * row_weights[y, tap]
            store(lines, (thread, x), value)
        levels, target, taps = address(lines, (thread, 0)), address(out, (b, y, 0, 0)), columns.shape[1]
        for x in range(width):
            red = green = blue = np.float32(0)
            for tap in range(x * taps, (x + 1) * taps):
                at, share = 3 * sources[tap], shares[tap]
                red += levels[at] * share
                green += levels[at + 1] * share
                blue += levels[at + 2] * share
            for c, level in enumerate((red, green, blue)):
                target[3 * x + c] = level * scale[c] + offset[c]
