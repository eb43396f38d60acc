# mypy: allow-untyped-defs
# ruff: noqa: ANN001, ANN201
"""The Triton kernels. A program is one warp on a tile of (channels, steps): one chunk of one direction of one map.

A thread holds every step of its channel in registers, so the recurrence needs no exchange between threads, and all
chunks run at once. `summarise` finds what each chunk adds to the state, `carry` passes that on from chunk to chunk, and
the forward or backward kernel then starts each chunk from its true state.

An activation comes as a pointer and its strides over maps, tokens and directions. The rest is dense float32, with a
"sequence" for each direction of each map: B and C are (sequences, states, steps padded to whole chunks) in visiting
order, and states are (sequences, chunks, states, channels).
"""

import triton
import triton.language as tl

LOG2_E = tl.constexpr(1.4426950408889634)

# One compilation serves every image size.
kernel = triton.jit(do_not_specialize=["length", "width", "directions"])


@triton.jit
def locate(length, channels, BLOCK: tl.constexpr, STEPS: tl.constexpr):
    """This program's sequence, its chunk counted over all sequences, its channels and its steps."""
    blocks, chunks = tl.cdiv(channels, BLOCK), tl.cdiv(length, STEPS)
    chunk = tl.program_id(0) // blocks
    c = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    return chunk // chunks, chunk.to(tl.int64), c, chunk % chunks * STEPS + tl.arange(0, STEPS)


