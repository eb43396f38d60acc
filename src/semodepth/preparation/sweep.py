"""A LiDAR sweep, laid out so that loops over it vectorise and can skip most of it."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numba import njit

from semodepth.errors import InputError
from semodepth.io.clouds import read_fields

BLOCK = 256  # points. A LiDAR stores them as it turns, so a block is a thin wedge.
VEHICLE_RADIUS_M = 2.5  # nuScenes' LiDAR hits its own car out to 2.2 m, and the road from 3 m


class Sweep(NamedTuple):
    blocks: np.ndarray  # (N, 3, BLOCK) float32 x, y, z in the sensor's frame; the last point repeats to fill them
    bounds: np.ndarray  # (N, 2, 3) float32: the centre and half size of a box round each block


def read_sweep(path: Path) -> Sweep:
    """The points that are finite and not on the vehicle itself."""
    fields = read_fields(path)
    if not fields.keys() >= set("xyz"):
        raise InputError(f"{path} has no fields x, y and z. Use the data set's own files.")
    return Sweep(*_in_blocks(*(np.require(fields[axis], np.float32, "A") for axis in "xyz")))


@njit(inline="always")
def span(plane: np.ndarray, bounds: np.ndarray) -> tuple[float, float]:
    """The least and greatest of `plane` . (x, y, z, 1) over a block's bounds."""
    middle = plane[0] * bounds[0, 0] + plane[1] * bounds[0, 1] + plane[2] * bounds[0, 2] + plane[3]
    reach = abs(plane[0]) * bounds[1, 0] + abs(plane[1]) * bounds[1, 1] + abs(plane[2]) * bounds[1, 2]
    return middle - reach, middle + reach


@njit(cache=True)
def _in_blocks(xs: np.ndarray, ys: np.ndarray, zs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    kept, count = np.empty(len(xs) + BLOCK, np.uint32), 0
    for n in range(len(xs)):
        kept[count] = n
        count += (xs[n] * xs[n] + ys[n] * ys[n] > np.float32(VEHICLE_RADIUS_M**2)) & np.isfinite(xs[n] + ys[n] + zs[n])
    kept[count:] = kept[count - 1]
    blocks = np.empty((-(-count // BLOCK), 3, BLOCK), np.float32)
    bounds = np.empty((len(blocks), 2, 3), np.float32)
    for block in range(len(blocks)):
        for axis, values in enumerate((xs, ys, zs)):
            least = most = values[kept[block * BLOCK]]
            for n in range(BLOCK):
                blocks[block, axis, n] = value = values[kept[block * BLOCK + n]]
                least, most = min(least, value), max(most, value)
            bounds[block, 0, axis], bounds[block, 1, axis] = (most + least) / 2, (most - least) / 2
    return blocks, bounds
