"""The paper's training: whole frames with no augmentation, under its four-term loss."""

import math
from collections.abc import Sequence

import msgspec
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from semodepth.datasets.base import Dataset
from semodepth.geometry import rasterise
from semodepth.inputs import make_inputs
from semodepth.training.batches import Batch, Example, Item
from semodepth.training.objective import Objective
from semodepth.training.recipe import Recipe

HUBER_M = 5.0


class WholeFrames:
    """Examples with a map of one sweep and a dense one. Where a frame has only one, it stands in for the other."""

    def __init__(self, recipe: Recipe, datasets: Sequence[Dataset]) -> None:
        self.config, self.datasets = recipe.network, datasets

    def __call__(self, item: Item, rng: np.random.Generator) -> Example:
        sample = self.datasets[item.source].sample(item.frame, truth=True, dense=True)
        frame = sample.frame
        height, width = frame.image.shape[:2]
        sweep = sample.dense
        if sample.truth is not None or sweep is None:
            sweep = rasterise(np.empty((0, 3)) if sample.truth is None else sample.truth, width, height)
        inputs = {name: array[0] for name, array in make_inputs([frame], self.config)._asdict().items()}
        return inputs | {"sweep": sweep, "dense": sweep if sample.dense is None else sample.dense}


class PaperLoss(Objective):
    def __init__(self, network: nn.Module, recipe: Recipe) -> None:
        weights = msgspec.structs.asdict(recipe.loss)
        gradient = weights.pop("dense_gradient")
        super().__init__(network, weights | {"gradient_across": gradient, "gradient_down": gradient})
        self.low, self.high = recipe.network.min_depth, recipe.network.max_depth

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
