"""The Triton backend: arranges tensors for the kernels. Nothing here waits for the GPU, so CUDA graphs can hold it."""

from typing import Any

import torch
from torch import Tensor
from triton import cdiv, next_power_of_2

from semodepth.ops.gpu import kernels
from semodepth.ops.layout import ScanInputs, empty_states

_WARP = 32
# Steps in a chunk. Twice as many use up a thread's 255 registers. benchmarks/gpu.py times the alternatives.
_FORWARD_STEPS, _BACKWARD_STEPS, _CARRY_STEPS = 16, 8, 16
_CONV_CHANNELS, _CONV_STEPS = 128, 16


def _strided(activation: Tensor) -> tuple[Tensor, int, int, int]:
    return activation, activation.stride(0), activation.stride(1), activation.stride(2)


def _floats(like: Tensor, *shape: int) -> Tensor:
    return like.new_empty(shape, dtype=torch.float32)


def _launch(kernel: Any, device: torch.device, programs: int, *arguments: Any, **constants: Any) -> None:
    with torch.cuda.device(device if device.type == "cuda" else -1):
        kernel[(programs,)](*arguments, **constants)


def _over_tiles(
    kernel: Any,
    tokens: Tensor,
    width: int,
    steps: int,
    *arguments: Any,
    block: int = _WARP,
    warps: int = 1,
    **flags: Any,
) -> None:
    batch, length, directions, channels = tokens.shape
    block = min(block, next_power_of_2(channels))
    programs = batch * directions * cdiv(length, steps) * cdiv(channels, block)
    shape = length, width, directions, channels
    _launch(kernel, tokens.device, programs, *arguments, *shape, BLOCK=block, STEPS=steps, num_warps=warps, **flags)


class _Scan:
    """A scan cut into chunks of `steps`, with its inputs as the kernels take them."""

    def __init__(self, inputs: ScanInputs, width: int, steps: int) -> None:
        u, step, A, B, C, D, gate, step_bias = inputs.filled()
        self.u, self.width, self.steps, self.gated = u, width, steps, inputs.gated
        batch, length, directions, self.size = B.shape
        self.chunks = batch, directions, cdiv(length, steps)
        self.B, self.C = (_floats(u, batch, directions, self.size, self.chunks[2] * steps) for _ in range(2))
        _over_tiles(kernels.gather, B, width, steps, _strided(B), _strided(C), self.B, self.C)
        self.step, self.A, self.gate, self.bias = _strided(step), A.contiguous(), _strided(gate), step_bias.contiguous()
        self.arguments = _strided(u), self.step, self.A, self.B, self.C, D.contiguous(), self.gate, self.bias

    def run(self, kernel: Any, *arguments: Any, **flags: bool) -> None:
        _over_tiles(kernel, self.u, self.width, self.steps, *arguments, self.size, GATED=self.gated, **flags)

    def states(self, source: Tensor, reverse: bool) -> Tensor:
        """The state before each chunk from u or, in reverse, its gradient after each chunk from the output's."""
        batch, _, directions, channels = self.u.shape
        states, spans = _floats(source, *self.chunks, self.size, channels), _floats(source, *self.chunks, channels)
        given = _strided(source), self.step, self.A, self.C if reverse else self.B, self.gate, self.bias
        self.run(kernels.summarise, *given, states, spans, REVERSE=reverse)
        programs = batch * directions * self.size * cdiv(channels, _WARP)
        steps = min(_CARRY_STEPS, next_power_of_2(self.chunks[2]))
        arguments = self.A, states, spans, self.chunks[2], self.size, directions, channels
        _launch(
            kernels.carry, source.device, programs, *arguments, REVERSE=reverse, BLOCK=_WARP, STEPS=steps, num_warps=1
        )
        return states


def scan_forward(inputs: ScanInputs, width: int, keep_states: bool) -> tuple[Tensor, Tensor]:
    """Keeps no states: the backward pass has shorter chunks and finds its own."""
    scan, y = _Scan(inputs, width, _FORWARD_STEPS), inputs.u.new_empty(inputs.u.shape)
    scan.run(kernels.scan_forward, *scan.arguments, scan.states(scan.u, reverse=False), _strided(y))
    return y, empty_states(y, inputs.A, keep_states)


def scan_backward(inputs: ScanInputs, width: int, grad: Tensor, states: Tensor) -> tuple[Tensor, ...]:
    scan = _Scan(inputs, width, _BACKWARD_STEPS)
    u, channels = scan.u, scan.u.shape[3]
    states, dstates = scan.states(u, reverse=False), scan.states(grad, reverse=True)
    du, dstep, dB, dC = (tensor.new_empty(tensor.shape) for tensor in (u, inputs.step, inputs.B, inputs.C))
    dgate = du if inputs.gate is None else inputs.gate.new_empty(u.shape)
    blocks = cdiv(channels, _WARP)
    parts = [_floats(u, *scan.chunks, blocks, scan.size, scan.steps) for _ in range(2)]
    dD, dbias = (_floats(u, *scan.chunks, channels) for _ in range(2))
    dA = dstates  # each entry is written by the thread that has just read it
    grads = _strided(du), _strided(dstep), dA, *parts, dD, _strided(dgate), dbias
    scan.run(kernels.scan_backward, *scan.arguments, _strided(grad), states, dstates, *grads)
    _over_tiles(kernels.scatter, dB, width, scan.steps, *parts, _strided(dB), _strided(dC), blocks)
    plain = du, dstep, dA.sum((0, 2)).mT, dB, dC
    return (*plain, dD.sum((0, 2)), dgate, dbias.sum((0, 2))) if scan.gated else plain


def _convolve(kernel: Any, x: Tensor, weight: Tensor, bias: Tensor, width: int, *arguments: Any) -> None:
    given = _strided(x), weight.contiguous(), bias.contiguous(), *arguments
    _over_tiles(kernel, x, width, _CONV_STEPS, *given, block=_CONV_CHANNELS, warps=4, TAPS=weight.shape[2])


def conv_forward(x: Tensor, weight: Tensor, bias: Tensor, width: int) -> tuple[Tensor]:
    y = x.new_empty(x.shape)
    _convolve(kernels.conv_forward, x, weight, bias, width, _strided(y))
    return (y,)


def conv_backward(grad: Tensor, x: Tensor, weight: Tensor, bias: Tensor, width: int) -> tuple[Tensor, ...]:
    batch, length, directions, channels = x.shape
    dx = x.new_empty(x.shape)
    parts = _floats(x, batch, directions, cdiv(length, _CONV_STEPS), weight.shape[2] + 1, channels)
    _convolve(kernels.conv_backward, x, weight, bias, width, _strided(grad), _strided(dx), parts)
    summed = parts.sum((0, 2))
    return dx, summed[:, :-1].mT, summed[:, -1]
