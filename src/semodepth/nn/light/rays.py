"""Ray directions in a levelled frame: `across` and `down`, in metres for each metre of depth."""

import torch
from torch import Tensor
from torch.nn import functional as F

from semodepth.nn.blocks.cells import Size


def levelled(rays: Tensor, up: Tensor) -> Tensor:
    """(B, 2, H, W) x/z and y/z, to how far each ray goes to the right and down under the (B, 3) unit vector `up`."""
    right = F.normalize(torch.eye(3, device=up.device)[0] - up[:, :1] * up, dim=1)
    axes = torch.stack([right, -up], 1)[..., None, None]
    return axes[:, :, 0] * rays[:, :1] + axes[:, :, 1] * rays[:, 1:] + axes[:, :, 2]


def rays_at(rays: Tensor, across: Tensor, down: Tensor) -> Tensor:
    """(B, 2, N) rays at (B, N) places, each from 0 to 1 over the image."""
    grid = torch.stack([across, down], -1)[:, None] * 2 - 1
    return F.grid_sample(rays, grid, padding_mode="border", align_corners=True)[:, :, 0]


def cell_rays(rays: Tensor, size: Size) -> Tensor:
    """(B, 2, H, W) rays through the centres of a grid's cells."""
    lattice = F.interpolate(rays, (2 * size[0] + 1, 2 * size[1] + 1), mode="bilinear", align_corners=True)
    return lattice[:, :, 1::2, 1::2].clamp(-4, 4)
