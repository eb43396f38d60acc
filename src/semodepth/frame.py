"""One image with its radar: the input of every model."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from semodepth.errors import InputError
from semodepth.geometry import Calibration, CalibrationError, Camera, Cloud, Returns, Scan, transform
from semodepth.geometry.mistakes import (
    camera_mistake,
    out_of_view_cause,
    projected_mistake,
    rigid_mistake,
    sensor_mistake,
)
from semodepth.geometry.points import project_lidar, project_radar
from semodepth.io.calibration import as_transform, read_calibration
from semodepth.io.clouds import describe_cloud, read_cloud, read_projected
from semodepth.io.columns import cloud_from_fields, fields_of, names_for, projected_from_fields
from semodepth.io.images import as_rgb, mask_for, read_image, read_mask
from semodepth.io.intrinsics import camera_of

log = logging.getLogger(__name__)

_NEVER_GUESS = (
    "radar points need a calibration. Pass --calib FILE (calib= in Python), "
    "or --projected (projected=True) if they are rows of column, row, metres."
)


@dataclass(frozen=True)
class Frame:
    image: np.ndarray  # (H, W, 3) uint8 RGB
    returns: Returns  # those in view
    camera: Camera | None = None  # None where returns came already projected
    name: str = "frame"
    time_ns: int | None = None  # when the image was taken
    frame_id: str = "camera"  # the optical frame's name in ROS
    sequence: str = ""  # the drive or scene that it belongs to
    scans: Mapping[str, Scan] = field(default_factory=dict)  # by radar; empty where returns came already projected
    up: np.ndarray | None = None  # (3,) unit vector in the optical frame; None takes the image as upright and level
    camera_height_m: float | None = None  # over the road; None leaves it to be estimated
    mask: np.ndarray | None = None  # (H, W) bool: True where the image shows the rig itself
    world_from_camera: np.ndarray | None = None  # 4x4, where poses were recorded
    rig_from_camera: np.ndarray | None = None  # 4x4 into the vehicle's frame, where it is known

    def __post_init__(self) -> None:
        if not isinstance(self.returns, Returns):
            raise InputError(
                "Frame() takes checked parts. To start from arrays, use Frame.from_arrays(image, radar, ...)."
            )

    @staticmethod
    def from_files(
        image: Path | str,
        radar: Path | str | Mapping[str, Path | str] | None = None,
        calib: Path | str | Calibration | None = None,
        *,
        projected: bool = False,
        time_ns: int | None = None,
        world_from_camera: ArrayLike | None = None,
        mask: Path | str | ArrayLike | None = None,
    ) -> "Frame":
        """Read a frame, and refuse it if its calibration is plainly wrong.

        `radar` is one cloud, or several by the names that follow camera_from_ in the calibration.
        With `projected`, it holds rows of column, row, metres, and `calib` is optional.
        A stream uses `time_ns`, when the image was taken, and `world_from_camera`, the optical frame's 4x4 pose.
        `mask` is a file or an (H, W) array that is non-zero where the image shows the rig itself.
        """
        paths = radar if isinstance(radar, Mapping) else {} if radar is None else {"radar": radar}
        calibration = read_calibration(calib) if isinstance(calib, str | Path) else calib
        pixels, name = read_image(image), Path(image).stem
        if projected or not paths:
            points = {str(path): read_projected(path) for path in paths.values()}
            frame = _frame_of_projected(pixels, points, calibration, name)
        elif calibration is None:
            raise InputError(f"{next(iter(paths.values()))}: {_NEVER_GUESS}")
        else:
            frame = _frame_of(Capture(pixels, calibration, read_clouds(paths, calibration), name=name))
            for sensor, path in paths.items() if log.isEnabledFor(logging.INFO) else ():
                log.info("%s: %s.", path, describe_cloud(path, names_for(sensor, calibration.fields)))
        return _placed(frame, time_ns, world_from_camera, mask)

    @staticmethod
    def from_arrays(
        image: ArrayLike,
        radar: ArrayLike | None = None,
        calib: Path | str | Calibration | None = None,
        *,
        camera: Camera | ArrayLike | None = None,
        camera_from_radar: ArrayLike | None = None,
        projected: bool = False,
        name: str = "frame",
        time_ns: int | None = None,
        world_from_camera: ArrayLike | None = None,
        mask: Path | str | ArrayLike | None = None,
    ) -> "Frame":
        """The same from memory. The frame keeps copies, so the caller may reuse its buffers.

        `image` is grey, RGB or RGBA. `radar` is (N, 3) x, y, z in metres, or a structured array or data frame with the
        columns of a radar file. In place of `calib`, give `camera` (a `Camera` or a 3x3 matrix) and
        `camera_from_radar` (4x4).
        """
        pixels = as_rgb(image).copy()
        calibration = read_calibration(calib) if isinstance(calib, str | Path) else calib
        if calibration is not None and (camera is not None or camera_from_radar is not None):
            raise InputError("Give either calib, or camera and camera_from_radar, not both.")
        if camera is None and camera_from_radar is not None:
            raise InputError("camera_from_radar needs camera too: a Camera, or the 3x3 camera matrix.")
        if camera is not None:
            extrinsics = {} if camera_from_radar is None else {"radar": as_transform(camera_from_radar)}
            calibration = Calibration(camera if isinstance(camera, Camera) else _camera_of(camera, pixels), extrinsics)
        if radar is None or projected:
            points = {} if radar is None else {name: projected_from_fields(fields_of(radar))}
            frame = _frame_of_projected(pixels, points, calibration, name)
        elif calibration is None:
            raise InputError(f"{name}: {_NEVER_GUESS}")
        else:
            cloud = cloud_from_fields(fields_of(radar, calibration.fields.get("radar", ())))
            frame = _frame_of(Capture(pixels, calibration, {"radar": cloud}, name=name))
        return _placed(frame, time_ns, world_from_camera, mask)


@dataclass(frozen=True)
class Capture:
    """What a user's sensors gave at one moment, before the calibration has been checked or applied."""

    image: np.ndarray  # (H, W, 3) uint8 RGB
    calibration: Calibration
    radars: Mapping[str, Cloud]  # by the calibration's names for them
    lidars: Mapping[str, Cloud] = field(default_factory=dict)
    name: str = "frame"
    time_ns: int | None = None
    frame_id: str = "camera"
    sequence: str = ""
    mask: np.ndarray | None = None
    world_from_camera: np.ndarray | None = None
    rig_from_camera: np.ndarray | None = None

    def scans(self) -> dict[str, Scan]:
        """Each radar's cloud and mount, with any mirroring that the calibration states undone."""
        scans = {}
        for name, cloud in self.radars.items():
            if name in self.calibration.mirrored:
                cloud = replace(cloud, xyz=cloud.xyz * np.array([1, -1, 1], cloud.xyz.dtype))
            scans[name] = Scan(cloud, self.calibration.extrinsic(name))
        return scans

    def mistakes(self) -> list[str]:
        """What is plainly wrong with the calibration."""
        camera = self.calibration.camera_for(self.image)
        found = [camera_mistake(camera)]
        for sensor, cloud in {**self.radars, **self.lidars}.items():
            found.append(sensor_mistake(sensor, cloud.xyz, self.calibration.extrinsic(sensor), camera))
        return [f"{self.calibration.source}: {mistake}" for mistake in found if mistake]

    def why_out_of_view(self) -> str | None:
        """For a frame with no returns in view: a mistake that would explain it, unless the radar faces another way."""
        camera = self.calibration.camera_for(self.image)
        causes = (out_of_view_cause(name, cloud.xyz, mount, camera) for name, (cloud, mount) in self.scans().items())
        return next(filter(None, causes), None)

    def frame(self, *, checked: bool = True) -> Frame:
        if checked and (mistakes := self.mistakes()):
            raise CalibrationError("\n".join(mistakes))
        camera = self.calibration.camera_for(self.image)
        scans = self.scans()
        return Frame(
            self.image,
            Returns.merged([project_radar(*scan, camera, self.calibration.radar_accuracy) for scan in scans.values()]),
            camera,
            self.name,
            self.time_ns,
            self.frame_id,
            self.sequence,
            scans,
            self.calibration.up_direction(),
            self.calibration.camera_height_m,
            self.mask,
            self.world_from_camera,
            self.rig_from_camera,
        )

    def sweep(self) -> np.ndarray | None:
        """(N, 3) metres: the LiDARs' points in the camera's frame, if there are any."""
        with np.errstate(all="ignore"):  # clouds may hold NaN
            parts = [transform(self.calibration.extrinsic(name), cloud.xyz) for name, cloud in self.lidars.items()]
        return np.concatenate(parts) if parts else None

    def truth(self) -> np.ndarray | None:
        """(M, 3) whole columns, rows and metres from the LiDARs, if there are any."""
        if (points := self.sweep()) is None:
            return None
        return project_lidar(points[points[:, 2] > 0], np.eye(4), self.calibration.camera_for(self.image))


