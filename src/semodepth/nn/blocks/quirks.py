"""The two ways in which the authors' released code differs from their paper. Their weights need both."""

import torch
from torch import Tensor


def bilinear_taps(pixel: Tensor, pixels: int, cells: int) -> tuple[Tensor, Tensor]:
    """`resize_quirk`: the (..., taps) cells that read a pixel along one axis, and their weights.

    A bilinear resize with no antialiasing reads only the two pixels beside each cell's centre, so most returns get
    weight 0. Two cells can read one pixel only where they are less than two pixels apart.
    """
    scale = pixels / cells
    position = (pixel + 0.5) / scale - 0.5
    taps = [position.round()] if scale >= 2 else [position.floor(), position.floor() + 1]
    cell = torch.stack(taps, -1)
    weight = (1 - ((cell + 0.5) * scale - 0.5 - pixel[..., None]).abs()).clamp(min=0)
    return cell.long().clamp(0, cells - 1), weight * ((cell >= 0) & (cell < cells))


def untransposed(tokens: Tensor) -> Tensor:
    """`window_quirk`: (B, H x W, C) tokens as they come out when a C x H x W map is read with no transpose."""
    return tokens.transpose(1, 2).reshape(tokens.shape)
