"""PyTorch operators whose usual translation is wrong or slow on some runtime."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional as F

from semodepth.export.values import Value, constant, op

_FEW_CHANNELS = 3


def antialiased_bicubic(
    maps: Value, size: Sequence[int], align_corners: bool, scales: Sequence[float] | None = None
) -> Value:
    """Two matrix products. OpenVINO's antialiased Resize gives other values than the standard's."""
    down, across = (
        F.interpolate(
            torch.eye(old)[None, None], (new, old), mode="bicubic", align_corners=align_corners, antialias=True
        )
        for old, new in zip(maps.shape[2:], size, strict=True)
    )
    return op.MatMul(op.MatMul(constant(down[0, 0]), maps), constant(across[0, 0].T.contiguous()))


def bilinear(maps: Value, size: Sequence[int], align_corners: bool, scales: Sequence[float] | None = None) -> Value:
    """Gathers for an image or a depth map, where OpenVINO's Resize, which vectorises over channels, is slow."""
    batch, channels, *old = maps.shape
    if channels > _FEW_CHANNELS:
        corners = "align_corners" if align_corners else "half_pixel"
        sizes = constant([batch, channels, *size])
        return op.Resize(maps, None, None, sizes, mode="linear", coordinate_transformation_mode=corners)
    for axis in (1, 0) if size[0] > old[0] else (0, 1):  # columns are slower to gather, so where there are fewest rows
        ramp = torch.arange(old[axis], dtype=torch.float64)[None, None]
        position = F.interpolate(ramp, size[axis], mode="linear", align_corners=align_corners)[0, 0].numpy()
        before, after = (
            op.Gather(maps, constant(index.clip(0, old[axis] - 1).astype(np.int64)), axis=2 + axis)
            for index in (np.floor(position), np.floor(position) + 1)
        )
        share = (position % 1).astype(np.float32).reshape((-1,) if axis else (-1, 1))
        maps = op.Add(before, op.Mul(op.Sub(after, before), constant(share)))
    return maps


def select_scatter(whole: Value, part: Value, dim: int, index: int) -> Value:
    """A write through a view such as x[:, 0], as a join and not a scatter of every element."""
    count = whole.shape[dim]
    before, after = (
        [op.Slice(whole, constant([start]), constant([end]), constant([dim]))] if start < end else []
        for start, end in ((0, index % count), (index % count + 1, count))
    )
    return op.Concat(*before, op.Unsqueeze(part, constant([dim])), *after, axis=dim)
