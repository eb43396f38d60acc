import pickle
from dataclasses import replace

import numpy as np
import pytest
from rigs import CALIBRATION, mounted, scan, write_folder

from semodepth.datasets import Selection, has_split, open_dataset
from semodepth.errors import InputError
from semodepth.io.calibration import write_calibration
from semodepth.io.clouds import write_cloud
from semodepth.io.depth import write_depth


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
