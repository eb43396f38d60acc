"""The vehicle's height over time, which nuScenes' poses leave out: their z is always 0, even on a hill."""

from itertools import pairwise

import numpy as np
from numba import njit

from semodepth.preparation.sweep import Sweep

CELL_M = 0.5
CELLS = 80  # along each side of the ground that two sweeps are compared on
LEAST_SHARED_CELLS = 20


def missing_heights(sweeps: list[Sweep], world_from_sensor: np.ndarray) -> np.ndarray:
    """Metres to add to the z of each pose, so that the ground in each sweep meets that in the one before."""
    rises = [0.0]
    for pair, poses in zip(pairwise(sweeps), pairwise(world_from_sensor), strict=True):
        corner = (poses[0][:2, 3] + poses[1][:2, 3] - CELLS * CELL_M) / 2
        earlier, later = (_lowest(sweep.blocks, pose, corner) for sweep, pose in zip(pair, poses, strict=True))
        shared = np.isfinite(earlier) & np.isfinite(later)
        rises.append(np.median(earlier[shared] - later[shared]) if shared.sum() >= LEAST_SHARED_CELLS else 0.0)
    return np.cumsum(rises)


@njit(cache=True)
def _lowest(blocks: np.ndarray, pose: np.ndarray, corner: np.ndarray) -> np.ndarray:
    """The least world z in each cell of a grid seen from above; infinite where there is no point."""
    lowest = np.full((CELLS, CELLS), np.inf)
    (a, b, c, tx), (d, e, f, ty), (g, h, i, tz) = pose[0], pose[1], pose[2]
    for block in blocks:
        for n in range(block.shape[1]):
            x, y, z = block[0, n], block[1, n], block[2, n]
            east = (a * x + b * y + c * z + tx - corner[0]) / CELL_M
            north = (d * x + e * y + f * z + ty - corner[1]) / CELL_M
            if 0 <= east < CELLS and 0 <= north < CELLS:
                lowest[int(east), int(north)] = min(lowest[int(east), int(north)], g * x + h * y + i * z + tz)
    return lowest
