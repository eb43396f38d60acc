"""Calibration mistakes that one frame shows plainly. Each function returns the mistake and its fix, or None."""

import numpy as np

from semodepth.geometry.camera import Camera
from semodepth.geometry.points import Cloud, project_radar
from semodepth.geometry.transforms import invert, rigid

# x forward, y left, z up to x right, y down, z forward
OPTICAL_FROM_BODY = np.array([[0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1]], np.float64)

_LONGEST_RIG_M = 20
_FARTHEST_TYPICAL_RETURN_M = 600
_USUAL_TILT = np.radians(20)
_WRONG_ORDER = (
    "looks as if its quaternion was read in the wrong order: ROS and SciPy have x, y, z, w, where nuScenes and Eigen "
    "have w, x, y, z. Move w to the other end"
)


def camera_mistake(camera: Camera) -> str | None:
    if not (np.isfinite(camera.matrix).all() and min(camera.fx, camera.fy) > 0):
        return "the focal lengths must be positive and the camera matrix finite. Calibrate the camera."
    if min(camera.fx, camera.fy) < 0.1 * max(camera.width, camera.height):  # wider than any fisheye
        return (
            f"a focal length of {min(camera.fx, camera.fy):.4g} is too short for an image {camera.width} pixels wide. "
            "It looks like millimetres: give it in pixels (millimetres x image width / sensor width in millimetres)."
        )
    return None


@np.errstate(all="ignore")
def rigid_mistake(name: str, matrix: np.ndarray) -> str | None:
    """Judge whether a 4x4 matrix is a rotation and a translation."""
    rotation = matrix[:3, :3]
    if not np.abs(matrix[3] - (0, 0, 0, 1)).max() < 1e-6:
        return f"the last row of {name} is not 0, 0, 0, 1. It looks transposed: write it row by row."
    if not np.abs(rotation @ rotation.T - np.eye(3)).max() < 0.03:
        return f"the first three columns of {name} are not a rotation. Look for a mistyped number, or a scale."
    if np.linalg.det(rotation) < 0:
        return f"{name} mirrors space, so one of its axes has the wrong sign. Both frames must be right-handed."
    return None if np.isfinite(matrix).all() else f"the translation of {name} is not finite."


@np.errstate(all="ignore")  # clouds may hold NaN
def sensor_mistake(sensor: str, xyz: np.ndarray, camera_from_sensor: np.ndarray, camera: Camera) -> str | None:
    """Judge a 4x4 extrinsic, and the (N, 3) points that it is for."""
    name = f"camera_from_{sensor}"
    if mistake := rigid_mistake(name, camera_from_sensor):
        return mistake
    if not (offset := np.linalg.norm(camera_from_sensor[:3, 3])) <= _LONGEST_RIG_M:
        return (
            f"{name} puts the sensor {offset:,.0f} m from the camera. "
            "Its translation looks like millimetres (or centimetres): give it in metres."
        )
    xyz = xyz[:: len(xyz) // 500 + 1].astype(np.float64)
    ranges = np.linalg.norm(xyz, axis=1)
    measured = np.isfinite(ranges) & (ranges > 0)
    if not measured.any():
        return None
    if (typical := np.median(ranges[measured])) > _FARTHEST_TYPICAL_RETURN_M:
        return (
            f"the {sensor} points are typically {typical:,.0f} m away. They look like millimetres (or centimetres): "
            "give them in metres. If they are column, row, metres, pass --projected."
        )
    mistake = _axes_mistake(name, xyz[measured], ranges[measured], camera_from_sensor, camera)
    other = mistake and out_of_view_cause(sensor, xyz, camera_from_sensor, camera)
    return f"{mistake} Or else {other}" if other else mistake


@np.errstate(all="ignore")
def out_of_view_cause(sensor: str, xyz: np.ndarray, camera_from_sensor: np.ndarray, camera: Camera) -> str | None:
    """A mix-up that would explain why none of a sensor's points is in view. It may just as well face another way."""
    if len(xyz) == 0 or rigid_mistake(sensor, camera_from_sensor):
        return None
    upright = [mended for mended in _reordered(camera_from_sensor) if -mended[1, 2] > np.cos(_USUAL_TILT)]
    seen = max((len(project_radar(Cloud(xyz), mended, camera)) / len(xyz) for mended in upright), default=0)
    return f"camera_from_{sensor} {_WRONG_ORDER}. That puts {seen:.0%} of the points in view." if seen > 0.25 else None


def projected_mistake(points: np.ndarray) -> str | None:
    """Judge (N, 3) rows of column, row, metres."""
    points = points[np.isfinite(points).all(axis=1)]
    if len(points) and np.median(points[:, 2]) > 2 * _FARTHEST_TYPICAL_RETURN_M:
        return "the depths look like millimetres. Give them in metres."
    if len(points) >= 10 and np.median(np.abs(points[:, 2])) < 2.5 and (points[:, :2] < -1).any(axis=1).mean() > 0.1:
        return "the rows look like x, y, z in metres, not column, row, metres. Pass --calib in place of --projected."
    return None


def _axes_mistake(name: str, xyz: np.ndarray, ranges: np.ndarray, given: np.ndarray, camera: Camera) -> str | None:
    """A tilted sensor may be true. It is a mistake if a known mix-up both stands it upright and levels its points."""

    def tilt(matrix: np.ndarray) -> float:  # between the sensor's z and the image's up
        return float(np.arccos(np.clip(-matrix[1, 2], -1, 1)))

    def below_horizon(matrix: np.ndarray) -> np.ndarray:
        return xyz @ matrix[1, :3] / ranges

    def steepness(matrix: np.ndarray) -> float:  # the ground is below, so points overhead count double
        return float(np.maximum(below_horizon(matrix), -2 * below_horizon(matrix)).mean())

    def seen(matrix: np.ndarray) -> float:
        return len(project_radar(Cloud(xyz), matrix, camera)) / len(xyz)

    if tilt(given) < _USUAL_TILT:
        return None
    mix_ups = {
        "looks inverted: it maps the camera's points into the sensor's frame. Give its inverse": invert(given),
        "looks to be in body axes (x forward, y left, z up), not the camera's optical axes (x right, y down, "
        "z forward). Multiply it on the left by [[0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1]], "
        "or use the camera's optical frame": OPTICAL_FROM_BODY @ given,
    }
    for mistake, mended in sorted(mix_ups.items(), key=lambda item: tilt(item[1])):
        as_level = np.abs(below_horizon(mended)).mean() < np.abs(below_horizon(given)).mean() + 0.02
        comes_into_view = as_level and seen(given) == 0 and seen(mended) > 0.25
        if tilt(mended) < tilt(given) / 2 and (steepness(mended) < 0.8 * steepness(given) or comes_into_view):
            return f"{name} {mistake}. That puts {seen(mended):.0%} of the points in view, against {seen(given):.0%}."
    return None


def _reordered(given: np.ndarray) -> list[np.ndarray]:
    """What a transform would be if its quaternion, or its inverse's, was written with w at the other end."""
    from scipy.spatial.transform import Rotation

    def shifted(matrix: np.ndarray, places: int) -> np.ndarray:
        return rigid(matrix[:3, 3], np.roll(Rotation.from_matrix(matrix[:3, :3]).as_quat(scalar_first=True), places))

    return [mended for places in (1, -1) for mended in (shifted(given, places), invert(shifted(invert(given), places)))]
