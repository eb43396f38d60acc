import os
import pickle
import sys
from dataclasses import replace

import numpy as np
import pytest
from rigs import CALIBRATION, mounted, scan, write_folder

from semodepth.datasets import Selection, has_split, open_dataset
from semodepth.datasets.base import UnreadRadar
from semodepth.errors import InputError
from semodepth.geometry import transform
from semodepth.io.calibration import write_calibration
from semodepth.io.clouds import write_cloud
from semodepth.io.depth import write_depth
from semodepth.io.files import printable
from semodepth.io.images import write_image


def test_frames_come_in_natural_order_and_survive_pickling(tmp_path):
    write_folder(tmp_path, frames=11)
    (tmp_path / "radar/10.pcd").unlink()
    (tmp_path / "image/._0.png").write_bytes(b"a Mac's leavings")
    rig = pickle.loads(pickle.dumps(open_dataset(tmp_path)))
    found = [(sample.frame.name, len(sample.frame.returns)) for sample in rig.samples()]
    assert found == [(str(index), 40 if index < 10 else 0) for index in range(11)]


def test_a_split_list_as_windows_saves_it(tmp_path):
    write_folder(tmp_path)
    (tmp_path / "val.txt").write_bytes(b"\xef\xbb\xbf2 \r\n\r\n0\r\n")
    assert has_split(tmp_path, "val") and not has_split(tmp_path, "test")
    assert [sample.frame.name for sample in open_dataset(tmp_path, Selection("val")).samples()] == ["2", "0"]
    (tmp_path / "val.txt").write_text("2.png")
    with pytest.raises(InputError, match=r"val\.txt.*'2\.png'"):
        open_dataset(tmp_path, Selection("val"))


def test_truth_is_lidar_or_else_the_depth_map(tmp_path):
    write_folder(tmp_path, frames=2)
    depth = np.zeros((64, 96))
    depth[5, 7], depth[6, 7] = 12.5, 0.5
    for stem in "01":
        write_depth(tmp_path / f"depth/{stem}.png", depth)
    (tmp_path / "lidar/1.pcd").unlink()
    first, second = (open_dataset(tmp_path).sample(index, truth=True, dense=True) for index in (0, 1))
    assert len(first.truth) > 100 and second.truth.tolist() == [[7, 5, 12.5]]
    np.testing.assert_array_equal(first.dense, depth)


def test_several_radars_merge_and_a_frames_own_calibration_wins(tmp_path):
    write_folder(tmp_path, frames=1)
    write_cloud(tmp_path / "radar_left/0.pcd", scan(5, 7))
    with pytest.raises(InputError, match="camera_from_radar_left"):
        open_dataset(tmp_path).sample(0)
    extrinsics = {**CALIBRATION.camera_from, "radar_left": CALIBRATION.extrinsic("radar") @ mounted(y=0.5)}
    write_calibration(tmp_path / "calib/0.yaml", replace(CALIBRATION, camera_from=extrinsics))
    assert len(open_dataset(tmp_path).sample(0).frame.returns) == 47


def test_raw_floats_take_their_names_from_the_calibration(tmp_path):
    write_folder(tmp_path, frames=1)
    np.float32([[7, 20, 0, 0]]).tofile(tmp_path / "radar/0.bin")
    with (tmp_path / "calib.yaml").open("a") as file:
        file.write("radar_fields: [rcs, x, y, z]\n")
    with pytest.raises(InputError, match=r"both 0\.bin and 0\.pcd"):
        open_dataset(tmp_path).sample(0)
    (tmp_path / "radar/0.pcd").unlink()
    assert open_dataset(tmp_path).sample(0).frame.returns.rcs.tolist() == [7]


def test_radar_files_that_match_no_image_are_not_ignored(tmp_path):
    write_folder(tmp_path, frames=1)
    (tmp_path / "radar/0.pcd").rename(tmp_path / "radar/scan_0.pcd")
    with pytest.raises(InputError, match="no file matches an image"):
        open_dataset(tmp_path)


