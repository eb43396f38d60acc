"""Calibration files: ROS, OpenCV, Kalibr and KITTI."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from numpy.typing import ArrayLike

from semodepth.errors import InputError
from semodepth.geometry import Accuracy, Calibration, CalibrationError, Camera
from semodepth.geometry.lenses import Lens
from semodepth.io.atomic import atomic_path
from semodepth.io.documents import Document, parse_document, plain_key
from semodepth.io.files import MB, about, read_text

CALIBRATION_SUFFIXES = (".yaml", ".yml", ".json", ".xml", ".txt")
MAX_BYTES = 1 * MB

_MATRIX = ("camera_matrix", "K", "intrinsic_matrix", "mtx")
_DISTORTION = ("distortion_coefficients", "distortion_coeffs", "dist_coeffs", "distortion", "dist", "D")
_KITTI_PROJECTION = ("P2", "P_rect_02")
_LENSES: dict[str, Lens] = {
    **dict.fromkeys(("plumbbob", "radtan", "radialtangential", "none"), "plumb_bob"),
    **dict.fromkeys(("rationalpolynomial", "rational"), "rational_polynomial"),
    **dict.fromkeys(("equidistant", "equi", "fisheye", "kannalabrandt"), "equidistant"),
}
_COEFFICIENTS = {"plumb_bob": 5, "rational_polynomial": 8, "equidistant": 4}


def read_calibration(path: Path | str, camera_name: str = "") -> Calibration:
    """`camera_name` picks one of a Kalibr file's cameras, by block or by topic."""
    return calibration_of(read_document(path, camera_name), str(path))


def read_document(path: Path | str, camera_name: str = "") -> Document:
    """A file's entries, with those of the chosen Kalibr camera at the top."""
    with about(path, CalibrationError):
        document = parse_document(read_text(Path(path), MAX_BYTES))
        blocks = {name: document.section(name) for name in document.entries if re.fullmatch(r"cam\d+", name)}
        if not blocks:
            return document
        wanted = camera_name.lower().removesuffix("/compressed")
        named = [block for name, block in blocks.items() if wanted and wanted in (name, block.text("rostopic"))]
        if wanted and not (named or wanted.startswith("/")):
            raise InputError(f"there is no camera {camera_name}. Choose one of {', '.join(blocks)}.")
        chosen = named or [block for block in blocks.values() if extrinsics_of(block)] or list(blocks.values())
        if len(chosen) > 1:
            raise InputError(f"there are several cameras: {', '.join(blocks)}. Choose one with --cameras.")
        return Document({**document.entries, **chosen[0].entries})


def has_intrinsics(document: Document) -> bool:
    return document.find(*_MATRIX, "intrinsics", "projection_matrix", *_KITTI_PROJECTION) is not None


def calibration_of(document: Document, source: str) -> Calibration:
    with about(source, CalibrationError):
        camera, image_from_camera = intrinsics_of(document)
        extrinsics = {sensor: image_from_camera @ matrix for sensor, matrix in extrinsics_of(document).items()}
        # KITTI's text calls any cloud "velo", and View-of-Delft's radar files use it so.
        if document.find("Tr_velo_to_cam", "Tr_velo_cam") and "lidar" in extrinsics:
            extrinsics.setdefault("radar", extrinsics["lidar"])
        return with_rig_facts(Calibration(camera, extrinsics, column_names_of(document), source), document)


def with_rig_facts(calibration: Calibration, document: Document) -> Calibration:
    """Add what a file states of the radar's accuracy and mirroring, the camera's height and the direction of up."""
    accuracy = None
    if document.find("radar_accuracy"):
        section = document.section("radar_accuracy")
        known = {section.find(name) for name in Accuracy._fields}
        if not section.entries or section.entries.keys() - known:
            raise InputError(f"radar_accuracy takes only the keys {', '.join(Accuracy._fields)}.")
        accuracy = Accuracy(*(_within(section, name, 0, 90) for name in Accuracy._fields))
    height = _within(document, "camera_height_m", 0.01, 100)
    if (up := document.numbers("up", counts=(3,))) is not None and not up.any():
        raise InputError("up is a direction in the optical frame, such as [0, -1, 0] for an upright, level camera.")
    mirrored = {name for name in calibration.camera_from if document.text(f"{name}_mirrored") in ("true", "yes", "1")}
    return replace(
        calibration,
        radar_accuracy=accuracy,
        camera_height_m=None if np.isnan(height) else height,
        up=up,
        mirrored=frozenset(mirrored),
    )


