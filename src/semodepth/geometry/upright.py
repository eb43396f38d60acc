"""Which way is up for a camera."""

from collections.abc import Iterable

import numpy as np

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
