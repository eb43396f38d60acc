"""What the rig knows, built in: the ground, the world's scale, elevation and anchors, around the radar levels."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from semodepth.config import LightConfig
from semodepth.inputs import Field
from semodepth.nn.blocks.cells import Size, to_map, to_tokens
from semodepth.nn.blocks.layers import mlp, zeroed
from semodepth.nn.light.anchors import REPORTS, Anchors, Choice
from semodepth.nn.light.elevation import Elevation, ElevationCheck
from semodepth.nn.light.ground import Ground, Plane
from semodepth.nn.light.points import Points
from semodepth.nn.light.rays import cell_rays, rays_at
from semodepth.nn.light.scale import Scale, ScaleSearch

SCALE_ROUNDS = 2
_FARTHEST_LOG_M = 4.2  # of the cells that the scale is refined on
_CELL_WIDTH = 12  # channels that each half patch takes from its patch


class Aligned(NamedTuple):
    """The radar in the image's world, whose metres are the true ones over the scale."""

    estimate: Tensor  # (B, 1, H, W) log metres, settled on the ground
    returns: Tensor  # like the network's input, with ranges and rows corrected
    points: Points
    ground_logit: Tensor  # (B, 1, H, W)
    plane: Plane
    scale: Scale
    elevation: Elevation
    scene: Tensor  # (B, channels) mean features
    blind_logit: Tensor  # (B, 1): the image shows nothing of the scene


class Finished(NamedTuple):
    """(B, 1, H, W) maps, and the anchors' choice."""

    estimate: Tensor  # log metres, in the image's world
    solid: Tensor  # logits to take from the sky's
    doubt: Tensor  # to add to the log of the expected error
    choice: Choice


