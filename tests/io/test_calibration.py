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


@pytest.mark.parametrize("matrix_key", ["camera_matrix", "CameraMat"])
@pytest.mark.parametrize("suffix", ["yml", "json"])
def test_autowares_keys_and_opencvs_comments(tmp_path, suffix, matrix_key):
    storage = cv2.FileStorage(str(path := tmp_path / f"calib.{suffix}"), cv2.FILE_STORAGE_WRITE)
    storage.write("ImageSize", np.array([[640, 480]], np.int32))
    storage.writeComment("flags: +fix_k4")
    for key, value in {matrix_key: CAMERA.matrix, "DistCoeff": np.array([CAMERA.distortion]), "by": "a//b"}.items():
        storage.write(key, value)
    storage.release()
    assert read_calibration(path).camera == CAMERA


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ROS.replace("distortion_coefficients", "lens_distortion"), "lens_distortion looks like lens distortion"),
        (ROS.replace("distortion_coefficients", "RadialDistortion"), "RadialDistortion looks like"),
        (ROS + "front_mirrored: true\n", "is for no sensor. Write radar_mirrored"),
        (ROS + "radars_fields: [x, y, z]\n", "is for no sensor"),
        (ROS + "k1: -0.2\n", "k1 looks like"),
        (ROS.replace("camera_matrix", "cam_matrix"), "no camera_matrix.*cam_matrix"),
        (ROS + "rectifed: true\n", "Rename it rectified"),
        (ROS + "rectified: ja\n", "true or false"),
        (ROS + "camera_height: 1.5\n", "Rename it camera_height_m"),
        (ROS + "cameraMatrix: [1, 0, 1, 0, 1, 1, 0, 0, 1]\n", "twice"),
        (ROS.replace("camera_from_radar", "radar_from_camera"), "radar_from_camera is not a key"),
        (ROS + f"T_cam_radar: {np.eye(4).tolist()}", "both place the radar"),
        (ROS.replace("500.5, 0, 320", "500.5, 9, 320"), "skew"),
        (ROS.replace("projection_matrix", "other") + "rectified: true\n", "no projection_matrix"),
        ("".join(f"{key}: {np.eye(3, 4).tolist()}\n" for key in ("P1", "P2", "Q")), "stereo pair"),
    ],
)
def test_a_key_that_would_be_dropped_is_refused(tmp_path, text, cause):
    with pytest.raises(CalibrationError, match=rf"calib\.yaml.*{cause}"):
        read(tmp_path, text)


def test_other_keys_are_named_and_a_camera_that_is_not_there_is_refused(tmp_path, caplog):
    with caplog.at_level("INFO", "semodepth"):
        read(tmp_path, ROS + "operators_favourite: 3\n", "front")
    assert "not used: operators_favourite" in caplog.text
    with pytest.raises(CalibrationError, match="no camera rear"):
        read(tmp_path, ROS, "rear")


@pytest.mark.parametrize("keys", [("camera_matrix", "rectification_matrix", "projection_matrix"), "krp"])
def test_a_rectified_right_camera_is_turned_but_not_moved_again(tmp_path, keys):
    turn = cv2.Rodrigues(np.array([0.002, -0.013, 0.007]))[0]
    matrices = CAMERA.matrix, turn, np.array([[714, 0, 318, -214], [0, 714, 240, 0], [0, 0, 1, 0]])
    text = "".join(f"{key}: {matrix.tolist()}\n" for key, matrix in zip(keys, matrices, strict=True))
    text += f"---\nrectified: true\ncamera_from_radar: {RADAR}\n"  # added below an echoed message
    np.testing.assert_allclose(read(tmp_path, text).extrinsic("radar")[:3], turn @ np.array(RADAR)[:3])
    moved = read(tmp_path, text + "stereo_frame: left").extrinsic("radar") - read(tmp_path, text).extrinsic("radar")
    np.testing.assert_allclose(moved[:3, 3], [-214 / 714, 0, 0], atol=1e-9)


def test_names_for_columns_are_written_back(tmp_path):
    calibration = read(tmp_path, ROS + "radar_fields: {az: azimuth_deg}\nlidar_fields: [x, y, z, i]\n")
    write_calibration(tmp_path / "copy.yaml", calibration)
    assert read_calibration(tmp_path / "copy.yaml").fields == {"radar": {"az": "azimuth_deg"}, "lidar": tuple("xyzi")}
