"""Anchors: each cell may take its depth from the return that it belongs to, however far off its estimate is."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from semodepth.nn.blocks.cells import to_map, to_tokens
from semodepth.nn.blocks.layers import mlp, zeroed
from semodepth.nn.light.ground import Plane
from semodepth.nn.light.histograms import bin_of, plan_view, read_bins
from semodepth.nn.light.points import CLUES, RIG_CLUES, Points
from semodepth.nn.light.rays import rays_at

MOST_IN_TRAINING, MOST = 224, 512  # returns, the most promising first; a training view is half a frame
REPORTS = 6  # channels of `Anchored.report`
_LOOKS, _CONTEXT, _HIDDEN = 8, 8, 24
_PROBES_M = (0.0, 0.7, -0.7)  # above each return, where the image is read
_STEP = 0.08  # of the plan view, in log depth
_NONE_LOGIT = -5.0  # of belonging to no return


class Choice(NamedTuple):
    """Which of M returns each of the H x W cells belongs to. Return j offers offset[j] + follow[j] * own log depth."""

    shares: Tensor  # (B, H x W, M + 1); the last is for none
    offset: Tensor  # (B, M + 1)
    follow: Tensor  # (B, M + 1): 0 for an upright board at the return's range; 1 keeps the estimate's shape
    own: Tensor  # (B, H x W)
    belongs_logit: Tensor  # (B, H x W)


class Anchored(NamedTuple):
    estimate: Tensor  # (B, 1, H, W) log metres
    solid: Tensor  # (B, 1, H, W) logits to take from the sky's
    report: Tensor  # (B, REPORTS, H, W) how the returns bear on each cell
    choice: Choice


class Anchors(nn.Module):
    """Attention from cells to returns. A return reaches the cells around it, in metres, that look like the image
    there, and that it would not put under the ground."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.embed = nn.Linear(channels, _LOOKS + _CONTEXT + 1)
        clues = CLUES + RIG_CLUES + 3
        self.promise = mlp(clues, 24, 1)
        self.describe = nn.Sequential(
            nn.Linear(clues + len(_PROBES_M) * (_CONTEXT + 1), 48), nn.ReLU(), zeroed(nn.Linear(48, 11))
        )
        self.embed_cell = nn.Linear(channels, _HIDDEN)
        self.embed_report = nn.Linear(REPORTS + 1, _HIDDEN)
        self.decide = zeroed(nn.Linear(_HIDDEN, 3))

    def forward(
        self,
        features: Tensor,
        estimate: Tensor,
        is_ground: Tensor,
        plane: Plane,
        rays: Tensor,
        cell_rays: Tensor,
        points: Points,
    ) -> Anchored:
        """Maps are on one (H, W) grid; `rays` is the network's levelled input, and `cell_rays` its value at cells."""
        size, fixed = (estimate.shape[2], estimate.shape[3]), estimate.detach()
        tokens, own = to_tokens(features), fixed.flatten(1)
        points, clues, promise = self._most_promising(points, fixed, is_ground)
        looks, context, sureness = self.embed(tokens).float().split([_LOOKS, _CONTEXT, 1], -1)
        maps = torch.cat([to_map(torch.cat([looks, context], -1), size), is_ground, fixed], 1)
        seen_looks, seen_context, seen_depth = points.read(maps, _PROBES_M).split([_LOOKS, _CONTEXT + 1, 1], -1)
        described = 2 * self.describe(torch.cat([clues, seen_context.flatten(2)], -1)).float()
        trust, wide, tall, lift, stubborn, cohesive, picky, higher, follow, bias, grounded = described.unbind(-1)

        exact, moving, metres = points.exact, points.moving, points.log_depth.exp()
        returned, under = points.log_depth - 3, seen_depth[:, :, 0, 0] - 3
        key = torch.lerp(seen_looks[:, :, 0], seen_looks[:, :, 1], (higher - 1 - 4 * exact).sigmoid()[..., None])
        # Squared distances in looks, to the return's range, and to the estimate under it, as one matrix product.
        picky, sure = _gain(picky)[..., None], _gain(sureness[..., 0])
        stubborn, cohesive = 4 * _gain(stubborn - 2.5 * moving - exact), 2 * _gain(cohesive + 2 * exact)
        in_front = 1.5 * moving * (0.3 - returned).clamp(-1.5, 1)  # of two moving things, the nearer hides the other
        strength = (trust + promise + 2 * (moving + exact) + in_front).clamp(max=8) + (points.valid + 1e-30).log()
        level = own - 3
        constant = strength - (picky * key.square()).sum(-1) - cohesive * under.square()
        queries = [-looks.square().sum(-1), -sure * level.square(), 2 * sure * level, -sure, -level.square(), 2 * level]
        keys = [picky[..., 0], stubborn, stubborn * returned, stubborn * returned.square(), cohesive, cohesive * under]
        query = torch.cat([2 * looks, torch.stack([*queries, torch.ones_like(own)], -1)], -1)
        with torch.autocast(own.device.type, enabled=False):
            logits = query @ torch.cat([picky * key, torch.stack([*keys, constant], -1)], -1).mT
            across, down = rays_at(rays, points.across, points.down).unbind(1)
            centres = across, down - (0.3 * (1 - exact) + 0.5 * lift) / metres
            for place, centre, log_reach in zip(cell_rays.flatten(2).unbind(1), centres, (wide, tall), strict=True):
                sharpness = 1 / (_gain(log_reach) * (1.2 / metres + 0.012))
                apart = torch.addcmul((-centre * sharpness)[:, None], place[..., None], sharpness[:, None])
                logits = torch.addcmul(logits, apart, apart, value=-1)
            sunk = (plane.inverse_depth(cell_rays.flatten(2))[..., None] * metres[:, None] - 1).relu_()
            logits = torch.addcmul(logits, sunk, (6 * _gain(grounded) * (1 - exact))[:, None], value=-1)
            shares = F.pad(logits.clamp(min=-30), (0, 1), value=_NONE_LOGIT).softmax(-1)

            follow = (follow - 1.5 + 2 * exact - 2 * moving).sigmoid()
            offset = F.pad(points.log_depth + 0.3 * bias * (1 - exact) / metres - follow * (under + 3), (0, 1))
            follow = F.pad(follow, (0, 1), value=1.0)
            miss = offset + 3 * (follow - 1)  # a return offers the cell a change of miss + (follow - 1) * level
            moments = [miss, follow - 1, miss.square(), 2 * miss * (follow - 1), (follow - 1).square()]
            mixed = (shares @ torch.stack([*moments, F.pad(moving, (0, 1)), F.pad(exact, (0, 1))], -1)).unbind(-1)
        change = mixed[0] + mixed[1] * level
        variance = (mixed[2] + mixed[3] * level + mixed[4] * level.square() - change.square()).detach().clamp(min=0)
        support = -shares[..., -1].clamp(min=1e-9).log()  # 0 far from every return
        report = [support / 4, (3 * change).tanh(), change.abs().clamp(max=3), (30 * variance).tanh(), *mixed[5:]]
        reported = torch.stack([*report, is_ground.flatten(1)], -1)
        decided = 3 * self.decide((self.embed_cell(tokens) + self.embed_report(reported)).relu()).float()
        belongs = decided[..., 0] + 0.6 * support - 4
        taken = (belongs + decided[..., 1] - 1).sigmoid()
        solid = taken * 8 + support.tanh() * F.softplus(decided[..., 2])
        moved = torch.lerp(estimate.flatten(1), own + change, taken * support.tanh())
        maps = to_map(torch.stack([moved, solid * support.tanh()], -1), size)
        choice = Choice(shares, offset, follow, own, belongs)
        return Anchored(maps[:, :1], maps[:, 1:], to_map(reported[..., :REPORTS].detach(), size), choice)

    def _most_promising(self, points: Points, estimate: Tensor, is_ground: Tensor) -> tuple[Points, Tensor, Tensor]:
        """The returns that cells may attend to, their (B, M, C) clues, and their (B, M) logits."""
        assert points.rig_clues is not None
        width, own = estimate.shape[3] // 2, estimate.flatten(1)
        cell_columns = (torch.arange(own.shape[1], device=own.device) % estimate.shape[3] // 2).expand_as(own)
        columns, bins = points.cells((1, width))[1], bin_of(points.log_depth, _STEP)
        surfaces = plan_view(1 - is_ground.flatten(1), cell_columns, own, width, _STEP)
        crowd = plan_view(points.valid, columns, points.log_depth, width, _STEP)
        nearer = (crowd.cumsum(-1) - crowd) / (crowd.sum(-1, keepdim=True) + 1) * (math.e**2 - 1)
        support = torch.cat([read_bins(each, columns, bins, 0) for each in (surfaces, crowd, nearer)], -1)
        clues = torch.cat(
            [points.clues(points.residuals(estimate)), points.rig_clues, support.clamp(min=0).log1p()], -1
        )
        promise = 2 * self.promise(clues).float()[..., 0]
        if promise.shape[1] <= (most := MOST_IN_TRAINING if self.training else MOST):
            return points, clues, promise
        chosen = (promise + 2 * points.moving + (points.valid + 1e-30).log()).topk(most).indices

        def taken(values: Tensor) -> Tensor:
            return values.take_along_dim(chosen if values.ndim == 2 else chosen[..., None], 1)

        return Points(*map(taken, points)), taken(clues), taken(promise)  # type: ignore[arg-type]


def _gain(log: Tensor) -> Tensor:
    return log.clamp(-6, 3).exp()