def test_times_order_the_frames_to_the_nanosecond(tmp_path):
    write_folder(tmp_path)
    (tmp_path / "times.csv").write_text("frame,seconds\n0,1700000000.200000001\n1,1700000000.1\n2,1700000001\n9,0\n")
    rig = open_dataset(tmp_path)
    found = [(sample.frame.name, sample.frame.time_ns - 17 * 10**17) for sample in rig.samples()]
    assert found == [("1", 100_000_000), ("0", 200_000_001), ("2", 10**9)]
    assert rig.moment(2) == (tmp_path.name, "camera", 1700000001 * 10**9) and rig.problems() == []


def test_times_can_tell_drives_and_cameras_apart(tmp_path):
    write_folder(tmp_path)
    (tmp_path / "times.csv").write_text("Image;Time (ms);camera;sequence\n0.png;5,5;b;x\n1.png;5,5;a;x\n002;0;a;y\n")
    rig = open_dataset(tmp_path)
    assert list(map(rig.moment, range(3))) == [("x", "a", 5_500_000), ("x", "b", 5_500_000), ("y", "a", 0)]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("times.csv", "frame,seconds\n0,0\n", "no time for 1 of the images, such as 1"),
        ("times.csv", "frame,timestamp\n0,0\n1,66\n", "states no unit"),
        ("times.csv", "frame,seconds\n0,1700000000000\n1,1700000000066\n", "line 2.*too large"),
        ("times.csv", "frame,seconds\n0,0\n1,\n", "line 3"),
        ("times.csv", "frame,seconds\n0,0\n1,1\n1,2\n", "lines 3 and 4"),
        ("times.csv", "frame,seconds\na,0\n", "'a'.*names an image"),
        ("poses.csv", "frame,x,y,z,roll,pitch,yaw\n0,1,2,3,0,0,0\n", "no column qw"),
        ("poses.csv", "frame,x,y,z,qw,qx,qy,qz\n0,1,2,3,0,0,0,90\n", "line 2.*unit quaternion"),
        ("boxes/0.csv", "x,y,z,length,width,height,qw,qx,qy,qz\n1,2,3,4,2,-2,1,0,0,0\n", "negative size"),
    ],
)
def test_a_wrong_table_is_refused_with_its_cause(tmp_path, name, text, cause):
    write_folder(tmp_path, frames=2)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        open_dataset(tmp_path).sample(0, truth=True)


def test_poses_boxes_and_the_mask(tmp_path):
    write_folder(tmp_path, frames=2)
    (tmp_path / "poses.csv").write_text("frame,x,y,z,qx,qy,qz,qw\n0,1,2,3,0,0,0.70710678,0.70710678\n")
    (tmp_path / "boxes").mkdir()
    (tmp_path / "boxes/0.csv").write_text("x,y,z,length,width,height,qw,qx,qy,qz\n20,1,-1,4,2,1.5,1,0,0,0\n")
    (tmp_path / "boxes/1.csv").write_text("x,y,z,length,width,height,qw,qx,qy,qz\n")
    bonnet = np.zeros((32, 48), np.uint8)
    bonnet[28:] = 1
    write_image(tmp_path / "mask.png", bonnet)
    first, second = open_dataset(tmp_path).samples(truth=True)
    np.testing.assert_allclose(first.frame.world_from_camera, mounted(1, 2, 3, yaw=90), atol=1e-7)
    np.testing.assert_allclose(first.boxes.poses, [CALIBRATION.extrinsic("lidar") @ mounted(20, 1, -1)])
    assert (first.boxes.sizes.tolist(), len(second.boxes), second.frame.world_from_camera) == ([[4, 2, 1.5]], 0, None)
    np.testing.assert_allclose(first.sweep, transform(CALIBRATION.extrinsic("lidar"), scan(100, 300).xyz))
    assert first.frame.mask[56:].all() and not first.frame.mask[:56].any()
    write_image(tmp_path / "mask.png", bonnet[:, :20])
    with pytest.raises(InputError, match=r"mask\.png.*20 x 32"):
        open_dataset(tmp_path).sample(0)


