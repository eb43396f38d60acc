"""Depth that one frame of a drive measures for itself: parallax against its neighbours, and radar returns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from semodepth.frame import Frame
from semodepth.geometry import Returns
from semodepth.geometry.upright import IMAGE_UP
from semodepth.inputs import camera_of
from semodepth.motion import triangulate_frames
from semodepth.training.adapt.road import STEEP, Road

MOST_RELATIVE_STD = 0.15
MOST_DISAGREEMENT = np.log(2.5)  # with the model, once its overall scale is set aside
GUESSED_ROAD_MARGIN, MEASURED_ROAD_MARGIN = 1.4, 1.2  # camera heights down, beyond which a corner is on traffic
MOST_PUSH, VEHICLE_OVER_CAMERA_M = 1.25, 1.5
FEWEST_ROAD_POINTS = 20
SAME_SURFACE = np.log(1.15)
MOVING_M_S, VEHICLE_M = 2.0, 2.5
BODY_HEIGHTS_M = (0.4, 0.7, 1.0)  # over the road, where any road user is solid


class Parallax(NamedTuple):
    points: np.ndarray  # (N, 3) columns, rows and metres of static corners
    up: np.ndarray  # (3,) square to the direction of travel


def depth_at(depth: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(N,) values of an (H, W) map at the nearest pixels to (N, 2 or more) columns and rows."""
    columns, rows = np.rint(points[:, :2]).astype(np.intp).T
    return depth[rows.clip(0, depth.shape[0] - 1), columns.clip(0, depth.shape[1] - 1)].astype(np.float32)


def measure_parallax(frame: Frame, neighbours: Sequence[Frame], depth: np.ndarray) -> Parallax | None:
    """None if no corner can be triangulated. `depth` is the model's, which guides the tracking and gates the result.

    Traffic that drives along its line of sight triangulates cleanly to a wrong depth, which is often under the road.
    """
    pairs = [pair for other in neighbours if (pair := triangulate_frames(other, frame, depth))]
    pairs = [pair for pair in pairs if pair[0].source != "depth"]  # a distance from the model cannot judge the model
    points = np.concatenate([np.empty((0, 3)), *(found.reliable(MOST_RELATIVE_STD).points for _, found in pairs)])
    if not len(points):
        return None
    up = IMAGE_UP if frame.up is None else frame.up
    ways = [motion.after_from_before[:3, 3] / motion.distance_m for motion, _ in pairs]
    up = up - np.median([way * (way @ up) * (abs(way @ up) < 0.5) for way in ways], axis=0)
    road = Road(camera_of(frame), up / np.linalg.norm(up))
    ratios = np.log(points[:, 2] / depth_at(depth, points))
    scale = np.median(ratios)
    height_m = frame.camera_height_m or road.under_map(depth).height_m * np.exp(scale)
    points = road._replace(height_m=height_m).over(
        points[np.abs(ratios - scale) < MOST_DISAGREEMENT], GUESSED_ROAD_MARGIN
    )
    return Parallax(points.astype(np.float32), road.up)


def measured_road(road: Road, depths: Sequence[np.ndarray], corners: Sequence[np.ndarray]) -> Road:
    """The road at the height of the corners that lie on its near part, as each frame's (H, W) depth has it.

    The model says which corners those are, and parallax how far down. Traffic would spoil the lowest of all corners.
    """
    heights: list[float] = []
    for depth, points in zip(depths, corners, strict=True):
        predicted = _as_predicted(depth, points)
        lowest = np.maximum(0.8 * road.under_map(depth).height_m, 2 * STEEP * predicted[:, 2])
        heights += list(road.below_camera(points)[road.below_camera(predicted) > lowest])
    # Above the median, since kerbs and wheels are among them.
    return road._replace(height_m=float(np.percentile(heights, 75)) if len(heights) >= FEWEST_ROAD_POINTS else np.inf)


def without_traffic(road: Road, depths: Sequence[np.ndarray], corners: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Each frame's corners, less those under the road, and those that would push something of a vehicle's height away.

    Traffic that goes the rig's way triangulates too far, and a model that learned that would lose sight of it.
    """
    corners = [road.over(points, MEASURED_ROAD_MARGIN) for points in corners]
    predicted = list(map(_as_predicted, depths, corners))
    ratios = [points[:, 2] / own[:, 2] for points, own in zip(corners, predicted, strict=True)]
    low = [road.below_camera(own) > -VEHICLE_OVER_CAMERA_M for own in predicted]
    usual = np.concatenate([ratio[is_low] for ratio, is_low in zip(ratios, low, strict=True)])
    most = MOST_PUSH * max(1, np.median(usual) if len(usual) else 1)
    return [points[~is_low | (ratio < most)] for points, ratio, is_low in zip(corners, ratios, low, strict=True)]


def trusted_returns(returns: Returns, depth: np.ndarray, road: Road) -> np.ndarray:
    """(N, 3) columns, rows and metres of the returns that can serve as targets, given a corrected (H, W) depth.

    One kind agrees with the depth at its pixel. The other is traffic, where parallax fails: several returns that move
    together. Their elevation may be poor or absent, so they are stood on the road.
    """
    agreeing = returns.points[np.abs(np.log(returns.points[:, 2] / depth_at(depth, returns.points))) < SAME_SURFACE]
    moving = returns[returns.own_speed > MOVING_M_S]
    if len(moving) < 2 or np.isinf(road.height_m):
        return agreeing
    feet = road.in_space(moving.points) + np.outer(road.below_camera(moving.points) - road.height_m, road.up)
    states = np.column_stack([feet, moving.own_speed])
    feet = feet[KDTree(states).query(states, 2)[0][:, 1] < VEHICLE_M]
    xyz = np.concatenate([feet + height * road.up for height in BODY_HEIGHTS_M])
    body = Returns.from_projected(np.column_stack([road.camera.project(xyz), xyz[:, 2]]), has_elevation=True)
    points = body.in_view(road.camera.width, road.camera.height).points
    return np.concatenate([agreeing, points[points[:, 2] < depth_at(depth, points)]])  # the others may be hidden


def _as_predicted(depth: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.column_stack([points[:, :2], depth_at(depth, points)])
