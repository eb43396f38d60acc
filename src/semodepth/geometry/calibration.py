"""A camera, and where the other sensors are."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from semodepth.errors import InputError
from semodepth.geometry.camera import Camera
from semodepth.geometry.points import Accuracy
from semodepth.geometry.upright import infer_up


class CalibrationError(InputError):
    """A calibration that cannot be right, and so will spoil other frames too."""


@dataclass(frozen=True)
class Calibration:
    camera: Camera  # its size is 0 x 0 where the file states none
    camera_from: Mapping[str, np.ndarray] = field(default_factory=dict)  # 4x4 by sensor: radar, lidar, radar_left, ...
    # By sensor: the names of a bare array's columns, or new names for named ones.
    fields: Mapping[str, tuple[str, ...] | Mapping[str, str]] = field(default_factory=dict)
    source: str = "the calibration"  # for messages
    radar_accuracy: Accuracy | None = None
    camera_height_m: float | None = None  # over the road
    up: np.ndarray | None = None  # (3,) in the optical frame, where it is stated
    mirrored: frozenset[str] = frozenset()  # radars whose y has the wrong sign

    def up_direction(self) -> np.ndarray | None:
        """A unit vector in the optical frame: the stated one, or else the one that the sensors' mounts suggest."""
        return infer_up(self.camera_from.items()) if self.up is None else self.up / np.linalg.norm(self.up)

    def extrinsic(self, sensor: str) -> np.ndarray:
        if sensor not in self.camera_from:
            raise CalibrationError(
                f"{self.source} has no camera_from_{sensor}. Add it: the 4x4 matrix that maps the sensor's points, "
                "in metres, into the camera's optical frame."
            )
        return self.camera_from[sensor]

    def camera_for(self, image: np.ndarray) -> Camera:
        """The camera at this image's size, which may be a uniform rescale of the calibrated one."""
        camera, (height, width) = self.camera, image.shape[:2]
        if not (camera.width and camera.height):
            if not 0.35 < camera.cx / width < 0.65:
                raise CalibrationError(
                    f"{self.source} states no image size, and its principal point suggests about "
                    f"{2 * camera.cx:.0f} x {2 * camera.cy:.0f}, but the image is {width} x {height}. "
                    "Add image_width and image_height: the size that was calibrated."
                )
            return replace(camera, width=width, height=height)
        if (width, height) == (camera.width, camera.height):
            return camera
        if abs(width * camera.height - height * camera.width) > max(camera.width, camera.height):  # over a pixel
            raise CalibrationError(
                f"{self.source} is for {camera.width} x {camera.height} images, but the image is {width} x {height}, "
                "which is not a uniform rescale. Give the uncropped image, or the calibration of this one."
            )
        return camera.resized(width, height)
