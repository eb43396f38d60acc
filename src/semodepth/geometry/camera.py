"""The camera model."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

Lens = Literal["pinhole", "plumb_bob", "rational_polynomial", "equidistant"]


@dataclass(frozen=True)
class Camera:
    """Intrinsics in pixels. `distortion` is in ROS's order for the lens."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    lens: Lens = "pinhole"
    distortion: tuple[float, ...] = ()

    def project(self, points: np.ndarray) -> np.ndarray:
        """(N, 3) points in the camera frame to (N, 2) columns and rows; NaN where the lens cannot see the point."""
        with np.errstate(divide="ignore", invalid="ignore"):
            rays = np.where(points[:, 2:] > 0, points[:, :2] / points[:, 2:], np.nan)
        return rays * (self.fx, self.fy) + (self.cx, self.cy)

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """(N, 2) columns and rows to (N, 2) finite x/z and y/z."""
        return (pixels - (self.cx, self.cy)) / (self.fx, self.fy)

    def resized(self, width: int, height: int) -> Self:
        """The camera of the same image resampled to another size."""
        sx, sy = width / self.width, height / self.height
        cx, cy = (self.cx + 0.5) * sx - 0.5, (self.cy + 0.5) * sy - 0.5
        return replace(self, width=width, height=height, fx=self.fx * sx, fy=self.fy * sy, cx=cx, cy=cy)

    def cropped(self, left: int, top: int, width: int, height: int) -> Self:
        """The camera of a window of the image."""
        return replace(self, width=width, height=height, cx=self.cx - left, cy=self.cy - top)
