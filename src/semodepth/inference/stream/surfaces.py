"""Averages over surfaces: over pixels that are close both in the image and in depth. It is a bilateral grid."""

import cv2
import numpy as np

_KERNEL = np.array([1, 2, 1], np.float32) / 4


class Surfaces:
    """Cells of `span` pixels a side and `thickness` in log depth, for one (H, W) map of log depth."""

    def __init__(self, log_depth: np.ndarray, span: float, thickness: float) -> None:
        height, width = log_depth.shape
        level = (log_depth - log_depth.min()) / np.float32(thickness) + 1
        rows, columns = (np.arange(count, dtype=np.float32) / np.float32(span) + 1 for count in (height, width))
        self._shape = tuple(int(along.max()) + 3 for along in (level, rows, columns))
        _, high, wide = self._shape
        cell = np.rint(level) * (high * wide) + (np.rint(rows) * wide)[:, None] + np.rint(columns)
        self._cells, self._area = cell.astype(np.intp).ravel(), span**2
        below = np.floor(level)
        self._between = level - below
        self._columns, self._rows = np.tile(columns, (height, 1)), below * high + rows[:, None]

    def density(self, values: np.ndarray) -> np.ndarray:
        """For each pixel, the sum of (H, W) values over its surface nearby, for each pixel of a cell's area."""
        levels, high, wide = self._shape
        sums: np.ndarray = np.bincount(self._cells, values.ravel(), levels * high * wide).astype(np.float32)
        sums = cv2.filter2D(sums.reshape(levels, -1), -1, _KERNEL[:, None] * (2 / self._area))
        sums = cv2.sepFilter2D(sums.reshape(-1, wide), -1, _KERNEL, _KERNEL)
        near, far = (cv2.remap(sums, self._columns, self._rows + step, cv2.INTER_LINEAR) for step in (0, high))
        return near + self._between * (far - near)
