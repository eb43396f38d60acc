"""From patch features to depth: an image-only estimate, three levels that radar corrects, then sharp edges."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from semodepth.config import LightConfig
from semodepth.nn.blocks.cells import RadarCells, Size, to_map, to_tokens
from semodepth.nn.blocks.film import FilmConv
from semodepth.nn.blocks.layers import mlp, zeroed
from semodepth.nn.blocks.pooling import window_centres
from semodepth.nn.blocks.tiers import WINDOW, WholeImageTier, WindowTier
from semodepth.nn.light.evidence import KINDS, RadarEvidence
from semodepth.nn.light.points import Points
from semodepth.nn.light.screen import GhostScreen
from semodepth.nn.light.upsampling import upsample_by_likeness

GUIDE_PER_PATCH = 8  # pixels of the guide image, and of the output, along a patch
RADAR_WIDTH = 32
LOOKS = 4  # learned channels, beside colour, by which a pixel finds its cells
TYPICAL_LOG_DEPTH = 3.0  # 20 m
TYPICAL_FOCAL_PATCHES = 36.0
TYPICAL_PATCHES = 768  # in a training view


class Decoded(NamedTuple):
    """Float32 (B, 1, H, W) maps, each at its own resolution."""

    estimates: list[Tensor]  # log metres: from the image alone, after each level, and the final one
    sky_logit: Tensor
    log_error: Tensor  # log of the expected error of the final log depth


class LightDecoder(nn.Module):
    def __init__(self, config: LightConfig, encoder_width: int, patch: int) -> None:
        super().__init__()
        width, fine, finest = config.width, config.fine_width, config.fine_width // 2
        self.embed = nn.Linear(encoder_width, width)
        self.embed_rays = mlp(5, 32, 2 * width)
        self.embed_scene = zeroed(nn.Linear(width, width))
        self.trunk = nn.Sequential(_Residual(width), _Residual(width))
        self.first_estimate = zeroed(nn.Conv2d(width, 4, 1))
        self.screen = GhostScreen() if config.radar and config.screen_ghosts else None

        def level(
            channels: int, stride: int, step: float, reach: int, scan: WholeImageTier | WindowTier | None
        ) -> _Level:
            quirk_stride = stride if config.resize_quirk else None
            evidence = RadarEvidence(channels, step, reach, stride >= patch, quirk_stride) if config.radar else None
            return _Level(channels, step, reach, evidence, scan if config.scan_tiers else None)

        options = {"states": config.states, "modulation": config.modulation, "blend": config.blend}
        scan_width = config.scan_width
        whole = WholeImageTier(width, RADAR_WIDTH, scan_width, layers=1, norm=nn.Identity, **options)
        windows = WindowTier(width, RADAR_WIDTH, scan_width, WINDOW, config.window_quirk, expansion=1, **options)
        self.coarse = level(width, 2 * patch, 0.11, 7, whole)
        self.middle = level(width, patch, 0.08, 6, windows)
        self.fine = level(fine, patch // 2, 0.07, 3, None)

        self.guide_finest = nn.Sequential(nn.Conv2d(3, finest, 4, 2, 1), nn.ReLU())
        self.guide_fine = nn.Conv2d(finest, fine, 4, 2, 1)
        self.patch_detail = nn.Linear(encoder_width, width)  # where things lie within a patch, which the trunk may drop
        self.to_fine = nn.Sequential(nn.LayerNorm(2 * width), nn.Linear(2 * width, 4 * fine))
        self.fine_trunk = _Residual(fine)
        self.cell_outputs = nn.Conv2d(fine, 3, 1)  # sky, expected error, appeal
        self.to_finest = nn.Conv2d(fine, finest, 1)
        self.looks = nn.Sequential(nn.ReLU(), nn.Conv2d(finest, LOOKS + 1, 3, padding=1))
        self.log_colour_gain = nn.Parameter(torch.zeros(3, 1, 1))

    def forward(
        self,
        patches: Tensor,
        guide: Tensor,
        returns: Tensor,
        rays: Tensor,
        image_size: Size,
        disturbance: Tensor | None = None,
    ) -> Decoded:
        """Decode (B, h, w, C) patch features and a normalised (B, 3, 8h, 8w) guide image.

        Training adds a (B, 1, h, w) `disturbance` to the first estimate. The levels cannot see it, so only radar can
        undo it: to them, the world has another scale than it seems to have.
        """
        grid = (patches.shape[1], patches.shape[2])
        geometry, log_focal = _geometry(rays, grid)
        gain, shift = self.embed_rays(geometry).chunk(2, -1)
        tokens = torch.addcmul(shift, self.embed(patches), 1 + gain)
        features = self.trunk((tokens + self.embed_scene(tokens.mean((1, 2), keepdim=True))).permute(0, 3, 1, 2))
        # Half of the focal length's effect on depth is already in the features, which hardly change with scale.
        first = F.pixel_shuffle(self.first_estimate(features).float(), 2) + TYPICAL_LOG_DEPTH + log_focal / 2
        estimates = [first]
        estimate = first.detach() if disturbance is None else first.detach() + _resized(disturbance, first)

        points = Points.of(returns, rays, image_size)
        if self.screen is not None and not self.training:  # the levels learn from ghosts at full weight
            points = self.screen(points)
        pooled = F.avg_pool2d(features, 2, ceil_mode=True)
        coarse, estimate = self.coarse(pooled, estimate, points, returns, image_size)
        estimates.append(estimate)
        features = features + _resized(coarse - pooled, features)
        features, estimate = self.middle(features, estimate, points, returns, image_size)
        estimates.append(estimate)
        edges = self.guide_finest(2 * guide)
        tokens = self.to_fine(torch.cat([features.permute(0, 2, 3, 1), 2 * self.patch_detail(patches)], -1))
        features = F.pixel_shuffle(tokens.permute(0, 3, 1, 2), 2).contiguous(memory_format=torch.channels_last)
        features = self.fine_trunk(features + self.guide_fine(edges))
        features, estimate = self.fine(features, estimate, points, returns, image_size)

        sky_logit, log_error, appeal = self.cell_outputs(features).float().chunk(3, 1)
        hidden = self.looks(_resized(self.to_finest(features), edges) + edges).float()
        colour = F.avg_pool2d(guide, 2) if self.training else guide  # any resolution will do, and half is quicker
        looks, sky_detail = _resized(hidden, colour).split(LOOKS, 1)
        looks = torch.cat([colour * self.log_colour_gain.exp(), looks], 1)
        final, sky_logit = upsample_by_likeness(torch.cat([estimate, sky_logit], 1), looks, appeal).chunk(2, 1)
        return Decoded([*estimates, estimate, final], 2 * (sky_logit + sky_detail), log_error - 2)


class _Level(nn.Module):
    """Radar's votes steer a scan and a FiLM convolution, whose features then decide which votes move the estimate."""

    def __init__(
        self,
        channels: int,
        step: float,
        reach: int,
        evidence: RadarEvidence | None,
        scan: WholeImageTier | WindowTier | None,
    ) -> None:
        super().__init__()
        self.step, self.reach, self.evidence, self.scan = step, reach, evidence, scan
        self.embed_votes = nn.Sequential(nn.Linear(KINDS * (2 * reach + 1), RADAR_WIDTH), nn.ReLU())
        self.film = FilmConv(channels, channels, RADAR_WIDTH, norm=nn.Identity)
        self.decide = zeroed(nn.Linear(channels, KINDS + 3))

    def forward(
        self, features: Tensor, estimate: Tensor, points: Points, returns: Tensor, image_size: Size
    ) -> tuple[Tensor, Tensor]:
        size = (features.shape[2], features.shape[3])
        unit = torch.arange(-self.reach, self.reach + 1, device=estimate.device) / self.reach
        if self.evidence is None:
            votes = estimate.new_zeros(len(estimate), size[0] * size[1], KINDS, len(unit))
        else:
            votes = self.evidence(features, estimate.detach(), points)
        radar = RadarCells(self.embed_votes(votes.flatten(2)), size)
        if isinstance(self.scan, WindowTier):
            features = self.scan(features, radar, window_centres(returns, image_size, size))
        elif self.scan is not None:
            features = self.scan(features, radar)
        features = features + self.film(features, radar)
        weights, lean, stiffness, shift = self.decide(to_tokens(features)).float().split([KINDS, 1, 1, 1], -1)
        logits = (votes * (2 * weights[..., None] + 0.3)).sum(2) + 2 * lean * unit - 3 * stiffness.exp() * unit.square()
        change = (logits.softmax(-1) * unit).sum(-1, keepdim=True) * (self.step * self.reach) + 0.3 * shift
        return features, estimate + _resized(to_map(change, size), estimate)


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(channels)
        self.spread = nn.Conv2d(channels, channels, 3, padding=1)
        self.output = zeroed(nn.Conv2d(channels, channels, 1))

    def forward(self, features: Tensor) -> Tensor:
        normalised = self.norm(features.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        return features + self.output(F.gelu(self.spread(normalised)))


def _geometry(rays: Tensor, grid: Size) -> tuple[Tensor, Tensor]:
    """(B, h, w, 5) ray features, and the (B, 1, 1, 1) log of the focal length over a typical one."""
    row, column = rays.shape[2] // 2, rays.shape[3] // 2
    slope = (rays[:, 0, row, column + 1] - rays[:, 0, row, column - 1]) * column
    # The encoder sees a thing's size both in patches and as a share of the image, so the unit lies midway between them.
    typical = TYPICAL_FOCAL_PATCHES * (grid[0] * grid[1] / TYPICAL_PATCHES) ** 0.25
    log_focal = (grid[1] / typical / slope).log()[:, None, None, None]
    across, down = F.interpolate(rays, grid, mode="bilinear", align_corners=True).clamp(-2, 2).unbind(1)
    ground = (down.clamp(min=0) + 0.02).log() + 2.5  # on flat ground, log depth is a constant less this
    return torch.stack(
        [across.abs(), 3 * down, ground, (10 * down).tanh(), 2 * log_focal[:, 0].expand_as(down)], -1
    ), log_focal


def _resized(values: Tensor, like: Tensor) -> Tensor:
    return values if values.shape[2:] == like.shape[2:] else F.interpolate(values, like.shape[2:], mode="bilinear")