class RigGeometry(nn.Module):
    def __init__(self, config: LightConfig) -> None:
        super().__init__()
        self.to_cells = nn.Linear(config.width, 4 * (_CELL_WIDTH + 2))
        self.first_ground, self.last_ground = Ground(_CELL_WIDTH), Ground(config.fine_width)
        self.scale, self.elevation, self.anchors = ScaleSearch(), ElevationCheck(), Anchors(config.fine_width)
        self.blind = mlp(config.width, 32, 1)
        self.doubt_of_scene = nn.Linear(config.width + 3, 24)
        self.doubt_of_cell = nn.Linear(config.fine_width + REPORTS + 3, 24)
        self.doubt = zeroed(nn.Linear(24, 1))

    def align(
        self,
        features: Tensor,
        estimate: Tensor,
        points: Points,
        returns: Tensor,
        rays: Tensor,
        rig: Tensor,
        size: Size,
        correct: Callable[[Tensor, Points, Tensor], Tensor],
    ) -> Aligned:
        """Before the levels, from patch features, the image's own estimate, levelled rays, and the image's size.

        `correct` is the coarse level: from an estimate, points and returns to a better estimate. Outside training,
        what it adds to the whole estimate goes into the scale, which the search finds only roughly.
        """
        tokens = F.layer_norm(to_tokens(features), features.shape[1:2])
        cells = F.pixel_shuffle(to_map(self.to_cells(tokens), (features.shape[2], features.shape[3])), 2)
        grid = cell_rays(rays, (cells.shape[2], cells.shape[3]))
        # Before it has learned anything, whatever lies well below the horizon is ground.
        ground_logit = 3 * cells[:, :1].float() + 3 * (20 * grid[:, 1:] - 1).tanh() - 1
        is_ground = ground_logit.detach().sigmoid()
        estimate, plane, _ = self.first_ground(cells[:, 2:], estimate, is_ground, grid)
        fixed = estimate.detach()

        height = plane.height_of(grid.flatten(2), fixed.flatten(1).clamp(max=6).exp()).view_as(fixed)
        upright = (1 - is_ground) * (2 * cells[:, 1:2].float() + 3 - height).sigmoid()
        points = points.with_qualities(returns)
        scale = self.scale(fixed, upright, points, rig[:, 3:] / plane.camera_height)
        placed = self._placed(fixed, plane, points, returns, rays, size, scale.log_scale)
        if not self.training:
            within_reach = ((5 - height).sigmoid() * (4 * (_FARTHEST_LOG_M - fixed)).sigmoid()).flatten(1)
            count = points.valid.sum(1, keepdim=True)
            weights = within_reach / (within_reach.sum(1, keepdim=True) + 1e-3) * count / (count + 4)
            for _ in range(SCALE_ROUNDS):
                added = ((correct(fixed, *placed[:2]) - fixed).flatten(1) * weights).sum(1, keepdim=True)
                scale = scale._replace(log_scale=scale.log_scale + added)
                placed = self._placed(fixed, plane, points, returns, rays, size, scale.log_scale)
        points, returns, elevation = placed
        scene = tokens.mean(1)
        blind_logit = 4 * self.blind(scene).float() - 4
        return Aligned(estimate, returns, points, ground_logit, plane, scale, elevation, scene, blind_logit)

    def _placed(
        self,
        estimate: Tensor,
        plane: Plane,
        points: Points,
        returns: Tensor,
        rays: Tensor,
        size: Size,
        log_scale: Tensor,
    ) -> tuple[Points, Tensor, Elevation]:
        """The points and returns with their ranges divided by the scale, and their elevation checked."""
        metres = returns[..., Field.METRES] * (-log_scale).exp()

        def at_rows(rows: Tensor) -> tuple[Points, Tensor]:
            changed = {Field.ROW: rows, Field.METRES: metres, Field.DOPPLER: torch.zeros_like(rows)}
            moved = torch.stack([changed.get(field, returns[..., field]) for field in Field], -1)
            return Points.of(moved, rays, size)._replace(valid=points.valid, qualities=points.qualities), moved

        rows, middle = returns[..., Field.ROW], rays.shape[2] // 2
        elevation = self.elevation(estimate, plane, rays_at(rays, points.across, points.down), at_rows(rows)[0])
        two_steps = (rays[:, 1, middle + 1] - rays[:, 1, middle - 1])[:, rays.shape[3] // 2, None]
        points, returns = at_rows((rows + elevation.shift * size[0] / middle / two_steps).clamp(0, size[0] - 1))
        heights = plane.height_of(rays_at(rays, points.across, points.down), points.log_depth.exp())
        return points.with_rig_clues(heights, elevation.bias.detach(), elevation.trust.detach()), returns, elevation

    def finish(self, features: Tensor, estimate: Tensor, aligned: Aligned, rays: Tensor) -> Finished:
        """After the levels, from the fine features and the levels' estimate."""
        size = (estimate.shape[2], estimate.shape[3])
        grid, is_ground = cell_rays(rays, size), aligned.ground_logit.detach().sigmoid()
        grounded = self.last_ground(features, estimate, is_ground, grid)
        anchored = self.anchors(features, grounded.estimate, is_ground, grounded.plane, rays, grid, aligned.points)

        final = anchored.estimate.detach()
        jump = F.max_pool2d(final, 3, 1, 1) + F.max_pool2d(-final, 3, 1, 1)
        signs = torch.cat([anchored.report, (final - aligned.estimate.detach()).abs(), jump, final - 3], 1)
        count = aligned.points.valid.sum(1, keepdim=True).log1p() / 3
        overall = [aligned.scene, 5 * aligned.scale.spread, count, aligned.blind_logit.detach().sigmoid()]
        hidden = self.doubt_of_cell(torch.cat([to_tokens(features), to_tokens(signs)], -1))
        doubt = self.doubt((hidden + self.doubt_of_scene(torch.cat(overall, 1))[:, None]).relu()).float()
        solid = anchored.solid + 8 * grounded.below_horizon
        return Finished(anchored.estimate, solid, 2 * to_map(doubt, size), anchored.choice)
