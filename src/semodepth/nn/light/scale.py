"""The world's scale: how many times larger it is than the image suggests."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from semodepth.nn.blocks.layers import mlp, zeroed
from semodepth.nn.light.histograms import bin_of, plan_view, read_bins
from semodepth.nn.light.points import QUALITIES, Points

STEP, REACH = 0.08, 16  # the candidates for the log scale run from 0.28 to 3.6 times
_KINDS = 4  # of evidence


class Scale(NamedTuple):
    log_scale: Tensor  # (B, 1)
    spread: Tensor  # (B, 1) its mean absolute deviation
    logits: Tensor  # (B, 2 * REACH + 1) over `candidates`


def candidates(device: torch.device) -> Tensor:
    return torch.arange(-REACH, REACH + 1, device=device) * STEP


class ScaleSearch(nn.Module):
    """Scores each candidate by how well the returns, divided by it, land on the estimate's upright surfaces.

    It needs only range and bearing; exact points are compared at their pixels too. A stated camera height is
    evidence too. With no evidence, the scale is 1.
    """

    def __init__(self) -> None:
        super().__init__()
        self.weigh = mlp(QUALITIES + 3, 16, _KINDS)
        self.gains = nn.Parameter(torch.tensor([0.6, 0.0, 0.2, 0.2]))
        self.refine = nn.Sequential(
            nn.Conv1d(_KINDS, 12, 5, padding=2, bias=False),
            nn.ReLU(),
            zeroed(nn.Conv1d(12, 1, 5, padding=2, bias=False)),
        )
        self.log_prior = nn.Parameter(torch.zeros(3))

    def forward(self, estimate: Tensor, upright: Tensor, points: Points, height_ratio: Tensor) -> Scale:
        """`estimate` and `upright` are (B, 1, H, W); `height_ratio` is (B, 1), stated over estimated, or 0."""
        scales, width = candidates(estimate.device), estimate.shape[3] // 2
        cell_columns = (torch.arange(estimate[0].numel(), device=scales.device) % estimate.shape[3]) // 2
        own = estimate.flatten(1)
        plan = plan_view(upright.flatten(1), cell_columns.expand_as(own), own, width, STEP)
        plans = (plan / (plan.mean(-1, keepdim=True) + 0.1)).log1p(), plan.cumsum(-1) / (plan.sum(-1, keepdim=True) + 1)
        columns, bins = points.cells((1, width))[1], bin_of(points.log_depth, STEP)
        landed, behind = (read_bins(each, columns, bins, REACH).flip(-1) for each in plans)
        misfit = points.residuals(estimate)[..., ::2, None] - scales
        evidence = torch.cat([torch.stack([landed, behind], 2), points.exact[..., None, None] * _bump(misfit, 0.07)], 2)

        assert points.qualities is not None
        middle = (points.log_depth * points.valid).sum(1, keepdim=True) / (points.valid.sum(1, keepdim=True) + 1e-3)
        traits = [points.qualities, points.traits[..., :2], (points.log_depth - middle)[..., None]]
        weights = 2 * (2 * self.weigh(torch.cat(traits, -1)).float()).sigmoid() * points.valid[..., None]
        total = weights.sum(1)[..., None]
        pooled = (evidence * weights[..., None]).sum(1) * total.log1p().clamp(max=6) / (total + 4)
        pooled = pooled - pooled.mean(-1, keepdim=True)
        logits = 10 * (pooled * self.gains[:, None]).sum(1) + 5 * self.refine(3 * pooled)[:, 0].float()

        usual, tail, stated = (2 * self.log_prior).exp()
        logits = logits + 2 * usual * _bump(scales, 0.15) - 2 * tail * scales.square()
        logits = logits + 14 * stated * (height_ratio > 0) * _bump(scales - height_ratio.clamp(min=1e-3).log(), 0.2)
        chance = (2 * logits.detach()).softmax(-1)  # sharpened, so that two peaks do not average to a third
        log_scale = (chance * scales).sum(1, keepdim=True)
        spread = (logits.detach().softmax(-1) * (scales - log_scale).abs()).sum(1, keepdim=True)
        return Scale(log_scale, spread, logits)


def _bump(offset: Tensor, width: float) -> Tensor:
    return 1 / (1 + (offset / width).square())
