"""How the rig moved between two frames, and the depth that follows from it. OpenCV and SciPy only.

Doppler gives the speed, tracked image points give the rotation and the direction, and the two give metric depth by
triangulation. Results are in the frame of the later image.
"""

from semodepth.motion.pose import Motion, are_neighbours, estimate_motion, seconds_between
from semodepth.motion.tracking import Tracks, track_points
from semodepth.motion.triangulation import Triangulated, on_moving_things, triangulate, triangulate_frames
from semodepth.motion.velocity import Velocity, rig_velocity

__all__ = [
    "Motion",
    "Tracks",
    "Triangulated",
    "Velocity",
    "are_neighbours",
    "estimate_motion",
    "on_moving_things",
    "rig_velocity",
    "seconds_between",
    "track_points",
    "triangulate",
    "triangulate_frames",
]
