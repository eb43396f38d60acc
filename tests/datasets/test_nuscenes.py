import json
import os
import pickle
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nuscenes_layout import CAMERA_AT, CAMERA_DELAY, SPEED, TRUCKSCENES, post_in_image, write_download

from semodepth.config.radar import RadarOptions
from semodepth.datasets import Selection, has_split, open_dataset
from semodepth.datasets.nuscenes import cache, tables
from semodepth.datasets.nuscenes.splits import official_splits, splits_of
from semodepth.errors import InputError
from semodepth.io.clouds import read_fields
from semodepth.io.pcd import write_pcd

SCENES = {"scene-0001": "Night, after rain", "scene-0003": "Parking lot"}  # of train, and of val


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return write_download(tmp_path_factory.mktemp("nuscenes"), SCENES)


@pytest.fixture
def download(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "download")


@pytest.fixture
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "WORTH_CACHING_BYTES", 0)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


def names(dataset):
    return [dataset.name(index) for index in range(len(dataset))]


def returns(path, index=1, **radar):
    return open_dataset(path, Selection(radar=RadarOptions(**radar))).sample(index).frame.returns


def test_each_sensor_goes_through_its_own_pose_and_time(whole):
    for index, sample in enumerate(open_dataset(whole, Selection("train")).samples(truth=True)):
        column, row, metres = post_in_image(index)
        np.testing.assert_allclose(sample.frame.returns.points, [(column, row, metres)], atol=1e-4)
        np.testing.assert_allclose(sample.truth, [(round(column), round(row), metres)], atol=1e-4)
        assert not sample.frame.returns.has_elevation.any()
    assert index == 2


def test_radars_sweeps_and_filter_are_explicit(whole):
    assert len(returns(whole)) == 1
    assert len(returns(whole, sensors=("radar_front_left",))) == 1  # "stopped", and kept by default
    assert len(returns(whole, sensors=("all",), filter="devkit")) == 1
    merged = returns(whole, sensors=("all",), sweeps=2)
    np.testing.assert_allclose(merged.points, [post_in_image(1)] * 4, atol=1e-4)
    assert len(returns(whole, index=3, sweeps=5)) == 1  # a scene's first frame has no past


def test_a_past_return_is_carried_on_at_its_own_speed(download):
    path = download / "sweeps/RADAR_FRONT/scene-0001__RADAR_FRONT__1.pcd"
    write_pcd(path, {**read_fields(path), "vx_comp": np.float32([8])})
    now, before = returns(download, sweeps=2).points[:, 2]
    assert before - now == pytest.approx(8 * 0.25, abs=1e-4)


def test_cameras_scenes_and_tags(whole):
    dataset = open_dataset(whole, Selection(scenes=("scene-0003",), cameras=("all",)))
    assert sorted(names(dataset)) == [f"scene-0003__CAM_{side}__{n}" for side in ("BACK", "FRONT") for n in (0, 2, 4)]
    behind = open_dataset(whole, Selection(cameras=("cam_back",))).sample(0, truth=True)
    assert len(behind.frame.returns) == len(behind.truth) == 0
    assert (behind.tags, dataset.sample(0).tags) == ({"night", "rain"}, {"day"})


def test_splits(whole):
    assert [has_split(whole, name) for name in ("train", "val", "val_papers", "test")] == [True, True, True, False]
    assert names(open_dataset(whole, Selection("val"))) == [f"scene-0003__CAM_FRONT__{n}" for n in (0, 2, 4)]
    assert names(open_dataset(whole, Selection("val_papers"))) == [f"scene-0003__CAM_FRONT__{n}" for n in (0, 2)]
    assert len(open_dataset(whole, Selection("all"))) == 6


def test_official_lists_have_their_published_sizes_and_never_overlap():
    train, val, test = (official_splits()[name] for name in ("train", "val", "test"))
    assert [sum(name.isdecimal() for name in split) for split in (train, val, test)] == [700, 150, 150]
    assert [sum("-" in name for name in split) for split in (train, val, test)] == [523, 75, 149]
    assert not (train & val or train & test or val & test)
    assert splits_of("scene-0553") == {"mini_train", "val", "val_papers"}
    assert splits_of("0553") == splits_of("scene-simulated") == set()


