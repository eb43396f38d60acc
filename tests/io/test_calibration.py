from dataclasses import replace

import cv2
import numpy as np
import pytest
from rigs import CALIBRATION

from semodepth.geometry import CalibrationError, Camera, transform
from semodepth.io.calibration import read_calibration, write_calibration

CAMERA = Camera(640, 480, 500.5, 501, 320, 240, "plumb_bob", (-0.2, 0.05, 1e-05, 0, 0))
RADAR = [[0, -1, 0, 0], [0, 0, -1, 0.5], [1, 0, 0, 2], [0, 0, 0, 1]]
ROS = f"""image_width: 640
image_height: 480
camera_name: front
camera_matrix:
  rows: 3
  cols: 3
  data: [500.5, 0, 320, 0, 501, 240, 0, 0, 1]
distortion_model: plumb_bob
distortion_coefficients:
  rows: 1
  cols: 5
  data: [-0.2, 0.05, 1e-05, 0, 0]
projection_matrix: {{rows: 3, cols: 4, data: [400, 0, 310, 0, 0, 400, 230, 0, 0, 0, 1, 0]}}
camera_from_radar: {RADAR}
"""
KALIBR = """cam0:
  camera_model: pinhole
  intrinsics: [500.5, 501, 320, 240]
  distortion_model: equidistant
  distortion_coeffs: [0.1, 0.2, 0.3, 0.4]
  resolution: [640, 480]
  rostopic: /left/image_raw
  T_cam_imu: [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
"""


def read(tmp_path, text, *arguments):
    (tmp_path / "calib.yaml").write_bytes(text.encode() if isinstance(text, str) else text)
    return read_calibration(tmp_path / "calib.yaml", *arguments)


@pytest.mark.parametrize(
    "text",
    [
        ROS,
        "\ufeff" + ROS.replace("\n", "  \r\n\r\n"),
        ("# Kamera für vorn\n" + ROS).encode("cp1252"),
        "%YAML:1.0\n---\n" + ROS.replace("camera_matrix:", "cameraMatrix: !!opencv-matrix"),
        ROS.upper(),
        ROS.replace("distortion_model: plumb_bob\n", "") + "---\n",
    ],
)
def test_ros_yaml_as_people_save_it(tmp_path, text):
    calibration = read(tmp_path, text)
    assert (calibration.camera, calibration.extrinsic("radar").tolist()) == (CAMERA, RADAR)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ROS.encode("utf-16"), "UTF-8"),
        (ROS.replace("  ", "\t"), "tabs"),
        (ROS.replace("500.5", "500,5"), "decimal comma"),
        (ROS.replace("-0.2", "-0,2"), "decimal comma"),
        (ROS.replace("500.5", ".nan"), "not a usable number"),
        (ROS + "image_width: 320\n", "twice"),
        (ROS.replace("320, 0, 501, 240, 0, 0", "0, 0, 501, 0, 320, 240"), "transposed"),
        (
            ROS.replace("distortion_model: plumb_bob\n", "")
            .replace("0, 0]\nproj", "0]\nproj")
            .replace("cols: 5", "cols: 4"),
            "two lens models",
        ),
        (KALIBR.replace("pinhole", "omni"), "'omni'"),
        (KALIBR.replace("equidistant", "fov"), "'fov'"),
        (KALIBR + KALIBR.replace("cam0", "cam1"), "cam0, cam1"),
        ("", "not a calibration"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(CalibrationError, match=rf"calib\.yaml.*{cause}"):
        read(tmp_path, text)


def test_rectified_images_use_the_projection_matrix(tmp_path):
    assert read(tmp_path, ROS + "rectified: true").camera == Camera(640, 480, 400, 400, 310, 230)


@pytest.mark.parametrize("name", ["cam1", "/right/image_raw/compressed"])
def test_kalibr(tmp_path, name):
    second = KALIBR.replace("cam0", "cam1").replace("left", "right").replace("500.5", "450")
    calibration = read(tmp_path, f"{KALIBR}{second}camera_from_radar: {RADAR}", name)
    assert calibration.camera == Camera(640, 480, 450, 501, 320, 240, "equidistant", (0.1, 0.2, 0.3, 0.4))
    assert list(calibration.camera_from) == ["radar"]


@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
def test_files_that_opencv_writes(tmp_path, suffix):
    storage = cv2.FileStorage(str(path := tmp_path / f"calib.{suffix}"), cv2.FILE_STORAGE_WRITE)
    entries = {"image_width": 640, "image_height": 480, "camera_matrix": CAMERA.matrix}
    entries |= {"distortion_coefficients": np.array([CAMERA.distortion]).T, "camera_from_radar": np.float64(RADAR)}
    for key, value in entries.items():
        storage.write(key, value)
    storage.release()
    calibration = read_calibration(path)
    assert (calibration.camera, calibration.extrinsic("radar").tolist()) == (CAMERA, RADAR)


def test_kitti_text_projects_as_its_devkit_does(tmp_path):
    p2 = np.array([[720, 0, 610, 45], [0, 720, 173, 0.2], [0, 0, 1, 0.003]])
    rectify = np.eye(4)
    rectify[:3, :3] = cv2.Rodrigues(np.array([0.01, -0.007, 0.004]))[0]
    rows = {"P0": p2 / 2, "P2": p2, "R0_rect": rectify[:3, :3], "Tr_velo_to_cam": np.array(RADAR)[:3]}
    text = "".join(f"{key}: {' '.join(f'{v:.12e}' for v in matrix.ravel())}\n" for key, matrix in rows.items())
    calibration = read(tmp_path, text + "Tr_imu_to_velo:\n")
    expected = p2 @ rectify @ RADAR @ [20, 3, 1, 1]
    in_camera = transform(calibration.extrinsic("radar"), np.array([[20, 3, 1]]))
    np.testing.assert_allclose(
        calibration.camera_for(np.empty((375, 1242))).project(in_camera)[0], expected[:2] / expected[2]
    )
    with pytest.raises(CalibrationError, match="621 x 188"):
        calibration.camera_for(np.empty((188, 621)))


def test_what_is_written_reads_back(tmp_path):
    written = replace(CALIBRATION, camera=replace(CAMERA, lens="rational_polynomial", distortion=(0.1,) * 8))
    write_calibration(tmp_path / "calib.yaml", written)
    calibration = read_calibration(tmp_path / "calib.yaml")
    assert calibration.camera == written.camera
    np.testing.assert_array_equal(calibration.extrinsic("lidar"), written.extrinsic("lidar"))
