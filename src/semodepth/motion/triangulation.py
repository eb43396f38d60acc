"""Metric depth from parallax."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from semodepth.frame import Frame
from semodepth.geometry import Camera
from semodepth.geometry.upright import IMAGE_UP
from semodepth.motion.epipolar import WITHIN_SIGMAS, Rays, parallax
from semodepth.motion.pose import HIGHEST_CAMERA_M, Motion, estimate_motion
from semodepth.motion.tracking import Tracks, track_points

_MOVING_M_S, _CAR_WIDTH_M = 1.0, 1.8


@dataclass(frozen=True)
class Triangulated:
    """Points of the later image, taken to be static. A thing that moves along its epipolar line gets a wrong depth."""

    pixels: np.ndarray  # (N, 2) columns and rows
    inverse_depth: np.ndarray  # (N,) 1/metres; near or under 0 for far points
    inverse_depth_std: np.ndarray  # (N,) from the track's noise and the motion's uncertainty
    miss: np.ndarray  # (N,) distance from the epipolar line in sigmas; large for a bad track or a moving thing

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, which: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[which] for field in fields(self)))

    @property
    def points(self) -> np.ndarray:
        """(N, 3) columns, rows and metres."""
        return np.column_stack([self.pixels, 1 / np.fmax(self.inverse_depth, 1e-6)])

    @property
    def relative_std(self) -> np.ndarray:
        """(N,) standard deviation as a share of the depth."""
        return self.inverse_depth_std / np.fmax(self.inverse_depth, 1e-12)

    def reliable(self, most_relative_std: float = 0.15) -> Self:
        """The points that fit the motion, and whose depth is this well known."""
        return self[(self.relative_std < most_relative_std) & (self.miss < WITHIN_SIGMAS)]


def triangulate(tracks: Tracks, motion: Motion, camera: Camera) -> Triangulated:
    """One point for each track. It is vectorised, so the tracks may be a dense flow."""
    rays = Rays.of(tracks, camera)
    found = parallax(rays, motion.before_from_after[:3, :3], motion.before_from_after[:3, 3])
    off_axis = np.einsum("ij,ij->i", rays.before, rays.before)  # how an angle grows into x/z and y/z
    sideways = np.abs(found.inverse_depth) * motion.distance_m * motion.direction_std
    noise = np.sqrt(rays.noise**2 + off_axis * (motion.rotation_std**2 + sideways**2))
    std = np.hypot(noise / found.gain, found.inverse_depth * motion.distance_std)
    return Triangulated(tracks.after, found.inverse_depth, std, np.abs(found.miss) / noise)


def triangulate_frames(
    before: Frame, after: Frame, depth: np.ndarray | None = None, most: int = 1500, motion: Motion | None = None
) -> tuple[Motion, Triangulated] | None:
    """The motion, and up to `most` corners of `after`; None if the motion cannot be told or the rig stands.

    Corners beside moving returns are left out, as are reflections that seem to lie deep under the road.
    `before` may also be the later frame. `depth`, an estimate of `after`'s (H, W) metres, guides the tracking.
    """
    motion = motion or estimate_motion(before, after, depth)
    if motion is None or motion.standing or after.camera is None:
        return None
    tracks = track_points(before, after, motion.before_from_after, depth, most)
    if motion.source == "poses":
        motion = estimate_motion(before, after, tracks=tracks) or motion
    found = triangulate(tracks[~on_moving_things(after, tracks.after)], motion, after.camera)
    points = after.camera.unproject(found.points)
    below = points @ -(IMAGE_UP if after.up is None else after.up)
    return motion, found[below < HIGHEST_CAMERA_M + 0.1 * points[:, 2]]


def on_moving_things(frame: Frame, pixels: np.ndarray) -> np.ndarray:
    """(N,) bool: whether each of (N, 2) columns and rows is within a car's width of a return that moves by itself."""
    moving = frame.returns.points[frame.returns.own_speed > _MOVING_M_S]
    if frame.camera is None or not len(moving):
        return np.zeros(len(pixels), bool)
    moving = moving[:: len(moving) // 300 + 1]
    near = np.abs(pixels[:, None] - moving[:, :2]).max(2) < _CAR_WIDTH_M * frame.camera.fx / moving[:, 2]
    return near.sum(1) > len(frame.returns) // 400  # a dense radar has a few stray speeds everywhere
