"""Rectified and stereo cameras, against OpenCV's rectification of a pair that is not quite parallel."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from rigs import BASE_FROM, BASE_FROM_CAMERA, CALIBRATION, CAMERA, START_NS, new_bag, picture, scan

from semodepth.datasets import Selection, open_dataset
from semodepth.geometry import CalibrationError, Camera, invert, transform
from semodepth.io.calibration import write_calibration

RAW = replace(CAMERA, lens="plumb_bob", distortion=(-0.1, 0.02, 0, 0, 0))
RIGHT_FROM_LEFT = np.eye(4)
RIGHT_FROM_LEFT[:3] = np.c_[cv2.Rodrigues(np.array([0.01, -0.03, 0.02]))[0], (-0.5, 0.01, 0.02)]
_LENS = RAW.matrix, np.array(RAW.distortion)
R1, R2, P1, P2, *_ = cv2.stereoRectify(
    *_LENS, *_LENS, (96, 64), RIGHT_FROM_LEFT[:3, :3].copy(), RIGHT_FROM_LEFT[:3, 3:].copy()
)
IN_LEFT = transform(CALIBRATION.extrinsic("radar"), scan(0, 3).xyz * (1, 0.5, 1))
IN_RIGHT = transform(RIGHT_FROM_LEFT, IN_LEFT)
RAW_PIXELS = RAW.project(IN_RIGHT)
RECTIFIED_PIXELS = cv2.undistortPoints(RAW_PIXELS[:, None], *_LENS, R=R2, P=P2)[:, 0]


def pixels(folder, topic, frame, *, is_own, left_frame=None, info_frame=None, calib=None):
    """Where the radar's points land in the right image, which is stamped with `frame`."""
    rectified = Camera.from_matrix(P2[:, :3], 96, 64)
    with new_bag(folder) as writer:
        poses = {
            "radar": BASE_FROM["radar"],
            frame: BASE_FROM_CAMERA @ (invert(RIGHT_FROM_LEFT) if is_own else np.eye(4)),
        }
        for name, pose in poses.items():
            writer.write("/tf_static", writer.tf(0, "base_link", name, pose), START_NS)
        info = writer.info(START_NS, RAW, info_frame or frame, rectified, turn=R2, shift=P2[0, 3] / P2[0, 0])
        writer.write("/stereo/right/camera_info", info)
        if left_frame:
            writer.write("/stereo/left/camera_info", writer.info(START_NS, RAW, left_frame, rectified, turn=R1))
        writer.write(f"/stereo/right/{topic}", writer.image(START_NS, picture(0), frame))
        writer.write("/radar", writer.cloud(START_NS, replace(scan(0, 3), xyz=scan(0, 3).xyz * (1, 0.5, 1)), "radar"))
    if calib:
        (writer.path / "calib.yaml").write_text(calib)
    return open_dataset(writer.path).sample(0).frame.returns.points[:, :2]


@pytest.mark.parametrize(("topic", "expected"), [("image_rect_color", RECTIFIED_PIXELS), ("image_raw", RAW_PIXELS)])
@pytest.mark.parametrize(
    "driver",
    [
        {"frame": "right_optical", "is_own": True},
        {"frame": "b", "is_own": True, "left_frame": "a"},
        {"frame": "b", "is_own": True, "info_frame": "a"},
        {"frame": "b", "is_own": True, "calib": "stereo_frame: own"},
        {"frame": "front_right_pair", "is_own": False, "left_frame": "front_right_pair"},
    ],
)
def test_the_baseline_counts_once_whichever_frame_the_driver_stamps(tmp_path, driver, topic, expected):
    np.testing.assert_allclose(pixels(tmp_path, topic, **driver), expected, atol=0.01)


def test_a_frame_that_could_be_either_cameras_is_a_question(tmp_path):
    with pytest.raises(CalibrationError, match="stereo_frame: own"):
        pixels(tmp_path, "image_rect", "stereo", is_own=True)


def test_the_left_frame_is_known_by_name_where_the_left_camera_was_not_recorded(tmp_path):
    moved = pixels(tmp_path, "image_rect", "left_optical", is_own=False)
    in_rectified = IN_LEFT @ R2.T  # the left camera's own turn is unknown
    projected = np.c_[in_rectified, np.ones(3)] @ P2.T
    np.testing.assert_allclose(moved, projected[:, :2] / projected[:, 2:], atol=0.01)


@pytest.mark.parametrize(
    ("topic", "calib", "expected"),
    [
        ("image_undistorted", None, RECTIFIED_PIXELS),
        ("image_unrectified", None, RAW_PIXELS),
        ("image", "rectified: true", RECTIFIED_PIXELS),
        ("image_rect", "rectified: false", RAW_PIXELS),
        ("image", f"rectified: true\nK: {RAW.matrix.tolist()}\nR: {R2.tolist()}\nP: {P2.tolist()}", RECTIFIED_PIXELS),
        (
            "image_rect",
            f"camera_from_radar: {(RIGHT_FROM_LEFT @ CALIBRATION.extrinsic('radar')).tolist()}",
            RECTIFIED_PIXELS,
        ),
    ],
)
def test_rectified_acts_alike_wherever_the_intrinsics_come_from(tmp_path, topic, calib, expected):
    np.testing.assert_allclose(pixels(tmp_path, topic, "right", is_own=True, calib=calib), expected, atol=0.01)


@pytest.mark.parametrize("keeps_mounts", [True, False])
def test_the_calibration_of_a_capture_can_be_written_and_given_back(tmp_path, keeps_mounts):
    pixels(tmp_path, "image_rect", "a", is_own=False, left_frame="a")
    calibration = open_dataset(tmp_path / "drive").calibration(0)
    write_calibration(tmp_path / "a.yaml", calibration if keeps_mounts else replace(calibration, camera_from={}))
    frame = open_dataset(tmp_path / "drive", Selection(calib=tmp_path / "a.yaml")).sample(0).frame
    np.testing.assert_allclose(frame.returns.points[:, :2], RECTIFIED_PIXELS, atol=0.01)


def test_a_raw_cameras_distortion_is_not_applied_to_a_rectified_topic(tmp_path):
    with pytest.raises(CalibrationError, match="seem to be rectified"):
        pixels(tmp_path, "image_rect", "right", is_own=True, calib=f"K: {RAW.matrix.tolist()}\nD: {[*RAW.distortion]}")
