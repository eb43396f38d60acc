"""The Numba backend: arranges tensors for the kernels."""

from torch import Tensor, float32

from semodepth.ops.cpu import kernels
from semodepth.ops.cpu.launch import plan, run_on_map
from semodepth.ops.cpu.simd import LANES
from semodepth.ops.layout import CHUNK, ScanInputs, empty_states


def _zeros(like: Tensor, *shape: int) -> Tensor:
    return like.new_zeros(shape, dtype=float32)


def _dense(parameter: Tensor) -> Tensor:
    return parameter.float().contiguous()


def _scan_arguments(inputs: ScanInputs) -> tuple[Tensor | bool, ...]:
    u, step, A, B, C, D, gate, step_bias = inputs.filled()
    threads, (_, channels, size) = plan(u)[0], A.shape
    staged, carried = _zeros(u, threads, 2, CHUNK, -(-size // LANES) * LANES), _zeros(u, threads, size, channels)
    return inputs.gated, u, step, _dense(A.mT), B, C, _dense(D), gate, _dense(step_bias), staged, carried


def scan_forward(inputs: ScanInputs, width: int, keep_states: bool) -> tuple[Tensor, Tensor]:
    y, states = inputs.u.new_empty(inputs.u.shape), empty_states(inputs.u, inputs.A, keep_states)
    run_on_map(kernels.scan_forward, y, width, *_scan_arguments(inputs), y, states)
    return y, states


def scan_backward(inputs: ScanInputs, width: int, grad: Tensor, states: Tensor) -> tuple[Tensor, ...]:
    u = inputs.u
    batch, _, directions, channels = u.shape
    du, dstep = u.new_empty(u.shape), inputs.step.new_empty(u.shape)
    dgate = du if inputs.gate is None else inputs.gate.new_empty(u.shape)
    dA = _zeros(u, batch, *inputs.A.mT.shape)
    dB, dC = _zeros(u, 2, -(-channels // plan(u)[1]), *inputs.B.shape)
    dD, dbias = _zeros(u, 2, batch, directions, channels)
    dstaged = _zeros(u, plan(u)[0], 2, inputs.A.shape[2], CHUNK)
    grads = du, dstep, dA, dB, dC, dD, dgate, dbias
    run_on_map(kernels.scan_backward, u, width, *_scan_arguments(inputs), dstaged, grad, states, *grads)
    return du, dstep, dA.sum(0).mT, dB.sum(0), dC.sum(0), dD.sum(0), dgate, dbias.sum(0)


def conv_forward(x: Tensor, weight: Tensor, bias: Tensor, width: int) -> tuple[Tensor]:
    y = x.new_empty(x.shape)
    run_on_map(kernels.conv_forward, x, width, x, _dense(weight.mT), _dense(bias), y)
    return (y,)


def conv_backward(grad: Tensor, x: Tensor, weight: Tensor, bias: Tensor, width: int) -> tuple[Tensor, ...]:
    _, channels, taps = weight.shape
    recent = _zeros(x, plan(x)[0], 1 << (taps - 1).bit_length(), channels)
    dx, dweight, dbias = x.new_empty(x.shape), _zeros(x, len(x), *weight.mT.shape), _zeros(x, len(x), *bias.shape)
    run_on_map(kernels.conv_backward, x, width, x, _dense(weight.mT), _dense(bias), grad, recent, dx, dweight, dbias)
    return dx, dweight.sum(0).mT, dbias.sum(0)
