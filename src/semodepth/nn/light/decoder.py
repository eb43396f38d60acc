"""From patch features to depth: an image-only estimate, three levels that radar corrects, then sharp edges."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from semodepth.config import LightConfig
from semodepth.nn.blocks.cells import Size
from semodepth.nn.blocks.layers import mlp, zeroed
from semodepth.nn.blocks.tiers import WINDOW, WholeImageTier, WindowTier
from semodepth.nn.light.anchors import Choice
from semodepth.nn.light.evidence import RadarEvidence
from semodepth.nn.light.geometry import Aligned, RigGeometry
from semodepth.nn.light.level import RADAR_WIDTH, Level, resized
from semodepth.nn.light.points import Points
from semodepth.nn.light.screen import GhostScreen
from semodepth.nn.light.upsampling import LikenessUpsampling

GUIDE_PER_PATCH = 8  # pixels of the guide image along a patch
LOOKS = 4  # learned channels, beside colour, by which a pixel finds its cells
SHARP_COLOUR_GAIN = 1.8  # in place of the learned one; more would print a surface's texture into its depth
TYPICAL_LOG_DEPTH = 3.0  # 20 m
TYPICAL_FOCAL_PATCHES = 36.0
TYPICAL_PATCHES = 768  # in a training view


class Decoded(NamedTuple):
    """Float32 (B, 1, H, W) maps, each at its own resolution."""

    estimates: list[Tensor]  # log metres: from the image alone, after each level, after the anchors, and the final one
    sky_logit: Tensor
    log_error: Tensor  # log of the expected error of the final depth, as a share of it
    aligned: Aligned | None  # this and the next are None without `geometry`
    choice: Choice | None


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
        ) -> Level:
            quirk_stride = stride if config.resize_quirk else None
            evidence = (
                RadarEvidence(channels, step, reach, stride >= patch, quirk_stride, config.geometry)
                if config.radar
                else None
            )
            return Level(channels, step, reach, evidence, scan if config.scan_tiers else None)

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
        self.cell_outputs = nn.Conv2d(fine, 3, 1)  # sky, expected error, cell_logit
        self.to_finest = nn.Conv2d(fine, finest, 1)
        self.looks = nn.Sequential(nn.ReLU(), nn.Conv2d(finest, LOOKS + 1, 3, padding=1))
        self.log_colour_gain = nn.Parameter(torch.zeros(3, 1, 1))
        self.upsample = LikenessUpsampling()
        self.geometry = RigGeometry(config) if config.geometry else None

    def project(self, features: Tensor) -> Tensor:
        """The encoder's features to the fewer channels that `forward` takes. It is linear."""
        return torch.cat([self.embed(features), self.patch_detail(features)], -1)

    def forward(
        self,
        patches: Tensor,
        guide: Tensor,
        returns: Tensor,
        rays: Tensor,
        rig: Tensor,
        image_size: Size,
        disturbance: Tensor | None = None,
        pixels: Tensor | None = None,
    ) -> Decoded:
        """Decode (B, h, w, C) projected patch features and a normalised (B, 3, 8h, 8w) guide image.

        Training adds a (B, 1, 2h, 2w) `disturbance` to the first estimate, like the errors that it makes on a new rig.
        The features do not show it, so only the radar and the ground can undo it. Given the encoder's `pixels`, the
        result has their resolution, and follows their edges more closely than in training.
        """
        grid = (patches.shape[1], patches.shape[2])
        directions, log_focal = _ray_features(rays, grid)
        gain, shift = self.embed_rays(directions).chunk(2, -1)
        embedded, detail = patches.chunk(2, -1)
        tokens = torch.addcmul(shift, embedded, 1 + gain)
        features = self.trunk((tokens + self.embed_scene(tokens.mean((1, 2), keepdim=True))).permute(0, 3, 1, 2))
        # Half of the focal length's effect on depth is already in the features, which hardly change with scale.
        first = F.pixel_shuffle(self.first_estimate(features).float(), 2) + TYPICAL_LOG_DEPTH + log_focal / 2
        estimates = [first]
        estimate = first.detach() if disturbance is None else first.detach() + disturbance

        points = Points.of(returns, rays, image_size)
        if self.screen is not None and not self.training:  # the levels learn from ghosts at full weight
            points = self.screen(points)
        pooled = F.avg_pool2d(features, 2, ceil_mode=True)

        def correct(estimate: Tensor, points: Points, returns: Tensor) -> Tensor:
            return self.coarse(pooled, estimate, points, returns, image_size)[1]

        aligned, log_scale = None, torch.zeros_like(log_focal)
        if self.geometry is not None:
            aligned = self.geometry.align(features, estimate, points, returns, rays, rig, image_size, correct)
            estimate, returns, points = aligned.estimate, aligned.returns, aligned.points
            log_scale = aligned.scale.log_scale[..., None, None]
        coarse, estimate = self.coarse(pooled, estimate, points, returns, image_size)
        estimates.append(estimate + log_scale)
        features = features + resized(coarse - pooled, features)
        features, estimate = self.middle(features, estimate, points, returns, image_size)
        estimates.append(estimate + log_scale)
        edges = self.guide_finest(2 * guide)
        tokens = self.to_fine(torch.cat([features.permute(0, 2, 3, 1), 2 * detail], -1))
        features = F.pixel_shuffle(tokens.permute(0, 3, 1, 2), 2).contiguous(memory_format=torch.channels_last)
        features = self.fine_trunk(features + self.guide_fine(edges))
        features, estimate = self.fine(features, estimate, points, returns, image_size)
        estimates.append(estimate + log_scale)

        sky_logit, log_error, cell_logit = self.cell_outputs(features).float().chunk(3, 1)
        choice = None
        if self.geometry is not None and aligned is not None:
            estimate, solid, doubt, choice = self.geometry.finish(features, estimate, aligned, rays)
            sky_logit, log_error = sky_logit - solid / 2, log_error + doubt
        estimate = estimate + log_scale
        hidden = self.looks(resized(self.to_finest(features), edges) + edges).float()
        if pixels is not None:
            colour = SHARP_COLOUR_GAIN * pixels
        else:  # any resolution will do, and half is quicker
            colour = (F.avg_pool2d(guide, 2) if self.training else guide) * self.log_colour_gain.exp()
        looks, sky_detail = resized(hidden.contiguous(), colour).split(LOOKS, 1)  # few channels are faster as planes
        looks = torch.cat([colour, looks], 1)
        final, sky_logit = self.upsample(torch.cat([estimate, sky_logit], 1), looks, cell_logit).chunk(2, 1)
        return Decoded([*estimates, estimate, final], 2 * (sky_logit + sky_detail), log_error - 2, aligned, choice)


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(channels)
        self.spread = nn.Conv2d(channels, channels, 3, padding=1)
        self.output = zeroed(nn.Conv2d(channels, channels, 1))

    def forward(self, features: Tensor) -> Tensor:
        normalised = self.norm(features.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        return features + self.output(F.gelu(self.spread(normalised)))


def _ray_features(rays: Tensor, grid: Size) -> tuple[Tensor, Tensor]:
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
