"""Each message of a bag counts once, in its own place, or is named as unread."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from rigs import BASE_FROM, CALIBRATION, CAMERA, START_NS, mounted, new_bag, picture, scan, write_bag

from semodepth.datasets import Selection, open_dataset
from semodepth.datasets.base import UnreadRadar
from semodepth.errors import InputError
from semodepth.geometry import CalibrationError, project_radar
from semodepth.io.bags.files import bag_files


def counts(bag):
    return [len(sample.frame.returns) for sample in bag.samples()]


def bag_with(folder, topics, kind="mcap"):
    """`topics` maps each name to the writer's method, the frame and the number of points."""
    with new_bag(folder, kind) as writer:
        for time_ns in writer.pictures(2):
            for name, (method, frame, count) in topics.items():
                if method == "other":
                    message = writer.make("sensor_msgs/Range", writer.header(time_ns, frame), 0, 1, 0, 9, 5)
                else:
                    message = getattr(writer, method)(time_ns, scan(0, count), frame)
                writer.write(name, message)
    return writer.path


@pytest.mark.parametrize("kind", ["bag", "mcap"])
@pytest.mark.parametrize("method", ["old_cloud", "radar_tracks"])
def test_the_old_point_cloud_and_radar_tracks_are_read(tmp_path, method, kind):
    bag = open_dataset(bag_with(tmp_path, {"/sensor/out": (method, "radar", 4)}, kind))
    returns, expected = bag.sample(0).frame.returns, project_radar(scan(0, 4), CALIBRATION.extrinsic("radar"), CAMERA)
    np.testing.assert_allclose(
        np.c_[returns.points, returns.doppler], np.c_[expected.points, expected.doppler], atol=1e-4
    )
    assert bag.problems() == []


def test_radar_of_an_unknown_type_never_gives_image_only_depth(tmp_path):
    bag = open_dataset(path := bag_with(tmp_path, {"/ars548/DetectionList": ("other", "radar", 0)}))
    assert "/ars548/DetectionList (sensor_msgs/Range, 2 messages) looks like radar" in bag.problems()[0]
    assert bag.capture(0).radars == {}
    with pytest.raises(UnreadRadar, match=r"(?s)DetectionList.*radar=none"):
        bag.sample(0)
    alone = open_dataset(path, Selection(topics=("radar=none",)))
    assert (counts(alone), alone.problems(), alone.has_radar) == ([0, 0], [], False)


def test_an_unread_topic_is_a_problem_only_if_it_may_be_another_radar(tmp_path):
    unread = dict.fromkeys(("/radar/front/targets", "/radar/rear/status", "/radar/rear/targets"), ("other", "radar", 0))
    bag = open_dataset(bag_with(tmp_path, {"/radar/front/points": ("cloud", "radar", 4), **unread}))
    (problem,) = bag.problems()
    assert "/radar/rear/targets" in problem and "/radar/front/targets" in bag.notes()[-1] and counts(bag) == [4, 4]


def test_a_radar_topic_with_no_messages_is_named(tmp_path):
    with new_bag(tmp_path) as writer:
        writer.pictures(1)
        writer.writer.add_connection("/radar/points", "sensor_msgs/msg/PointCloud2", typestore=writer.store)
    with pytest.raises(UnreadRadar, match="0 messages"):
        open_dataset(writer.path).sample(0)


@pytest.mark.parametrize("count", [1, 5])
def test_radar_that_is_too_late_to_pair_is_a_problem_with_its_cause(tmp_path, count):
    with new_bag(tmp_path) as writer:
        for time_ns in writer.pictures(count, period_ns=10**9):
            writer.write("/radar", writer.cloud(time_ns + 150_000_000, scan(0), "radar"))
    bag = open_dataset(writer.path)
    assert f"{count} of the {count} images have no scan" in bag.problems()[0]
    with pytest.raises(UnreadRadar, match=r"0\.15 s later"):
        bag.sample(0)


