"""Muon (Jordan et al., 2024), which reaches a given loss in fewer steps than AdamW.

PyTorch's own takes no convolution weights, works in bf16, which many CPUs only emulate, and cannot skip a step.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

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
        (group,), by_shape = self.param_groups, defaultdict(list)
        for weight in group["params"]:
            if weight.grad is not None:
                by_shape[weight.shape].append(weight)
        for weights in by_shape.values():  # on a GPU, launching the kernels takes longer than running them
            self._move(weights, group["lr"], group["weight_decay"])

    def _move(self, weights: list[Any], learning_rate: float, weight_decay: float) -> None:
        """Weights of one shape, as one batch."""
        for weight in weights:
            if not self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
        momenta, finite = [self.state[weight]["momentum"] for weight in weights], self.found_inf == 0
        momentum = torch.stack(momenta)
        gradient = torch.where(finite, torch.stack([weight.grad for weight in weights]), momentum)
        ahead = gradient.lerp(momentum.lerp_(gradient, 1 - MOMENTUM), MOMENTUM).flatten(2)
        update = orthogonalised(ahead).reshape(gradient.shape) * (_ADAM_RMS * max(ahead.shape[1:]) ** 0.5)
        update = update.add_(torch.stack(weights), alpha=weight_decay) * finite
        torch._foreach_copy_(momenta, momentum.unbind())
        torch._foreach_sub_(weights, update.unbind(), alpha=learning_rate)


def orthogonalised(matrices: Tensor) -> Tensor:
    """(G, rows, columns) with singular values from 0.6 to 1.3, by five Newton-Schulz steps. Tiny ones stay small."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    matrices = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-12)
    for _ in range(5):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), matrices, beta=3.4445)
    return matrices
