# mypy: allow-untyped-defs
# ruff: noqa: ANN001, ANN201
"""The Numba kernels. A task is one direction of one map, for one block of channels.

Each kernel runs tasks `first`, `first + stride`, ... and works on vectors of neighbouring channels. Per-channel
parameters have channels last: A is (directions, states, channels) and weight is (directions, taps, channels).
"""

from semodepth.ops.cpu.entry import helper
from semodepth.ops.cpu.simd import (
    LANES,
    exp2,
    flush_denormals,
    full,
    load,
    maximum,
    minimum,
    prefetch,
    restore_denormals,
    scratch,
    store,
    totals,
)
from semodepth.ops.layout import CHUNK

LOG2_E = 1.4426950408889634


@helper
def sigmoid(x):
    return 1.0 / (1.0 + exp2(x * -LOG2_E))


@helper
def silu_slope(x, sigmoid_x):
    return sigmoid_x * (1.0 + x * (1.0 - sigmoid_x))


@helper
def softplus(x):
    """max(x, 0) + log(1 + e) with e = exp(-|x|), by the series of 2 atanh(e / (2 + e))."""
    e = exp2(minimum(x, 0.0 - x) * LOG2_E)
    s = e / (2.0 + e)
    q = s * s
    return maximum(x, 0.0) + s * (2 + q * (2 / 3 + q * (2 / 5 + q * (2 / 7 + q * (2 / 9 + q * (2 / 11 + q * 2 / 13))))))


@helper
def accumulate(array, index, lanes):
    store(array, index, load(array, index) + lanes)


