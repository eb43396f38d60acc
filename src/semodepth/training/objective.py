"""What passes between the training loop and a kind of network."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from semodepth.datasets.base import Dataset
from semodepth.training.batches import Batch, Order
from semodepth.training.monitor import Monitor
from semodepth.training.processes import Processes


@dataclass(frozen=True)
class Run:
    """What a network may use to set up its examples."""

    datasets: Sequence[Dataset]  # one for each of the recipe's `data`
    order: Order
    cache: Path  # a folder for what can be made again
    processes: Processes
    precision: str
    monitor: Monitor

    @property
    def device(self) -> torch.device:
        return self.processes.device

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bf16")


class Objective(nn.Module, ABC):
    """A loss as named terms. Each is a sum and a count, so that its mean is exact over any split of a batch."""

    def __init__(self, network: nn.Module, weights: dict[str, float]) -> None:
        super().__init__()
        self.network, self.weights = network, weights

    @abstractmethod
    def counts(self, batch: Batch) -> Tensor:
        """(terms,) how many values each term adds up, from the targets alone."""

    @abstractmethod
    def forward(self, batch: Batch) -> Tensor:
        """(terms,) float32 sums, in the order of `weights`."""
