"""One scene's LiDAR in memory, and the target of any of its images."""

from copy import deepcopy

import numpy as np

from semodepth.datasets.nuscenes.index import Index
from semodepth.geometry import invert
from semodepth.preparation import canvas
from semodepth.preparation.boxes import boxes_at, erase_behind, remove_movers
from semodepth.preparation.cleaning import Surface, clean_horizon, erase_below
from semodepth.preparation.heights import missing_heights
from semodepth.preparation.sweep import read_sweep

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

        self._still = [read_sweep(index.folder.parent / name) for name in index.filenames(sweeps)]
        self._whole = {row: deepcopy(self._still[row]) for row in np.flatnonzero(is_key).tolist()}  # with movers
        for sweep, pose, boxes in zip(self._still, poses, self._boxes, strict=True):
            remove_movers(sweep, pose, boxes)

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
        is_own = (window[:, None] == index.key_records[index.records["sample"][image]]).any(1)

        depth, coarse = canvas.blank(camera), canvas.blank(coarse_camera := camera.resized(*COARSE_SIZE))
        canvas.draw(depth, camera, camera_from_sweep[~is_own], [self._still[row] for row in rows[~is_own]])
        erase_behind(depth, camera, invert(world_from_camera[0]), self._boxes[rows[is_own][0]])
        own = camera_from_sweep[is_own], [self._whole[row] for row in rows[is_own]]
        canvas.draw(depth, camera, *own)
        canvas.draw(coarse, coarse_camera, *own)
        erase_below(depth, coarse)
        surface = Surface(depth, camera)
        surface.erase_outlines(depth)
        canvas.draw(depth, camera, *own)  # one sweep grows no outline, and is all there is of a mover
        surface.erase_hidden(depth)
        clean_horizon(depth, monocular)
        surface.erase_rims(depth)
        return np.multiply(depth, depth != canvas.EMPTY, out=depth)

    def _seconds(self, microseconds: np.ndarray) -> np.ndarray:
        return (microseconds - self._start_us) * 1e-6

    def _raised(self, poses: np.ndarray, records: np.ndarray | list[int]) -> np.ndarray:
        raised = poses.copy()
        raised[:, 2, 3] += np.interp(self._seconds(self._index.records["time"][records]), *self._heights)
        return raised
