"""The paper's four-term loss."""

import math
from typing import Self

import msgspec
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from semodepth.training.batches import Batch
from semodepth.training.objective import Objective
from semodepth.training.paper.settings import PaperRecipe

HUBER_M = 5.0


class PaperLoss(Objective):
    def __init__(self, network: nn.Module, recipe: PaperRecipe) -> None:
        weights = msgspec.structs.asdict(recipe.loss)
        gradient = weights.pop("dense_gradient")
        super().__init__(network, weights | {"gradient_across": gradient, "gradient_down": gradient})
        self.low, self.high = recipe.network.min_depth, recipe.network.max_depth
        self.freeze_batch_norm = recipe.freeze_batch_norm

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self.modules():
            if self.freeze_batch_norm and isinstance(module, nn.BatchNorm2d):
                module.eval()
        return self

    def counts(self, batch: Batch) -> Tensor:
        return torch.stack([mask.sum() for mask in self._masks(batch)]).float()

    def forward(self, batch: Batch) -> Tensor:
        return self.sums(self.network(batch["image"], batch["returns"], batch["rays"]).depth, batch)

    def sums(self, depth: Tensor, batch: Batch) -> Tensor:
        """The terms for a (B, H, W) prediction in metres."""
        sweep, dense = (batch[key].nan_to_num().clamp(self.low, self.high) for key in ("sweep", "dense"))
        levels_per_log = 2 / math.log(self.high / self.low)
        dense_error = (depth / dense).log() * levels_per_log
        terms = [
            (depth / sweep).log().abs() * levels_per_log,
            (depth - sweep).abs() / self.high,
            F.huber_loss(depth, dense, reduction="none", delta=HUBER_M) / self.high,
            dense_error.diff(dim=2).abs(),
            dense_error.diff(dim=1).abs(),
        ]
        return torch.stack([(term * mask).sum() for term, mask in zip(terms, self._masks(batch), strict=True)])

    def _masks(self, batch: Batch) -> list[Tensor]:
        sweep, dense = ((batch[key] > self.low) & (batch[key] < self.high) for key in ("sweep", "dense"))
        return [sweep, sweep, dense, dense[:, :, 1:] & dense[:, :, :-1], dense[:, 1:] & dense[:, :-1]]
