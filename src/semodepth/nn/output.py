"""What every network returns."""

import math
from typing import NamedTuple

from torch import Tensor

from semodepth.config import NetworkConfig


class DepthOutput(NamedTuple):
    depth: Tensor  # (B, H, W) float32 metres
    confidence: Tensor | None = None  # (B, H, W) in 0..1


def decode_depth(level: Tensor, config: NetworkConfig, training: bool) -> Tensor:
    """Float32 metres from a level that is linear in log depth: -1 at `min_depth`, 1 at `max_depth`."""
    level = level.float()
    if config.clamp_in_training or not training:
        level = level.clamp(-1, 1)
    low, high = math.log(config.min_depth), math.log(config.max_depth)
    return (level * ((high - low) / 2)).add_((high + low) / 2).exp_()
