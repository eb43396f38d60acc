"""ZJU, the derived manifests and View-of-Delft, on fixtures built from their documented layouts."""

import numpy as np
import pytest

from semodepth.config.radar import RadarOptions
from semodepth.datasets import Selection, has_split, open_dataset
from semodepth.errors import InputError
from semodepth.io.arrays import write_npy
from semodepth.io.depth import write_depth
from semodepth.io.images import write_image


def names(path, split=None):
    dataset = open_dataset(path, Selection(split))
    return [dataset.name(index) for index in range(len(dataset))]


def write_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def write_zju(root, stems="abcd", height=720, width=1280):
    image, sparse = np.zeros((height, width, 3), np.uint8), np.zeros((height, width), np.float32)
    image[240], sparse[100, 5], sparse[250, 7] = 255, 9, 12.5
    for stem in stems:
        write_image(root / f"data/image/{stem}.png", image)
        write_depth(root / f"data/gt/{stem}.png", sparse)
        write_depth(root / f"data/gt_interp/{stem}.png", sparse + 1)
        write_npy(root / f"data/radar/{stem}.npy", np.array([[1, 239, 5], [2, 240, 6], [3, 539, 7], [4, 540, 8]]))
    return root


def test_zju_is_cropped_with_its_radar_targets_and_camera(tmp_path):
    sample = open_dataset(write_zju(tmp_path, "a")).sample(0, truth=True, dense=True)
    frame = sample.frame
    assert (frame.image.shape, frame.image[0].min(), frame.image[1:].max()) == ((300, 1280, 3), 255, 0)
    assert frame.returns.points.tolist() == [[2, 0, 6], [3, 299, 7]]
    assert frame.returns.has_elevation.all()
    assert sample.truth.tolist() == [[7, 10, 12.5]]
    assert (sample.dense.shape, sample.dense[10, 7]) == ((300, 1280), 13.5)
    assert (frame.camera.height, frame.camera.cy) == (300, pytest.approx(127.31))


def test_zju_passes_other_heights_and_a_single_return(tmp_path):
    write_npy(write_zju(tmp_path, "a", 400, 16) / "data/radar/a.npy", np.array([3.0, 20.0, 9.0]))
    frame = open_dataset(tmp_path / "data").sample(0).frame
    assert (frame.image.shape, frame.returns.points.tolist(), frame.camera) == ((400, 16, 3), [[3, 20, 9]], None)


def test_zju_never_validates_on_test_or_training_frames(tmp_path):
    folder = write_zju(tmp_path, width=16) / "data"
    write_text(folder / "train.txt", "a\n")
    write_text(folder / "test.txt", "\ufeffc \r\n\r\nd\r\n")
    assert names(tmp_path, "test") == ["c", "d"]
    for listed in None, "c\nd\na\n":
        if listed:
            write_text(folder / "val.txt", listed)
        assert not has_split(tmp_path, "val")
        with pytest.raises(InputError, match=r"val\.txt"):
            names(tmp_path, "val")
    write_text(folder / "val.txt", "a\nb\nc\n")
    assert has_split(tmp_path, "val")
    assert names(tmp_path, "val") == ["b"]


@pytest.fixture
def manifests(tmp_path):
    lists = tmp_path / "validation/nuscenes"
    for kind, suffix in {"image": "jpg", "radar": "npy", "lidar": "png", "ground_truth": "png"}.items():
        paths = [f"data/my derived/{kind}/scene_0/CAM_FRONT/{stem}.{suffix}" for stem in ("n008__1", "n008__2")]
        write_text(lists / f"nuscenes_val_{kind}.txt", "\n".join(paths) + "\n")
        write_text(lists / f"nuscenes_val_{kind}-subset.txt", f"{tmp_path / paths[0]}\n")
        for metres, path in enumerate(paths, 10):
            if kind == "image":
                write_image(tmp_path / path, np.zeros((9, 16, 3), np.uint8))
            elif kind == "radar":
                write_npy(tmp_path / path, np.array([[3, 4, metres, 0.5, 0.1]]))  # CaFNet's has more columns
            else:
                write_depth(tmp_path / path, np.eye(9, 16) * metres * (1 if kind == "lidar" else 2))
    return tmp_path


def test_manifests_score_on_one_sweep_and_train_on_many(manifests):
    sample = open_dataset(manifests, Selection("val")).sample(1, truth=True, dense=True)
    assert sample.frame.returns.points.tolist() == [[3, 4, 11]]
    assert (sample.truth[2].tolist(), sample.dense[2, 2]) == ([2, 2, 11], 22)
    assert names(manifests) == names(manifests, "val_papers") == ["n008__1", "n008__2"]
    assert len(list(open_dataset(manifests, Selection("val_subset")).samples(truth=True))) == 1
    assert not has_split(manifests, "train")


def test_manifests_prefer_semodepths_own_lists(manifests):
    lists = manifests / "validation/nuscenes"
    write_text(lists / "nuscenes_val_D_acc_160clean.txt", (lists / "nuscenes_val_lidar.txt").read_text())
    assert open_dataset(manifests).sample(1, dense=True).dense[2, 2] == 11


@pytest.mark.parametrize(("lines", "message"), [(slice(1), "has 1 lines"), (slice(None, None, -1), "one order")])
def test_manifests_out_of_step_are_refused(manifests, lines, message):
    path = manifests / "validation/nuscenes/nuscenes_val_radar.txt"
    path.write_text("\n".join(path.read_text().splitlines()[lines]))
    with pytest.raises(InputError, match=message):
        open_dataset(manifests)


@pytest.mark.parametrize("accumulated", ["radar_5_scans", "radar_5frames"])
def test_view_of_delft(tmp_path, accumulated):
    write_image(tmp_path / "lidar/training/image_2/00007.jpg", np.zeros((60, 100, 3), np.uint8))
    write_text(tmp_path / "lidar/ImageSets/val.txt", "00007\n")
    clouds = {
        "radar": ([[20, 2, 1, -5, 3, 0.5, 0]], 1),
        accumulated: ([[20, 2, 1, -5, 3, 0.5, -n] for n in range(5)], 1),
        "lidar": ([[12, 0, 0, 9]] * 2, -2),  # every point is stored twice
    }
    for tree, (points, ahead) in clouds.items():
        write_text(
            tmp_path / tree / "training/calib/00007.txt",
            "".join(f"P{n}: 84 0 50 0 0 84 30 0 0 0 1 0\n" for n in range(4))
            + f"R0_rect: 1 0 0 0 1 0 0 0 1\nTr_velo_to_cam: 0 -1 0 0 0 0 -1 0 1 0 0 {ahead}\nTr_imu_to_velo:",
        )
        (tmp_path / tree / "training/velodyne").mkdir()
        np.array(points, np.float32).tofile(tmp_path / tree / "training/velodyne/00007.bin")
    sample = open_dataset(tmp_path, Selection("val")).sample(0, truth=True)
    returns = sample.frame.returns
    np.testing.assert_allclose(returns.points, [[42, 26, 21]])
    assert (returns.rcs.tolist(), returns.doppler.tolist(), sample.truth.tolist()) == ([-5], [0.5], [[50, 30, 10]])
    assert len(open_dataset(tmp_path, Selection(radar=RadarOptions(sweeps=5))).sample(0).frame.returns) == 5
    assert not has_split(tmp_path, "train")


def test_unknown_data_lists_the_layouts(tmp_path):
    with pytest.raises(InputError, match="no layout"):
        open_dataset(tmp_path)
    with pytest.raises(InputError, match="does not exist"):
        open_dataset(tmp_path / "absent")
