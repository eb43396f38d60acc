"""A depth buffer of uint16 metres x 256, on which the nearest point wins."""

import numpy as np
from numba import njit

from semodepth.datasets.prepared import STEPS_PER_METRE
from semodepth.geometry import Camera
from semodepth.geometry.points import NEAREST_DEPTH_M

EMPTY = np.uint16(65535)  # farther than any point
_BLOCK = 256  # points; a LiDAR stores them as it turns, so most blocks miss the image altogether


def blank(camera: Camera) -> np.ndarray:
    return np.full((camera.height, camera.width), EMPTY)


def draw(canvas: np.ndarray, camera: Camera, camera_from_sensor: np.ndarray, points: np.ndarray) -> None:
    """Draw (3, N) finite float32 points of a sensor's frame, through a pinhole, as `geometry.project_lidar` would.

    Points that the sensor saw from the side away from the camera are left out: they are the backs of things.
    """
    lens = np.float32(camera.fx), np.float32(camera.fy), np.float32(camera.cx + 0.5), np.float32(camera.cy + 0.5)
    _draw(canvas, lens, camera_from_sensor.astype(np.float32), points)


@njit(cache=True, fastmath=True, error_model="numpy")
def _draw(canvas: np.ndarray, lens: tuple, pose: np.ndarray, points: np.ndarray) -> None:
    fx, fy, cx, cy = lens
    (a, b, c, tx), (d, e, f, ty), (g, h, i, tz) = pose[0], pose[1], pose[2]
    height, width = np.float32(canvas.shape[0]), np.float32(canvas.shape[1])
    flat, stride = canvas.reshape(-1), np.int32(canvas.shape[1])
    pixels, steps = np.empty(_BLOCK, np.uint32), np.empty(_BLOCK, np.uint16)
    for start in range(0, points.shape[1], _BLOCK):
        xs, ys, zs = (
            points[0, start : start + _BLOCK],
            points[1, start : start + _BLOCK],
            points[2, start : start + _BLOCK],
        )
        any_seen = False
        for n in range(len(xs)):  # no branch, so that it vectorises
            beam_x, beam_y = a * xs[n] + b * ys[n] + c * zs[n], d * xs[n] + e * ys[n] + f * zs[n]
            beam_z = g * xs[n] + h * ys[n] + i * zs[n]
            x, y, z = beam_x + tx, beam_y + ty, beam_z + tz
            safe_z = max(z, np.float32(NEAREST_DEPTH_M))
            column, row = fx * x / safe_z + cx, fy * y / safe_z + cy
            step = z * np.float32(STEPS_PER_METRE) + np.float32(0.5)
            seen = (column >= 0) & (column < width) & (row >= 0) & (row < height)
            seen &= (z > np.float32(NEAREST_DEPTH_M)) & (step < np.float32(EMPTY))
            seen &= beam_x * x + beam_y * y + beam_z * z > 0
            pixels[n] = np.int32(row) * stride + np.int32(column) if seen else 0
            steps[n] = np.int32(step) if seen else np.int32(EMPTY)
            any_seen |= seen
        if any_seen:
            for n in range(len(xs)):
                flat[pixels[n]] = min(flat[pixels[n]], steps[n])