def test_the_version_folder_follows_the_selection(download):
    write_download(download, {"scene-0077": ""}, version="v1.0-test")
    assert len(open_dataset(download)) == 6
    assert names(open_dataset(download, Selection("test"))) == names(open_dataset(download / "v1.0-test"))
    assert names(open_dataset(download, Selection("test")))[0].startswith("scene-0077")


def test_truckscenes_merges_its_sensors_in_utm_coordinates(tmp_path):
    scenes = {"scene-0044384af3d8494e913fb8b14915239e-3": "weather.clear;area.terrain;daytime.night"}
    write_download(tmp_path, scenes, version="v1.2-mini", sensors=TRUCKSCENES, origin=(691234.567, 5334567.891, 480))
    sample = open_dataset(tmp_path, Selection("val")).sample(1, truth=True)
    np.testing.assert_allclose(sample.frame.returns.points, [post_in_image(1)] * 2, atol=1e-4)
    np.testing.assert_allclose(sample.truth[:, 2], [post_in_image(1)[2]], atol=1e-4)
    assert sample.frame.returns.has_elevation.all()
    assert np.isfinite(sample.frame.returns.doppler).all()
    assert sample.tags == {"night"}


def test_a_partial_download_gives_the_frames_it_has_and_says_so(download, caplog):
    shutil.rmtree(download / "sweeps")
    (download / "samples/CAM_FRONT/scene-0001__CAM_FRONT__2.jpg").unlink()
    assert len(list(open_dataset(download).samples(truth=True))) == 5
    assert "1 of the 6" in caplog.text
    with pytest.raises(InputError, match=r"RADAR_FRONT__3\.pcd is in the tables but missing"):
        returns(download, sweeps=2)
    shutil.rmtree(download / "samples/RADAR_FRONT")
    with pytest.raises(InputError, match="missing"):  # never silently image-only
        returns(download)


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        (Selection(scenes=("scene-9",)), "no scene scene-9. Its tables list scene-0001, scene-0003"),
        (Selection("val", scenes=("scene-0001",)), "val split .* no scene scene-0001"),
        (Selection("test"), "Choose --split from train, val"),
        (Selection(cameras=("LEFT",)), "no camera LEFT. Choose from: CAM_BACK, CAM_FRONT"),
        (Selection(radar=RadarOptions(("CAM_FRONT",))), "no radar CAM_FRONT"),
        (Selection(topics=("/radar",)), "--topics means nothing"),
    ],
)
def test_a_wrong_selection_names_the_choices(whole, selection, message):
    with pytest.raises(InputError, match=message):
        open_dataset(whole, selection)


@pytest.mark.parametrize("table", tables.SENSOR_TABLES)
@pytest.mark.parametrize("damage", ["cut", "empty", "no rows"])
def test_a_damaged_table_is_named(download, table, damage):
    path = download / "v1.0-mini" / f"{table}.json"
    path.write_text({"cut": path.read_text()[:-20], "empty": "", "no rows": "[]"}[damage])
    with pytest.raises(InputError, match=rf"{table}\.json"):
        open_dataset(download)


def test_a_pose_that_is_no_rotation_is_named(download):
    path = download / "v1.0-mini/ego_pose.json"
    path.write_text(json.dumps([{**row, "rotation": [0, 0, 0, 0]} for row in json.loads(path.read_text())]))
    with pytest.raises(InputError, match=r"ego_pose\.json"):
        open_dataset(download)


@given(block=st.integers(1, 3000), indent=st.sampled_from([None, 0, 2]))
def test_tables_read_the_same_in_blocks_of_any_size(whole, tmp_path_factory, block, indent):
    rows = json.loads((whole / "v1.0-mini/ego_pose.json").read_text())
    folder = tmp_path_factory.getbasetemp()
    (folder / "poses.json").write_text(json.dumps(rows, indent=indent))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tables, "_BLOCK_BYTES", block)
        assert [row for part in tables._blocks(folder, "poses", dict) for row in part] == rows


