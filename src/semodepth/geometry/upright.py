"""Which way is up for a camera."""

from collections.abc import Iterable

import numpy as np

from semodepth.geometry.camera import Camera

IMAGE_UP = np.array([0.0, -1.0, 0.0])
_STEEPEST_VIEW = np.sin(np.radians(50))  # a z axis nearer than this to the optical axis is a forward one
_CLEARLY_HIGHER_M = 0.15


def infer_up(mounts: Iterable[tuple[str, np.ndarray]]) -> np.ndarray | None:
    """A unit vector in the optical frame, from each sensor's name and its 4x4 camera_from_sensor; None if unknown.

    Sensors have z up by convention, but radars are often mounted upside down too. So the image counts as upright if
    any sensor agrees with it. A radar that disagrees is believed unless it would then be above the camera, and
    taking the image as upright would put it below, where radars nearly always are.
    """
    agreeing, turned = [], []
    for name, mount in sorted(mounts, key=lambda pair: pair[0].startswith("radar")):  # LiDARs are levelled better
        up, offset = mount[:3, 2] / np.linalg.norm(mount[:3, 2]), mount[:3, 3]
        if not abs(up[2]) < _STEEPEST_VIEW:
            continue
        if quarter_turns(up) == 0:
            agreeing.append(up)
        elif not (name.startswith("radar") and offset @ IMAGE_UP < min(offset @ up, 0) - _CLEARLY_HIGHER_M):
            turned.append(up)
    return next(iter(agreeing + turned), None)


def quarter_turns(up: np.ndarray | None) -> int:
    """How often to turn the image anticlockwise, as `np.rot90` does, to bring it nearest to upright."""
    return 0 if up is None else round(np.arctan2(up[0], -up[1]) / (np.pi / 2)) % 4


def turn_matrix(radians: float) -> np.ndarray:
    """2x2 for x and y in the optical frame, when the picture turns anticlockwise."""
    return np.array([[np.cos(radians), np.sin(radians)], [-np.sin(radians), np.cos(radians)]])


def turned_distortion(camera: Camera, turn: np.ndarray) -> tuple[float, ...]:
    """The lens's coefficients after a 2x2 rotation or mirroring. Only the tangential ones have a direction."""
    if camera.lens == "equidistant" or len(camera.distortion) < 4:
        return camera.distortion
    p2, p1 = (turn @ camera.distortion[3:1:-1]).tolist()
    return (*camera.distortion[:2], p1, p2, *camera.distortion[4:])


def quarter_turned(camera: Camera, points: np.ndarray, up: np.ndarray) -> tuple[Camera, np.ndarray, np.ndarray]:
    """The camera, (N, 3) columns, rows and metres, and up, after `np.rot90` of the image."""
    turn, last = turn_matrix(np.pi / 2).round(), camera.width - 1
    intrinsics = camera.height, camera.width, camera.fy, camera.fx, camera.cy, last - camera.cx
    turned = Camera(*intrinsics, camera.lens, turned_distortion(camera, turn))
    return turned, np.column_stack([points[:, 1], last - points[:, 0], points[:, 2]]), np.append(turn @ up[:2], up[2])
