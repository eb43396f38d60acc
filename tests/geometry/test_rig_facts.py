"""What a frame knows of its rig: up, own speeds, accuracy and height."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from semodepth import Calibration, Camera, Frame, InputError, read_calibration
from semodepth.geometry import Accuracy
from semodepth.geometry.doppler import fit_velocity
from semodepth.geometry.upright import infer_up, quarter_turned, quarter_turns
from semodepth.io.calibration import write_calibration

CAMERA = Camera(64, 48, 50, 52, 30, 25, "plumb_bob", (-0.2, 0.03, 0.004, -0.007, 0))
RADAR = np.array([[0.0, -1, 0, 0], [0, 0, -1, 0.9], [1, 0, 0, 1.5], [0, 0, 0, 1]])  # 0.9 m under an upright camera


def turned(axis, degrees):
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_euler(axis, degrees, degrees=True).as_matrix()
    return matrix


@pytest.mark.parametrize(("roll", "turns"), [(0, 0), (30, 0), (90, 1), (180, 2), (-90, 3)])
def test_up_follows_a_rolled_camera(roll, turns):
    assert quarter_turns(infer_up([("radar", turned("z", roll) @ RADAR)])) == turns


def test_a_radar_mounted_upside_down_does_not_turn_the_image():
    flipped = RADAR @ turned("x", 180)
    assert infer_up([("radar", flipped)]) is None
    flipped[:3, 3] = 0  # beside the camera, only another sensor can tell
    assert infer_up([("radar", flipped), ("lidar", RADAR)]) == pytest.approx([0, -1, 0])


def test_a_sensor_in_optical_axes_says_nothing_of_up():
    assert infer_up([("radar", np.eye(4))]) is None


def test_a_quarter_turn_keeps_points_on_their_pixels():
    points = np.random.default_rng(0).uniform((0, 0, 2), (63, 47, 50), (50, 3))
    camera, moved, up = quarter_turned(CAMERA, points, np.array([1.0, 0, 0]))
    x, y, z = CAMERA.unproject(points).T
    np.testing.assert_allclose(camera.unproject(moved), np.column_stack([y, -x, z]), atol=1e-3)
    marks = np.arange(48 * 64).reshape(48, 64)
    before, after = (tuple(np.rint(each[:, 1::-1]).astype(int).T) for each in (points, moved))
    assert (marks[before] == np.rot90(marks)[after]).all() and up == pytest.approx([0, -1, 0])


@given(st.integers(0, 2**32), st.floats(-35, 35), st.floats(0.2, 1.2))
def test_doppler_separates_moving_returns_in_any_order(seed, speed, half_angle):
    rng = np.random.default_rng(seed)
    bearing = rng.uniform(-half_angle, half_angle, 60)
    xyz = np.column_stack([np.cos(bearing), np.sin(bearing), np.zeros(60)]) * rng.uniform(5, 90, (60, 1))
    own = rng.uniform(3, 30, 60) * (np.arange(60) < 20)
    doppler = own - speed * np.cos(bearing) + rng.normal(0, 0.05, 60)
    fit, order = fit_velocity(xyz, doppler), rng.permutation(60)
    assert fit.velocity[0] == pytest.approx(speed, abs=0.1) and (fit.static == (own == 0)).all()
    assert fit_velocity(xyz[order], doppler[order]).velocity == pytest.approx(fit.velocity)


def test_doppler_that_agrees_on_nothing_gives_no_velocity():
    rng = np.random.default_rng(0)
    assert fit_velocity(rng.uniform(1, 50, (80, 3)), rng.uniform(-30, 30, 80)) is None
    assert fit_velocity(np.zeros((9, 3)), np.ones(9)) is None


def test_a_calibration_keeps_what_it_states_of_the_rig(tmp_path):
    stated = {"radar_accuracy": Accuracy(0.2, 0.5, 2.0), "camera_height_m": 1.4, "up": np.array([0, -2.0, 0])}
    plain = Calibration(CAMERA, {"radar": RADAR})
    write_calibration(tmp_path / "calib.yaml", replace(plain, mirrored=frozenset({"radar"}), **stated))
    image = np.zeros((48, 64, 3), np.uint8)
    frame = Frame.from_arrays(image, [[20, 3, 0]], tmp_path / "calib.yaml")
    assert frame.camera_height_m == 1.4 and frame.up == pytest.approx([0, -1, 0])
    assert frame.returns.accuracy[0] == pytest.approx((0.2, 0.5, 2))
    assert frame.returns.points == pytest.approx(Frame.from_arrays(image, [[20, -3, 0]], plain).returns.points)


@pytest.mark.parametrize("line", ["camera_height_m: 1400", "up: [0, 0, 0]", "radar_accuracy: {range: 1}"])
def test_wrong_rig_facts_are_named(tmp_path, line):
    write_calibration(path := tmp_path / "calib.yaml", Calibration(CAMERA, {"radar": RADAR}))
    path.write_text(f"{path.read_text()}{line}\n")
    with pytest.raises(InputError, match=f"calib.yaml.*{line.partition(':')[0]}"):
        read_calibration(path)
