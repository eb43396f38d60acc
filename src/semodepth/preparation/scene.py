"""One scene's LiDAR in memory, and the target of any of its images."""

import numpy as np
from numba import njit

from semodepth.datasets.nuscenes.index import Index
from semodepth.geometry import invert
from semodepth.io.clouds import read_cloud
from semodepth.preparation import canvas
from semodepth.preparation.boxes import boxes_at, erase_behind, on_movers
from semodepth.preparation.cleaning import clean, erase_below
from semodepth.preparation.heights import missing_heights

VEHICLE_RADIUS_M = 2.5  # nuScenes' LiDAR hits its own car out to 2.2 m, and the road from 3 m
COARSE_SIZE = (16, 100)  # columns and rows on which the vehicle's outline is found


class SceneLidar:
    """Reads each of `sweeps`, sorted records of one scene, once."""

    def __init__(self, index: Index, sweeps: np.ndarray) -> None:
        self._index, self._sweeps = index, sweeps
        self._start_us = index.records["time"][sweeps[0]]
        labels = index.boxes(index.scene(sweeps[0]))
        times, is_key = self._seconds(index.records["time"][sweeps]), index.records["is_key"][sweeps]
        self._boxes = boxes_at(labels, self._seconds(index.samples["time"][labels["sample"]]), times)
        poses = index.world_from_sensor(sweeps)

        self._still: list[np.ndarray] = []  # (3, N) float32 in the sensor's frame
        self._whole: dict[int, np.ndarray] = {}  # the key sweeps, with their movers
        for row, sweep in enumerate(sweeps):
            points = _beyond_the_vehicle(np.asarray(read_cloud(index.path(sweep)).xyz, np.float32))
            self._still.append(_without(points, on_movers(points, poses[row], self._boxes[row])))
            if is_key[row]:
                self._whole[row] = points

        keys = [row for row in self._whole if index.sensor(sweeps[row]) == index.sensor(sweeps[min(self._whole)])]
        self._heights = times[keys], missing_heights([self._still[row] for row in keys], poses[keys])
        self._world_from_sweep = self._raised(poses, sweeps)

    def target(self, image: int, window: np.ndarray, monocular: np.ndarray | None = None) -> np.ndarray:
        """(H, W) uint16 metres x 256, 0 where unknown, from the sweeps in `window`.

        Movers come from the image's own sweep alone.
        """
        index, camera = self._index, self._index.camera(image)
        rows = np.searchsorted(self._sweeps, window)
        world_from_camera = index.world_from_sensor([image])
        camera_from_sweep = invert(self._raised(world_from_camera, [image])) @ self._world_from_sweep[rows]
        is_own = np.isin(window, index.key_records[index.records["sample"][image]])

        depth = canvas.blank(camera)
        for row, pose in zip(rows[~is_own], camera_from_sweep[~is_own], strict=True):
            canvas.draw(depth, camera, pose, self._still[row])
        erase_behind(depth, camera, invert(world_from_camera[0]), self._boxes[rows[is_own][0]])
        coarse = canvas.blank(coarse_camera := camera.resized(*COARSE_SIZE))
        for row, pose in zip(rows[is_own], camera_from_sweep[is_own], strict=True):
            canvas.draw(depth, camera, pose, self._whole[row])
            canvas.draw(coarse, coarse_camera, pose, self._whole[row])
        erase_below(depth, coarse)
        clean(depth, camera, monocular)
        return depth * (depth != canvas.EMPTY)

    def _seconds(self, microseconds: np.ndarray) -> np.ndarray:
        return (microseconds - self._start_us) * 1e-6

    def _raised(self, poses: np.ndarray, records: np.ndarray | list[int]) -> np.ndarray:
        raised = poses.copy()
        raised[:, 2, 3] += np.interp(self._seconds(self._index.records["time"][records]), *self._heights)
        return raised


@njit(cache=True)
def _beyond_the_vehicle(xyz: np.ndarray) -> np.ndarray:
    """(N, 3) points to the (3, M) that are finite and not on the vehicle itself."""
    points, count = np.empty((3, len(xyz)), np.float32), 0
    for n in range(len(xyz)):
        x, y, z = xyz[n, 0], xyz[n, 1], xyz[n, 2]
        points[0, count], points[1, count], points[2, count] = x, y, z
        count += (x * x + y * y > VEHICLE_RADIUS_M**2) & np.isfinite(x + y + z)
    return points[:, :count].copy()


def _without(points: np.ndarray, dropped: np.ndarray) -> np.ndarray:
    return points.compress(~dropped, axis=1)
