"""The interface that every network has."""

from typing import ClassVar, NamedTuple

from torch import Tensor, nn

from semodepth.config import NetworkConfig


class DepthOutput(NamedTuple):
    depth: Tensor  # (B, H, W) float32 metres
    confidence: Tensor | None = None  # (B, H, W) in 0..1


class Network(nn.Module):
    """Maps the arrays of `semodepth.inputs.Inputs` to a `DepthOutput`. Built from `(config, pretrained)`."""

    config: NetworkConfig
    frozen_parts: ClassVar[tuple[str, ...]] = ()  # submodules that come from the hub, and are never trained or stored

    def stored_state(self) -> dict[str, Tensor]:
        """The tensors that weights and checkpoints hold."""
        frozen = tuple(f"{part}." for part in self.frozen_parts)
        return {name: value for name, value in self.state_dict().items() if not name.startswith(frozen)}
