"""From a list of returns to the cells of a level. No full-size radar map is ever built."""

from typing import NamedTuple

import torch
from torch import Tensor

from semodepth.inputs import Field
from semodepth.nn.blocks.cells import RadarCells, Size
from semodepth.nn.blocks.quirks import bilinear_taps


class Centres(NamedTuple):
    """The cells on which windows are centred."""

    mask: Tensor  # (B, H x W) bool
    most: int  # a bound on how many are set in one frame, known without reading the mask


def pool_returns(features: Tensor, returns: Tensor, image_size: Size, size: Size, quirk: bool = False) -> RadarCells:
    """The mean of each cell's (B, N, C) features, for (B, N, 7) returns on an image that `size` cells cover."""
    rows, columns, valid = _pixels(returns)
    if quirk:
        cells, weights = _outer(
            bilinear_taps(rows, image_size[0], size[0]), bilinear_taps(columns, image_size[1], size[1]), size
        )
        weights = weights * valid[..., None]
        spread = (features[:, :, None] * weights[..., None].to(features.dtype)).flatten(1, 2)
        return RadarCells.summed(spread, cells.flatten(1), weights.flatten(1) > 0, size)
    cells = _cell(rows, image_size[0], size[0]) * size[1] + _cell(columns, image_size[1], size[1])
    counts = returns.new_zeros(len(cells), size[0] * size[1]).scatter_add(1, cells, valid.to(returns.dtype))
    share = 1 / counts.gather(1, cells).clamp(min=1)
    return RadarCells.summed(features * share[..., None].to(features.dtype), cells, valid, size)


def window_centres(returns: Tensor, image_size: Size, size: Size) -> Centres:
    """The cells that an adaptive max pool of the full-size mask of returns would set."""
    rows, columns, valid = _pixels(returns)
    cells, weights = _outer(_bins(rows, image_size[0], size[0]), _bins(columns, image_size[1], size[1]), size)
    hits = (weights * valid[..., None]).flatten(1)
    area = size[0] * size[1]
    return Centres(hits.new_zeros(len(hits), area).scatter_add(1, cells.flatten(1), hits) > 0, min(hits.shape[1], area))


def _pixels(returns: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    row, column = returns[..., Field.ROW].round().long(), returns[..., Field.COLUMN].round().long()
    return row, column, returns[..., Field.VALID] > 0


def _cell(pixel: Tensor, pixels: int, cells: int) -> Tensor:
    """The cell that holds a pixel's centre, along one axis."""
    return ((2 * pixel + 1) * cells // (2 * pixels)).clamp(0, cells - 1)


def _bins(pixel: Tensor, pixels: int, cells: int) -> tuple[Tensor, Tensor]:
    """Adaptive pooling's bins overlap unless they divide the axis, so a pixel lies in a first and a last one."""
    first, last = pixel * cells // pixels, ((pixel + 1) * cells - 1) // pixels
    bins = torch.stack([first, last] if pixels % cells else [first], -1).clamp(0, cells - 1)
    return bins, torch.ones_like(bins, dtype=torch.float32)


def _outer(down: tuple[Tensor, Tensor], across: tuple[Tensor, Tensor], size: Size) -> tuple[Tensor, Tensor]:
    """(B, N, taps) cells and weights along each axis, to those of the grid."""
    cells = down[0][..., None] * size[1] + across[0][..., None, :]
    return cells.flatten(2), (down[1][..., None] * across[1][..., None, :]).flatten(2)
