"""Calibration files: ROS, OpenCV, Kalibr and KITTI."""

import logging
import re
from collections.abc import Collection
from dataclasses import replace
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from numpy.typing import ArrayLike

from semodepth.errors import InputError
from semodepth.geometry import Accuracy, Calibration, CalibrationError
from semodepth.io.atomic import atomic_path
from semodepth.io.documents import Document, parse_document, plain_key
from semodepth.io.files import MB, about, read_text
from semodepth.io.intrinsics import KEYS, KITTI_PROJECTION, has_intrinsics, intrinsics_of, ros_distortion

log = logging.getLogger(__name__)

CALIBRATION_SUFFIXES = (".yaml", ".yml", ".json", ".xml", ".txt")
MAX_BYTES = 1 * MB

_EXTRINSIC = re.compile(r"(?:camera_from|t_cam)_(\w+)|tr_(velo|radar)_(?:to_)?cam")
_OPTIONS = ("rectified", "stereo_frame", "camera_height_m", "radar_accuracy", "radar_mirrored", "radar_fields")
_KNOWN = {*map(plain_key, (*KEYS, *_OPTIONS, "up", "camera_name", "rostopic", "header"))}


def read_calibration(path: Path | str, camera_name: str = "") -> Calibration:
    """`camera_name` picks one of a Kalibr file's cameras, by block or by topic."""
    document = read_document(path, camera_name)
    with about(path, CalibrationError):
        intrinsics = intrinsics_of(document, document.flag("rectified"))
        image_from_camera = intrinsics.image_from_own
        has_velo = document.find("Tr_velo_to_cam", "Tr_velo_cam")
        is_kitti = intrinsics.is_rectified and (has_velo or document.find(*KITTI_PROJECTION, "Tr_radar_to_cam"))
        if ends_in_first_camera(document, default=bool(is_kitti)):
            image_from_camera = intrinsics.image_from_first(intrinsics)
        extrinsics = {sensor: image_from_camera @ matrix for sensor, matrix in extrinsics_of(document).items()}
        if has_velo and "lidar" in extrinsics:  # KITTI's text calls any cloud "velo", as View-of-Delft's radar files do
            extrinsics.setdefault("radar", extrinsics["lidar"])
        check_sensor_options(document, extrinsics)
        return with_rig_facts(
            Calibration(intrinsics.camera, extrinsics, column_names_of(document), str(path)), document
        )


def read_document(path: Path | str, camera_name: str = "") -> Document:
    """A file's entries, with those of the chosen Kalibr camera at the top. Keys that will not be used are named."""
    with about(path, CalibrationError):
        document = _of_camera(parse_document(read_text(Path(path), MAX_BYTES)), camera_name)
        _check_keys(document)
        return document


def check_sensor_options(document: Document, sensors: Collection[str]) -> None:
    """Refuse a <sensor>_mirrored or <sensor>_fields that is for none of these sensors, and so would do nothing."""
    radars = [name for name in sensors if not name.startswith("lidar")]
    for key in document.entries if radars else ():
        sensor, _, option = sensor_key(key).rpartition("_")
        is_general = option == "fields" and (sensor == "radar" or sensor.startswith("lidar"))
        if option in ("mirrored", "fields") and sensor not in sensors and not is_general:
            raise InputError(f"{key} is for no sensor. Write {' or '.join(f'{name}_{option}' for name in radars)}.")


def ends_in_first_camera(document: Document, default: bool | None = None) -> bool | None:
    """Whether a stereo pair's second camera is placed by the first one's frame, as stereo_frame may state."""
    stated = document.text("stereo_frame")
    if document.find("stereo_frame") and stated not in ("own", "left"):
        raise InputError("stereo_frame is either own or left.")
    return stated == "left" if stated else default