@helper
def task_count(tokens, block):
    return tokens.shape[0] * tokens.shape[2] * -(-tokens.shape[3] // block)


@helper
def locate(task, tokens, block):
    """A task's map, direction, first channel and end of channels."""
    batch, _, directions, channels = tokens.shape
    low = task // (batch * directions) * block
    return task // directions % batch, task % directions, low, min(low + block, channels)


@helper
def stage(B, C, order, b, g, start, steps, staged, thread):
    """Gather a chunk of B and C, as float32, into staged[thread, 0] and staged[thread, 1]."""
    for t in range(steps):
        for n in range(0, B.shape[3], LANES):
            at = (b, order[g, start + t], g, n)
            store(staged, (thread, 0, t, n), load(B, at))
            store(staged, (thread, 1, t, n), load(C, at))


def scan_forward(first, stride, block, order, gated, u, step, A, B, C, D, gate, step_bias, staged, carried, y, states):
    mode = flush_denormals()
    length, size = u.shape[1], A.shape[1]
    delta, drive, readout = scratch(CHUNK), scratch(CHUNK), scratch(CHUNK)
    for task in range(first, task_count(u, block), stride):
        b, g, low, high = locate(task, u, block)
        for start in range(0, length, CHUNK):
            steps = min(CHUNK, length - start)
            stage(B, C, order, b, g, start, steps, staged, first)
            for c in range(low, high, LANES):
                for t in range(steps):
                    at = (b, order[g, start + t], g, c)
                    u_t, delta_t = load(u, at), load(step, at)
                    readout[t] = full(0)
                    if gated:
                        delta_t = softplus(delta_t + load(step_bias, (g, c)))
                        readout[t] = load(D, (g, c)) * u_t
                    delta[t], drive[t] = delta_t, delta_t * u_t
                next_start, next_c = (start, c + LANES) if c + LANES < high else (start + CHUNK, low)
                for n in range(size):
                    for t in range(next_start + n, min(next_start + CHUNK, length), size):
                        at = (b, order[g, t], g, next_c)
                        prefetch(u, at), prefetch(step, at), prefetch(gate, at), prefetch(y, at)
                    rate = load(A, (g, n, c)) * LOG2_E
                    h = load(carried, (first, n, c)) if start else full(0)
                    if states.shape[1]:
                        store(states, (b, start // CHUNK, g, n, c), h)
                    for t in range(steps):
                        h = exp2(delta[t] * rate) * h + drive[t] * staged[first, 0, t, n]
                        readout[t] += h * staged[first, 1, t, n]
                    store(carried, (first, n, c), h)
                for t in range(steps):
                    at = (b, order[g, start + t], g, c)
                    y_t = readout[t]
                    if gated:
                        z = load(gate, at)
                        y_t *= z * sigmoid(z)
                    store(y, at, y_t)
    restore_denormals(mode)


def scan_backward(
    first, stride, block, order, gated, u, step, A, B, C, D, gate, step_bias, staged, carried, dstaged, grad, states,
    du, dstep, dA, dB, dC, dD, dgate, dstep_bias,
):  # fmt: skip
    """Chunks from last to first: replay one from its kept state, then walk back through it.

    dA, dD and dstep_bias have a leading axis of maps, and dB and dC one of channel blocks, for the caller to sum.
    """
    mode = flush_denormals()
    length, size = u.shape[1], A.shape[1]
    delta, drive, readout = scratch(CHUNK), scratch(CHUNK), scratch(CHUNK)
    ddelta, ddrive, dreadout = scratch(CHUNK), scratch(CHUNK), scratch(CHUNK)
    decay, before = scratch(CHUNK), scratch(CHUNK)
    dB_n, dC_n = decay, before  # each entry is written after its last use
    for task in range(first, task_count(u, block), stride):
        b, g, low, high = locate(task, u, block)
        part = low // block
        for start in range((length - 1) // CHUNK * CHUNK, -1, -CHUNK):
            steps = min(CHUNK, length - start)
            stage(B, C, order, b, g, start, steps, staged, first)
            for c in range(low, high, LANES):
                for t in range(steps):
                    at = (b, order[g, start + t], g, c)
                    delta_t, dy = load(step, at), load(grad, at)
                    if gated:
                        delta_t = softplus(delta_t + load(step_bias, (g, c)))
                        z = load(gate, at)
                        dy *= z * sigmoid(z)
                    delta[t], drive[t], dreadout[t] = delta_t, delta_t * load(u, at), dy
                    readout[t] = ddelta[t] = ddrive[t] = full(0)
                next_start, next_c = (start, c + LANES) if c + LANES < high else (max(start - CHUNK, 0), low)
                for n in range(size):
                    for t in range(next_start + n, min(next_start + CHUNK, length), size):
                        at = (b, order[g, t], g, next_c)
                        prefetch(u, at), prefetch(step, at), prefetch(gate, at), prefetch(grad, at)
                        prefetch(du, at), prefetch(dstep, at), prefetch(dgate, at)
                    A_n = load(A, (g, n, c))
                    rate = A_n * LOG2_E
                    h = load(states, (b, start // CHUNK, g, n, c))
                    for t in range(steps):
                        a = exp2(delta[t] * rate)
                        decay[t], before[t] = a, h
                        h = a * h + drive[t] * staged[first, 0, t, n]
                        readout[t] += h * staged[first, 1, t, n]
                    dh = load(carried, (first, n, c)) if start + steps < length else full(0)
                    dA_n = full(0)
                    for t in range(steps - 1, -1, -1):
                        dh += dreadout[t] * staged[first, 1, t, n]
                        ddrive[t] += dh * staged[first, 0, t, n]
                        h, dh, dB_n[t], dC_n[t] = before[t], dh * decay[t], drive[t] * dh, dreadout[t] * h
                        dexponent = dh * h
                        ddelta[t] += dexponent * A_n
                        dA_n += dexponent * delta[t]
                    store(carried, (first, n, c), dh)
                    accumulate(dstaged, (first, 0, n, 0), totals(dB_n))
                    accumulate(dstaged, (first, 1, n, 0), totals(dC_n))
                    accumulate(dA, (b, g, n, c), dA_n)
                dD_c, dbias_c = full(0), full(0)
                for t in range(steps):
                    at = (b, order[g, start + t], g, c)
                    u_t = load(u, at)
                    du_t, dstep_t = ddrive[t] * delta[t], ddelta[t] + ddrive[t] * u_t
                    if gated:
                        z, skip = load(gate, at), load(D, (g, c))
                        store(dgate, at, load(grad, at) * (readout[t] + skip * u_t) * silu_slope(z, sigmoid(z)))
                        du_t += dreadout[t] * skip
                        dstep_t *= sigmoid(load(step, at) + load(step_bias, (g, c)))
                        dD_c += dreadout[t] * u_t
                        dbias_c += dstep_t
                    store(du, at, du_t)
                    store(dstep, at, dstep_t)
                accumulate(dD, (b, g, c), dD_c)
                accumulate(dstep_bias, (b, g, c), dbias_c)
            for t in range(steps):
                token = order[g, start + t]
                for n in range(size):
                    dB[part, b, token, g, n], dC[part, b, token, g, n] = (
                        dstaged[first, 0, n, t],
                        dstaged[first, 1, n, t],
                    )
            for n in range(size):
                store(dstaged, (first, 0, n, 0), full(0))
                store(dstaged, (first, 1, n, 0), full(0))
    restore_denormals(mode)


@helper
def convolve(x, weight, bias, order, b, g, t, c):
    taps = weight.shape[1]
    result = load(bias, (g, c))
    for back in range(min(taps, t + 1)):
        result += load(weight, (g, taps - 1 - back, c)) * load(x, (b, order[g, t - back], g, c))
    return result


def conv_forward(first, stride, block, order, x, weight, bias, y):
    mode = flush_denormals()
    length = x.shape[1]
    for task in range(first, task_count(x, block), stride):
        b, g, low, high = locate(task, x, block)
        for t in range(length):
            soon = order[g, min(t + 4, length - 1)]
            for c in range(low, high, LANES):
                prefetch(x, (b, soon, g, c)), prefetch(y, (b, soon, g, c))
                z = convolve(x, weight, bias, order, b, g, t, c)
                store(y, (b, order[g, t], g, c), z * sigmoid(z))
    restore_denormals(mode)


def conv_backward(first, stride, block, order, x, weight, bias, grad, recent, dx, dweight, dbias):
    """`recent` is a ring, of a power of two in size, of the latest gradients before the SiLU."""
    mode = flush_denormals()
    length, taps, wrap = x.shape[1], weight.shape[1], recent.shape[1] - 1
    for task in range(first, task_count(x, block), stride):
        b, g, low, high = locate(task, x, block)
        for t in range(length - 1, -1, -1):
            soon = order[g, max(t - taps - 4, 0)]
            for c in range(low, high, LANES):
                prefetch(x, (b, soon, g, c)), prefetch(grad, (b, soon, g, c)), prefetch(dx, (b, soon, g, c))
                at = (b, order[g, t], g, c)
                z = convolve(x, weight, bias, order, b, g, t, c)
                dz = load(grad, at) * silu_slope(z, sigmoid(z))
                store(recent, (first, t & wrap, c), dz)
                accumulate(dbias, (b, g, c), dz)
                x_t, dx_t = load(x, at), full(0)
                for ahead in range(min(taps, length - t)):
                    k = taps - 1 - ahead
                    dz = load(recent, (first, (t + ahead) & wrap, c))
                    dx_t += dz * load(weight, (g, k, c))
                    accumulate(dweight, (b, g, k, c), dz * x_t)
                store(dx, at, dx_t)
    restore_denormals(mode)
