"""Returns, as the light decoder reads them."""

from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from semodepth.inputs import Field
from semodepth.nn.blocks.cells import Size

PROBE_HEIGHTS_M = (0.0, -0.5, 0.6, 1.5)  # above each return, where it is compared with an estimate
CLUES = 5 + 1 + 2 * len(PROBE_HEIGHTS_M)


class Points(NamedTuple):
    """(B, N) values for each return."""

    across: Tensor  # 0..1 from the image's left edge
    down: Tensor  # 0..1 from its top edge
    log_depth: Tensor
    valid: Tensor  # 0 on padding; else 1, or a weight once ghosts are screened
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

    def residuals(self, estimate: Tensor) -> Tensor:
        """(B, N, probes) log depth of each return, less a (B, 1, H, W) estimate's at a few heights above it."""
        down = torch.stack([self.down - height * self.down_per_metre for height in PROBE_HEIGHTS_M], -1)
        grid = torch.stack([self.across[..., None].expand_as(down), down], -1) * 2 - 1
        seen = F.grid_sample(estimate, grid, padding_mode="border", align_corners=False)[:, 0]
        return self.log_depth[..., None] - seen

    def clues(self, residuals: Tensor) -> Tensor:
        """(B, N, CLUES) traits, depth, and how well each return fits the estimate."""
        fit = [self.log_depth[..., None] - 3, (2 * residuals).tanh(), (-5 * residuals.abs()).exp()]
        return torch.cat([self.traits, *fit], -1)
