import numpy as np
import pytest

from semodepth.datasets import open_dataset
from semodepth.geometry import invert
from semodepth.motion import estimate_motion, rig_velocity, triangulate_frames
from semodepth.simulation.drive import Drive

SMALL = {"width": 384, "height": 216, "light": "day", "sparse": "planar"}


@pytest.mark.parametrize("rear", [False, True])
def test_images_and_doppler_give_a_drives_motion_and_depth(rear):
    drive = Drive(3, 10, scene="town", rear=rear, **SMALL)
    before, after = drive[4], drive[5]
    true = invert(before.world_from_camera) @ after.world_from_camera
    assert rig_velocity(after.frame.scans).speed == pytest.approx(10 * np.linalg.norm(true[:3, 3]), rel=0.02)
    motion, points = triangulate_frames(before.frame, after.frame)
    assert np.linalg.norm(motion.before_from_after[:3, 3] - true[:3, 3]) < 0.05 * motion.distance_m
    columns, rows, metres = points.reliable().points.T
    errors = np.abs(metres / after.depth[np.rint(rows).astype(int), np.rint(columns).astype(int)] - 1)
    assert len(errors) > 50 and np.median(errors) < 0.1


def test_a_parked_rig_stands_while_traffic_passes():
    drive = Drive(1, 10, scene="motorway", parked=True, **SMALL)
    before, after = drive[0], drive[1]
    assert estimate_motion(before.frame, after.frame).standing and not np.array_equal(before.depth, after.depth)


def test_a_car_cuts_in_and_a_person_steps_out():
    options = {**SMALL, "width": 160, "height": 90, "scene": "town"}
    cut_in, step_out = (Drive(3, 30, events=[event], **options) for event in ("cut_in", "step_out"))
    aside = [abs(np.nonzero(cut_in[i].actors["cut_in"])[1].mean() - cut_in.calibration.camera.cx) for i in (10, -1)]
    assert aside[1] < aside[0] / 2
    assert not step_out[0].actors["step_out"].any() and step_out[-1].actors["step_out"].any()


def test_a_drive_is_written_as_a_rig_folder(cli, tmp_path):
    arguments = "simulate", "-o", tmp_path / "rig", "--frames", 2, "--size", "48x64", "--no-lidar", "--poses"
    assert "need --drive" in cli(*arguments).err and cli(*arguments, "--drive").code == 0
    assert {path.name for path in (tmp_path / "rig").iterdir()} == {
        "calib.yaml",
        "image",
        "radar",
        "times.csv",
        "poses.csv",
    }
    read, made = open_dataset(tmp_path / "rig").sample(1).frame, Drive(0, 2, width=64, height=48)[1].frame
    assert np.allclose(read.scans["radar"].cloud.doppler, made.scans["radar"].cloud.doppler)
