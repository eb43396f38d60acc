"""Low-rank updates of a pretrained encoder (LoRA; Hu et al., 2021), which adapt it and are small enough to store."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class UpdatedLinear(nn.Module):
    """A frozen linear layer whose weight is `base.weight + up @ down`. A new one equals its base."""

    def __init__(self, base: nn.Linear, rank: int) -> None:
        super().__init__()
        self.base, bound = base, base.in_features**-0.5
        self.down = nn.Parameter(torch.empty(rank, base.in_features).uniform_(-bound, bound))
        self.up = nn.Parameter(torch.zeros(base.out_features, rank))

    def forward(self, tokens: Tensor) -> Tensor:
        # Kept apart, since in bf16 a small update would be lost in the rounding of the sum.
        return self.base(tokens) + F.linear(F.linear(tokens, self.down), self.up)


def add_updates(module: nn.Module, rank: int) -> None:
    """Give each linear layer within a module an update, in place."""
    for name, layer in list(module.named_modules()):
        if isinstance(layer, nn.Linear):
            module.set_submodule(name, UpdatedLinear(layer, rank))


def updates_of(module: nn.Module) -> dict[str, Tensor]:
    """The updates' entries in a module's state."""
    layers = {name: layer for name, layer in module.named_modules() if isinstance(layer, UpdatedLinear)}
    return {
        key: value.detach()
        for name, layer in layers.items()
        for key, value in layer.named_parameters(name, recurse=False)
    }


@torch.no_grad()
def merge_updates(module: nn.Module) -> None:
    """Fold the updates into their layers, in place, so that they cost no time. They can then no longer be saved."""
    for name, layer in list(module.named_modules()):
        if isinstance(layer, UpdatedLinear):
            layer.base.weight.addmm_(layer.up, layer.down)
            module.set_submodule(name, layer.base)