def _within(document: Document, name: str, least: float, most: float) -> float:
    """An optional number; NaN if it is left out."""
    number = document.numbers(name, counts=(1,))
    if number is not None and not least <= number[0] <= most:
        raise InputError(f"{name} must be from {least:g} to {most:g}, not {number[0]:g}. Check its unit.")
    return np.nan if number is None else float(number[0])


def intrinsics_of(document: Document, *, rectified: bool = False) -> tuple[Camera, np.ndarray]:
    """The image's camera, and the 4x4 into its frame from the one that extrinsics end in, which rectifying turns.

    `rectified` says that the image seems to be so, where the document does not say.
    """
    size = document.numbers("resolution", "image_size", "S_rect_02", counts=(2,))
    width, height = (_whole(document, f"image_{side}", side) for side in ("width", "height"))
    if size is not None:
        width, height = int(size[0]), int(size[1])
    matrix = _camera_matrix(document)
    image_from_camera = np.eye(4)
    projection = document.numbers("projection_matrix", "P", *_KITTI_PROJECTION, counts=(12,))
    rectified = rectified and projection is not None and bool(projection.any()) and not document.find("rectified")
    if matrix is not None and not (rectified or document.text("rectified") in ("true", "yes", "1")):
        camera = Camera.from_matrix(matrix, width, height, *_lens(document))
    else:
        if projection is None:
            raise InputError(
                "there is no camera_matrix (ROS, OpenCV), cam0 (Kalibr) or P2 (KITTI), "
                "or no projection_matrix for rectified images. Add the camera's intrinsics."
            )
        projection = projection.reshape(3, 4)
        camera = Camera.from_matrix(projection[:, :3], width, height)
        rotation = document.numbers("rectification_matrix", "R0_rect", "R_rect", "R_rect_00", counts=(9,))
        if rotation is not None and rotation.any():
            image_from_camera[:3, :3] = rotation.reshape(3, 3)
        image_from_camera[:3, 3] = np.linalg.pinv(camera.matrix) @ projection[:, 3]
    return _windowed(camera, document), image_from_camera


def as_transform(values: ArrayLike) -> np.ndarray:
    """A 3x4 or 4x4 matrix, flat or not, as 4x4."""
    flat = np.asarray(values, np.float64).ravel()
    if len(flat) not in (12, 16):
        raise InputError(f"an extrinsic is a 4x4 matrix, but this has {len(flat)} numbers.")
    return np.append(flat, (0, 0, 0, 1))[:16].reshape(4, 4)


def write_calibration(path: Path | str, calibration: Calibration) -> None:
    """Write ROS's camera YAML, with a camera_from_<sensor> matrix for each sensor."""
    camera = calibration.camera

    def matrix(values: ArrayLike) -> dict[str, object]:
        array = np.array(values, np.float64, ndmin=2)
        return {"rows": array.shape[0], "cols": array.shape[1], "data": array.ravel().tolist()}

    model, coefficients = ros_distortion(camera)
    document = {
        "image_width": int(camera.width),
        "image_height": int(camera.height),
        "camera_matrix": matrix(camera.matrix),
        "distortion_model": model,
        "distortion_coefficients": matrix(coefficients),
        **{f"camera_from_{sensor}": matrix(values) for sensor, values in calibration.camera_from.items()},
        **{f"{sensor}_mirrored": True for sensor in sorted(calibration.mirrored)},
        **{f"{sensor}_fields": names for sensor, names in calibration.fields.items()},
    }
    accuracy = zip(Accuracy._fields, calibration.radar_accuracy or (), strict=False)
    if stated := {name: float(value) for name, value in accuracy if np.isfinite(value)}:
        document["radar_accuracy"] = stated
    if calibration.camera_height_m is not None:
        document["camera_height_m"] = float(calibration.camera_height_m)
    if calibration.up is not None:
        document["up"] = np.asarray(calibration.up, float).tolist()
    with atomic_path(Path(path)) as temporary:
        temporary.write_text(yaml.safe_dump(document, sort_keys=False, default_flow_style=None))


def ros_distortion(camera: Camera) -> tuple[str, np.ndarray]:
    """ROS's name for the lens, and the full list of its coefficients."""
    model = "plumb_bob" if camera.lens == "pinhole" else camera.lens
    return model, np.append(camera.distortion, np.zeros(8))[: _COEFFICIENTS[model]]


