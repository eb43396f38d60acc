"""How the operators lay out a map, and the order in which each direction reads it.

Activations are (batch, length, directions, channels), with the tokens of a map row by row. A direction is an order
of visits, so nothing is ever flipped or transposed in memory.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from semodepth.errors import InputError

DIRECTIONS = ("lr", "rl", "tb", "bt")
CHUNK = 32  # steps between the states that the forward pass keeps for the backward pass


class ScanInputs(NamedTuple):
    """The tensors of `gated_scan`. The plain scan has no D, gate or step_bias, and its `step` is delta itself."""

    u: Tensor
    step: Tensor
    A: Tensor
    B: Tensor
    C: Tensor
    D: Tensor | None
    gate: Tensor | None
    step_bias: Tensor | None

    @property
    def gated(self) -> bool:
        return self.gate is not None

    def filled(self) -> tuple[Tensor, ...]:
        """The tensors as kernels take them: dense rows, and a stand-in that is never read for each absent one."""
        u, step, A, B, C, D, gate, step_bias = self
        u, step, B, C = map(dense_rows, (u, step, B, C))
        if D is None or gate is None or step_bias is None:
            D, gate, step_bias = A.new_empty(A.shape[:2]), u, A.new_empty(A.shape[:2])
        return u, step, A, B, C, D, dense_rows(gate), step_bias


@lru_cache(maxsize=64)
def visiting_order(length: int, width: int, directions: int) -> np.ndarray:
    """The token that each direction reads at each step: (directions, length)."""
    grid = np.arange(length, dtype=np.int64).reshape(-1, width)
    return np.stack([lines.ravel() for lines in (grid, grid[:, ::-1], grid.T, grid.T[:, ::-1])[:directions]])


def empty_states(u: Tensor, A: Tensor, keep: bool) -> Tensor:
    """Room for the state before each chunk. Only the CPU's kernels keep any; the other backends find them again."""
    batch, length, directions, channels = u.shape
    chunks = (length + CHUNK - 1) // CHUNK if keep and u.device.type == "cpu" else 0
    return u.new_empty(
        batch, chunks, directions, A.shape[-1], channels, dtype=torch.promote_types(u.dtype, torch.float32)
    )


def check_map(tokens: Tensor, width: int) -> None:
    if tokens.ndim != 4 or not 1 <= tokens.shape[2] <= len(DIRECTIONS) or not tokens.is_floating_point():
        raise InputError(
            "Tokens must be floating point, (batch, length, 1 to 4 directions, channels), "
            f"not {tokens.dtype} {tuple(tokens.shape)}."
        )
    if width < 1 or tokens.shape[1] % width:
        raise InputError(f"{tokens.shape[1]} tokens do not fill rows of width {width}.")


def check_shapes(like: Tensor, **expected: tuple[Tensor | None, tuple[int, ...]]) -> None:
    """The kernels do not check bounds, so every shape and device is checked before one runs."""
    for name, (tensor, shape) in expected.items():
        if tensor is not None and (tensor.shape != shape or tensor.device != like.device):
            raise InputError(
                f"{name} must be {tuple(shape)} on {like.device}, not {tuple(tensor.shape)} on {tensor.device}."
            )


def dense_rows(tensor: Tensor) -> Tensor:
    """The kernels take any strides but need the last axis contiguous."""
    return tensor if tensor.stride(-1) == 1 else tensor.contiguous()
