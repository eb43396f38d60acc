"""Which pixels move by themselves, and how fast, from the Doppler of this scan and the last few."""

from collections.abc import Mapping
from typing import NamedTuple

import cv2
import numpy as np

from semodepth.geometry import Scan, transform
from semodepth.geometry.doppler import fit_velocity
from semodepth.inference.stream.grid import sample
from semodepth.inference.stream.view import View
from semodepth.motion import Motion

_MOVING_M_S = 1.0
_KEPT_S = 0.25  # a radar misses a thing in some scans
_MOST_RETURNS = 1500
_REACH_M, _REACH_LOG = 1.0, 0.3  # of a return: sideways, and in log depth
_STATIC_WEIGHT = 0.3  # of a static return against a moving one in the same place
_TALLEST_M, _ROAD_M = 4.2, 0.4
_BEARINGS, _LEVELS, _LEVELS_PER_LOG = 256, 56, 10


class Traffic(NamedTuple):
    """On the grid."""

    share: np.ndarray  # 0..1: how surely each pixel moves by itself
    speed: np.ndarray  # m/s away from the camera, over the ground
    known: np.ndarray  # 0..1: whether that speed's sign is known
    heard: np.ndarray  # 0..1: whether any return, moving or not, tells of the pixel


class RadarMemory:
    """Recent returns, moved along with the rig and by their own Doppler."""

    def __init__(self) -> None:
        self._signs: dict[str, float] = {}  # by radar: 1 if Doppler grows with range. Driving reveals it.
        self._points = np.empty((0, 3))  # in the camera's frame
        self._rows = np.empty((0, 3))  # own radial speed, whether its sign is known, and age in seconds

    def update(self, scans: Mapping[str, Scan], motion: Motion, seconds: float | None) -> None:
        speed, known, age = self._rows.T
        step_s = np.inf if seconds is None else seconds
        kept = age + step_s <= _KEPT_S
        old, rows = self._points[kept], self._rows[kept] + (0, 0, step_s)
        old = old * (1 + (speed * known)[kept] * step_s / np.linalg.norm(old, axis=1))[:, None]
        points, parts = [transform(motion.after_from_before, old)], [rows]
        for name, (cloud, camera_from_radar) in scans.items():
            if (fit := fit_velocity(cloud.xyz, cloud.doppler)) is None:
                continue
            along = camera_from_radar[:3, :2] @ fit.velocity @ motion.before_from_after[:3, 3]
            if not motion.standing and abs(along) > _MOVING_M_S * motion.distance_m:
                self._signs[name] = np.sign(along)
            xyz = transform(camera_from_radar, np.nan_to_num(cloud.xyz))
            usable = np.flatnonzero(np.isfinite(fit.residuals) & (xyz[:, 2] > 1))
            usable = usable[:: len(usable) * len(scans) // _MOST_RETURNS + 1]
            speeds = fit.residuals[usable] * self._signs.get(name, 1)
            is_known = name in self._signs and seconds is not None
            points.append(xyz[usable])
            parts.append(np.column_stack([speeds, np.full(len(speeds), is_known), np.zeros(len(speeds))]))
        self._points, self._rows = (
            np.concatenate(points)[-2 * _MOST_RETURNS :],
            np.concatenate(parts)[-2 * _MOST_RETURNS :],
        )

    def traffic(self, view: View) -> Traffic:
        """A pixel takes the motion of the returns at its bearing and depth. Their elevation is not trusted."""
        (speed, known, age), points = self._rows.T, self._points
        ahead = points[:, 2] > 1
        moving = (np.abs(speed) > _MOVING_M_S) & ahead
        if not ahead.any():
            return Traffic(*np.zeros((4, *view.grid.shape), np.float32))
        level = cv2.transform(view.grid.rays, view.axes[:2])
        bearings = np.arctan2(level[..., 1], level[..., 0])
        first, step = bearings.min(), np.ptp(bearings) / (_BEARINGS - 1) + np.float32(1e-9)
        x, y = view.axes[:2] @ points.T
        off = np.abs(first + step * np.arange(_BEARINGS) - np.arctan2(y, x)[:, None])
        across = np.clip(1.5 - off / (_REACH_M / np.hypot(x, y).clip(1) + step)[:, None], 0, 1)
        off = np.abs(np.arange(_LEVELS) / _LEVELS_PER_LOG - np.log(points[:, 2:].clip(1)))
        deep = np.clip(1.5 - off / _REACH_LOG, 0, 1) * np.where(age > 0, 0.5, 1)[:, None]
        weights = moving, ahead & ~moving, moving * speed * known, moving * known
        movers, statics, speeds, knowns = ((deep * weight[:, None]).T @ across for weight in weights)
        share = np.clip(2 * movers / (movers + np.maximum(1, _STATIC_WEIGHT * statics)), 0, 1)
        tables = share, speeds / (knowns + 1e-6), knowns / (movers + 1e-6), np.clip(2 * movers + statics, 0, 1)
        places = cv2.merge([(bearings - first) / step, view.log_depth * _LEVELS_PER_LOG])
        share, speed, known, heard = (sample(table.astype(np.float32), places) for table in tables)
        height = view.height
        upright = (height < _TALLEST_M) * np.clip(height / _ROAD_M, 0, 1)
        return Traffic(share * upright, speed, known, heard * upright)
