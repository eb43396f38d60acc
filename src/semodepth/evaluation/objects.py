"""How well the depth of labelled objects is estimated. A missed van is a small share of a frame's pixels."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from semodepth.datasets.base import Sample
from semodepth.geometry import project_lidar

_FEWEST_POINTS, _FARTHEST_M = 8, 60
_WITHIN, _MISSED = 0.1, 1.5


def object_points(sample: Sample) -> Iterator[tuple[int, np.ndarray]]:
    """The index and the (M, 3) columns, rows and metres of each box that is near and well enough seen to score."""
    if sample.boxes is None or sample.sweep is None or sample.frame.camera is None:
        return
    ahead = sample.sweep[sample.sweep[:, 2] > 0]
    for index, inside in enumerate(sample.boxes.contains(ahead)):
        if inside.sum() >= _FEWEST_POINTS:
            seen = project_lidar(ahead[inside], np.eye(4), sample.frame.camera)
            if len(seen) >= _FEWEST_POINTS and np.median(seen[:, 2]) < _FARTHEST_M:
                yield index, seen


def depth_ratio(depth: np.ndarray, points: np.ndarray) -> float:
    """The median of predicted over true depth at (M, 3) whole columns, rows and metres."""
    return float(np.median(depth[points[:, 1].astype(np.intp), points[:, 0].astype(np.intp)] / points[:, 2]))


def object_shares(ratios: Sequence[float]) -> dict[str, Any]:
    """The number of objects, and the shares within 10% and over 50% too far. With no object, the shares are None."""
    count = len(ratios)
    return {
        "count": count,
        "within_10": sum(abs(ratio - 1) < _WITHIN for ratio in ratios) / count if count else None,
        "missed": sum(ratio > _MISSED for ratio in ratios) / count if count else None,
    }
