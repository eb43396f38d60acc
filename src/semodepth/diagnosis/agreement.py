"""Whether radar returns fall on what the LiDAR sees, and whether they would do so better turned or mirrored."""

import cv2
import numpy as np

from semodepth.geometry import Camera

_YAWS_DEG = np.arange(-30, 31)
_AS_GIVEN = 0, 30
_FEWEST_FRAMES, _FEWEST_RETURNS = 20, 400  # with less, chance can favour a wrong yaw
_MOST_RETURNS = 300  # of a frame
_CELL_M, _REACH_M = 0.5, 60
_CELLS = int(_REACH_M / _CELL_M)


class Agreement:
    """Counts over frames, seen from above so that a radar needs no elevation."""

    def __init__(self) -> None:
        self._frames = 0
        self._counts = np.zeros((2, 2, len(_YAWS_DEG)), int)

    def add(self, returns: np.ndarray, truth: np.ndarray, camera: Camera) -> None:
        """One frame's returns and LiDAR points, both as (N, 3) columns, rows and metres."""
        counts = _count(returns[:: len(returns) // _MOST_RETURNS + 1], truth, camera)
        self._frames += bool(counts.any())
        self._counts += counts

    @property
    def share(self) -> float | None:
        """Of the returns, those within about 0.75 m of an obstacle."""
        return float(self._shares()[_AS_GIVEN]) if self._frames else None

    def mistake(self) -> str | None:
        shares = self._shares()
        mirrored, yaw = best = np.unravel_index(shares.argmax(), shares.shape)
        enough = self._frames >= _FEWEST_FRAMES and self._counts[1][_AS_GIVEN] >= _FEWEST_RETURNS
        if not (enough and shares[best] > max(0.3, 1.4 * shares[_AS_GIVEN])):
            return None
        evidence = f"{shares[best]:.0%} of the returns would meet what the LiDAR sees, against {shares[_AS_GIVEN]:.0%}"
        if mirrored:
            return f"The radar looks mirrored: with left and right swapped, {evidence}. Flip the sign of y or azimuth."
        turn = f"{abs(_YAWS_DEG[yaw])} degrees to the {'left' if _YAWS_DEG[yaw] > 0 else 'right'}"
        return f"The radar's or the LiDAR's yaw looks wrong: turned {turn}, {evidence}. Calibrate it again."

    def _shares(self) -> np.ndarray:
        met, judged = self._counts
        return met / np.maximum(judged, 0.6 * judged[_AS_GIVEN] + 1)  # turning returns out of sight earns nothing


def _count(returns: np.ndarray, truth: np.ndarray, camera: Camera) -> np.ndarray:
    """(2, 2, yaws): the returns on an obstacle, then those that could be judged; as given, then mirrored."""
    radar, lidar = (np.column_stack([camera.rays(p[:, :2]), np.ones(len(p))]) * p[:, 2:] for p in (returns, truth))
    near = lidar[lidar[:, 2] < 30]
    if not len(near):
        return np.zeros((2, 2, len(_YAWS_DEG)), int)
    ground = np.percentile(near[:, 1], 80)
    obstacles = lidar[(lidar[:, 1] < ground - 0.5) & (lidar[:, 1] > ground - 3.5)]
    grid = np.zeros((_CELLS, 2 * _CELLS), np.uint8)
    rows, columns, inside = _cells(obstacles[:, 0] + 1j * obstacles[:, 2])
    grid[rows[inside], columns[inside]] = 1
    cv2.dilate(grid, np.ones((3, 3), np.uint8), grid)
    sides = np.stack([radar[:, 0], -radar[:, 0]]) + 1j * radar[:, 2]
    turned = sides[:, None] * np.exp(1j * np.radians(_YAWS_DEG))[:, None]  # to the left, for a positive yaw
    rows, columns, inside = _cells(turned)
    bearings = np.arctan2(lidar[:, 0], lidar[:, 2])
    bearing = np.arctan2(turned.real, turned.imag)
    inside &= (bearing >= bearings.min()) & (bearing <= bearings.max())
    return np.stack([(grid[rows * inside, columns * inside] * inside).sum(axis=-1, dtype=int), inside.sum(axis=-1)])


def _cells(places: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """x + iz in metres to the grid's rows and columns, and whether each is on it."""
    rows, columns = np.floor(places.imag / _CELL_M).astype(int), np.floor(places.real / _CELL_M).astype(int) + _CELLS
    return rows, columns, (rows >= 0) & (rows < _CELLS) & (columns >= 0) & (columns < 2 * _CELLS)
