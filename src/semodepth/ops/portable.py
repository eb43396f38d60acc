"""The backend for every other device, and for float64: the reference, run chunk by chunk so that memory stays small."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from semodepth.ops import reference
from semodepth.ops.layout import CHUNK, ScanInputs, empty_states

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


def _walk(inputs: ScanInputs, width: int) -> Iterator[tuple[reference.Index, Tensor, Tensor]]:
    """Each chunk, with the state before it and its readout."""
    tensors, dtype = inputs.filled(), torch.promote_types(inputs.u.dtype, torch.float32)
    state = inputs.u.new_zeros(len(inputs.u), *inputs.A.shape, dtype=dtype)
    for chunk in _chunks(inputs.u, width):
        readout, after = _advance(inputs.gated, state, *_gather(tensors, chunk, dtype))
        yield chunk, state, readout
        state = after


def scan_forward(inputs: ScanInputs, width: int, keep_states: bool) -> tuple[Tensor, Tensor]:
    y = inputs.u.new_empty(inputs.u.shape)
    for chunk, _, readout in _walk(inputs, width):
        y[chunk] = readout.to(y.dtype)
    return y, empty_states(y, inputs.A, keep_states).zero_()


def scan_backward(inputs: ScanInputs, width: int, grad: Tensor, states: Tensor) -> list[Tensor]:
    tensors, starts = inputs.filled(), [(chunk, state) for chunk, state, _ in _walk(inputs, width)]
    dstate = torch.zeros_like(starts[0][1])
    grads = [dstate.new_zeros(tensor.shape) for tensor in tensors]
    for chunk, state in reversed(starts):
        given = [state, *_gather(tensors, chunk, state.dtype)]
        dstate, *parts = _pull_back(partial(_advance, inputs.gated), given, (grad[chunk].to(state.dtype), dstate))
        for i, part in enumerate(parts):
            grads[i][chunk if i in _PER_TOKEN else ...] += part
    return grads


def conv_forward(x: Tensor, weight: Tensor, bias: Tensor, width: int) -> tuple[Tensor]:
    exact = x.to(torch.promote_types(x.dtype, torch.float32))
    return (reference.causal_conv_silu(exact, weight, bias, width).to(x.dtype).contiguous(),)


def conv_backward(grad: Tensor, x: Tensor, weight: Tensor, bias: Tensor, width: int) -> tuple[Tensor, ...]:
    return _pull_back(partial(conv_forward, width=width), [x, weight, bias], (grad,))