def sensor_key(name: str) -> str:
    """A sensor's, folder's or tf frame's name as it follows camera_from_."""
    return re.sub(r"\W+", "_", name.lower()).strip("_")


def _whole(document: Document, *names: str) -> int:
    number = document.numbers(*names, counts=(1,))
    if number is not None and (number[0] < 0 or number[0] % 1):
        raise InputError(f"{document.find(*names)} must be a whole number of pixels, not {number[0]:g}.")
    return 0 if number is None else int(number[0])


def _camera_matrix(document: Document) -> ArrayLike | None:
    if (model := document.text("camera_model")) not in ("", "pinhole"):
        raise InputError(f"the {model!r} camera model is not supported. Calibrate as pinhole-radtan or pinhole-equi.")
    if document.find(*_MATRIX) or (intrinsics := document.numbers("intrinsics", counts=(4, 9))) is None:
        return document.numbers(*_MATRIX, counts=(9,))
    fx, fy, cx, cy = intrinsics[:4]
    return intrinsics if len(intrinsics) == 9 else [fx, 0, cx, 0, fy, cy, 0, 0, 1]


def _lens(document: Document) -> tuple[Lens, tuple[float, ...]]:
    values = document.numbers(*_DISTORTION)
    coefficients = () if values is None else tuple(values.tolist())
    stated = document.text("distortion_model") or {"1": "fisheye", "0": "radtan"}.get(document.text("fisheye_model"))
    if stated and plain_key(stated) not in _LENSES:
        raise InputError(f"the {stated!r} distortion model is not supported. Use {', '.join(_COEFFICIENTS)}.")
    lens = _LENSES[plain_key(stated)] if stated else "rational_polynomial" if len(coefficients) > 5 else "plumb_bob"
    if lens != "equidistant" and not any(coefficients):
        return "pinhole", ()
    if not stated and len(coefficients) == 4:
        raise InputError(
            "four distortion coefficients fit two lens models. "
            "Add `distortion_model: plumb_bob`, or `distortion_model: equidistant` for a fisheye."
        )
    count = _COEFFICIENTS[lens]
    if len(coefficients) not in (0, 4, 5, 8, 12, 14) or any(coefficients[count:]):
        raise InputError(
            f"a {lens} lens has {count} distortion coefficients, but there are {len(coefficients)}. "
            "Look for the wrong distortion_model or a decimal comma."
        )
    return lens, coefficients[:count]


def _windowed(camera: Camera, document: Document) -> Camera:
    """Apply ROS's region of interest and binning."""
    roi = [_whole(document.section("roi"), key) for key in ("x_offset", "y_offset", "width", "height")]
    if all(roi[2:]):
        camera = camera.cropped(*roi)
    across, down = (max(1, _whole(document, key)) for key in ("binning_x", "binning_y"))
    if across * down == 1 or camera.width < across or camera.height < down:
        return camera
    width, height = camera.width // across, camera.height // down
    return replace(camera, width=width * across, height=height * down).resized(width, height)


def extrinsics_of(document: Document) -> dict[str, np.ndarray]:
    """The 4x4 camera_from_<sensor> matrices, by sensor."""
    found = {}
    for name in document.entries:
        match = re.fullmatch(r"(?:camera_from|t_cam)_(\w+)|tr_(velo|radar)_(?:to_)?cam", sensor_key(name))
        if match and (values := document.numbers(name, counts=(12, 16))) is not None:
            found[match[1] or {"velo": "lidar"}.get(match[2], match[2])] = as_transform(values)
    found.pop("imu", None)  # Kalibr's T_cam_imu
    return found


def column_names_of(document: Document) -> dict[str, Any]:
    """The `Names` in each <sensor>_fields, by sensor."""
    found = {}
    for key, names in document.entries.items():
        if sensor_key(key).endswith("_fields"):
            values = list(names.values()) if isinstance(names, dict) else names
            if not (isinstance(values, list) and all(isinstance(name, str) for name in values)):
                raise InputError(f"{key} must list columns, as in [x, y, z, rcs], or rename them: {{az: azimuth_deg}}.")
            found[sensor_key(key).removesuffix("_fields")] = names if isinstance(names, dict) else tuple(names)
    return found