@pytest.mark.parametrize("name", ["radars", "front_radar", "mmwave", "points"])
def test_radar_in_a_folder_of_another_name_never_gives_image_only_depth(tmp_path, name):
    (write_folder(tmp_path, frames=1) / "radar").rename(tmp_path / name)
    rig = open_dataset(tmp_path)
    assert [f"{name} seems to hold" in problem for problem in rig.problems()] == [True]
    assert rig.capture(0).radars == {}
    with pytest.raises(UnreadRadar, match=f"{name}.*radar/"):
        rig.sample(0)


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda rig: (rig / "lidar").rename(rig / "velodyne"), "velodyne seems to hold lidar"),
        (lambda rig: (rig / "timestamps.txt").write_text("0"), "name it times.csv"),
        (lambda rig: (rig / "depths").mkdir(), "name it depth"),
        (lambda rig: (rig / "image/0.png").rename(rig / "image/0.heic"), "such as 0.heic"),
        (lambda rig: [(rig / f"radar/{n}.pcd").unlink() for n in (1, 2, 3)], "no scan for 3 of the 4"),
        (lambda rig: write_depth(rig / "depth/a.png", np.ones((2, 2))), "depth is not read"),
        (lambda rig: (rig / "times.csv").write_text("frame,seconds\n0,1\n1,1\n2,1\n3,2\n"), "time of another"),
    ],
)
def test_what_is_not_read_is_named(tmp_path, spoil, problem, caplog):
    spoil(write_folder(tmp_path, frames=4))
    (found,) = open_dataset(tmp_path).problems()
    assert problem in found and found in caplog.text


def test_angles_and_the_width_of_raw_floats_are_decided_once_for_the_folder(tmp_path):
    write_folder(tmp_path, frames=2)
    for stem, azimuth in {"0": 1.0, "1": 25.0}.items():
        (tmp_path / f"radar/{stem}.pcd").unlink()
        (tmp_path / f"radar/{stem}.csv").write_text(f"range,azimuth,id\n20,{azimuth},7\n")
    rig = open_dataset(tmp_path)
    assert rig.capture(0).radars["radar"].xyz[0, 1] == pytest.approx(20 * np.sin(np.radians(1)))
    assert "range, azimuth (angles in degrees) (planar); no strength; no Doppler; not used: id" in rig.notes()[0]
    for stem, cloud in {"0": scan(0, 3), "1": scan(1, 100)}.items():
        (tmp_path / f"radar/{stem}.csv").unlink()
        np.column_stack([cloud.xyz, cloud.rcs]).tofile(tmp_path / f"radar/{stem}.bin")
    np.testing.assert_array_equal(open_dataset(tmp_path).capture(0).radars["radar"].xyz, scan(0, 3).xyz)


def test_cameras_are_chosen_by_their_column_in_the_times(tmp_path):
    write_folder(tmp_path)
    with pytest.raises(InputError, match="no camera left, right"):
        open_dataset(tmp_path, Selection(cameras=("left", "right")))
    (tmp_path / "times.csv").write_text("frame,seconds,camera\n0,0,left\n1,0,right\n2,1,left\n")
    assert [sample.frame.name for sample in open_dataset(tmp_path, Selection(cameras=("left",))).samples()] == [
        "0",
        "2",
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only Unicode names")
def test_file_names_that_are_not_utf8(tmp_path):
    name = os.fsdecode(b"caf\xe9")
    rig = write_folder(tmp_path / name, frames=1)
    for path in rig.glob("*/0.*"):
        path.rename(path.with_stem(name))
    (rig / "val.txt").write_bytes(b"caf\xe9\n")
    (rig / "times.csv").write_bytes(b"frame,seconds\ncaf\xe9,2\n")
    frame = open_dataset(rig, Selection("val")).sample(0).frame
    assert (frame.name, printable(frame.name), frame.time_ns, len(frame.returns)) == (name, "caf?", 2 * 10**9, 40)
