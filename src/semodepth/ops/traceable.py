"""The recurrence for other people's ONNX exports, which know neither our operators nor a way to trace a loop."""

import torch
from torch import Tensor

LONGEST = 1 << 24  # steps, where the export leaves the length open


def exporting_to_onnx() -> bool:
    return (torch.compiler.is_compiling() or torch.jit.is_tracing()) and torch.onnx.is_in_onnx_export()


def selective_scan(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor) -> Tensor:
    """As the reference, in log2(length) rounds: each step takes in the one `reach` before it, and `reach` doubles.

    It holds every step's state at once. With no division, any step size is stable.
    """
    length = u.shape[1]
    log_decay, state = delta[..., None] * A, (delta * u)[..., None] * B[..., None, :]
    steps = torch.arange(length, device=u.device)
    fixed = isinstance(length, int) and not torch.compiler.is_dynamo_compiling()  # Dynamo calls any length an int
    for power in range(((length if fixed else LONGEST) - 1).bit_length()):
        earlier = steps - (1 << power)
        exists, earlier = (earlier >= 0).view(-1, *[1] * (u.ndim - 1)), earlier.clamp(min=0)
        state = state + torch.where(exists, log_decay.exp() * state.index_select(1, earlier), 0)
        log_decay = log_decay + torch.where(exists, log_decay.index_select(1, earlier), 0)
    return (state * C[..., None, :]).sum(-1)
