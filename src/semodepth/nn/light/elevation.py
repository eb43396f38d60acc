"""Elevation earns its trust in each frame: returns are moved up or down until they stand on the ground."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from semodepth.nn.blocks.layers import mlp, zeroed
from semodepth.nn.light.ground import Plane
from semodepth.nn.light.points import CLUES, Points

USUAL_HEIGHT_M = 0.7  # of a return over the ground
_POOLED = 16


class Elevation(NamedTuple):
    bias: Tensor  # (B, 1) radians by which every return reads too low
    trust: Tensor  # (B, 1) from 0 to 1: the share of each return's own offset that is kept
    faulty_logit: Tensor  # (B, 1): there is a bias at all
    bias_if_faulty: Tensor  # (B, 1)
    shift: Tensor  # (B, N) radians by which to lower each return


class ElevationCheck(nn.Module):
    """Compares each return with one that stands on the fitted ground at its range. Exact points are left alone."""

    def __init__(self) -> None:
        super().__init__()
        self.describe = mlp(CLUES + 3, 32, _POOLED + 1)
        self.decide = nn.Sequential(nn.Linear(_POOLED + 4, 32), nn.ReLU(), zeroed(nn.Linear(32, 3)))

    def forward(self, estimate: Tensor, plane: Plane, rays: Tensor, points: Points) -> Elevation:
        """`rays` are the (B, 2, N) levelled rays of the points."""
        metres = points.log_depth.exp()
        height = plane.height_of(rays, metres)
        too_low = (USUAL_HEIGHT_M - height) / metres
        clipped = too_low.clamp(-0.15, 0.15)
        own = torch.stack([20 * clipped, (height / 2).tanh(), (-2 * height).sigmoid()], -1)
        described = self.describe(torch.cat([points.clues(points.residuals(estimate)), own], -1)).float()
        inexact = 1 - points.exact
        weights = points.valid * inexact * (described[..., 0] + metres.clamp(max=50) / 15 - 2).sigmoid()

        def mean(values: Tensor) -> Tensor:
            return (values * weights[..., None]).sum(1) / (weights.sum(1, keepdim=True) + 0.5)

        offset = mean(clipped[..., None])
        scatter = mean((clipped - offset).abs()[..., None])
        summary = [
            mean(described[..., 1:]),
            30 * offset,
            30 * offset.abs(),
            30 * scatter,
            weights.sum(1, True).log1p() / 3,
        ]
        faulty, usual, trust = (3 * self.decide(torch.cat(summary, 1)).float()).split(1, 1)
        faulty, if_faulty = faulty + 100 * offset.abs() - 3, offset + 0.005 * usual
        bias, trust = (2 * faulty).sigmoid() * if_faulty, (trust + 2).sigmoid()
        return Elevation(bias, trust, faulty, if_faulty, ((trust * (too_low - bias) - too_low) * inexact).detach())