def _of_camera(document: Document, camera_name: str) -> Document:
    blocks = {name: document.section(name) for name in document.entries if re.fullmatch(r"cam\d+", name)}
    wanted = camera_name.lower().removesuffix("/compressed")
    named = [block for name, block in blocks.items() if wanted and wanted in (name, block.text("rostopic"))]
    if wanted not in ("", "all", document.text("camera_name")) and not (named or wanted.startswith("/")):
        choice = f"Choose one of {', '.join(blocks)}." if blocks else "The file has only one: leave out --cameras."
        raise InputError(f"there is no camera {camera_name}. {choice}")
    chosen = named or [block for block in blocks.values() if extrinsics_of(block)] or list(blocks.values())
    if len(chosen) > 1:
        raise InputError(f"there are several cameras: {', '.join(blocks)}. Choose one with --cameras.")
    rest = {key: value for key, value in document.entries.items() if key not in blocks}
    return Document({**rest, **chosen[0].entries}) if chosen else document


def _check_keys(document: Document) -> None:
    """Refuse a key that was surely meant to have an effect, and would have none."""
    unknown = [
        key
        for key in document.entries
        if plain_key(key) not in _KNOWN
        and not _EXTRINSIC.fullmatch(sensor_key(key))
        and not sensor_key(key).endswith(("_fields", "_mirrored"))
    ]
    for key in unknown[:100]:
        if close := get_close_matches(sensor_key(key)[:40], _OPTIONS, 1, cutoff=0.84):
            raise InputError(f"{key} is not a key that is read. Rename it {close[0]}, or remove it.")
        if "radar" in key.lower() and document.holds_a_number(key) and not extrinsics_of(document).keys() - {"lidar"}:
            raise InputError(
                f"{key} is not a key that is read. A radar is placed by camera_from_radar: "
                "the 4x4 matrix that maps its points, in metres, into the camera's optical frame."
            )
    if not has_intrinsics(document) and (stray := document.find(*KEYS)):
        raise InputError(f"there is {stray} but no camera_matrix among {', '.join(document.entries)[:200]}. Add it.")
    if unknown:
        _tell_unused(", ".join(unknown)[:300])


@lru_cache(maxsize=16)  # once, where each frame has a file of its own
def _tell_unused(keys: str) -> None:
    log.info("These keys of the calibration are not used: %s.", keys)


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
    mirrored = {name for name in calibration.camera_from if document.flag(f"{name}_mirrored")}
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
    document: dict[str, object] = {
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


def sensor_key(name: str) -> str:
    """A sensor's, folder's or tf frame's name as it follows camera_from_."""
    return re.sub(r"\W+", "_", name.lower()).strip("_")


def extrinsics_of(document: Document) -> dict[str, np.ndarray]:
    """The 4x4 camera_from_<sensor> matrices, by sensor."""
    found: dict[str, np.ndarray] = {}
    for name in document.entries:
        match = _EXTRINSIC.fullmatch(sensor_key(name))
        if match and (values := document.numbers(name, counts=(12, 16))) is not None:
            sensor = match[1] or {"velo": "lidar"}.get(match[2], match[2])
            if sensor in found and not np.allclose(found[sensor], as_transform(values)):
                raise InputError(f"{name} and another key both place the {sensor}, and they differ. Keep one.")
            found[sensor] = as_transform(values)
    found.pop("imu", None)  # Kalibr's T_cam_imu
    return found


def column_names_of(document: Document) -> dict[str, Any]:
    """The `Names` in each <sensor>_fields, by sensor."""
    found = {}
    for key, names in document.entries.items():
        if sensor_key(key).endswith("_fields"):
            values = list(names.values()) if isinstance(names, dict) else names
            if not (isinstance(values, list) and all(name and isinstance(name, str) for name in values)):
                raise InputError(f"{key} must list columns, as in [x, y, z, rcs], or rename them: {{az: azimuth_deg}}.")
            found[sensor_key(key).removesuffix("_fields")] = names if isinstance(names, dict) else tuple(names)
    return found
