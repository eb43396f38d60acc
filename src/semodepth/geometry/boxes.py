"""Labelled objects."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from semodepth.geometry.transforms import invert, transform


@dataclass(frozen=True)
class Boxes:
    """Cuboids in some frame. A box's own frame is at its centre: x along its length, z up."""

    poses: np.ndarray  # (K, 4, 4) frame_from_box
    sizes: np.ndarray  # (K, 3) length, width and height in metres

    def __len__(self) -> int:
        return len(self.sizes)

    def moved(self, other_from_frame: np.ndarray) -> Self:
        return type(self)(other_from_frame @ self.poses, self.sizes)

    def contains(self, points: np.ndarray, margin_m: float = 0.1, floor_m: float = 0.3) -> np.ndarray:
        """(K, N) bool for (N, 3) points. The lowest `floor_m` of each box are left out, as they hold road."""
        inside = np.zeros((len(self), len(points)), bool)
        for row, pose, size in zip(inside, self.poses, self.sizes, strict=True):
            near = np.abs(points[:, 0] - pose[0, 3]) <= np.linalg.norm(size / 2 + margin_m)
            local = transform(invert(pose), points[near])
            row[near] = (np.abs(local) < size / 2 + margin_m).all(1) & (local[:, 2] > floor_m - size[2] / 2)
        return inside
