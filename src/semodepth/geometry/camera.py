"""The camera model."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from semodepth.errors import InputError
from semodepth.geometry.lenses import Lens, distort, undistort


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

    @classmethod
    def from_matrix(
        cls, matrix: ArrayLike, width: int, height: int, lens: Lens = "pinhole", distortion: tuple[float, ...] = ()
    ) -> Self:
        """From the 3x3 camera matrix K."""
        k = np.asarray(matrix, np.float64).ravel().tolist()
        if len(k) != 9 or not np.allclose([k[3], *k[6:]], [0, 0, 0, 1], atol=1e-6):
            raise InputError(
                "the camera matrix must be [fx, 0, cx, 0, fy, cy, 0, 0, 1], row by row. "
                "Is it transposed, or is the camera uncalibrated?"
            )
        return cls(width, height, k[0], k[4], k[2], k[5], lens, distortion)

    @property
    def matrix(self) -> np.ndarray:
        """The 3x3 camera matrix K."""
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], np.float64)

    def project(self, points: np.ndarray) -> np.ndarray:
        """(N, 3) points in the camera frame to (N, 2) columns and rows; NaN where the lens cannot see the point."""
        with np.errstate(all="ignore"):
            rays = points[:, :2] / np.where(points[:, 2:] > 0, points[:, 2:], np.nan)
            if self.lens != "pinhole":
                rays = distort(rays, self.lens, tuple(self.distortion))
        return rays * (self.fx, self.fy) + (self.cx, self.cy)

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """(N, 2) columns and rows to (N, 2) finite x/z and y/z."""
        rays = (pixels - (self.cx, self.cy)) / (self.fx, self.fy)
        return rays if self.lens == "pinhole" else undistort(rays, self.lens, tuple(self.distortion))

    def unproject(self, points: np.ndarray) -> np.ndarray:
        """(N, 3) columns, rows and metres to (N, 3) float64 points in the camera frame."""
        return np.column_stack([self.rays(points[:, :2]), np.ones(len(points))]) * points[:, 2:]

    def to_image(self, points: np.ndarray) -> np.ndarray:
        """The inverse of `unproject`."""
        return np.column_stack([self.project(points), points[:, 2]])

    def resized(self, width: int, height: int) -> Self:
        """The camera of the same image resampled to another size."""
        sx, sy = width / self.width, height / self.height
        cx, cy = (self.cx + 0.5) * sx - 0.5, (self.cy + 0.5) * sy - 0.5
        return replace(self, width=width, height=height, fx=self.fx * sx, fy=self.fy * sy, cx=cx, cy=cy)

    def cropped(self, left: int, top: int, width: int, height: int) -> Self:
        """The camera of a window of the image."""
        return replace(self, width=width, height=height, cx=self.cx - left, cy=self.cy - top)
