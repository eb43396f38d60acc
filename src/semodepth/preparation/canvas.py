"""A depth buffer of uint16 metres x 256, on which the nearest point wins."""

import numpy as np
from numba import njit

from semodepth.datasets.prepared import STEPS_PER_METRE
from semodepth.geometry import Camera
from semodepth.geometry.points import NEAREST_DEPTH_M
from semodepth.preparation.sweep import BLOCK, Sweep, span

EMPTY = np.uint16(65535)  # farther than any point


def blank(camera: Camera) -> np.ndarray:
    return np.full((camera.height, camera.width), EMPTY)


def draw(canvas: np.ndarray, camera: Camera, camera_from_sensor: np.ndarray, sweeps: list[Sweep]) -> None:
    """Draw sweeps with (N, 4, 4) poses through a pinhole, as `geometry.project_lidar` would.

    Points that the sensor saw from the side away from the camera are left out: they are the backs of things.
    """
    fx, fy, cx, cy = lens = tuple(map(np.float32, (camera.fx, camera.fy, camera.cx + 0.5, camera.cy + 0.5)))
    sides = [(fx, 0, cx, 0), (-fx, 0, camera.width - cx, 0), (0, fy, cy, 0), (0, -fy, camera.height - cy, 0)]
    views = (sides @ camera_from_sensor).astype(np.float32)
    for sweep, pose, view in zip(sweeps, camera_from_sensor.astype(np.float32), views, strict=True):
        _draw(canvas, lens, pose, view, *sweep)


@njit(cache=True, fastmath=True, error_model="numpy")
def _draw(
    canvas: np.ndarray, lens: tuple, pose: np.ndarray, view: np.ndarray, blocks: np.ndarray, bounds: np.ndarray
) -> None:
    fx, fy, cx, cy = lens
    (a, b, c, tx), (d, e, f, ty), (g, h, i, tz) = pose[0], pose[1], pose[2]
    height, width = np.float32(canvas.shape[0]), np.float32(canvas.shape[1])
    flat, stride = canvas.reshape(-1), np.int32(canvas.shape[1])
    pixels, steps = np.empty(BLOCK, np.uint32), np.empty(BLOCK, np.uint16)
    for block in range(len(blocks)):
        box = bounds[block]
        if min(span(view[0], box)[1], span(view[1], box)[1], span(view[2], box)[1], span(view[3], box)[1]) < 0:
            continue
        xs, ys, zs = blocks[block, 0], blocks[block, 1], blocks[block, 2]
        for n in range(len(xs)):  # no branch, so that it vectorises
            beam_x, beam_y = a * xs[n] + b * ys[n] + c * zs[n], d * xs[n] + e * ys[n] + f * zs[n]
            beam_z = g * xs[n] + h * ys[n] + i * zs[n]
            x, y, z = beam_x + tx, beam_y + ty, beam_z + tz
            per_metre = np.float32(1) / max(z, np.float32(NEAREST_DEPTH_M))
            column, row = fx * x * per_metre + cx, fy * y * per_metre + cy
            step = z * np.float32(STEPS_PER_METRE) + np.float32(0.5)
            seen = (column >= 0) & (column < width) & (row >= 0) & (row < height)
            seen &= (z > np.float32(NEAREST_DEPTH_M)) & (step < np.float32(EMPTY))
            seen &= beam_x * x + beam_y * y + beam_z * z > 0
            pixels[n] = np.int32(row) * stride + np.int32(column) if seen else 0
            steps[n] = np.int32(step) if seen else np.int32(EMPTY)
        for n in range(BLOCK):
            if steps[n] != EMPTY:
                flat[pixels[n]] = min(flat[pixels[n]], steps[n])