@triton.jit
def visit(sequence, c, t, length, width, directions, channels):
    """Where a tile lies in any activation: map, tokens, direction, channels, and which of its entries exist."""
    g = sequence % directions
    line_length = tl.where(g < 2, width, length // width)
    step = tl.maximum(t, 0).to(tl.uint32)
    line = (step // line_length.to(tl.uint32)).to(tl.int32)
    place = t - line * line_length
    place = tl.where(g % 2 == 1, line_length - 1 - place, place)
    token = line * tl.where(g < 2, width, 1) + place * tl.where(g < 2, 1, width)
    inside = (c < channels)[:, None] & ((t >= 0) & (t < length))[None, :]
    return (sequence // directions).to(tl.int64), token.to(tl.int64), g.to(tl.int64), c, inside


@triton.jit
def address(activation, at):
    pointer, map_stride, token_stride, direction_stride = activation
    b, token, g, c, _ = at
    rows = pointer + b * map_stride + g * direction_stride + c
    return rows[:, None] + (token * token_stride)[None, :]


@triton.jit
def read(activation, at):
    return tl.load(address(activation, at), at[4], 0.0).to(tl.float32)


@triton.jit
def write(activation, at, tile):
    tl.store(address(activation, at), tile, at[4])


@triton.jit
def parameter(pointer, at, channels, count=1, index=0):
    """Entry `index` of a (directions, channels, count) parameter, as a column."""
    c = at[3][:, None]
    return tl.load(pointer + (at[2] * channels + c) * count + index, c < channels, 0.0).to(tl.float32)


@triton.jit
def sigmoid(x):
    return 1 / (1 + tl.exp2(x * -LOG2_E))


@triton.jit
def silu_slope(x):
    s = sigmoid(x)
    return s * (1 + x * (1 - s))


@triton.jit
def softplus(x):
    """max(x, 0) + log(1 + e) with e = exp(-|x|), by the series of 2 atanh(e / (2 + e)), which holds for tiny e."""
    e = tl.exp2(tl.abs(x) * -LOG2_E)
    s = e / (2 + e)
    q = s * s
    series = 2 + q * (2 / 3 + q * (2 / 5 + q * (2 / 7 + q * (2 / 9 + q * (2 / 11 + q * (2 / 13))))))
    return tl.where(x < 0, 0.0, x) + s * series


@triton.jit
def step_sizes(step, step_bias, at, channels, GATED: tl.constexpr):
    """Zero past the end, where the state then stays as it is."""
    delta = read(step, at)
    if GATED:
        delta = tl.where(at[4], softplus(delta + parameter(step_bias, at, channels)), 0.0)
    return delta


@triton.jit
def readout_gradient(grad, gate, at, GATED: tl.constexpr):
    dy = read(grad, at)
    if GATED:
        z = read(gate, at)
        dy *= z * sigmoid(z)
    return dy


@triton.jit
def halves(tile):
    """The even and the odd steps."""
    return tl.split(tl.reshape(tile, tile.shape[0], tile.shape[1] // 2, 2))


@triton.jit
def recur(a, b, first, REVERSE: tl.constexpr):
    """The state before each step of h = a h + b along the last axis, from `first`. Joins steps in pairs."""
    if a.shape[1] == 1:
        return first
    else:
        a0, a1 = halves(a)
        b0, b1 = halves(b)
        if REVERSE:
            h1 = recur(a0 * a1, a0 * b1 + b0, first, REVERSE)
            h0 = a1 * h1 + b1
        else:
            h0 = recur(a0 * a1, a1 * b0 + b1, first, REVERSE)
            h1 = a0 * h0 + b0
        return tl.reshape(tl.join(h0, h1), a.shape[0], a.shape[1])


@triton.jit
def sum_rows(tile):
    """Sum along the last axis, as a column. Splitting in pairs makes Triton keep that axis within each thread."""
    if tile.shape[1] == 1:
        return tile
    else:
        even, odd = halves(tile)
        return sum_rows(even + odd)


@triton.jit
def steps_address(pointer, sequence, n, t, length, size, STEPS: tl.constexpr):
    return pointer + (sequence.to(tl.int64) * size + n) * (tl.cdiv(length, STEPS) * STEPS) + t


@triton.jit
def along_steps(pointer, sequence, n, t, length, size):
    """State n of B or C, as a row."""
    return tl.load(steps_address(pointer, sequence, n, t, length, size, t.shape[0]))[None, :]


@kernel
def gather(B, C, B_out, C_out, length, width, directions, channels, BLOCK: tl.constexpr, STEPS: tl.constexpr):
    """Put B and C in visiting order. Their states stand in for channels."""
    sequence, _, n, t = locate(length, channels, BLOCK, STEPS)
    at = visit(sequence, n, t, length, width, directions, channels)
    n = n[:, None]
    tl.store(steps_address(B_out, sequence, n, t[None, :], length, channels, STEPS), read(B, at), n < channels)
    tl.store(steps_address(C_out, sequence, n, t[None, :], length, channels, STEPS), read(C, at), n < channels)


@kernel
def summarise(
    source, step, A, B, gate, step_bias, added, spans, size: tl.constexpr, length, width, directions, channels,
    GATED: tl.constexpr, REVERSE: tl.constexpr, BLOCK: tl.constexpr, STEPS: tl.constexpr,
):  # fmt: skip
    """The state that a chunk leaves when it starts from zero, and its sum of delta.

    In reverse it is the state's gradient: `source` is then the output's gradient and not u, and `B` is C.
    """
    sequence, chunk, c, t = locate(length, channels, BLOCK, STEPS)
    at = visit(sequence, c, t, length, width, directions, channels)
    delta = step_sizes(step, step_bias, at, channels, GATED)
    c = c[:, None]
    tl.store(spans + chunk * channels + c, tl.sum(delta, 1, keep_dims=True), c < channels)
    ones, zero = tl.full(delta.shape, 1, tl.float32), tl.zeros(c.shape, tl.float32)
    if REVERSE:
        drive, remaining = readout_gradient(source, gate, at, GATED), recur(ones, delta, zero, False) + delta
    else:
        drive, remaining = delta * read(source, at), recur(ones, delta, zero, True)
    for n in range(size):
        decay = tl.exp2(remaining * (parameter(A, at, channels, size, n) * LOG2_E))
        h = sum_rows(decay * drive * along_steps(B, sequence, n, t, length, size))
        tl.store(added + (chunk * size + n) * channels + c, h, c < channels)


@triton.jit(do_not_specialize=["chunks", "directions", "channels"])
def carry(
    A, states, spans, chunks, size: tl.constexpr, directions, channels,
    REVERSE: tl.constexpr, BLOCK: tl.constexpr, STEPS: tl.constexpr,
):  # fmt: skip
    """Replace what each chunk adds with the state before it. A program takes one state, STEPS chunks at a time."""
    row, _, c, t = locate(STEPS, channels, BLOCK, STEPS)
    sequence, n, c = (row // size).to(tl.int64), row % size, c[:, None]
    rate = tl.load(A + (sequence % directions * channels + c) * size + n, c < channels, 0.0).to(tl.float32) * LOG2_E
    h, start = tl.zeros(c.shape, tl.float32), tl.zeros((), tl.int32)
    while start < chunks:  # Triton 3.6's interpreter cannot take a range up to an argument
        done = start + t[None, :]
        chunk = sequence * chunks + (chunks - 1 - done if REVERSE else done)
        inside, offset = (c < channels) & (done < chunks), (chunk * size + n) * channels + c
        a = tl.exp2(tl.load(spans + chunk * channels + c, inside, 0.0) * rate)
        b = tl.load(states + offset, inside, 0.0)
        before = recur(a, b, h, False)
        tl.store(states + offset, before, inside)
        h = tl.sum(tl.where(t[None, :] == STEPS - 1, a * before + b, 0.0), 1, keep_dims=True)
        start += STEPS


@kernel
def scan_forward(
    u, step, A, B, C, D, gate, step_bias, states, y, size: tl.constexpr, length, width, directions, channels,
    GATED: tl.constexpr, BLOCK: tl.constexpr, STEPS: tl.constexpr,
):  # fmt: skip
    sequence, chunk, c, t = locate(length, channels, BLOCK, STEPS)
    at = visit(sequence, c, t, length, width, directions, channels)
    c = c[:, None]
    delta = step_sizes(step, step_bias, at, channels, GATED)
    drive, readout = delta * read(u, at), tl.zeros_like(delta)
    for n in range(size):
        a = tl.exp2(delta * (parameter(A, at, channels, size, n) * LOG2_E))
        b = drive * along_steps(B, sequence, n, t, length, size)
        first = tl.load(states + (chunk * size + n) * channels + c, c < channels, 0.0)
        readout += (a * recur(a, b, first, False) + b) * along_steps(C, sequence, n, t, length, size)
    if GATED:
        z = read(gate, at)
        readout = (readout + parameter(D, at, channels) * read(u, at)) * z * sigmoid(z)
    write(y, at, readout)


@kernel
def scan_backward(
    u, step, A, B, C, D, gate, step_bias, grad, states, dstates, du, dstep, dA, dB, dC, dD, dgate, dstep_bias,
    size: tl.constexpr, length, width, directions, channels,
    GATED: tl.constexpr, BLOCK: tl.constexpr, STEPS: tl.constexpr,
):  # fmt: skip
    """dA, dD and dstep_bias come for each chunk, and dB and dC for each block of channels, for the caller to sum.

    That keeps the result deterministic, which atomic additions would not.
    """
    sequence, chunk, c, t = locate(length, channels, BLOCK, STEPS)
    at = visit(sequence, c, t, length, width, directions, channels)
    c = c[:, None]
    delta, dy = step_sizes(step, step_bias, at, channels, GATED), readout_gradient(grad, gate, at, GATED)
    drive = delta * read(u, at)
    readout, ddelta, ddrive = tl.zeros_like(dy), tl.zeros_like(dy), tl.zeros_like(dy)
    part = tl.program_id(0).to(tl.int64) * size * STEPS + tl.arange(0, STEPS)[:, None]
    for n in range(size):
        A_n, offset = parameter(A, at, channels, size, n), (chunk * size + n) * channels + c
        B_n = along_steps(B, sequence, n, t, length, size)
        C_n = along_steps(C, sequence, n, t, length, size)
        a, b = tl.exp2(delta * (A_n * LOG2_E)), drive * B_n
        kept = a * recur(a, b, tl.load(states + offset, c < channels, 0.0), False)
        readout += (kept + b) * C_n
        tl.store(dC + part + n * STEPS, sum_rows(tl.trans((kept + b) * dy)))
        dh = dy * C_n
        dh += recur(a, a * dh, tl.load(dstates + offset, c < channels, 0.0), True)
        tl.store(dB + part + n * STEPS, sum_rows(tl.trans(dh * drive)))
        ddrive += dh * B_n
        ddelta += dh * kept * A_n
        tl.store(dA + offset, tl.sum(dh * kept * delta, 1, keep_dims=True), c < channels)
    x = read(u, at)
    dx = ddrive * delta
    ddelta += ddrive * x
    if GATED:
        skip = parameter(D, at, channels)
        write(dgate, at, read(grad, at) * (readout + skip * x) * silu_slope(read(gate, at)))
        dx += dy * skip
        ddelta *= sigmoid(read(step, at) + parameter(step_bias, at, channels))
        tl.store(dD + chunk * channels + c, tl.sum(dy * x, 1, keep_dims=True), c < channels)
        tl.store(dstep_bias + chunk * channels + c, tl.sum(ddelta, 1, keep_dims=True), c < channels)
    write(du, at, dx)
    write(dstep, at, ddelta)


@kernel
def scatter(
    dB,
    dC,
    B_out,
    C_out,
    blocks: tl.constexpr,
    length,
    width,
    directions,
    channels,
    BLOCK: tl.constexpr,
    STEPS: tl.constexpr,
):
    """Sum dB and dC over blocks of channels, and put them back on their pixels. States stand in for channels."""
    sequence, chunk, n, t = locate(length, channels, BLOCK, STEPS)
    at = visit(sequence, n, t, length, width, directions, channels)
    sum_B, sum_C = tl.zeros((BLOCK, STEPS), tl.float32), tl.zeros((BLOCK, STEPS), tl.float32)
    for block in range(blocks):
        offset = ((chunk * blocks + block) * channels + n[:, None]) * STEPS + tl.arange(0, STEPS)[None, :]
        sum_B += tl.load(dB + offset, at[4], 0.0)
        sum_C += tl.load(dC + offset, at[4], 0.0)
    write(B_out, at, sum_B)
    write(C_out, at, sum_C)


@triton.jit
def convolve(x, weight, bias, sequence, c, t, length, width, directions, channels, TAPS: tl.constexpr):
    at = visit(sequence, c, t, length, width, directions, channels)
    z = tl.broadcast_to(parameter(bias, at, channels), at[4].shape)
    for k in tl.static_range(TAPS):
        earlier = visit(sequence, c, t + (k + 1 - TAPS), length, width, directions, channels)
        z += parameter(weight, at, channels, TAPS, k) * read(x, earlier)
    return z, at


@triton.jit
def conv_forward(
    x, weight, bias, y, length, width, directions, channels,
    TAPS: tl.constexpr, BLOCK: tl.constexpr, STEPS: tl.constexpr,
):  # fmt: skip
    sequence, _, c, t = locate(length, channels, BLOCK, STEPS)
    z, at = convolve(x, weight, bias, sequence, c, t, length, width, directions, channels, TAPS)
    write(y, at, z * sigmoid(z))


@triton.jit
def conv_backward(
    x, weight, bias, grad, dx, dparameters, length, width, directions, channels,
    TAPS: tl.constexpr, BLOCK: tl.constexpr, STEPS: tl.constexpr,
):  # fmt: skip
    """dparameters is (chunks, taps and then the bias, channels), for the caller to sum."""
    sequence, chunk, c, t = locate(length, channels, BLOCK, STEPS)
    at = visit(sequence, c, t, length, width, directions, channels)
    tile, dtile = read(x, at), tl.zeros((BLOCK, STEPS), tl.float32)
    row = dparameters + chunk * (TAPS + 1) * channels + c
    for k in tl.static_range(TAPS):
        z, later = convolve(x, weight, bias, sequence, c, t + (TAPS - 1 - k), length, width, directions, channels, TAPS)
        dz = read(grad, later) * silu_slope(z)
        dtile += dz * parameter(weight, at, channels, TAPS, k)
        tl.store(row + k * channels, tl.sum(dz * tile, 1), c < channels)
    tl.store(row + TAPS * channels, tl.sum(dz, 1), c < channels)
    write(dx, at, dtile)
