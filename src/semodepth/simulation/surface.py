"""What a radar could see of a frame: points of visible surfaces, with their height over the ground."""

from typing import NamedTuple, Self

import numpy as np

from semodepth.geometry import Camera

SCENERY = -1  # in place of an object's index


class Surface(NamedTuple):
    points: np.ndarray  # (M, 3) columns, rows and metres
    height: np.ndarray  # (M,) metres over the ground's plane
    standing: np.ndarray  # (M,) metres over the lowest point nearby, which holds on slopes too
    owner: np.ndarray  # (M,) index of the vehicle or person that the point lies on, or SCENERY
    ground: np.ndarray  # (3,) the ground's y in the optical frame, as a plane in (x, z, 1)

    @classmethod
    def of(cls, points: np.ndarray, camera: Camera, owner: np.ndarray | None = None) -> Self:
        """Fit the ground under (M, 3) columns, rows and metres, seen by a roughly upright camera."""
        owner = np.full(len(points), SCENERY) if owner is None else owner
        if len(points) < 3:
            return cls(points, np.zeros(len(points)), np.zeros(len(points)), owner, np.zeros(3))
        x, y, z = camera.unproject(points).T
        cell = np.clip(np.log(z) * 4, 0, 31).astype(int) * 16 + np.clip(x / z * 6 + 8, 0, 15).astype(int)

        def over_lowest(height: np.ndarray) -> np.ndarray:
            lowest = np.full(32 * 16, np.inf)
            np.minimum.at(lowest, cell, height)
            return height - lowest[cell]

        basis = np.column_stack([x, z, np.ones(len(z))])
        low = np.flatnonzero(over_lowest(-y) == 0)
        weight = 1 / z[low]
        for _ in range(4):  # cells that show no ground lie above the plane, and lose their weight
            plane = np.linalg.lstsq(basis[low] * weight[:, None], y[low] * weight, rcond=None)[0]
            weight = 1 / z[low] / (1 + (np.maximum(basis[low] @ plane - y[low], 0) / 0.15) ** 2)
        height = basis @ plane - y
        return cls(points, height, np.where(height > 1, height, over_lowest(height)), owner, plane)

    def subset(self, which: np.ndarray | slice) -> Self:
        return type(self)(*(values[which] for values in self[:-1]), self.ground)  # type: ignore[call-arg]
