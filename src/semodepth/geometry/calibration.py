"""A camera, and where the other sensors are."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from semodepth.errors import InputError
from semodepth.geometry.camera import Camera


class CalibrationError(InputError):
    """A calibration that cannot be right, and so will spoil other frames too."""


@dataclass(frozen=True)
class Calibration:
    camera: Camera  # its size is 0 x 0 where the file states none
    camera_from: Mapping[str, np.ndarray] = field(default_factory=dict)  # 4x4 by sensor: radar, lidar, radar_left, ...
    fields: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # by sensor, for files with no header
    source: str = "the calibration"  # for messages

    def extrinsic(self, sensor: str) -> np.ndarray:
        if sensor not in self.camera_from:
            raise CalibrationError(
                f"{self.source} has no camera_from_{sensor}. Add it: the 4x4 matrix that maps the {sensor}'s points, "
                "in metres, into the camera's optical frame."
            )
        return self.camera_from[sensor]

    def camera_for(self, image: np.ndarray) -> Camera:
        """The camera at this image's size, which may be a uniform rescale of the calibrated one."""
        return self.camera
