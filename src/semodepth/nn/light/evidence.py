"""What the returns say about an estimate of depth: for each cell, votes on how far its log depth should move.

Votes are histograms. A ghost lands in a bin of its own and is outvoted, where it would have pulled a mean.
"""

import math
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from semodepth.inputs import Field
from semodepth.nn.cells import Size, to_tokens
from semodepth.nn.layers import mlp
from semodepth.nn.quirks import bilinear_taps

LOG_DEPTH_RANGE = (0.0, math.log(160))  # of the histograms over depth
PROBE_HEIGHTS_M = (0.0, -0.5, 0.6, 1.5)  # above each return, where it is compared with the estimate
APPEARANCE = 12  # channels of image features that returns and cells are compared by
KINDS = 7  # of vote: see `RadarEvidence.forward`


class Points(NamedTuple):
    """(B, N) values for each return."""

    across: Tensor  # 0..1 from the image's left edge
    down: Tensor  # 0..1 from its top edge
    log_depth: Tensor
    valid: Tensor
    down_per_metre: Tensor  # how far one metre of height moves it in the image
    traits: Tensor  # (B, N, 5): has elevation, RCS, |Doppler|, metres below the camera, log of the frame's count

    @classmethod
    def of(cls, returns: Tensor, rays: Tensor, image_size: Size) -> Self:
        across = (returns[..., Field.COLUMN] + 0.5) / image_size[1]
        down = (returns[..., Field.ROW] + 0.5) / image_size[0]
        valid, metres = returns[..., Field.VALID], returns[..., Field.METRES].clamp(0.5, 1000)
        top, bottom = (rays[:, 1, row, rays.shape[3] // 2, None] for row in (0, -1))
        below = (top + (bottom - top) * down) * metres
        traits = [
            returns[..., Field.HAS_ELEVATION],
            returns[..., Field.RCS].clamp(-3, 3),
            returns[..., Field.DOPPLER].abs().clamp(max=3),
            (below / 4).tanh() * 2,
            ((valid.sum(1, keepdim=True) + 1).log().clamp(max=8) / 2 - 2.5).expand_as(valid),
        ]
        return cls(across, down, metres.log(), valid, 1 / (metres * (bottom - top)), torch.stack(traits, -1))

    def cells(self, size: Size) -> tuple[Tensor, Tensor]:
        """Row and column on a grid that covers the image."""
        return (self.down * size[0]).long().clamp(0, size[0] - 1), (self.across * size[1]).long().clamp(0, size[1] - 1)


class RadarEvidence(nn.Module):
    """Weighs each return by a learned trust, and counts it into `2 * reach + 1` bins that are `step` apart.

    `quirk_stride`, in pixels a cell, thins the returns as the authors' resize would. `match` costs cells x cells.
    """

    def __init__(self, channels: int, step: float, reach: int, match: bool, quirk_stride: int | None) -> None:
        super().__init__()
        self.step, self.reach, self.quirk_stride = step, reach, quirk_stride
        self.bins = math.ceil((LOG_DEPTH_RANGE[1] - LOG_DEPTH_RANGE[0]) / step)
        self.appearance = nn.Linear(channels, APPEARANCE)
        self.trust = mlp(5 + 1 + 2 * len(PROBE_HEIGHTS_M) + 3 + APPEARANCE, 32, 3)
        self.likeness = nn.Linear(channels, APPEARANCE) if match else None
        self.log_closeness = nn.Parameter(torch.tensor([5.0, 4.0, 3.0]).log()) if match else None

    def forward(self, features: Tensor, estimate: Tensor, points: Points) -> Tensor:
        """(B, H x W, KINDS, bins) votes on (B, channels, H, W) features, about a (B, 1, H', W') log depth."""
        size, taps = (features.shape[2], features.shape[3]), 2 * self.reach + 1
        area = size[0] * size[1]
        rows, columns = points.cells(size)
        cells = rows * size[1] + columns
        own = F.interpolate(estimate, size, mode="bilinear").flatten(1)
        own_bin, return_bin = ((depth - LOG_DEPTH_RANGE[0]) / self.step for depth in (own, points.log_depth))
        cell_columns = (torch.arange(area, device=own.device) % size[1]).expand_as(own)
        residuals = self._residuals(estimate, points)

        # How much of the estimate, and how many returns, stand at each return's column and range.
        surface = _blur(_histogram(torch.ones_like(own), cell_columns, own_bin, (1, size[1], self.bins)))
        crowd = _blur(_histogram(points.valid, columns, return_bin, (1, size[1], self.bins)))
        share = crowd / (crowd.mean(-1, keepdim=True) + 0.05)
        support = torch.cat([_read(counts, columns, return_bin, 0) for counts in (surface, crowd, share)], -1)
        appearance = self.appearance(to_tokens(features)).float().gather(1, cells[..., None].expand(-1, -1, APPEARANCE))
        depth = points.log_depth[..., None] - 3
        clues = [
            points.traits,
            depth,
            (2 * residuals).tanh(),
            (-5 * residuals.abs()).exp(),
            support.log1p(),
            appearance,
        ]
        trust = 2 * self.trust(torch.cat(clues, -1)).float().mul(2).sigmoid() * self._reaching(points, size)[..., None]

        # A return's own pixel is off by its residual; so may be the cells beside it, like it, and everywhere.
        misfit = _histogram(trust[..., 0], cells, residuals[..., 0] / self.step + self.reach, (*size, taps))
        # A cell may also be the very surface that a return beside it, or anywhere in its column, came from.
        nearby = _blur(_histogram(trust[..., 1], cells, return_bin, (*size, self.bins)))
        column = _blur(_histogram(trust[..., 2], columns, return_bin, (1, size[1], self.bins)))
        beside = _read(nearby, torch.arange(area, device=own.device).expand_as(own), own_bin, self.reach)
        above = _read(column, cell_columns, own_bin, self.reach)
        wide = self._widely(torch.cat([misfit, above.view_as(misfit) / size[0]], -1), features, own)
        overall = misfit.sum((1, 2))[:, None].expand_as(above)
        close = _blur(misfit).flatten(1, 2)
        votes = torch.stack([misfit.flatten(1, 2), close, beside, above, *wide.chunk(2, -1), overall], 2)
        return (votes / (votes.mean(-1, keepdim=True) + 0.3)).add_(1).log()

    def _residuals(self, estimate: Tensor, points: Points) -> Tensor:
        """(B, N, probes) log depth of each return, less the estimate's at a few heights above it."""
        down = torch.stack([points.down - height * points.down_per_metre for height in PROBE_HEIGHTS_M], -1)
        grid = torch.stack([points.across[..., None].expand_as(down), down], -1) * 2 - 1
        seen = F.grid_sample(estimate, grid, padding_mode="border", align_corners=False)[:, 0]
        return points.log_depth[..., None] - seen

    def _reaching(self, points: Points, size: Size) -> Tensor:
        """(B, N) how much of each return reaches this level."""
        weight = points.valid
        if self.quirk_stride is not None:
            for place, cells in zip((points.down, points.across), size, strict=True):
                pixels = cells * self.quirk_stride
                weight = weight * bilinear_taps((place * pixels).floor(), pixels, cells)[1][..., 0]
        return weight

    def _widely(self, counts: Tensor, features: Tensor, own: Tensor) -> Tensor:
        """Sum (B, H, W, C) counts over cells of like appearance, depth and place; without `match`, of like place."""
        if self.likeness is None or self.log_closeness is None:
            return _blur(_blur(counts)).flatten(1, 2)
        down, across = (torch.arange(count, device=own.device) / counts.shape[2] for count in counts.shape[1:3])
        place = torch.stack(torch.meshgrid(down, across, indexing="ij"), -1).flatten(0, 1).expand(len(own), -1, -1)
        where = torch.cat([place, own[..., None] - 3], -1) * self.log_closeness.exp()
        looks = self.likeness(to_tokens(features)).float()
        key = torch.cat([looks, where], -1)
        # -|a - b|^2 / 2 as one matrix product. The floor keeps slow denormal numbers out of the next one.
        half_square, one = key.square().sum(-1, keepdim=True) / -2, torch.ones_like(key[..., :1])
        with torch.autocast(own.device.type, enabled=False):
            distance = torch.cat([key, one, half_square], -1) @ torch.cat([key, half_square, one], -1).mT
            return distance.clamp(-20, 0).exp_() @ counts.flatten(1, 2)


def _histogram(weights: Tensor, cells: Tensor, position: Tensor, shape: tuple[int, int, int]) -> Tensor:
    """(B, H, W, bins) sums of (B, N) weights in their row-major cells, each shared between the two nearest bins."""
    bins, fraction = _neighbouring_bins(position, 0)
    inside = (bins >= 0) & (bins < shape[2])
    shares = torch.cat([1 - fraction, fraction], -1) * inside * weights[..., None]
    index = cells[..., None] * shape[2] + bins.clamp(0, shape[2] - 1)
    total = weights.new_zeros(len(weights), math.prod(shape)).scatter_add(1, index.flatten(1), shares.flatten(1))
    return total.unflatten(1, shape)


def _read(histogram: Tensor, cells: Tensor, position: Tensor, reach: int) -> Tensor:
    """(B, N, 2 * reach + 1) bins of a (B, H, W, bins) histogram around (B, N) fractional positions."""
    bins, fraction = _neighbouring_bins(position, reach)
    index = cells[..., None] * histogram.shape[3] + bins.clamp(0, histogram.shape[3] - 1)
    counts = histogram.flatten(1).gather(1, index.flatten(1)).view_as(index)
    return torch.lerp(counts[..., :-1], counts[..., 1:], fraction)


def _neighbouring_bins(position: Tensor, reach: int) -> tuple[Tensor, Tensor]:
    below = position.floor()[..., None]
    return below.long() + torch.arange(-reach, reach + 2, device=position.device), position[..., None] - below


def _blur(counts: Tensor) -> Tensor:
    """Give half of each cell of (B, H, W, bins) to each neighbour, across and then down."""
    padded = F.pad(counts, (0, 0, 1, 1))
    counts = counts.add(padded[:, :, :-2] + padded[:, :, 2:], alpha=0.5)
    if counts.shape[1] == 1:
        return counts
    padded = F.pad(counts, (0, 0, 0, 0, 1, 1))
    return counts.add(padded[:, :-2] + padded[:, 2:], alpha=0.5)
