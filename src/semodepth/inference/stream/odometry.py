"""The camera's motion from one frame to the next, checked against the images."""

from dataclasses import replace

import numpy as np

from semodepth.frame import Frame
from semodepth.geometry import invert, transform
from semodepth.motion import Motion, Tracks, estimate_motion, track_points, triangulate
from semodepth.motion.epipolar import FEWEST_TRACKS, WITHIN_SIGMAS

_CORNERS = 400
_SURE_RAD = np.radians(0.1)  # a rotation that is known less well gets a second try
_LEAST_AGREEING = 0.3
_STILL_PX = 1.5


def find_motion(before: Frame, after: Frame, depth: np.ndarray, last: Motion | None) -> Motion | None:
    """From recorded poses if the images bear them out, else from tracks and Doppler. None if it cannot be told.

    `depth` is `after`'s (H, W) metres, and `last` is the motion that led to `before`.
    """
    if before.world_from_camera is not None and after.world_from_camera is not None:
        recorded = invert(before.world_from_camera) @ after.world_from_camera
        tracks = track_points(before, after, recorded, depth, _CORNERS)
        if (motion := estimate_motion(before, after, depth, tracks)) and _bear_out(tracks, motion, after):
            return motion
        before = replace(before, world_from_camera=None)
    first = estimate_motion(before, after, depth, track_points(before, after, most=_CORNERS))
    if (guess := first or last) is None or (first and (first.standing or first.rotation_std < _SURE_RAD)):
        return first
    tracks = track_points(before, after, guess.before_from_after, depth, _CORNERS)
    found = filter(None, [first, estimate_motion(before, after, depth, tracks)])
    return min(found, key=lambda motion: motion.rotation_std, default=None)


def _bear_out(tracks: Tracks, motion: Motion, after: Frame) -> bool:
    if len(tracks) < FEWEST_TRACKS or (camera := after.camera) is None:
        return False
    if motion.standing:
        far = camera.unproject(np.column_stack([tracks.after, np.full(len(tracks), 1e3)]))
        expected = camera.project(transform(motion.before_from_after, far))
        agreeing = np.linalg.norm(expected - tracks.before, axis=1) < _STILL_PX
    else:
        found = triangulate(tracks, motion, camera)
        agreeing = (found.miss < WITHIN_SIGMAS) & (found.inverse_depth > -found.inverse_depth_std)
    return bool(agreeing.mean() >= _LEAST_AGREEING)
