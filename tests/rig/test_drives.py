"""`check` and `calibrate` on one simulated drive, with its true depth, wrongly scaled, in place of the network's."""

import json
import shutil
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import semodepth.rig
from semodepth.datasets import Selection, open_dataset
from semodepth.io.calibration import read_calibration, write_calibration
from semodepth.io.images import read_image
from semodepth.rig.depth_error import estimate_depth_error
from semodepth.rig.estimates import Estimate, Unknown, combined
from semodepth.rig.measurement import measure
from semodepth.rig.stations import NewViews
from semodepth.rig.survey import read_stations
from semodepth.simulation.drive import Drive, write_drive
from semodepth.simulation.sensors import mounted

SMALL = {"width": 320, "height": 180, "scene": "town", "light": "day", "sparse": "4d"}


@pytest.fixture(scope="module")
def drive():
    drive = Drive(9, 16, rate_hz=6, **SMALL)
    return drive, list(drive)


@pytest.fixture
def predict(drive, monkeypatch):
    def predict(frame):
        return semodepth.Prediction(1.3 * np.minimum(drive[1][int(frame.name)].depth, 100), None, 130)

    monkeypatch.setattr(semodepth.rig, "predictor", lambda *_: predict)
    return predict


def rig_with(folder, frames, *, truth=False, mirrored=False, shift=(0, 0, 0), yaw=0, pitch=0):
    side = np.array([1, -1 if mirrored else 1, 1], np.float32)
    write_drive(folder, [replace(f, radar=replace(f.radar, xyz=f.radar.xyz * side)) for f in frames], truth=truth)
    true = read_calibration(folder / "calib.yaml")
    mount = true.extrinsic("radar") @ mounted(shift, *np.radians([yaw, pitch]))
    write_calibration(folder / "calib.yaml", replace(true, camera_from={**true.camera_from, "radar": mount}))
    return folder


def error_of(path, drive):
    """radar_from_written_radar."""
    return np.linalg.inv(drive.calibration.extrinsic("radar")) @ read_calibration(path).extrinsic("radar")


def test_faults_are_found_then_corrected_and_then_pass(cli, drive, predict, tmp_path):
    rig = rig_with(tmp_path / "rig", drive[1], mirrored=True, yaw=7, pitch=6)
    done = cli("check", rig, "-o", tmp_path, "--json")
    mirrored, yaw, elevation = json.loads(done.out)["findings"]
    assert done.code == 1 and "mirrored" in mirrored and "to the left" in yaw and "under the road" in elevation
    assert read_image(tmp_path / "check.png").shape[1] == 1280

    before, new = (rig / "calib.yaml").read_bytes(), tmp_path / "new.yaml"
    assert cli("calibrate", rig, "-o", new).code == 0 and (rig / "calib.yaml").read_bytes() == before
    written, (_, yaw_error, pitch_error) = read_calibration(new), np.degrees(error_of(new, drive[0])[:3, 0])
    assert written.mirrored == {"radar"} and abs(yaw_error) < 0.5 and abs(pitch_error) < 2
    assert written.camera_height_m == pytest.approx(drive[0].camera_height_m, rel=0.1)
    assert written.up @ drive[0].calibration.extrinsic("lidar")[:3, 2] > np.cos(np.radians(1))

    report = json.loads(cli("check", rig, "--calib", new, "-o", tmp_path, "--json").out)
    assert report["findings"] == [] and {text.split(":")[0] for text in report["passed"]} >= {"alignment", "mirroring"}
    assert 0.3 / 1.5 < report["depth_error"]["relative"] < 0.3 * 1.5


def test_lidar_gives_the_translation_too(cli, drive, predict, tmp_path):
    rig = rig_with(tmp_path / "rig", drive[1], truth=True, shift=(2, -0.8, 0), yaw=2)
    assert cli("calibrate", rig, "-o", tmp_path / "new.yaml").code == 0
    error = error_of(tmp_path / "new.yaml", drive[0])
    assert abs(error[0, 3]) < 0.5 and abs(error[1, 3]) < 0.2 and abs(np.degrees(error[1, 0])) < 0.5


