"""The reduced resolutions at which a stream works."""

from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np

from semodepth.frame import Frame
from semodepth.geometry import Camera
from semodepth.geometry.points import rescaled

MATCHED_PIXELS = 640 * 360  # images are matched at up to this size, and depth is fused at half of its width


class Grid:
    """The pixels at which depth is fused. Arrays on it are float32 of `shape`."""

    def __init__(self, camera: Camera) -> None:
        shrink = min(1, (MATCHED_PIXELS / (camera.width * camera.height)) ** 0.5) / 2
        self.size = width, height = max(round(camera.width * shrink), 1), max(round(camera.height * shrink), 1)
        self.shape = height, width
        self.camera, self.matched_camera = camera.resized(width, height), camera.resized(2 * width, 2 * height)
        self.pixels = np.ascontiguousarray(np.indices(self.size, np.float32).T)  # (H, W, 2) columns and rows
        rays = self.camera.rays(self.pixels.reshape(-1, 2).astype(np.float64))
        self.rays = np.column_stack([rays, np.ones(len(rays))]).astype(np.float32).reshape(height, width, 3)

    def reduced(self, values: np.ndarray) -> np.ndarray:
        """One sample of a full-size map for each pixel. A mean would invent depths between a thing and its ground."""
        return cv2.resize(values, self.size, interpolation=cv2.INTER_NEAREST_EXACT)

    def small_frame(self, frame: Frame) -> Frame:
        """The frame at the size at which images are matched."""
        size = self.matched_camera.width, self.matched_camera.height
        image = frame.image
        while image.shape[1] >= 2 * size[0]:  # halving is several times as fast as any other mean
            image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        mask = None if frame.mask is None else cv2.resize(frame.mask.astype(np.float32), size) > 0
        returns = frame.returns.moved_to(rescaled(frame.returns.points, frame.image.shape[1::-1], size))
        return replace(frame, image=cv2.resize(image, size), returns=returns, camera=self.matched_camera, mask=mask)

    def project(self, points: np.ndarray) -> np.ndarray:
        """(H, W, 3) points to (H, W, 2) columns and rows, far outside the grid where the lens cannot see them."""
        pixels = self.camera.project(points.reshape(-1, 3)).astype(np.float32).reshape(*self.shape, 2)
        return np.nan_to_num(pixels, copy=False, nan=-1e4).clip(-1e4, 1e4)

    def holds(self, pixels: np.ndarray, margin: float = 1) -> np.ndarray:
        """Which of (..., 2) columns and rows are inside the grid."""
        columns, rows = pixels[..., 0], pixels[..., 1]
        return (
            (np.minimum(columns, rows) >= margin)
            & (columns <= self.size[0] - 1 - margin)
            & (rows <= self.size[1] - 1 - margin)
        )


grid_of = lru_cache(maxsize=8)(Grid)


def sample(values: np.ndarray, pixels: np.ndarray, nearest: bool = False) -> np.ndarray:
    """A map's values at (H, W, 2) columns and rows."""
    how = cv2.INTER_NEAREST if nearest else cv2.INTER_LINEAR
    return cv2.remap(values, pixels, None, how, borderMode=cv2.BORDER_REPLICATE)


def moved(points: np.ndarray, a_from_b: np.ndarray) -> np.ndarray:
    """(H, W, 3) float32 points in b to the same in a."""
    return cv2.transform(points, a_from_b[:3])
