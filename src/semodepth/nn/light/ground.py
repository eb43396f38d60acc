"""The ground: a plane fitted to an estimate of depth, which the road is drawn to and nothing lies far under."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from semodepth.nn.blocks.cells import to_map, to_tokens
from semodepth.nn.blocks.layers import zeroed

USUAL_HEIGHT_M = 1.6  # of a camera that sees no ground
FALL = 0.025  # the road may fall away from its plane by this much for each metre
_HIDDEN = 16


class Plane(NamedTuple):
    """On the ground, inverse depth is linear in the levelled ray."""

    slopes: Tensor  # (B, 3) for across, down and 1

    @property
    def camera_height(self) -> Tensor:
        """(B, 1) metres."""
        return 1 / self.slopes[:, 1:2]

    def inverse_depth(self, rays: Tensor) -> Tensor:
        """(B, N) where each of (B, 2, N) rays meets the ground; negative above the horizon."""
        return (self.slopes[:, :2, None] * rays).sum(1) + self.slopes[:, 2:]

    def height_of(self, rays: Tensor, metres: Tensor) -> Tensor:
        """(B, N) metres over the ground of the points at these depths."""
        return self.camera_height * (1 - metres * self.inverse_depth(rays))


class Grounded(NamedTuple):
    estimate: Tensor  # (B, 1, H, W) log metres
    plane: Plane
    below_horizon: Tensor  # (B, 1, H, W) from 0 to 1: the ray meets even a falling road, so it is not sky


class Ground(nn.Module):
    """Each cell decides how far it follows the plane, so slopes, kerbs and banks keep their shape."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.embed = nn.Linear(channels, _HIDDEN)
        self.embed_fit = nn.Linear(4, _HIDDEN)
        self.decide = zeroed(nn.Linear(_HIDDEN, 2))
        self.log_stiffness = nn.Parameter(torch.zeros(2))  # of the plane against rolling and pitching from level

    def forward(self, features: Tensor, estimate: Tensor, is_ground: Tensor, rays: Tensor) -> Grounded:
        """All on one (H, W) grid: features, log depth, the chance that each cell is ground, and levelled rays."""
        size = (estimate.shape[2], estimate.shape[3])
        own, is_ground, rays = estimate.flatten(1), is_ground.flatten(1), rays.flatten(2)
        plane = self._fit(own.detach().clamp(-1, 6).exp(), is_ground, rays)
        inverse = plane.inverse_depth(rays)
        misfit = -inverse.clamp(min=1 / 150).log() - own
        meets = (60 * inverse).clamp(0, 1)
        fit = torch.stack([(3 * misfit).tanh(), misfit.abs().clamp(max=2), is_ground, meets], -1).detach()
        hidden = (self.embed(to_tokens(features)) + self.embed_fit(fit)).relu()
        pull, hold = (3 * self.decide(hidden).float()).unbind(-1)
        own = own + (pull + 3 * is_ground - 4).sigmoid() * meets * misfit.clamp(-1.5, 1.5)
        lowest = inverse.detach() - FALL / plane.camera_height.detach()
        own = own - (hold + 3).sigmoid() * (own + lowest.clamp(min=1 / 300).log() - 0.1).relu()
        maps = to_map(torch.stack([own, (100 * lowest - 1).clamp(0, 1)], -1), size)
        return Grounded(maps[:, :1], Plane(plane.slopes.detach()), maps[:, 1:].detach())

    def _fit(self, metres: Tensor, is_ground: Tensor, rays: Tensor) -> Plane:
        """Robust least squares of relative error, held towards level. Near ground counts most."""
        points = torch.cat([rays, torch.ones_like(rays[:, :1])], 1) * metres[:, None]
        roll, pitch = (3 * self.log_stiffness + math.log(20)).exp().unbind()
        prior = torch.stack([roll, torch.full_like(roll, 0.003), pitch])
        axes = torch.eye(3, device=rays.device)
        weights = trusted = is_ground.square() * (metres > 2) / (1 + (metres / 20).square())
        for _ in range(2):
            weighted = points * (weights / (weights.sum(1, keepdim=True) + 3))[:, None]
            normal = (weighted[:, :, None] * points[:, None]).sum(-1) + axes * prior
            slopes = _solve(normal, weighted.sum(-1) + axes[1] * prior / USUAL_HEIGHT_M)
            weights = trusted / (1 + (((slopes.detach()[..., None] * points).sum(1) - 1) / 0.15).square())
        return Plane(torch.cat([slopes[:, :1], slopes[:, 1:2].clamp(0.08, 5), slopes[:, 2:]], 1))


def _solve(matrix: Tensor, values: Tensor) -> Tensor:
    """Cramer's rule for symmetric (B, 3, 3) systems, since ONNX has no solver."""
    after, before = matrix.roll(-1, 1), matrix.roll(1, 1)
    cofactors = after.roll(-1, 2) * before.roll(1, 2) - after.roll(1, 2) * before.roll(-1, 2)
    return (cofactors * values[:, None]).sum(2) / (cofactors[:, 0] * matrix[:, 0]).sum(1, keepdim=True)
