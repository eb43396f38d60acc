"""PyTorch operators whose usual translation is wrong or slow on some runtime."""

from collections.abc import Sequence

import torch
from torch.nn import functional as F

from semodepth.export.values import Value, constant, op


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


def select_scatter(whole: Value, part: Value, dim: int, index: int) -> Value:
    """A write through a view such as x[:, 0], as a join and not a scatter of every element."""
    count = whole.shape[dim]
    before, after = (
        [op.Slice(whole, constant([start]), constant([end]), constant([dim]))] if start < end else []
        for start, end in ((0, index % count), (index % count + 1, count))
    )
    return op.Concat(*before, op.Unsqueeze(part, constant([dim])), *after, axis=dim)
