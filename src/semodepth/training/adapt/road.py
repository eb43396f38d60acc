"""The road as a level plane under the camera. Nothing that the camera sees lies beneath it."""

from typing import NamedTuple

import cv2
import numpy as np

from semodepth.geometry import Camera

STEEP = 0.06  # the slope below the horizon from which a point's height hardly depends on the camera's pitch
TRAFFIC_RANGE_M = 40.0
_SAMPLED_ROWS = 60


class Road(NamedTuple):
    camera: Camera
    up: np.ndarray  # (3,) unit vector in the optical frame
    height_m: float = np.inf  # of the camera; infinite where unknown

    def in_space(self, points: np.ndarray) -> np.ndarray:
        """(N, 3) columns, rows and metres to x, y and z."""
        return np.column_stack([self.camera.rays(points[:, :2]), np.ones(len(points))]) * points[:, 2:]

    def below_camera(self, points: np.ndarray) -> np.ndarray:
        """(N,) metres, for (N, 3) columns, rows and metres."""
        return -self.in_space(points) @ self.up

    def over(self, points: np.ndarray, margin: float) -> np.ndarray:
        """Those of (N, 3) points that are at most `margin` camera heights down, with some allowance for pitch."""
        return points[self.below_camera(points) < margin * self.height_m + 0.005 * points[:, 2]]

    def under_map(self, depth: np.ndarray) -> "Road":
        """The road at the height of the lowest wide surface in an (H, W) depth map."""
        pixels = np.mgrid[tuple(slice(0, side, len(depth) // _SAMPLED_ROWS + 1) for side in depth.shape)].reshape(2, -1)
        points = np.column_stack([pixels[1], pixels[0], depth[pixels[0], pixels[1]]])
        below = self.below_camera(points)
        low = below[below > STEEP * points[:, 2]]
        return self._replace(height_m=float(np.percentile(low, 90)) if len(low) else np.inf)

    def depth(self) -> np.ndarray:
        """(H, W) metres to the road, and a huge number above its horizon."""
        return self.height_m / self._slopes().clip(1e-6)

    def traffic_band(self) -> np.ndarray:
        """(H, W) bool: the pixels around the horizon, in which a car some way off would be seen."""
        slopes = self._slopes()
        return (slopes > -0.025) & (slopes < 0.1)

    def _slopes(self) -> np.ndarray:
        """(H, W) metres that each pixel's ray falls for each metre of depth."""
        size = self.camera.width, self.camera.height
        coarse = self.camera.resized(*(side // 4 + 1 for side in size))
        pixels = np.indices((coarse.width, coarse.height), np.float64).T.reshape(-1, 2)
        slope = self._replace(camera=coarse).below_camera(np.column_stack([pixels, np.ones(len(pixels))]))
        return cv2.resize(np.nan_to_num(slope).reshape(coarse.height, coarse.width).astype(np.float32), size)
