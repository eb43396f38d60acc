"""What the kernels compute, in plain PyTorch. They are tested against this in float64."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional


def recurrence(state: Tensor, u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor) -> tuple[Tensor, Tensor]:
    """Advance `state` (batch, ..., channels, states) along axis 1 of the inputs. Returns the readout and last state."""
    readout = []
    for u_t, delta_t, B_t, C_t in zip(u.unbind(1), delta.unbind(1), B.unbind(1), C.unbind(1), strict=True):
        state = torch.exp(delta_t[..., None] * A) * state + (delta_t * u_t)[..., None] * B_t[..., None, :]
        readout.append((state * C_t[..., None, :]).sum(-1))
    return torch.stack(readout, 1), state


def selective_scan(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor) -> Tensor:
    return recurrence(u.new_zeros(len(u), *A.shape), u, delta, A, B, C)[0]


def gated_scan(
    u: Tensor, step: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor, gate: Tensor, step_bias: Tensor,
    width: int = 1, scan: Callable[..., Tensor] = selective_scan,
) -> Tensor:  # fmt: skip
    visit, put_back = indices(u, width)
    y = scan(u[visit], functional.softplus(step + step_bias)[visit], A, B[visit], C[visit])[put_back]
    return (y + D * u) * functional.silu(gate)


def causal_conv_silu(x: Tensor, weight: Tensor, bias: Tensor, width: int = 1) -> Tensor:
    visit, put_back = indices(x, width)
    length, taps = x.shape[1], weight.shape[-1]
    padded = functional.pad(x[visit], (0, 0, 0, 0, taps - 1, 0))
    return functional.silu(sum((padded[:, k : k + length] * weight[..., k] for k in range(taps)), bias))[put_back]


Index = tuple[slice, Tensor, Tensor]


def indices(tokens: Tensor, width: int) -> tuple[Index, Index]:
    """The index that puts tokens in each direction's order, and the one that puts them back on their pixels.

    They are computed on the tokens' device, since a CUDA graph cannot hold a copy from the host.
    """
    _, length, directions, _ = tokens.shape
    steps, direction = (torch.arange(count, device=tokens.device) for count in (length, directions))
    height = length // width
    row, across = steps // width, steps // height
    column, down = steps - row * width, steps - across * height  # ONNX export fails on % by an open length
    mirrored = row * width + width - 1 - column
    order = steps, mirrored, down * width + across, (height - 1 - down) * width + across
    undo = steps, mirrored, column * height + row, column * height + height - 1 - row
    visit, put_back = (torch.stack(orders, 1)[:, :directions] for orders in (order, undo))
    return (slice(None), visit, direction), (slice(None), put_back, direction)
