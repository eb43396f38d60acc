"""A frame's depth as points in the camera's, the rig's or the world's frame."""

from typing import Literal, NamedTuple

import numpy as np

from semodepth.errors import InputError
from semodepth.frame import Frame
from semodepth.geometry import transform
from semodepth.geometry.surface import depth_to_points

Axes = Literal["camera", "rig", "world"]


class PointCloud(NamedTuple):
    xyz: np.ndarray  # (N, 3) metres: float32, or float64 in the world, whose origin may be far away
    rgb: np.ndarray  # (N, 3) uint8
    pixels: np.ndarray  # (H, W) bool: where the points came from, in row-major order


def point_cloud(frame: Frame, depth: np.ndarray, skip: np.ndarray, axes: Axes = "camera") -> PointCloud:
    """The points of (H, W) metres, less the pixels of `skip`, of the frame's mask, and of things' outlines."""
    if frame.camera is None:
        raise InputError(
            f"{frame.name}: a point cloud needs the camera's intrinsics. Pass --calib FILE (calib= in Python)."
        )
    xyz, kept = depth_to_points(depth, frame.camera, skip if frame.mask is None else skip | frame.mask)
    if axes == "rig":
        xyz = transform(rig_from_camera(frame), xyz).astype(np.float32)
    elif axes == "world":
        if frame.world_from_camera is None:
            raise InputError(f"{frame.name} has no recorded pose, so its points have no place in the world.")
        xyz = transform(frame.world_from_camera, xyz)
    elif axes != "camera":
        raise InputError(f"There are no axes {axes!r}. Choose from: camera, rig, world.")
    return PointCloud(xyz, frame.image.reshape(-1, 3).compress(kept.ravel(), axis=0), kept)


def rig_from_camera(frame: Frame) -> np.ndarray:
    """The recorded 4x4 mount. Without one, the rig's frame is level at the camera: x ahead, y left, z up.

    Its origin is then on the road if the camera's height is known.
    """
    if frame.rig_from_camera is not None:
        return frame.rig_from_camera
    mount = np.eye(4)
    mount[:3, :3], mount[2, 3] = level_axes(frame.up), frame.camera_height_m or 0
    return mount


def level_axes(up: np.ndarray | None) -> np.ndarray:
    """(3, 3): ahead, left and up as rows in the camera's frame. With no `up`, the image is upright and level."""
    up = np.array([0.0, -1, 0]) if up is None else up
    left = np.cross(up, (0, 0, 1) if abs(up[2]) < 0.99 else (0, -1, 0))  # looking down, the image's top is ahead
    left = left / np.linalg.norm(left)
    return np.array([np.cross(left, up), left, up])


def ros_depth(depth: np.ndarray, sky: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    """(H, W) float32 metres as ROS's REP 117 has them: +Inf where nothing is in range, and NaN on the rig itself."""
    depth = np.where(sky, np.float32(np.inf), depth)
    return depth if mask is None else np.where(mask, np.float32(np.nan), depth)
