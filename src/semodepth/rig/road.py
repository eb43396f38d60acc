"""The road under the camera: which way is up, and how high the camera is."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy.fft import irfft, rfft
from scipy.ndimage import gaussian_filter1d

from semodepth.rig.estimates import Estimate, Unknown, scatter, significance, summit
from semodepth.rig.stations import FEWEST_STATIONS, Station

_DEPTH_UP_STD_DEG = 1.0  # of the road that the network draws
_STEEPEST = np.cos(np.radians(25))  # between the road's normal and the one that the calibration suggests
_LOG_HEIGHTS = np.arange(np.log(0.3), np.log(4.5), 0.02)
_TILTS_DEG = np.arange(-1.2, 1.3, 0.3)
_CELL, _ALONG, _ACROSS = 0.03, 300, 110  # the view from above, in camera heights and in cells


class Road(NamedTuple):
    up: np.ndarray  # (3,) unit vector in the camera's frame
    up_std_deg: float
    height_m: Estimate | Unknown
    evidence: str


def road_in_points(stations: Sequence[Station], *, lidar: bool) -> Road | None:
    """The usual plane under one camera's stations: in their LiDAR, or in their image-only depth, which has no scale."""
    planes = [_plane(s.lidar if lidar else s.sample(s.depth), s.up) for s in stations]
    if len(found := np.array([plane for plane in planes if plane is not None])) < max(len(stations) / 2, 3):
        return None
    heights = 1 / np.linalg.norm(found, axis=1)
    ups = -found * heights[:, None]
    up = np.median(ups, axis=0) / np.linalg.norm(np.median(ups, axis=0))
    spread = np.degrees(np.median(np.linalg.norm(ups - up, axis=1))) / 2
    if not lidar:
        unknown = Unknown("too few frames have a neighbour and a known speed to give the road's motion in the image")
        return Road(up, float(np.hypot(spread, _DEPTH_UP_STD_DEG)), unknown, "the road in the images")
    height = float(np.median(heights))
    std = float(np.hypot(np.median(np.abs(heights - height)) / 2, 0.02))
    return Road(up, float(np.hypot(spread, 0.1)), Estimate(height, std, "the LiDAR"), "the LiDAR")


def road_in_motion(stations: Sequence[Station], travel: np.ndarray, rough: Road) -> Road:
    """The road holds the line of travel, and seen from above its texture slides by the step over the camera's height.

    That needs no corners, so it works on a blurred road at night.
    """
    up = rough.up - travel * (rough.up @ travel)
    up /= np.linalg.norm(up)
    sideways_std = rough.up_std_deg * np.linalg.norm(np.cross(travel, (0, 0, 1)))  # travel says nothing of this tilt
    evidence = "the road's motion in the images"
    unclear = Road(
        up, float(np.hypot(0.6, sideways_std)), Unknown("the road's texture could not be followed"), evidence
    )
    if len(moving := [station for station in stations if station.measured_motion]) < FEWEST_STATIONS:
        return Road(up, unclear.up_std_deg, rough.height_m, "the direction of travel")
    ups = [up * np.cos(tilt) + travel * np.sin(tilt) for tilt in np.radians(_TILTS_DEG)]
    usual = np.mean([_log_grey(station.frame.image) for station in moving], axis=0)  # a bonnet, or our own lamps' light
    rows = np.array([_slides(station, usual, ups) for station in moving])  # (stations, tilts, heights)
    rows -= gaussian_filter1d(rows, 10, mode="nearest")  # traffic and its shadows slide at all speeds, the road at one
    rows /= np.sqrt(rows.std((1, 2), keepdims=True)) + 1e-6
    mean = rows.mean(0)
    tilt, best = np.unravel_index(mean.argmax(), mean.shape)
    rival = mean[tilt, np.abs(_LOG_HEIGHTS - _LOG_HEIGHTS[best]) > 0.25].max()
    if significance(rows[:, tilt]) < 4 or mean[tilt, best] < 2 * rival or best in (0, len(_LOG_HEIGHTS) - 1):
        return unclear

    def log_height(scores: np.ndarray, tilt_deg: float) -> float:
        return float(np.interp(tilt_deg, _TILTS_DEG, [summit(row, _LOG_HEIGHTS) for row in scores]))

    # Tilt trades against height. The line of travel and the sharpest match each have a say, and their gap is a doubt.
    tilt_deg = summit(mean.max(1), _TILTS_DEG) / 2
    height, angle = float(np.exp(log_height(mean, tilt_deg))), np.radians(tilt_deg)
    gap = log_height(mean, 2 * tilt_deg) - log_height(mean, tilt_deg)
    unsteady = scatter(rows, lambda scores: log_height(scores, summit(scores.max(1), _TILTS_DEG) / 2))
    height_m = Estimate(height, height * float(np.linalg.norm([unsteady, gap, 0.035, 0.1 * sideways_std])), evidence)
    up_std = float(np.linalg.norm([tilt_deg, 0.25, sideways_std]))
    return Road(up * np.cos(angle) + travel * np.sin(angle), up_std, height_m, evidence)