def test_radar_that_stops_early_is_a_problem(tmp_path):
    with new_bag(tmp_path) as writer:
        writer.write("/radar", writer.cloud(writer.pictures(5)[0], scan(0, 4), "radar"))
    bag = open_dataset(writer.path)
    assert "4 of the 5 images" in bag.problems()[0] and counts(bag) == [4, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("other", "frame"),
    [
        ("/radar/front/object_points", "base_link"),
        ("/radar/front/points_transformed", "lidar"),
        ("/radar/merged", "lidar"),
        ("/perception/radar_hits", "base_link"),
    ],
)
def test_two_topics_that_may_be_one_radar_are_a_question(tmp_path, other, frame):
    path = bag_with(tmp_path, {"/radar/front/detection_points": ("cloud", "radar", 4), other: ("cloud", frame, 2)})
    with pytest.raises(InputError, match=r"(?s)each radar once.*--topics"):
        open_dataset(path)
    assert counts(open_dataset(path, Selection(topics=("/radar/front/detection_points",)))) == [4, 4]


def test_tracks_give_way_to_their_radars_detections_but_not_to_anothers(tmp_path):
    topics = {"/radar/a/scan": ("radar_scan", "radar", 4), "/radar/a/objects": ("radar_tracks", "radar", 2)}
    assert counts(open_dataset(bag_with(tmp_path, {**topics, "/radar/b/objects": ("radar_tracks", "lidar", 1)}))) == [
        5,
        5,
    ]


@pytest.mark.parametrize("kind", ["bag", "bag-bz2", "mcap", "sqlite3-file"])
def test_a_copy_beside_the_bag_counts_once_in_any_format(tmp_path, kind):
    for name, its_kind in {"first": "bag", "second": kind}.items():
        (tmp_path / name).mkdir()
        (part,) = bag_files(write_bag(tmp_path / name, its_kind, frames=2))
        part.rename(tmp_path / f"{name}.{part.name}")
    bag = open_dataset(tmp_path)
    assert (counts(bag), bag.problems()) == ([40, 40], []) and "8 messages are copies" in bag.notes()[1]


def test_two_recordings_of_the_same_times_are_not_mixed(tmp_path, monkeypatch):
    write_bag(tmp_path, "bag").rename(tmp_path / "first.bag")
    monkeypatch.setattr("rigs.picture", lambda seed: picture(seed + 9))
    write_bag(tmp_path, "bag")
    with pytest.raises(InputError, match="one recording at a time"):
        open_dataset(tmp_path)


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ([(0, "radar", 4), (100, "radar", 4), (200, "lidar", 2), (300, "lidar", 2)], [4, 4, 2, 2]),
        ([(0, "radar", 4), (100, "lidar", 2), (200, "radar", 4), (300, "lidar", 2)], [4, 2, 4, 2]),
        (
            [(ms + lag, *rest) for ms in range(0, 400, 100) for lag, *rest in [(0, "radar", 4), (9, "lidar", 2)]],
            [6] * 4,
        ),
        ([(ms, "radar", count) for ms in range(0, 400, 100) for count in (4, 2)], [6] * 4),
    ],
    ids=["a new frame", "frames by turns", "two radars on one topic", "a scan in two messages"],
)
def test_each_message_of_a_topic_is_placed_by_its_own_header(tmp_path, messages, expected):
    with new_bag(tmp_path) as writer:
        writer.pictures(4, period_ns=100_000_000)
        for ms, frame, count in messages:
            writer.write("/radar", writer.cloud(START_NS + ms * 10**6, scan(0, count), frame))
    bag = open_dataset(writer.path)
    assert counts(bag) == expected
    _, frame, count = messages[-1]
    last = project_radar(scan(0, count), CALIBRATION.extrinsic(frame), CAMERA).points
    np.testing.assert_allclose(bag.sample(3).frame.returns.points[-count:], last, atol=1e-4)


