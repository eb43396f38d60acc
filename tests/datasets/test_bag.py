import pickle
import sys
from dataclasses import replace

import numpy as np
import pytest
import rigs
from rigs import CALIBRATION, CAMERA, KINDS, PERIOD_NS, START_NS, mounted, new_bag, picture, scan, write_bag

from semodepth.datasets import Selection, open_dataset
from semodepth.datasets.base import DamagedFrame
from semodepth.errors import InputError
from semodepth.geometry import Cloud, project_radar
from semodepth.io.bags.files import bag_files
from semodepth.io.calibration import write_calibration


def returns_of(index):
    return project_radar(scan(index), CALIBRATION.extrinsic("radar"), CAMERA)


def sound_frames(bag):
    """The indices, as written, of the frames that read back whole."""
    found = []
    for position in range(len(bag)):
        try:
            frame = bag.sample(position).frame
        except DamagedFrame:
            continue
        found.append(index := (frame.time_ns - START_NS) // PERIOD_NS)
        np.testing.assert_array_equal(frame.image, picture(index))
        np.testing.assert_allclose(frame.returns.points, returns_of(index).points, atol=1e-4)
        np.testing.assert_array_equal(frame.returns.rcs, returns_of(index).rcs)
    return found


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_bag_equals_the_folder(tmp_path, kind):
    original = open_dataset(write_bag(tmp_path, kind))
    bag = pickle.loads(pickle.dumps(original))
    assert (sound_frames(bag), bag.damage, bag.name(0)) == ([0, 1, 2], [], str(START_NS))
    expected = open_dataset(rigs.write_folder(tmp_path / "rig")).sample(2, truth=True)
    np.testing.assert_allclose(bag.sample(2, truth=True).truth, expected.truth, atol=1e-4)


@pytest.mark.parametrize("kind", ["bag", "bag-lz4", "mcap", "mcap-storage", "sqlite3", "sqlite3-file"])
def test_a_cut_off_end_loses_only_the_end(tmp_path, kind, caplog):
    (path,) = bag_files(folder := write_bag(tmp_path, kind, frames=40))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    (tmp_path / "drive/metadata.yaml").unlink(missing_ok=True)
    frames = sound_frames(open_dataset(folder))
    assert frames == list(range(len(frames))) and 24 <= len(frames) <= 32
    assert "cut off" in caplog.text


@pytest.mark.parametrize("kind", ["bag", "mcap", "sqlite3"])
@pytest.mark.parametrize("topic", ["/camera/image_raw", "/radar/points"])
def test_one_bad_message_loses_one_frame(tmp_path, kind, topic):
    with new_bag(tmp_path, kind) as writer:
        writer.static_frames()
        for index in range(4):
            writer.moment(index, topic if index == 1 else None, lambda data: data[:-100])
        writer.moment(4, "/camera/image_raw", lambda data: b"\xff" * 99)
        writer.moment(5, "/camera/camera_info", lambda data: data[:-100])
    bag = open_dataset(writer.path)
    assert sound_frames(bag) == [0, 2, 3, 5]
    assert "1 unreadable message(s) on /camera/image_raw" in bag.damage[0]
    with pytest.raises(DamagedFrame, match=topic):
        bag.sample(1)


def test_a_damaged_chunk_loses_only_its_frames(tmp_path):
    path = write_bag(tmp_path, "bag-bz2", frames=12)
    content = bytearray(path.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 8] = b"\0" * 8
    path.write_bytes(content)
    bag = open_dataset(path)
    assert 9 <= len(bag) < 12 and "chunk" in bag.damage[0] and bag.name(-1) == str(START_NS + 11 * PERIOD_NS)


def test_a_split_bag_is_one_recording_with_tf_only_in_its_first_part(tmp_path):
    write_bag(tmp_path, "bag", frames=2).rename(tmp_path / "drive_9.bag")
    with new_bag(tmp_path, "bag") as writer:
        for index in (2, 3, 4):
            writer.moment(index)
    writer.path.rename(tmp_path / "drive_10.bag.active")
    assert sound_frames(open_dataset(tmp_path)) == [0, 1, 2, 3, 4]
    assert [sound_frames(open_dataset(tmp_path, Selection(split))) for split in ("train", "val")] == [[0, 1, 2, 3], [4]]


def test_with_no_tf_both_frames_are_named_and_a_calibration_mends_it(tmp_path):
    with new_bag(tmp_path) as writer:
        writer.moment(0)
    with pytest.raises(InputError, match=r"'radar'.*'camera_optical'.*--calib"):
        open_dataset(writer.path).sample(0)
    (tmp_path / "only.yaml").write_text(f"camera_from_radar: {CALIBRATION.extrinsic('radar').tolist()}")
    assert sound_frames(open_dataset(writer.path, Selection(calib=tmp_path / "only.yaml"))) == [0]
    write_calibration(writer.path / "calib.yaml", CALIBRATION)
    assert sound_frames(open_dataset(writer.path)) == [0]


def test_sensors_at_other_rates_pair_by_header_stamp_and_radars_merge(tmp_path):
    with new_bag(tmp_path) as writer:
        writer.static_frames()
        writer.write("/camera/camera_info", writer.info(START_NS))
        for ms in (0, 100, 200, 900):
            writer.write("/camera/image_raw", writer.image(START_NS + ms * 10**6, picture(0)))
        for count, ms in reversed(list(enumerate(range(-10, 300, 40), 1))):  # recorded late, and backwards
            message = writer.cloud(START_NS + ms * 10**6, scan(0, count), "radar")
            writer.write("/ars548/detections", message, logged_ns=START_NS + (900 - ms) * 10**6)
        writer.write("/corner", writer.radar_scan(START_NS - 50 * 10**6, scan(0, 20), "lidar"))
        writer.write("/velodyne_points", writer.cloud(START_NS + 130 * 10**6, Cloud(scan(0).xyz), "lidar"))
    samples = list(open_dataset(writer.path).samples(truth=True))
    assert [len(sample.frame.returns) for sample in samples] == [1 + 20, 4, 6, 0]
    assert [sample.truth is not None for sample in samples] == [False, True, False, False]


@pytest.mark.parametrize("source", ["tf", "odometry"])
def test_poses_and_the_motion_between_stamps_come_from_tf_or_odometry(tmp_path, source):
    with new_bag(tmp_path) as writer:
        writer.static_frames()
        for index in (0, 20):
            writer.moment(index)
        for seconds in (1, -1):
            time_ns = START_NS + seconds * 10**9
            writer.write(f"/{source}", getattr(writer, source)(time_ns, "odom", "base_link", mounted(x=30 * seconds)))
            writer.write("/tf", writer.tf(time_ns, "map", "odom", mounted(y=500 * seconds + 9)))
    frame, later = (sample.frame for sample in open_dataset(writer.path).samples())
    np.testing.assert_allclose(frame.returns.points[:, 2], returns_of(0).points[:, 2] - 30 * 0.02, atol=1e-4)
    np.testing.assert_allclose([frame.world_from_camera, frame.rig_from_camera], [rigs.BASE_FROM_CAMERA] * 2, atol=1e-9)
    still = open_dataset(writer.path).calibration(0)
    np.testing.assert_allclose([*still.camera_from.values()], [*CALIBRATION.camera_from.values()], atol=1e-9)
    assert (frame.sequence, later.world_from_camera) == ("drive", None)


def test_a_placeholder_for_odometry_gives_no_poses(tmp_path):
    with new_bag(tmp_path) as writer:
        writer.static_frames()
        for index in (0, 1):
            writer.moment(index)
            writer.write("/tf", writer.tf(START_NS + index * PERIOD_NS, "odom", "base_link", np.eye(4)))
    assert open_dataset(writer.path).sample(0).frame.world_from_camera is None


def test_several_topics_are_listed_and_can_be_chosen(tmp_path):
    rectified = replace(CAMERA, fx=70.0, fy=70.0)
    with new_bag(tmp_path) as writer:
        writer.static_frames()
        writer.moment(0)
        writer.write("/wide/image_rect", writer.image(START_NS, picture(9)))
        writer.write("/wide/camera_info", writer.info(START_NS, rectified=rectified))
        writer.write("/wide/depth/image_raw", writer.image(START_NS, picture(9)))
        writer.write("/radar/objects", writer.cloud(START_NS, scan(0, 3), "radar"))
        writer.write("/points", writer.cloud(START_NS, Cloud(scan(0, 5).xyz), "radar"))

    def frame(*topics):
        return open_dataset(writer.path, Selection(topics=topics)).sample(0).frame

    with pytest.raises(InputError, match=r"/camera/image_raw.*\n.*/wide/image_rect.*\n.*--topics"):
        frame()
    with pytest.raises(InputError, match=r"/radar/objects.*\n.*/radar/points"):
        frame("/wide/image_rect")
    with pytest.raises(InputError, match=r"(?s)no readable topic /nope.*/lidar/points"):
        frame("/nope")
    chosen = frame("/wide/image_rect", "radar/objects", "radar=/points")
    assert (chosen.camera, len(chosen.returns)) == (rectified, 8)


def test_a_camera_frame_in_body_axes_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(rigs, "BASE_FROM_CAMERA", mounted(1.5, 0, 1.5))
    with pytest.raises(InputError, match="body axes"):
        open_dataset(write_bag(tmp_path)).sample(0)


def test_sensors_on_different_clocks_are_refused(tmp_path):
    with new_bag(tmp_path) as writer:
        writer.write("/image", writer.image(START_NS, picture(0)))
        writer.write("/radar", writer.cloud(5 * 10**9, scan(0), "radar"), logged_ns=START_NS)
    with pytest.raises(InputError, match="one clock"):
        open_dataset(writer.path)


def test_a_missing_extra_names_its_install_command(tmp_path, monkeypatch):
    path = write_bag(tmp_path)
    monkeypatch.setitem(sys.modules, "rosbags", None)
    with pytest.raises(InputError, match=r"pip install.*bags"):
        open_dataset(path)