def read_clouds(paths: Mapping[str, Path | str], calibration: Calibration) -> dict[str, Cloud]:
    """Each sensor's file, with the column names that the calibration gives it."""
    return {sensor: read_cloud(path, names_for(sensor, calibration.fields)) for sensor, path in paths.items()}


def _camera_of(matrix: ArrayLike, image: np.ndarray) -> Camera:
    """A bare matrix states no image size, so it gets the check of a calibration file that states none."""
    camera = camera_of(matrix, 0, 0)
    try:
        return Calibration(camera).camera_for(image)
    except CalibrationError:
        raise CalibrationError(
            f"the camera matrix suggests an image of about {2 * camera.cx:.0f} x {2 * camera.cy:.0f}, but this one is "
            f"{image.shape[1]} x {image.shape[0]}. Pass camera=Camera.from_matrix(K, width, height), "
            "with the size that K is for."
        ) from None


def _placed(frame: Frame, time_ns: int | None, pose: ArrayLike | None, mask: Path | str | ArrayLike | None) -> Frame:
    """The frame with what the caller knows of its time, pose and mask."""
    if time_ns is not None and not isinstance(time_ns, int | np.integer):
        raise InputError(f"time_ns is whole nanoseconds, not {time_ns!r}. From seconds, pass round(seconds * 1e9).")
    world_from_camera = None if pose is None else as_transform(pose)
    if world_from_camera is not None and (mistake := rigid_mistake("world_from_camera", world_from_camera)):
        raise InputError(f"{frame.name}: {mistake}")
    if mask is not None:
        mask = mask_for(frame.image, read_mask(mask) if isinstance(mask, str | Path) else mask)
    time_ns = None if time_ns is None else int(time_ns)
    return replace(frame, time_ns=time_ns, world_from_camera=world_from_camera, mask=mask)


