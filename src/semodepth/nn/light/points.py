"""Returns, as the light decoder reads them."""

from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from semodepth.inputs import Field
from semodepth.nn.blocks.cells import Size

PROBE_HEIGHTS_M = (0.0, -0.5, 0.6, 1.5)  # above each return, where it is compared with an estimate
CLUES = 5 + 1 + 2 * len(PROBE_HEIGHTS_M)
QUALITIES, RIG_CLUES = 4, 8
EXACT_WITHIN = (0.15, 0.3, 0.3)  # metres of range, and degrees of bearing and elevation
MOVING_FROM_M_S = 0.8


class Points(NamedTuple):
    """(B, N) values for each return."""

    across: Tensor  # 0..1 from the image's left edge
    down: Tensor  # 0..1 from its top edge
    log_depth: Tensor
    valid: Tensor  # 0 on padding; else 1, or a weight once ghosts are screened
    down_per_metre: Tensor  # how far one metre of height moves it in the image
    traits: Tensor  # (B, N, 5): has elevation, RCS, |Doppler|, metres below the camera, log of the frame's count
    qualities: Tensor | None = None  # (B, N, QUALITIES) from 0 to 1: is exact, is moving, is fast, speed is known
    rig_clues: Tensor | None = None  # (B, N, RIG_CLUES): those, height over the ground, and the elevation check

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

    def with_qualities(self, returns: Tensor) -> Self:
        """Exact points also get back any weight that the ghost screen took."""
        stated = returns[..., Field.RANGE_ACCURACY : Field.ELEVATION_ACCURACY + 1]
        worst = torch.stack([each / limit for each, limit in zip(stated.unbind(-1), EXACT_WITHIN, strict=True)]).amax(0)
        exact = (4 * (1 - worst)).clamp(0, 1) * (stated.amin(-1) > 0)
        speed = returns[..., Field.OWN_SPEED]
        slow = returns[..., Field.VALID] * (speed >= 0) * (speed < 6)  # mostly static, so they show Doppler's noise
        noise = (slow * speed.clamp(max=3)).sum(1, keepdim=True) / (slow.sum(1, keepdim=True) + 10)
        moving = (speed / (7 * noise).clamp(min=MOVING_FROM_M_S) - 0.5).clamp(0, 1)
        qualities = torch.stack([exact, moving, (speed / 10).clamp(0, 1), (speed >= 0).float()], -1)
        return self._replace(valid=torch.lerp(self.valid, returns[..., Field.VALID], exact), qualities=qualities)

    def with_rig_clues(self, heights: Tensor, bias: Tensor, trust: Tensor) -> Self:
        """From (B, N) metres over the ground, and the frame's (B, 1) elevation bias and trust."""
        assert self.qualities is not None
        clues = [(heights / 2).tanh(), (-4 * heights.square()).clamp(min=-20).exp(), 20 * bias.abs(), 1 - trust]
        stacked = torch.stack([clue.expand_as(heights) for clue in clues], -1)
        return self._replace(rig_clues=torch.cat([self.qualities, stacked], -1))

    @property
    def exact(self) -> Tensor:
        assert self.qualities is not None
        return self.qualities[..., 0]

    @property
    def moving(self) -> Tensor:
        assert self.qualities is not None
        return self.qualities[..., 1]

    def cells(self, size: Size) -> tuple[Tensor, Tensor]:
        """Row and column on a grid that covers the image."""
        return (self.down * size[0]).long().clamp(0, size[0] - 1), (self.across * size[1]).long().clamp(0, size[1] - 1)

    def read(self, maps: Tensor, heights_m: tuple[float, ...]) -> Tensor:
        """(B, N, heights, C) values of (B, C, H, W) maps at so many metres above each return."""
        down = torch.stack([self.down - height * self.down_per_metre for height in heights_m], -1)
        grid = torch.stack([self.across[..., None].expand_as(down), down], -1) * 2 - 1
        return F.grid_sample(maps, grid, padding_mode="border", align_corners=False).permute(0, 2, 3, 1)

    def residuals(self, estimate: Tensor) -> Tensor:
        """(B, N, probes) log depth of each return, less a (B, 1, H, W) estimate's at a few heights above it."""
        return self.log_depth[..., None] - self.read(estimate, PROBE_HEIGHTS_M)[..., 0]

    def clues(self, residuals: Tensor) -> Tensor:
        """(B, N, CLUES) traits, depth, and how well each return fits the estimate."""
        fit = [self.log_depth[..., None] - 3, (2 * residuals).tanh(), (-5 * residuals.abs()).exp()]
        return torch.cat([self.traits, *fit], -1)
