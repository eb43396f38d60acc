import json
from dataclasses import replace

import numpy as np
import pytest
from rigs import CALIBRATION, mounted, write_bag, write_folder

from semodepth.datasets import open_dataset
from semodepth.diagnosis.agreement import Agreement
from semodepth.geometry import invert
from semodepth.io.images import read_image

RADAR = CALIBRATION.extrinsic("radar")


def test_a_sound_rig_bag_and_image_pass_and_are_drawn(cli, tmp_path):
    rig = write_folder(tmp_path / "rig")
    one_image = rig / "image/0.png", "--radar", rig / "radar/0.pcd", "--calib", rig / "calib.yaml"
    for source in ((rig,), (write_bag(tmp_path),), one_image):
        done = cli("check", *source, "-o", tmp_path / "check.png", "--json")
        report = json.loads(done.out)
        assert (done.code, report["returns_in_view"], report["returns_scanned"], report["findings"]) == (0, 40, 40, [])
        assert read_image(report["picture"]).shape[1] == 1280


@pytest.mark.parametrize(
    ("changes", "finding"),
    [
        ({"camera_from": {**CALIBRATION.camera_from, "radar": invert(RADAR)}}, "camera_from_radar looks inverted"),
        (
            {"camera_from": {**CALIBRATION.camera_from, "lidar": mounted(z=0.3)}},
            "camera_from_lidar looks to be in body",
        ),
        ({"camera_from": {**CALIBRATION.camera_from, "radar": RADAR @ mounted(yaw=180)}}, "No radar return is in view"),
        ({"camera": replace(CALIBRATION.camera, fx=4, fy=4)}, "millimetres"),
        ({"camera": replace(CALIBRATION.camera, height=96)}, "96 x 96"),
    ],
)
def test_a_mistake_is_named_once(cli, tmp_path, changes, finding):
    write_folder(tmp_path, calibration=replace(CALIBRATION, **changes))
    done = cli("check", tmp_path, "-o", tmp_path / "check.png")
    assert (done.code, done.out.count("Problem:")) == (1, 1) and finding in done.out


def test_the_picture_never_replaces_an_input(cli, tmp_path):
    image = write_folder(tmp_path) / "image/0.png"
    before = image.read_bytes()
    assert cli("check", image, "-o", image).code == cli("check", tmp_path, "-o", image).code == 1
    assert image.read_bytes() == before


def test_lidar_shows_a_real_radar_turned_or_mirrored(shared):
    astyx = open_dataset(shared / "data/astyx")
    captures = [astyx.capture(index, lidar=True) for index in range(0, 470, 20)]

    def finding(change):
        agreement = Agreement()
        for capture in captures:
            moved = replace(cloud := capture.radars["radar"], xyz=cloud.xyz @ change.T)
            frame = replace(capture, radars={"radar": moved}).frame()
            agreement.add(frame.returns.points, capture.truth(), frame.camera)
        return agreement.mistake()

    assert finding(np.eye(3)) is None
    assert "mirrored" in finding(np.diag([1, -1, 1]))
    assert "5 degrees to the right" in finding(mounted(yaw=5)[:3, :3])


@pytest.mark.parametrize("data", ["astyx", "kitti", "nuscenes"])
def test_no_false_alarm_on_real_data(cli, shared, tmp_path, data):
    done = cli("check", shared / "data" / data, "--frames", 30, "-o", tmp_path)
    assert (done.code, "No mistake found" in done.out) == (0, True)