def test_each_image_has_its_own_frame_and_a_missing_stamp_is_its_time_of_recording(tmp_path):
    with new_bag(tmp_path) as writer:
        (time_ns,) = writer.pictures(1)
        writer.write("/tf_static", writer.tf(0, "camera_optical", "ahead", mounted(z=2)), START_NS)
        writer.write("/camera/image_raw", writer.image(0, picture(1), "ahead"), logged_ns=time_ns + 50_000_000)
        writer.write("/radar", writer.cloud(time_ns, scan(0, 1), "radar"))
    first, second = (sample.frame for sample in open_dataset(writer.path).samples())
    assert (second.frame_id, second.time_ns - first.time_ns) == ("ahead", 50_000_000)
    assert first.returns.points[0, 2] - second.returns.points[0, 2] == pytest.approx(2, abs=1e-4)


def test_a_mount_that_changes_is_a_problem(tmp_path):
    with new_bag(tmp_path) as writer:
        writer.static_frames()
        writer.moment(0)
        writer.write(
            "/tf_static", writer.tf(0, "base_link", "radar", BASE_FROM["radar"] @ mounted(yaw=9)), START_NS + 1
        )
    assert "'radar' is given different parents or static poses" in open_dataset(writer.path).problems()[0]


def test_a_blank_serialisation_format_is_cdr_and_another_is_named(tmp_path):
    (path,) = bag_files(write_bag(tmp_path, "sqlite3"))
    for copy, radar_format in ((shutil.copy(path, tmp_path / "a.db3"), "json"), (path, "")):
        with closing(sqlite3.connect(copy)) as database, database:
            database.execute("UPDATE topics SET serialization_format = iif(name LIKE '/radar%', ?, '')", [radar_format])
    assert counts(open_dataset(path)) == [40] * 3
    with pytest.raises(UnreadRadar, match="PointCloud2 as json"):
        open_dataset(tmp_path / "a.db3").sample(0)


@pytest.mark.parametrize("is_ever_wide", [True, False])
def test_the_unit_of_angles_is_decided_once_for_the_recording_or_asked_for(tmp_path, is_ever_wide):
    with new_bag(tmp_path, "bag") as writer:
        for time_ns, widest in zip(writer.pictures(2), (6, 25 if is_ever_wide else 5), strict=True):
            columns = {"Range": [20, 40, 60], "Azimuth": [0.5, -3, widest], "Speed_Radial": [1, 2, 3]}
            writer.write("/radar_data", writer.table(time_ns, columns, "radar"))
    if not is_ever_wide:
        with pytest.raises(CalibrationError, match=r"degrees or radians.*radar_fields: \{Azimuth: azimuth_deg\}"):
            open_dataset(writer.path).sample(0)
        (tmp_path / "drive.bag.calib.yaml").write_text("radar_fields: {Azimuth: azimuth_deg}")
    cloud = open_dataset(writer.path).capture(0).radars["radar"]
    np.testing.assert_allclose(np.degrees(np.arctan2(cloud.xyz[:, 1], cloud.xyz[:, 0])), [0.5, -3, 6], atol=1e-4)
    assert cloud.doppler.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"camera_from_front_radar: {np.eye(4).tolist()}", "names none of the bag's radars.*camera_from_radar"),
        (f"radar_to_camera: {np.eye(4).tolist()}", "radar_to_camera is not a key"),
        ("radar_left_mirrored: true", "is for no sensor"),
        ("distortion_coefficients: [-0.2, 0, 0, 0, 0]", "no camera_matrix"),
    ],
)
def test_a_calibration_that_would_have_no_effect_is_refused(tmp_path, text, cause):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(CalibrationError, match=cause):
        open_dataset(write_bag(tmp_path, frames=1), Selection(calib=tmp_path / "a.yaml"))


def test_a_missing_part_and_a_calibration_of_another_name_are_named(tmp_path):
    path = write_bag(tmp_path, frames=1)
    assert open_dataset(path).problems() == []
    with (path / "metadata.yaml").open("a") as file:
        file.write("  - path: drive_1.mcap\n")
    (path / "calibration.yml").touch()
    bag = open_dataset(path)
    assert "drive_1.mcap, which is missing" in bag.problems()[0] and "calibration.yml is not used" in str(bag.notes())