def _plane(points: np.ndarray | None, up: np.ndarray) -> np.ndarray | None:
    """The (3,) vector whose product with a point of the road is 1: RANSAC for a plane with little under it."""
    if points is None:
        return None
    ranges = np.linalg.norm(points, axis=1)
    points = points[(ranges > 3) & (ranges < 30) & (points @ up < 0)]
    if len(points := points[:: len(points) // 1500 + 1]) < 50:
        return None
    planes = np.linalg.pinv(points[np.random.default_rng(0).integers(len(points), size=(200, 3))]).sum(2)
    if not len(planes := planes[-planes @ up > _STEEPEST * np.linalg.norm(planes, axis=1)]):
        return None
    below = planes @ points.T - 1
    plane = planes[((np.abs(below) < 0.04).sum(1) - (below > 0.1).sum(1)).argmax()]
    for _ in range(3):
        if (on := np.abs(points @ plane - 1) < 0.04).sum() < max(30, 0.15 * len(points)):
            return None
        plane = np.linalg.lstsq(points[on], np.ones(on.sum()), rcond=None)[0]
    return plane


def _log_grey(image: np.ndarray) -> np.ndarray:
    return np.log(cv2.GaussianBlur(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32), (0, 0), 1) + 10)


def _slides(station: Station, usual: np.ndarray, ups: list[np.ndarray]) -> np.ndarray:
    """(ups, heights): how alike the road is in a station and its neighbour, for each normal and camera height."""
    assert station.motion is not None and station.neighbour is not None
    rotation, step = station.motion.before_from_after[:3, :3], station.motion.before_from_after[:3, 3]
    later, earlier = (_log_grey(frame.image) - usual for frame in (station.frame, station.neighbour))
    if station.frame.mask is not None:
        later[station.frame.mask] = earlier[station.frame.mask] = np.nan
    lags = station.motion.distance_m / np.exp(_LOG_HEIGHTS) / _CELL
    along, across = (np.indices((_ALONG, _ACROSS)).reshape(2, -1, 1) - [[[_ALONG / 2]], [[_ACROSS / 2]]]) * _CELL
    scores = []
    for up in ups:
        ahead, way = (v - up * (v @ up) for v in (np.array([0, 0, 1]), step @ rotation))
        ahead, way = ahead / np.linalg.norm(ahead), way / np.linalg.norm(way)
        points = (4 + 2.5 * abs(ahead @ way)) * ahead + along * way + 1.5 * across * np.cross(up, way) - up
        a, b = (
            _texture(image, station.camera.project(p)) for image, p in ((later, points), (earlier, points @ rotation.T))
        )
        spectrum = (rfft(a, 2 * _ALONG, axis=0).conj() * rfft(b, 2 * _ALONG, axis=0)).sum(1)
        likeness = irfft(spectrum) / np.maximum(
            np.abs(np.arange(2 * _ALONG) - _ALONG), _ALONG / 3
        )  # for each row shared
        # What stays put in the image is as alike backwards as forwards, so the difference leaves it out.
        scores.append(np.interp(lags, np.arange(1, _ALONG), likeness[1:_ALONG] - likeness[:_ALONG:-1], right=0))
    return np.array(scores)


def _texture(image: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """The image from above, at an even contrast, without the lines that run along the road; 0 out of view."""
    at = np.nan_to_num(pixels, nan=-9).astype(np.float32).reshape(_ALONG, _ACROSS, 2)
    view = cv2.remap(image, at, None, cv2.INTER_LINEAR, borderValue=np.nan)
    detail = np.nan_to_num(cv2.GaussianBlur(view, (3, 7), 0) - cv2.blur(np.nan_to_num(view), (3, 21)))
    detail *= cv2.erode(np.isfinite(view).astype(np.uint8), np.ones((21, 3), np.uint8))
    return detail / np.sqrt(cv2.blur(detail**2, (15, 61)).clip(0) + 1e-5)
