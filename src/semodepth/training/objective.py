"""What the training loop needs from a kind of network."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from semodepth.training.batches import Batch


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
