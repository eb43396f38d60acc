from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rigs import CALIBRATION, CAMERA, mounted, scan
from scipy.spatial.transform import Rotation

from semodepth.datasets import Selection, open_dataset
from semodepth.frame import Capture
from semodepth.geometry import Calibration, invert, rigid, transform
from semodepth.geometry.mistakes import OPTICAL_FROM_BODY, camera_mistake, sensor_mistake
from semodepth.io.clouds import read_cloud

RIGHT = CALIBRATION.extrinsic("radar")
MISTAKES = {
    "inverted": invert,
    "body axes": lambda matrix: invert(OPTICAL_FROM_BODY) @ matrix,
    "millimetres": lambda matrix: matrix * np.where(np.outer([1, 1, 1, 0], [0, 0, 0, 1]), 1000, 1),
    "transposed": np.transpose,
    "mirrors": lambda matrix: matrix * (1, -1, 1, 1),
    "not a rotation": lambda matrix: matrix * (1, 2, 1, 1),
}


@pytest.mark.parametrize("name", MISTAKES)
@pytest.mark.parametrize("count", [3, 40])
def test_a_wrong_extrinsic_is_named(name, count):
    assert name in sensor_mistake("radar", scan(0, count).xyz, MISTAKES[name](RIGHT), CAMERA)


def test_units_are_named():
    assert "millimetres" in sensor_mistake("radar", scan(0).xyz * 1000, RIGHT, CAMERA)
    assert "millimetres" in camera_mistake(replace(CAMERA, fx=4.2, fy=4.2))
    assert camera_mistake(replace(CAMERA, fx=20, fy=20, lens="equidistant")) is None


@given(st.floats(-180, 180), st.floats(-40, 40), st.integers(0, 60), st.integers(0, 99))
def test_any_true_mounting_passes(yaw, pitch, count, seed):
    tipped = np.eye(4)
    tipped[:3, :3] = Rotation.from_euler("x", pitch, degrees=True).as_matrix()
    assert sensor_mistake("radar", scan(seed, count).xyz, tipped @ OPTICAL_FROM_BODY @ mounted(yaw=yaw), CAMERA) is None


@pytest.mark.parametrize("yaw", [0, 90, 180])
def test_points_already_in_the_optical_frame_pass_even_out_of_view(yaw):
    assert sensor_mistake("radar", transform(RIGHT @ mounted(yaw=yaw), scan(0).xyz), np.eye(4), CAMERA) is None


@pytest.mark.parametrize("roll", [90, 180, 270])
def test_a_camera_or_radar_on_its_side_passes(roll):
    rolled = mounted(yaw=roll)  # about z, which is the optical axis here
    assert sensor_mistake("radar", scan(0).xyz, rolled @ RIGHT, CAMERA) is None


def real_captures(shared):
    astyx = open_dataset(shared / "data/astyx")
    yield from (astyx.capture(index, lidar=True) for index in range(0, len(astyx), 40))
    nuscenes = open_dataset(shared / "data/nuscenes", Selection())
    index = nuscenes.index
    for image in nuscenes.images[::10].tolist():
        clouds, extrinsics = {}, {}
        for name, channel in {"radar": "RADAR_FRONT", "lidar": "LIDAR_TOP"}.items():
            record = int(index.key_records[index.records["sample"][image], index.channels.index(channel)])
            world_from = index.world_from_sensor([image, record])
            clouds[name], extrinsics[name] = read_cloud(index.path(record)), invert(world_from[0]) @ world_from[1]
        calibration = Calibration(index.camera(image), extrinsics)
        yield Capture(np.empty((900, 1600, 0)), calibration, {"radar": clouds["radar"]}, {"lidar": clouds["lidar"]})


def test_mistakes_on_the_real_rigs_are_named(shared):
    for capture in real_captures(shared):
        assert capture.mistakes() == []
        camera = capture.calibration.camera
        assert "millimetres" in camera_mistake(replace(camera, fx=5.5, fy=5.5))
        for sensor, cloud in {**capture.radars, **capture.lidars}.items():
            right = capture.calibration.extrinsic(sensor)
            assert "millimetres" in sensor_mistake(sensor, cloud.xyz * 1000, right, camera)
            for name, spoil in MISTAKES.items():
                assert name in (sensor_mistake(sensor, cloud.xyz, spoil(right), camera) or ""), (capture.name, sensor)


@pytest.mark.parametrize("places", [1, -1])
@pytest.mark.parametrize("stored", [np.asarray, invert])
def test_a_quaternion_in_the_wrong_order_is_named(places, stored):
    quaternion = Rotation.from_matrix(stored(RIGHT)[:3, :3]).as_quat(scalar_first=True)
    wrong = stored(rigid(stored(RIGHT)[:3, 3], np.roll(quaternion, places)))
    capture = Capture(np.empty((64, 96, 3)), Calibration(CAMERA, {"radar": wrong}), {"radar": scan(0)})
    if len(capture.frame(checked=False).returns) < 30:  # some orders of some quaternions give much the same turn
        assert "x, y, z, w" in capture.why_out_of_view()
        assert all("x, y, z, w" in mistake for mistake in capture.mistakes())
    else:
        assert stored is invert


def test_a_radar_that_faces_sideways_is_not_blamed_on_a_quaternion():
    sideways = Calibration(CAMERA, {"radar": RIGHT @ mounted(yaw=90)})
    assert Capture(np.empty((64, 96, 3)), sideways, {"radar": scan(0)}).why_out_of_view() is None
