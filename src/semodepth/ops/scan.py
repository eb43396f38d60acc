"""The selective scan as one differentiable operator."""

from typing import Any

import torch
from torch import Tensor

from semodepth.errors import InputError
from semodepth.ops import reference, traceable
from semodepth.ops.backends import KERNEL_DTYPES, kernels_for, operator
from semodepth.ops.layout import ScanInputs, check_map, check_shapes, dense_rows, empty_states


def selective_scan(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor) -> Tensor:
    """Mamba-1's recurrence: h[t] = exp(delta[t] A) h[t-1] + delta[t] B[t] u[t], and y[t] = C[t] . h[t].

    u, delta and y are (batch, length, channels); A is (channels, states); B and C are (batch, length, states).
    delta is already positive. y has the dtype of u, and the state is at least float32.
    """
    if u.ndim != 3 or A.ndim != 2:
        raise InputError(
            f"u must be (batch, length, channels) and A (channels, states), not {tuple(u.shape)} and {tuple(A.shape)}."
        )
    if traceable.exporting_to_onnx():
        return traceable.selective_scan(u, delta, A, B, C)
    readout = (*u.shape[:2], A.shape[1])
    check_shapes(u, delta=(delta, u.shape), A=(A, (u.shape[2], A.shape[1])), B=(B, readout), C=(C, readout))
    u, delta, B, C = (tensor.unsqueeze(2) for tensor in (u, delta, B, C))
    return _run(u, delta, A[None], B, C, None, None, None, width=1).squeeze(2)


def gated_scan(
    u: Tensor, step: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor, gate: Tensor, step_bias: Tensor, width: int = 1
) -> Tensor:
    """(scan(u, softplus(step + step_bias), A, B, C) + D u) silu(gate), in up to four directions over a map.

    u, step, gate and the result are (batch, length, directions, channels), tokens row by row, `width` to a row.
    The directions are lr, rl, tb, bt. A is (directions, channels, states); B and C are (batch, length, directions,
    states); D and step_bias are (directions, channels). Views are read in place if their last axis is contiguous.
    """
    if traceable.exporting_to_onnx():
        return reference.gated_scan(u, step, A, B, C, D, gate, step_bias, width, traceable.selective_scan)
    return _run(u, step, A, B, C, D, gate, step_bias, width=width)


def _run(*tensors: Tensor | None, width: int) -> Tensor:
    training = torch.is_grad_enabled() and any(tensor is not None and tensor.requires_grad for tensor in tensors)
    return scan(*tensors, width, training)[0]


def _inputs(u: Tensor, *others: Any) -> ScanInputs:
    """Kernels read float32 and both half types as they are. Any other type follows u."""
    readable = (None, *KERNEL_DTYPES)
    return ScanInputs(u, *(t if getattr(t, "dtype", None) in readable else t.to(u.dtype) for t in others))


@operator
def scan(
    u: Tensor,
    step: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor | None,
    gate: Tensor | None,
    step_bias: Tensor | None,
    width: int,
    keep_states: bool,
) -> tuple[Tensor, Tensor]:
    """The readout and, if kept for the backward pass, the state before each chunk.

    D, gate and step_bias come together. Without them, `step` is delta itself.
    """
    inputs = _inputs(u, step, A, B, C, D, gate, step_bias)
    if not u.numel():
        return _outputs(*inputs, width, keep_states)
    _check(inputs, width)
    return kernels_for(u).scan_forward(inputs, width, keep_states)


@torch.library.register_fake(scan)
def _outputs(*arguments: Any) -> tuple[Tensor, Tensor]:
    inputs, (width, keep_states) = ScanInputs(*arguments[:-2]), arguments[-2:]
    _check(inputs, width)
    return inputs.u.new_empty(inputs.u.shape), empty_states(inputs.u, inputs.A, keep_states)


def _check(inputs: ScanInputs, width: int) -> None:
    u, step, A, B, C, D, gate, step_bias = inputs
    check_map(u, width)
    batch, length, directions, channels = u.shape
    size = A.shape[-1]
    if not size:
        raise InputError("A has no states.")
    if not (D is None) == (gate is None) == (step_bias is None):
        raise InputError("D, gate and step_bias must be given together.")
    check_shapes(
        u,
        step=(step, u.shape),
        gate=(gate, u.shape),
        A=(A, (directions, channels, size)),
        B=(B, (batch, length, directions, size)),
        C=(C, (batch, length, directions, size)),
        D=(D, (directions, channels)),
        step_bias=(step_bias, (directions, channels)),
    )


@operator
def scan_backward(
    grad: Tensor,
    states: Tensor,
    u: Tensor,
    step: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor | None,
    gate: Tensor | None,
    step_bias: Tensor | None,
    width: int,
) -> list[Tensor]:
    """The gradient of each tensor that was given, in order."""
    given = [tensor for tensor in (u, step, A, B, C, D, gate, step_bias) if tensor is not None]
    if not u.numel():
        return [tensor.new_zeros(tensor.shape) for tensor in given]
    inputs = _inputs(u, step, A, B, C, D, gate, step_bias)
    grads = kernels_for(u).scan_backward(inputs, width, dense_rows(grad), states.contiguous())
    return [found.to(tensor.dtype).contiguous() for tensor, found in zip(given, grads, strict=False)]


@torch.library.register_fake(scan_backward)
def _gradients(grad: Tensor, states: Tensor, *inputs: Any) -> list[Tensor]:
    return [tensor.new_empty(tensor.shape) for tensor in inputs if isinstance(tensor, Tensor)]


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    *tensors, ctx.width, ctx.kept_states = inputs
    ctx.save_for_backward(output[1], *tensors)
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)


def _backward(ctx: Any, grad: Tensor | None, _: Tensor | None) -> tuple[Tensor | None, ...]:
    states, *tensors = ctx.saved_tensors
    if grad is None:
        return (None,) * 10
    if not ctx.kept_states:  # traced without gradients, then run with them
        states = scan(*tensors, ctx.width, True)[1]
    grads = scan_backward(grad, states, *tensors, ctx.width)
    return *grads, *[None] * (10 - len(grads))


torch.library.register_autograd(scan, _backward, setup_context=_save)
