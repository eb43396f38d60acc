"""A depth map as points in space."""

from functools import lru_cache

import numpy as np

from semodepth.geometry.camera import Camera

# Change in log depth for each radian of view: 12 is a surface seen at 5 degrees, which only the road is flatter than.
_STEEPEST_SURFACE = 12
_STEEPEST_ROAD = 70
_SPAN_RAD = 0.004  # slopes are taken over this angle, since from pixel to pixel they are noisy


def depth_to_points(depth: np.ndarray, camera: Camera, skip: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(M, 3) float32 metres in the camera frame, and the (H, W) mask of their pixels.

    Left out are the pixels of `skip`, and those of an outline, which fly between a thing and what is behind it.
    """
    rays, reached = _pixel_rays(camera)
    span = max(1, round(_SPAN_RAD * camera.fx))
    level = np.log(depth.clip(1e-3))
    across = np.abs(level[:, span:] - level[:, :-span]) * (camera.fx / span) > _STEEPEST_SURFACE
    recession = (level[:-span] - level[span:]) * (camera.fy / span)  # up the image; for level ground, 1 / (y/z)
    below = rays[span:, :, 1]
    road = np.where(below > 0, 4 / below.clip(4 / _STEEPEST_ROAD), 0)
    down = (recession < -_STEEPEST_SURFACE) | (recession > np.maximum(road, _STEEPEST_SURFACE))
    keep = reached & ~skip & (depth > 0)
    for offset in range(span + 1):
        keep[:, offset:][:, : across.shape[1]] &= ~across
        keep[offset:][: len(down)] &= ~down
    points = np.empty((np.count_nonzero(keep), 3), np.float32)
    points[:, 2] = depth[keep]
    points[:, :2] = rays.reshape(-1, 2).compress(keep.ravel(), axis=0) * points[:, 2:]
    return points, keep


@lru_cache(maxsize=2)
def _pixel_rays(camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """(H, W, 2) x/z and y/z, and the (H, W) mask of pixels that the lens model has a ray for."""
    pixels = np.stack(np.meshgrid(np.arange(camera.width), np.arange(camera.height)), axis=-1).reshape(-1, 2)
    rays = camera.rays(pixels)
    reached = np.ones(len(rays), bool)
    if camera.lens != "pinhole":
        reached = np.hypot(*(camera.project(np.column_stack([rays, np.ones(len(rays))])) - pixels).T) < 0.5
    return rays.astype(np.float32).reshape(camera.height, camera.width, 2), reached.reshape(camera.height, -1)
