"""Calibration files."""

from pathlib import Path

import numpy as np
import yaml

from semodepth.geometry import Calibration, Camera
from semodepth.io.atomic import atomic_path


def read_calibration(path: Path | str) -> Calibration:
    d = yaml.load(Path(path).read_text(), yaml.CSafeLoader)
    k = d["camera_matrix"]["data"]
    camera = Camera(d["image_width"], d["image_height"], k[0], k[4], k[2], k[5])
    return Calibration(
        camera, {n[12:]: np.reshape(v["data"], (4, 4)) for n, v in d.items() if n.startswith("camera_from_")}
    )


def write_calibration(path: Path | str, calibration: Calibration) -> None:
    """Write ROS's camera YAML, with a camera_from_<sensor> matrix for each sensor."""
    camera = calibration.camera

    def matrix(values: object) -> dict[str, object]:
        array = np.array(values, np.float64, ndmin=2)
        return {"rows": array.shape[0], "cols": array.shape[1], "data": array.ravel().tolist()}

    document = {
        "image_width": int(camera.width),
        "image_height": int(camera.height),
        "camera_matrix": matrix([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]]),
        "distortion_model": "plumb_bob" if camera.lens == "pinhole" else camera.lens,
        "distortion_coefficients": matrix(camera.distortion or (0,) * 5),
        **{f"camera_from_{sensor}": matrix(values) for sensor, values in calibration.camera_from.items()},
    }
    with atomic_path(Path(path)) as temporary:
        temporary.write_text(yaml.safe_dump(document, sort_keys=False, default_flow_style=None))
