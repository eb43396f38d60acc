"""Weighs ghosts down: true returns cluster, and false alarms fall evenly over bearing and range."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from semodepth.nn.light.histograms import bin_count, bin_of, histogram, read_bins
from semodepth.nn.light.points import Points

COLUMNS, STEP = 96, 0.03  # of the plan view: across the image, and in log depth
# Deviations of each neighbourhood: as a share of the image's width, in metres, and as a share of the range.
NEIGHBOURHOODS = ((0.08, 0.5, 0.04), (0.2, 0.8, 0.09), (1.0, 0.5, 0.06))
USUAL_REACH_M = 100.0  # over which false alarms spread
OWN_SHARE = 0.95  # about how much of its own weight a return reads back from the plan
STRAYS = 4.0  # so many lone returns are no sign of ghosts
ROUNDS = 6


class GhostScreen(nn.Module):
    """Fits a mixture of clusters and even clutter to a frame's returns, in a plan view of image column and depth.

    It has no learned weights and sees no image, so a ghost gains nothing by agreeing with a wrong estimate.
    Its cost is linear in the returns.
    """

    across: Tensor  # (neighbourhoods, to, from) Gaussians over columns
    along: Tensor  # (neighbourhoods, from, to) Gaussians over bins
    by_chance: Tensor  # (neighbourhoods, columns, bins) share of even clutter that each neighbourhood holds

    def __init__(self) -> None:
        super().__init__()
        share, fixed, growing = torch.tensor(NEIGHBOURHOODS).T[..., None, None]
        place, metres = torch.arange(COLUMNS) / COLUMNS, (STEP * torch.arange(bin_count(STEP))).exp()
        across = _gaussian((place[:, None] - place) / share)
        along = _gaussian((metres[:, None] - metres) / (fixed + growing * metres))
        by_chance = across.mean(2, keepdim=True) * ((STEP * metres / USUAL_REACH_M)[None] @ along)
        for name, values in (("across", across), ("along", along), ("by_chance", by_chance)):
            self.register_buffer(name, values, persistent=False)

    def forward(self, points: Points) -> Points:
        """The points, with weight moved from likely ghosts to the others. A frame's total stays the same."""
        count, chance = points.valid.sum(1, keepdim=True), points.valid / 2  # that each is true
        density = self.density_at(points)
        for _ in range(ROUNDS):
            clustered = density(chance) + 1
            clutter = (count - chance.sum(1, keepdim=True) - STRAYS).clamp(min=0)
            chance = points.valid * clustered / (clustered + clutter)
        weights = chance.square()
        return points._replace(valid=weights * count / weights.sum(1, keepdim=True).clamp(min=1e-9))

    def density_at(self, points: Points) -> Callable[[Tensor], Tensor]:
        """From (B, N) weights to how much evenly spread weight would give each return the neighbours that it has."""
        columns, bins = points.cells((1, COLUMNS))[1], bin_of(points.log_depth, STEP).clamp(0, bin_count(STEP) - 1)
        own = read_bins((OWN_SHARE / self.by_chance).mean(0).expand(len(bins), 1, -1, -1), columns, bins, 0)[..., 0]

        def density(weights: Tensor) -> Tensor:
            counts = histogram(weights, columns, bins, (1, COLUMNS, bin_count(STEP)))
            with torch.autocast(weights.device.type, enabled=False):
                everyone = (self.across @ counts @ self.along / self.by_chance).mean(1, keepdim=True)
            return (read_bins(everyone, columns, bins, 0)[..., 0] - own * weights).clamp(min=0)

        return density


def _gaussian(deviations: Tensor) -> Tensor:
    return (deviations.square().clamp(max=40) / -2).exp()  # the floor keeps slow denormal numbers out of products
