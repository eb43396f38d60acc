"""Many frames' depth as one cloud in the world's frame."""

from collections import deque
from typing import NamedTuple

import cv2
import numpy as np
from scipy.ndimage import map_coordinates

from semodepth.errors import InputError
from semodepth.geometry import Camera, invert, transform
from semodepth.geometry.points import is_in_view
from semodepth.geometry.surface import depth_to_points
from semodepth.inference.stream.grid import grid_of
from semodepth.inference.stream.stream import StreamPrediction

VOXEL_M = 0.15
MOST_VOXELS = 20_000_000
_LEAST_CONFIDENCE, _FARTHEST_M = 0.4, 35
_SURE_CONFIDENCE = 0.75  # such a point needs no second view, which a turn or a side camera may not give
_KEY_STEP_NS = 300_000_000  # frames that are closer in time show too little that is new
_WITNESSES = 3  # key frames on each side that check a frame's points
_AGREES, _SEES_PAST = 0.05, 0.15  # in log depth
_BITS = 21  # of a voxel's index along each axis


class _Key(NamedTuple):
    camera: Camera
    camera_from_map: np.ndarray
    depth: np.ndarray  # (H, W) metres; NaN where the frame says nothing
    nearest: np.ndarray  # the same, as the least of each pixel's neighbours
    xyz: np.ndarray  # (N, 3) in the map
    rgb: np.ndarray  # (N, 3)
    weight: np.ndarray  # (N,)
    sure: np.ndarray  # (N,) bool


class FusedMap:
    """Add one sequence's predictions, each camera's in order of time, then take `cloud()`.

    A point is kept if it is confident and stands still, and if the frames that saw a surface in its place far
    outnumber those that saw past it. Points in one voxel are averaged.
    """

    def __init__(self) -> None:
        self.origin: np.ndarray | None = None  # (3,) the map's zero in the world, as float32 cannot hold far places
        self._keys: dict[str, deque[_Key]] = {}  # by camera: the latest, of which the last few are not yet fused
        self._times_ns: dict[str, int | None] = {}
        self._voxels = _Voxels()

    def add(self, prediction: StreamPrediction) -> None:
        frame = prediction.frame
        if frame is None or frame.camera is None or frame.world_from_camera is None:
            raise InputError("A map needs frames with the camera's intrinsics, of at least 32 pixels a side.")
        last_ns = self._times_ns.get(frame.frame_id)
        if last_ns is not None and frame.time_ns is not None and 0 <= frame.time_ns - last_ns < _KEY_STEP_NS:
            return
        self._times_ns[frame.frame_id] = frame.time_ns
        if self.origin is None:
            self.origin = np.round(frame.world_from_camera[:3, 3] / 1000) * 1000 + 0.0
        pose, grid = frame.world_from_camera.copy(), grid_of(frame.camera)
        pose[:3, 3] -= self.origin
        depth = grid.reduced(prediction.depth)
        confidence = (
            np.full_like(depth, _LEAST_CONFIDENCE)
            if prediction.confidence is None
            else grid.reduced(prediction.confidence)
        )
        hidden = prediction.moving if frame.mask is None else prediction.moving | frame.mask
        hidden = cv2.dilate(grid.reduced(hidden.astype(np.uint8)), np.ones((3, 3), np.uint8)) > 0
        xyz, kept = depth_to_points(
            depth, grid.camera, hidden | (confidence < _LEAST_CONFIDENCE) | (depth > _FARTHEST_M)
        )
        rgb = cv2.resize(frame.image, grid.size, interpolation=cv2.INTER_AREA)[kept]
        seen, nearest = (
            np.where(hidden, np.nan, each) for each in (depth, cv2.erode(depth, np.ones((3, 3), np.uint8)))
        )
        keys = self._keys.setdefault(frame.frame_id, deque(maxlen=2 * _WITNESSES + 1))
        points = transform(pose, xyz), rgb, 1 / depth[kept], confidence[kept] > _SURE_CONFIDENCE
        keys.append(_Key(grid.camera, invert(pose), seen, nearest, *points))
        if len(keys) > _WITNESSES:
            self._fuse(keys, len(keys) - 1 - _WITNESSES)

    def cloud(self) -> tuple[np.ndarray, np.ndarray]:
        """(N, 3) float32 metres from `origin`, and their uint8 RGB."""
        for keys in self._keys.values():
            for index in range(len(keys))[-_WITNESSES:]:
                self._fuse(keys, index)
        self._keys.clear()
        means = self._voxels.means()
        return means[:, :3].astype(np.float32), np.rint(means[:, 3:]).astype(np.uint8)

    def _fuse(self, keys: deque[_Key], index: int) -> None:
        key = keys[index]
        agreeing, seeing_past = np.zeros((2, len(key.xyz)), int)
        for other in keys:
            if other is not key:
                points = other.camera.to_image(transform(other.camera_from_map, key.xyz))
                inside = np.flatnonzero(is_in_view(points, other.camera.width, other.camera.height))
                at, depth = points[inside, 1::-1].T, points[inside, 2]
                agreeing[inside] += (
                    np.abs(np.log(map_coordinates(other.depth, at, order=1, mode="nearest") / depth)) < _AGREES
                )
                seeing_past[inside] += np.log(other.nearest[tuple(np.rint(at).astype(np.intp))] / depth) > _SEES_PAST
        kept = (agreeing + key.sure > 2 * seeing_past) | (len(keys) == 1)
        self._voxels.add(key.xyz[kept], key.rgb[kept], key.weight[kept])


class _Voxels:
    """Weighted sums of position and colour, by voxel."""

    def __init__(self) -> None:
        self._parts = [(np.empty(0, np.int64), np.empty((0, 7)))]

    def add(self, xyz: np.ndarray, rgb: np.ndarray, weight: np.ndarray) -> None:
        cells = np.floor(xyz / VOXEL_M).astype(np.int64) % 2**_BITS
        sums = np.column_stack([xyz, rgb, np.ones(len(xyz))]) * weight[:, None]
        self._parts.append((cells @ 2 ** (_BITS * np.arange(3)), sums))
        if sum(len(part[0]) for part in self._parts[1:]) > max(len(self._parts[0][0]) // 2, 500_000):
            self._merge()

    def means(self) -> np.ndarray:
        """(N, 6) x, y, z, red, green and blue."""
        self._merge()
        sums = self._parts[0][1]
        return sums[:, :6] / sums[:, 6:]

    def _merge(self) -> None:
        cells, sums = map(np.concatenate, zip(*self._parts, strict=True))
        cells, which = np.unique(cells, return_inverse=True)
        if len(cells) > MOST_VOXELS:
            raise InputError(f"The map is over the limit of {MOST_VOXELS:,} points. Take a part of it with --frames.")
        self._parts = [(cells, np.column_stack([np.bincount(which, column, len(cells)) for column in sums.T]))]
