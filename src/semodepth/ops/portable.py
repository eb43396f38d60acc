"""The backend for every other device, and for float64: the reference, run chunk by chunk so that memory stays small."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from semodepth.ops import reference
from semodepth.ops.layout import CHUNK, ScanInputs

_PER_TOKEN = (0, 1, 3, 4, 6)  # u, step, B, C and gate


def _advance(gated: bool, state: Tensor, *tensors: Tensor) -> tuple[Tensor, Tensor]:
    u, step, A, B, C, D, gate, step_bias = tensors
    y, state = reference.recurrence(state, u, functional.softplus(step + step_bias) if gated else step, A, B, C)
    return (y + D * u) * functional.silu(gate) if gated else y, state


def _chunks(tokens: Tensor, width: int) -> list[reference.Index]:
    maps, order, direction = reference.indices(tokens, width)[0]
    return [(maps, part, direction) for part in order.split(CHUNK)]


def _gather(tensors: tuple[Tensor, ...], chunk: reference.Index, dtype: torch.dtype) -> list[Tensor]:
    return [(tensor[chunk] if i in _PER_TOKEN else tensor).to(dtype) for i, tensor in enumerate(tensors)]


def _pull_back(function: Callable[..., object], inputs: list[Tensor], grads: object) -> tuple[Tensor, ...]:
    """Autograd is switched off inside an operator; torch.func works there all the same."""
    return torch.func.vjp(function, *inputs)[1](grads)


def scan_forward(inputs: ScanInputs, width: int, y: Tensor, states: Tensor) -> None:
    tensors = inputs.filled()
    state = states.new_zeros(len(y), *inputs.A.shape)
    for number, chunk in enumerate(_chunks(y, width)):
        if states.shape[1]:
            states[:, number] = state.mT
        part, state = _advance(inputs.gated, state, *_gather(tensors, chunk, state.dtype))
        y[chunk] = part.to(y.dtype)


def scan_backward(inputs: ScanInputs, width: int, grad: Tensor, states: Tensor) -> list[Tensor]:
    tensors = inputs.filled()
    grads = [states.new_zeros(tensor.shape) for tensor in tensors]
    dstate = states.new_zeros(len(grad), *inputs.A.shape)
    for number, chunk in reversed(list(enumerate(_chunks(grad, width)))):
        given = [states[:, number].mT, *_gather(tensors, chunk, states.dtype)]
        dstate, *parts = _pull_back(partial(_advance, inputs.gated), given, (grad[chunk].to(states.dtype), dstate))
        for i, part in enumerate(parts):
            grads[i][chunk if i in _PER_TOKEN else ...] += part
    return grads


def conv_forward(x: Tensor, weight: Tensor, bias: Tensor, width: int, y: Tensor) -> None:
    y.copy_(reference.causal_conv_silu(x, weight, bias, width))


def conv_backward(grad: Tensor, x: Tensor, weight: Tensor, bias: Tensor, width: int) -> tuple[Tensor, ...]:
    return _pull_back(lambda x, w, b: reference.causal_conv_silu(x, w, b, width).to(x.dtype), [x, weight, bias], grad)
