"""What the network says of one frame, on the grid."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from semodepth.config.network import HALF_CONFIDENCE_M
from semodepth.frame import Frame
from semodepth.inference.cloud import level_axes
from semodepth.inference.model import Prediction
from semodepth.inference.stream.grid import Grid

_USUAL_STD = 0.15  # of a network's log depth
_TRUST_IN_CONFIDENCE = 0.8  # the rest goes to the usual figure, so that a badly calibrated confidence does little harm
_STEEPEST_SLOPE = 0.15


@dataclass(frozen=True)
class View:
    """Maps are float32 on the grid."""

    grid: Grid
    depth: np.ndarray  # metres
    log_depth: np.ndarray
    variance: np.ndarray  # of log depth
    solid: np.ndarray  # bool: neither sky nor the rig itself
    axes: np.ndarray  # (3, 3): ahead, left and up, level with the road, as rows in the camera's frame
    rise: np.ndarray  # height over the camera for each metre of depth
    camera_height_m: float

    @classmethod
    def of(cls, frame: Frame, prediction: Prediction, grid: Grid, travel: np.ndarray | None) -> Self:
        """`travel`, the camera's (3,) step, runs along the road and so corrects the pitch."""
        depth = np.fmax(grid.reduced(prediction.depth), 0.1)
        solid = depth < 0.9999 * prediction.max_depth
        if frame.mask is not None:
            solid &= grid.reduced(frame.mask.astype(np.uint8)) == 0
        std = np.full_like(depth, _USUAL_STD)
        if prediction.confidence is not None:
            error_m = HALF_CONFIDENCE_M * (1 / np.fmax(grid.reduced(prediction.confidence), 0.02) - 1)
            std *= (np.clip(1.25 * error_m / depth, 0.03, 0.6) / _USUAL_STD) ** _TRUST_IN_CONFIDENCE
        up = level_axes(frame.up)[2]
        if travel is not None and abs(slope := up @ (way := travel / np.linalg.norm(travel))) < _STEEPEST_SLOPE:
            up = (up - slope * way) / np.sqrt(1 - slope**2)
        axes = level_axes(up).astype(np.float32)
        rise = grid.rays @ axes[2]
        near = (rise * depth)[::4, ::4][(solid & (depth < 30))[::4, ::4]]
        height = -float(np.percentile(near, 15)) if len(near) else 1.5  # in the network's scale, as all heights are
        return cls(grid, depth, np.log(depth), std**2, solid, axes, rise, height)

    @property
    def height(self) -> np.ndarray:
        """Metres over the road."""
        return self.rise * self.depth + self.camera_height_m
