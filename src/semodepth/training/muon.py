"""Muon (Jordan et al., 2024), which reaches a given loss in fewer steps than AdamW.

PyTorch's own takes no convolution weights, works in bf16, which many CPUs only emulate, and cannot skip a step.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

MOMENTUM = 0.95
NARROWEST = 16  # rows and columns; thinner weights, such as a head's, are left to AdamW
_ADAM_RMS = 0.2  # of a typical AdamW update, so that both take the same learning rate


def suits_muon(weight: Tensor) -> bool:
    return weight.ndim > 1 and min(len(weight), weight[0].numel()) >= NARROWEST


class Muon(torch.optim.Optimizer):
    """Each weight moves along its Nesterov momentum, with every singular value set to about 1."""

    found_inf: Tensor  # as for fused AdamW: a scalar that is 1 if this step is to change nothing

    def __init__(self, weights: Iterable[Tensor], learning_rate: float, weight_decay: float) -> None:
        super().__init__(weights, {"lr": learning_rate, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,), finite = self.param_groups, self.found_inf == 0
        for weight in group["params"]:
            if weight.grad is None:
                continue
            if not (state := self.state[weight]):
                state["momentum"] = torch.zeros_like(weight)
            gradient = torch.where(finite, weight.grad, state["momentum"])
            ahead = gradient.lerp(state["momentum"].lerp_(gradient, 1 - MOMENTUM), MOMENTUM).flatten(1)
            update = orthogonalised(ahead).reshape(weight.shape) * (_ADAM_RMS * max(ahead.shape) ** 0.5)
            weight.sub_(update.add_(weight, alpha=group["weight_decay"]) * finite, alpha=group["lr"])


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with its singular values between 0.6 and 1.3, by five Newton-Schulz steps. Tiny ones stay small."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix
