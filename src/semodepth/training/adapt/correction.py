"""Spreading a few measured points over a depth map, along the surfaces that the model sees."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates

from semodepth.training.adapt.evidence import depth_at

GRID = np.array([32, 24, 32])  # cells across, down, and in log depth
LOG_DEPTH_RANGE = np.log([0.5, 250.0])
OUTLIER_LOG = 0.2  # a point this far from the fit counts half
PRIOR_POINTS = 1.0  # where points are fewer than this, the correction fades to nothing
_MAP_WIDTH = 320


class Correction:
    """The log ratio of measured to predicted depth, as a smooth function of the pixel and of the predicted depth.

    A point therefore corrects what lies near it at a like depth, and not the background behind it.
    """

    def __init__(self, depths: Sequence[np.ndarray], points: Sequence[np.ndarray], reach: float) -> None:
        """From (H, W) predictions, and (N, 3) columns, rows and metres on each. `reach` is a share of the image."""
        places, ratios = [], []
        for depth, own in zip(depths, points, strict=True):
            predicted = depth_at(depth, own)
            places.append(_places(own[:, 0], own[:, 1], predicted, depth.shape))
            ratios.append(np.log(own[:, 2] / predicted))
        at, ratio = np.concatenate(places, 1), np.concatenate(ratios)
        cells, sigma = np.ravel_multi_index(tuple(np.rint(at).astype(int)), tuple(GRID)), reach * GRID * (1, 1, 0.7)

        def spread(values: np.ndarray) -> np.ndarray:
            """Sums, in which a point counts once at its own cell."""
            sums = np.bincount(cells, values, GRID.prod()).reshape(GRID).astype(np.float64)
            return gaussian_filter(sums, sigma, mode="constant") * np.prod(sigma * np.sqrt(2 * np.pi))

        weights = np.ones(len(ratio))
        for _ in range(4):
            self.field = spread(weights * ratio) / (spread(weights) + PRIOR_POINTS * np.sqrt(len(depths)))
            weights = 1 / (1 + ((ratio - map_coordinates(self.field, at, order=1)) / OUTLIER_LOG) ** 2)

    def __call__(self, depth: np.ndarray) -> np.ndarray:
        height, width = depth.shape
        size = min(width, _MAP_WIDTH), max(1, round(height * min(1, _MAP_WIDTH / width)))
        small = cv2.resize(depth.astype(np.float32), size, interpolation=cv2.INTER_NEAREST_EXACT)
        rows, columns = np.mgrid[: size[1], : size[0]]
        ratio = map_coordinates(self.field, _places(columns, rows, small, small.shape), np.float32, order=1)
        return depth * np.exp(cv2.resize(ratio, (width, height)))


def _places(columns: np.ndarray, rows: np.ndarray, metres: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """(3, ...) coordinates in the grid."""
    shares = columns / shape[1], rows / shape[0], (np.log(metres) - LOG_DEPTH_RANGE[0]) / np.ptp(LOG_DEPTH_RANGE)
    return np.stack([share.clip(0, 1) * (cells - 1) for share, cells in zip(shares, GRID, strict=True)])