def test_the_index_is_built_once_outside_the_download_and_not_sent_to_workers(download, cache_folder, monkeypatch):
    before = sorted(download.rglob("*"))
    first = open_dataset(download)
    monkeypatch.delattr(tables, "_records")
    sent = pickle.dumps(open_dataset(download))
    assert b"RADAR_FRONT__" not in sent
    received = pickle.loads(sent)
    assert isinstance(received.index.records.base, np.memmap)
    assert names(received) == names(first)
    assert sorted(download.rglob("*")) == before


def test_a_changed_table_is_noticed_even_at_the_same_size_and_date(download, cache_folder):
    path = download / "v1.0-mini/calibrated_sensor.json"
    assert open_dataset(download).sample(0).frame.camera.fx == 50
    stat = path.stat()
    path.write_text(path.read_text().replace("50.0", "60.0"))
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert open_dataset(download).sample(0).frame.camera.fx == 60
    assert len(list(cache_folder.rglob("records.npy"))) == 1


def test_a_damaged_or_unusable_cache_costs_only_time(download, cache_folder):
    expected = names(open_dataset(download))
    os.truncate(next(cache_folder.rglob("records.npy")), 500)
    assert names(open_dataset(download)) == expected
    shutil.rmtree(cache_folder)
    cache_folder.touch()
    assert names(pickle.loads(pickle.dumps(open_dataset(download)))) == expected


def test_real_frames(shared):
    dataset = open_dataset(shared / "data/nuscenes", Selection("val_papers"))
    sample = dataset.sample(0, truth=True)
    assert (len(dataset), sample.frame.image.shape, len(sample.frame.returns)) == (79, (900, 1600, 3), 104)
    assert 2000 < len(sample.truth) < 4000


def test_a_frame_knows_its_time_pose_and_raw_doppler(download):
    path = download / "samples/RADAR_FRONT/scene-0001__RADAR_FRONT__2.pcd"
    write_pcd(path, {**read_fields(path), "vx": np.float32([-10]), "vx_comp": np.float32([2])})
    dataset = open_dataset(download, Selection("train"))
    sample = dataset.sample(1, truth=True)
    frame, seconds = sample.frame, 0.5 + CAMERA_DELAY
    moment = ("scene-0001", "CAM_FRONT", 10**18 + round(seconds * 1e9))
    assert (frame.sequence, frame.frame_id, frame.time_ns) == dataset.moment(1) == moment
    np.testing.assert_allclose(frame.world_from_camera[:3, 3], np.add(CAMERA_AT, (600 + SPEED * seconds, 1600, 0)))
    np.testing.assert_allclose([*frame.rig_from_camera[:3, 3], *frame.up], [*CAMERA_AT, 0, -1, 0], atol=1e-9)
    assert frame.camera_height_m == 1.5
    np.testing.assert_allclose(dataset.calibration(1).extrinsic("radar")[:3, 3], (0, 1, 1.9), atol=1e-9)
    np.testing.assert_allclose([frame.scans["radar"].cloud.doppler, frame.returns.doppler], [[-10], [2]], rtol=0.01)
    np.testing.assert_allclose((frame.world_from_camera @ sample.boxes.poses)[:, :3, 3], [(600, 1630, 1)])
    assert sample.boxes.sizes.tolist() == [[4, 2, 2]] and dataset.sample(1).boxes is None
    np.testing.assert_array_equal(dataset.capture(1).frame().returns.points, frame.returns.points)


def test_scoring_needs_no_labels(download):
    (download / "v1.0-mini/sample_annotation.json").unlink()
    sample = open_dataset(download).sample(0, truth=True)
    assert (len(sample.truth), sample.boxes) == (1, None)


def test_frames_that_the_tables_give_no_radar_are_a_problem(download):
    rows = json.loads((path := download / "v1.0-mini/sample_data.json").read_text())
    path.write_text(json.dumps([row for row in rows if "0001__RADAR" not in row["filename"]]))
    assert "no radar sweep for 3 of the 6" in open_dataset(download).problems()[0]