def test_a_late_radar_is_measured(drive, predict, tmp_path):
    frames = drive[1]
    late = [replace(frame, radar=later.radar) for frame, later in zip(frames, frames[2:], strict=False)]
    dataset = open_dataset(rig_with(tmp_path / "rig", late), Selection())
    delay = measure(read_stations(dataset, list(range(len(late))), predict)).radars["radar"].delay_s
    assert delay.exceeds(0.12) and delay.value == pytest.approx(1 / 3, abs=0.1)


def test_without_times_it_says_what_it_cannot_tell(cli, drive, predict, tmp_path):
    rig = rig_with(tmp_path / "rig", drive[1], yaw=-4)
    (rig / "times.csv").unlink()
    report = json.loads(cli("check", rig, "-o", tmp_path, "--json").out)
    assert "to the right" in report["findings"][0] and any("time offset" in text for text in report["untested"])
    assert report["depth_error"]["evidence"] == "withheld returns"
    values = json.loads(cli("calibrate", rig, "-o", tmp_path / "new.yaml", "--json").out)["values"]
    assert {"camera_height_m", "radar_accuracy"} <= {value["name"] for value in values if value["value"] is None}
    assert read_calibration(tmp_path / "new.yaml").camera_height_m is None


def test_without_times_the_error_comes_from_withheld_returns_or_the_models_doubts(tmp_path):
    frames = list(Drive(12, 8, rate_hz=2, **{**SMALL, "sparse": "planar"}))

    def exact(frame, times=1):
        return semodepth.Prediction(times * np.minimum(frames[int(frame.name)].depth, 100), None, 130)

    def doubting(frame):
        return replace(exact(frame), confidence=np.full(frame.image.shape[:2], 2 / (2 + 30), np.float32))

    def guessing(frame):
        brightened = frame.image.mean() > frames[int(frame.name)].frame.image.mean() + 5
        return replace(exact(frame), depth=exact(frame).depth - brightened)

    dataset = open_dataset(rig_with(tmp_path / "rig", frames), Selection())
    stations = read_stations(dataset, list(range(8)), exact)  # not measured, so they have no motion
    error_with = partial(estimate_depth_error, stations, lambda index: dataset.sample(index).frame)
    assert error_with(exact).relative < 0.12
    assert 0.3 / 1.5 < error_with(partial(exact, times=1.3)).relative < 0.3 * 1.5
    doubted, guessed = error_with(doubting), error_with(guessing)
    assert doubted.mae_mm == pytest.approx(30_000, rel=1e-3) and "confidence" in doubted.evidence
    assert guessed.mae_mm == pytest.approx(13_000, rel=0.02) and "exposure" in guessed.evidence


def test_calibrate_declines_and_never_replaces_its_input(cli, drive, predict, tmp_path):
    rig, new = rig_with(tmp_path / "rig", drive[1][:3]), tmp_path / "new.yaml"
    shutil.copy(rig / "calib.yaml", given := tmp_path / "given.yaml")
    assert "is an input" in cli("calibrate", rig, "-o", rig / "calib.yaml").err
    assert "is an input" in cli("calibrate", rig, "--calib", given, "-o", given).err
    assert "at least 8 frames" in cli("calibrate", rig, "-o", new).err
    parked = rig_with(tmp_path / "parked", Drive(9, 8, rate_hz=2, parked=True, **{**SMALL, "width": 128, "height": 72}))
    done = cli("calibrate", parked, "-o", new)
    assert done.code == 1 and "stands still" in done.err and not new.exists()


def test_a_moving_rig_shows_new_views_even_without_doppler(drive):
    is_new = NewViews()
    assert all(is_new(replace(frame.frame, scans={})) for frame in drive[1])


def test_measurements_that_disagree_are_less_sure_together():
    a, b, c = (Estimate(value, 0.3, "") for value in (1, 1.1, 4))
    assert combined(a, b).std < 0.3 < 1 < combined(a, c).std and combined(Unknown(""), a) == a
