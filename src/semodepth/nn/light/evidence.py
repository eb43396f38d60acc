"""What the returns say about an estimate of depth: for each cell, votes on how far its log depth should move.

Votes are histograms, not means, so that a false return is outvoted instead of shifting the result.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from semodepth.nn.blocks.cells import Size, to_tokens
from semodepth.nn.blocks.layers import mlp, zeroed
from semodepth.nn.blocks.quirks import bilinear_taps
from semodepth.nn.light.histograms import bin_count, bin_of, blur, histogram, plan_view, read_bins
from semodepth.nn.light.points import CLUES, RIG_CLUES, Points

APPEARANCE = 12  # channels of image features that returns and cells are compared by
KINDS = 7  # of vote: see `RadarEvidence.forward`


class RadarEvidence(nn.Module):
    """Weighs each return by a learned trust, and counts it into `2 * reach + 1` bins that are `step` apart.

    `quirk_stride`, in pixels a cell, thins the returns as the authors' resize would. `match` costs cells x cells.
    """

    def __init__(
        self, channels: int, step: float, reach: int, match: bool, quirk_stride: int | None, rig_clues: bool
    ) -> None:
        super().__init__()
        self.step, self.reach, self.quirk_stride = step, reach, quirk_stride
        self.bins = bin_count(step)
        self.appearance = nn.Linear(channels, APPEARANCE)
        self.trust = mlp(CLUES + 3 + APPEARANCE, 32, 3)
        self.rig_trust = zeroed(nn.Linear(RIG_CLUES, 32, bias=False)) if rig_clues else None
        self.likeness = nn.Linear(channels, APPEARANCE) if match else None
        self.log_closeness = nn.Parameter(torch.tensor([5.0, 4.0, 3.0]).log()) if match else None

    def forward(self, features: Tensor, estimate: Tensor, points: Points) -> Tensor:
        """(B, H x W, KINDS, bins) votes on (B, channels, H, W) features, about a (B, 1, H', W') log depth."""
        size, taps = (features.shape[2], features.shape[3]), 2 * self.reach + 1
        area = size[0] * size[1]
        rows, columns = points.cells(size)
        cells = rows * size[1] + columns
        own = F.interpolate(estimate, size, mode="bilinear").flatten(1)
        own_bin, return_bin = bin_of(own, self.step), bin_of(points.log_depth, self.step)
        cell_columns = (torch.arange(area, device=own.device) % size[1]).expand_as(own)
        residuals = points.residuals(estimate)

        # How much of the estimate, and how many returns, stand at each return's column and range.
        surface = plan_view(torch.ones_like(own), cell_columns, own, size[1], self.step)
        crowd = plan_view(points.valid, columns, points.log_depth, size[1], self.step)
        share = crowd / (crowd.mean(-1, keepdim=True) + 0.05)
        support = torch.cat([read_bins(counts, columns, return_bin, 0) for counts in (surface, crowd, share)], -1)
        appearance = self.appearance(to_tokens(features)).float().gather(1, cells[..., None].expand(-1, -1, APPEARANCE))
        clues = [points.clues(residuals), support.log1p(), appearance]
        hidden = self.trust[0](torch.cat(clues, -1))
        if self.rig_trust is not None:
            hidden = hidden + 4 * self.rig_trust(points.rig_clues)
        trust = 2 * self.trust[2](hidden.relu()).float().mul(2).sigmoid() * self._reaching(points, size)[..., None]

        # A return's own pixel is off by its residual; so may be the cells beside it, like it, and everywhere.
        misfit = histogram(trust[..., 0], cells, residuals[..., 0] / self.step + self.reach, (*size, taps))
        # A cell may also be the very surface that a return beside it, or anywhere in its column, came from.
        nearby = blur(histogram(trust[..., 1], cells, return_bin, (*size, self.bins)))
        column = plan_view(trust[..., 2], columns, points.log_depth, size[1], self.step)
        beside = read_bins(nearby, torch.arange(area, device=own.device).expand_as(own), own_bin, self.reach)
        above = read_bins(column, cell_columns, own_bin, self.reach)
        wide = self._widely(torch.cat([misfit, above.view_as(misfit) / size[0]], -1), features, own)
        overall = misfit.sum((1, 2))[:, None].expand_as(above)
        close = blur(misfit).flatten(1, 2)
        votes = torch.stack([misfit.flatten(1, 2), close, beside, above, *wide.chunk(2, -1), overall], 2)
        return (votes / (votes.mean(-1, keepdim=True) + 0.3)).add_(1).log()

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
            return blur(blur(counts)).flatten(1, 2)
        down, across = (torch.arange(count, device=own.device) / counts.shape[2] for count in counts.shape[1:3])
        place = torch.stack(torch.meshgrid(down, across, indexing="ij"), -1).flatten(0, 1).expand(len(own), -1, -1)
        where = torch.cat([place, own[..., None] - 3], -1) * self.log_closeness.exp()
        looks = self.likeness(to_tokens(features)).float()
        key = torch.cat([looks, where], -1)
        # -|a - b|^2 / 2 as one matrix product. The floor keeps slow denormal numbers out of the next one.
        half_square, one = key.square().sum(-1, keepdim=True) / -2, torch.ones_like(key[..., :1])
        with torch.autocast(own.device.type, enabled=False):
            distance = torch.cat([key, one, half_square], -1) @ torch.cat([key, half_square, one], -1).mT
            return distance.clamp_(-20, 0).exp_() @ counts.flatten(1, 2)
