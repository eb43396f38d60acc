# mypy: allow-untyped-defs
# ruff: noqa: ANN001, ANN202
"""Attention with both of its matrix products in 16-bit integers. `nn.light.encoder.attend` is its reference.

A vector holds 32 queries, so the softmax needs no sums across lanes. Keys come a chunk at a time, as in
FlashAttention, so the scores stay in the first-level cache.
"""

import torch
from torch import Tensor

from semodepth.inference.fused.int8.rows import peaks_of
from semodepth.ops.cpu.entry import helper
from semodepth.ops.cpu.kernels import LOG2_E
from semodepth.ops.cpu.launch import run
from semodepth.ops.cpu.simd import LANES, address, exp2, full, largest, load, maximum, rough_exp2, scratch, store
from semodepth.ops.cpu.simd_integers import add_products, as_floats, paired

HEAD_WIDTH = 2 * LANES
_CHUNK = 64  # keys
_FLOOR = -40.0  # of an exponent, to keep denormals out
# The largest integers, for which a head's or a chunk's sum of products still fits in 32 bits.
_QUERY_STEPS, _WEIGHT_STEPS, _VALUE_STEPS = 5792, 16380, 2047


def attend_in_int16(projected: Tensor) -> Tensor:
    """Contiguous float32 (B, L, 3C) queries, keys and values to (B, L, C), in heads of `HEAD_WIDTH`."""
    given = projected.unflatten(2, (3, -1, HEAD_WIDTH))
    batch, length, _, heads, _ = given.shape
    padded, tasks = -(-length // LANES) * LANES, 3 * torch.get_num_threads()  # so that a busy core takes fewer
    packed, scales = torch.empty(3, batch * heads, padded * LANES), torch.empty(3, batch * heads, padded + HEAD_WIDTH)
    out, tiles = torch.empty(batch, length, heads * HEAD_WIDTH), torch.empty(tasks, HEAD_WIDTH, LANES)
    run(_pack, tasks, given, tiles, packed, scales)
    run(_attend, tasks, packed, scales, tiles, out)
    return out


@helper
def _halves(given, b, token, part, head):
    """A head's channels as two vectors, which are zero past the last token."""
    if token >= given.shape[1]:
        return full(0), full(0)
    return load(given, (b, token, part, head, 0)), load(given, (b, token, part, head, LANES))


@helper
def _rounded(halves):
    """A query or a key as pairs, and the size of one step."""
    step = largest(peaks_of(halves[0], peaks_of(halves[1], 1e-30))) / _QUERY_STEPS
    return paired(halves[0] * (1 / step), halves[1] * (1 / step)), step


@helper
def _transpose(vectors, count, target, lanes, stride):
    """The first `lanes` of `count` vectors become rows that are `stride` apart."""
    for lane in range(lanes):
        for index in range(count):
            target[lane * stride + index] = vectors[index * LANES + lane]


def _pack(task, tasks, given, tiles, packed, scales):
    """Each head's queries as (tiles, pairs, lanes), keys as (tokens, pairs) and values as (pairs of tokens, channels).

    Queries and keys have a scale for each token, and values have one for each channel.
    """
    count, padded = packed.shape[1], packed.shape[2] // LANES
    for each in range(count * task // tasks, count * (task + 1) // tasks):
        b, head = divmod(each, given.shape[3])
        low, high, tile = full(1e-30), full(1e-30), address(tiles, (task, 0, 0))
        for token in range(padded):
            query, scales[0, each, token] = _rounded(_halves(given, b, token, 0, head))
            store(tiles, (task, token % LANES, 0), query)
            if token % LANES == LANES - 1:
                _transpose(tile, LANES, address(packed, (0, each, (token + 1 - LANES) * LANES)), LANES, LANES)
            key, scales[1, each, token] = _rounded(_halves(given, b, token, 1, head))
            store(packed, (1, each, token * LANES), key)
            value = _halves(given, b, token, 2, head)
            low, high = peaks_of(value[0], low), peaks_of(value[1], high)
        for half, peaks in enumerate((low, high)):
            store(scales, (2, each, half * LANES), peaks / _VALUE_STEPS)
            steps = _VALUE_STEPS / peaks
            for token in range(0, padded, 2):
                first, second = _halves(given, b, token, 2, head), _halves(given, b, token + 1, 2, head)
                store(packed, (2, each, (token + half) * LANES), paired(first[half] * steps, second[half] * steps))


@helper
def _two_dots(vectors, count, numbers, start, step, apart):
    """`count` vectors of pairs, dotted with the pairs `step` apart from `start`, and from `start + apart`."""
    first, second = full(0), full(0)
    for index in range(count):
        at = start + index * step
        first = add_products(first, vectors[index], numbers[at])
        second = add_products(second, vectors[index], numbers[at + apart])
    return as_floats(first), as_floats(second)


def _attend(task, tasks, packed, scales, tiles, out):
    length, heads, tile_count = out.shape[1], out.shape[2] // HEAD_WIDTH, packed.shape[2] // LANES**2
    queries, scores, weights, mixed = scratch(LANES), scratch(_CHUNK), scratch(_CHUNK), scratch(HEAD_WIDTH)
    count = packed.shape[1] * tile_count
    for job in range(count * task // tasks, count * (task + 1) // tasks):
        each, tile = divmod(job, tile_count)
        keys, values = address(packed, (1, each, 0)), address(packed, (2, each, 0))
        for pair in range(LANES):
            queries[pair] = load(packed, (0, each, (tile * LANES + pair) * LANES))
        gain = load(scales, (0, each, tile * LANES)) * (LOG2_E * HEAD_WIDTH**-0.5)
        best, total = full(-1e30), full(0)
        for c in range(HEAD_WIDTH):
            mixed[c] = full(0)

        for start in range(0, length, _CHUNK):
            size, top = min(_CHUNK, length - start), full(-1e30)
            for key in range(0, size, 2):
                first, second = _two_dots(queries, LANES, keys, (start + key) * LANES, 1, LANES)
                scores[key] = first * gain * scales[1, each, start + key]
                scores[key + 1] = second * gain * scales[1, each, start + key + 1] if key + 1 < size else full(-1e30)
                top = maximum(maximum(scores[key], scores[key + 1]), top)
            share = full(0)
            for key in range(0, size, 2):
                first, second = _weight(scores[key] - top), _weight(scores[key + 1] - top)
                weights[key // 2], share = paired(first, second), share + first + second
            before, best = best, maximum(top, best)
            old, new = exp2(maximum(before - best, _FLOOR)), exp2(maximum(top - best, _FLOOR))
            total = total * old + share * new
            for c in range(0, HEAD_WIDTH, 2):
                first, second = _two_dots(weights, (size + 1) // 2, values, start * LANES + c, HEAD_WIDTH, 1)
                mixed[c], mixed[c + 1] = mixed[c] * old + first * new, mixed[c + 1] * old + second * new

        gain = 1.0 / total
        for c in range(HEAD_WIDTH):
            store(tiles, (task, c, 0), mixed[c] * gain * scales[2, each, c])
        b, head = divmod(each, heads)
        target, used = address(out, (b, tile * LANES, head * HEAD_WIDTH)), min(LANES, length - tile * LANES)
        _transpose(address(tiles, (task, 0, 0)), HEAD_WIDTH, target, used, out.shape[2])


@helper
def _weight(exponent):
    return rough_exp2(maximum(exponent, _FLOOR), _WEIGHT_STEPS)
