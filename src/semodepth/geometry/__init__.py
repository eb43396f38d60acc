"""Cameras, rigid transforms and projected points, in NumPy.

Pixel centres are at whole coordinates, the camera frame is optical (x right, y down, z forward), depth is z in metres,
and `a_from_b` is a 4x4 matrix that maps points in frame b into frame a.
"""

from semodepth.geometry.boxes import Boxes
from semodepth.geometry.calibration import Calibration, CalibrationError
from semodepth.geometry.camera import Camera
from semodepth.geometry.points import (
    Accuracy,
    Cloud,
    Returns,
    Scan,
    nearest_per_pixel,
    project_lidar,
    project_radar,
    rasterise,
    rescaled,
)
from semodepth.geometry.transforms import invert, rigid, transform

__all__ = [
    "Accuracy",
    "Boxes",
    "Calibration",
    "CalibrationError",
    "Camera",
    "Cloud",
    "Returns",
    "Scan",
    "invert",
    "nearest_per_pixel",
    "project_lidar",
    "project_radar",
    "rasterise",
    "rescaled",
    "rigid",
    "transform",
]