def _frame_of(capture: Capture) -> Frame:
    frame, given = capture.frame(), sum(len(cloud.xyz) for cloud in capture.radars.values())
    return _told_if_all_missed(frame, given, None if len(frame.returns) else capture.why_out_of_view())


def _frame_of_projected(
    image: np.ndarray, points: Mapping[str, np.ndarray], calibration: Calibration | None, name: str
) -> Frame:
    for source, rows in points.items():
        if mistake := projected_mistake(rows):
            raise InputError(f"{source}: {mistake}")
    accuracy = None if calibration is None else calibration.radar_accuracy
    returns = Returns.merged([Returns.from_projected(rows, accuracy=accuracy) for rows in points.values()])
    bare = (
        Frame(image, returns, name=name) if calibration is None else Capture(image, calibration, {}, name=name).frame()
    )
    frame = replace(bare, returns=returns.in_view(image.shape[1], image.shape[0]))
    return _told_if_all_missed(frame, len(returns))


def _told_if_all_missed(frame: Frame, given: int, cause: str | None = None) -> Frame:
    if given and not len(frame.returns):
        log.warning(
            "%s: none of the %d radar returns is in view, so depth will come from the image alone. "
            "If that is unexpected, %s",
            frame.name,
            given,
            cause or "run `semodepth check`.",
        )
    return frame
