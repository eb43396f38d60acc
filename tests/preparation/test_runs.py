"""Planning, resuming, sharding, and the prepared folder as data."""

import json
import os
import shlex
import shutil
import sys
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from nuscenes_layout import TRUCKSCENES, post_in_image, write_download

from semodepth.datasets import Selection, has_split, open_dataset
from semodepth.datasets.prepared import read_target
from semodepth.errors import InputError
from semodepth.io.depth import write_depth
from semodepth.preparation import make_plan, prepare, scene

SCENES = dict.fromkeys(("scene-0001", "scene-0002", "scene-0003"), "")  # train, train, val


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return write_download(tmp_path_factory.mktemp("nuscenes"), SCENES)


@pytest.fixture
def download(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "download")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def targets(folder):
    return {path.name: read_target(path).tobytes() for path in folder.glob("targets/*/*/[!.]*.npz")}


def test_the_prepared_folder_is_data(cli, whole, out):
    assert cli("prepare", whole, "-o", out, "--scenes", "scene-0002", "--cameras", "all", "--workers", 1).code == 0
    assert len(open_dataset(out)) == len(open_dataset(out, Selection("train"))) == 6
    dense = open_dataset(out, Selection(cameras=("CAM_FRONT",))).sample(1, dense=True).dense
    column, row, metres = post_in_image(1)
    assert (np.count_nonzero(dense), dense[round(row), round(column)]) == (1, pytest.approx(metres, abs=0.004))
    assert has_split(out, "val")
    validation = open_dataset(out, Selection("val"))
    assert len(validation.sample(0, truth=True).truth) == 1  # scoring needs no preparation
    with pytest.raises(InputError, match="has not been prepared"):
        validation.sample(0, dense=True)


def test_truckscenes_draws_every_lidar(tmp_path, out):
    write_download(tmp_path / "data", {"scene-a": ""}, sensors=TRUCKSCENES, origin=(691234.567, 5334567.891, 480))
    prepare(plan := make_plan(tmp_path / "data", out))
    assert {len(window) for window in plan.jobs[0].windows.values()} == {10}
    dense = open_dataset(out).sample(2, dense=True).dense
    assert dense[dense > 0] == pytest.approx([post_in_image(2)[2]], abs=0.004)


def test_the_window_has_one_more_sweep_after_than_before(whole, out):
    plan = make_plan(whole, out, sweeps=4)
    windows = [[name[-9] for name in plan.index.filenames(window)] for window in plan.jobs[0].windows.values()]
    assert windows == [list("012"), list("1234"), list("34")]


def test_each_sweep_is_read_once_for_all_cameras(whole, out, monkeypatch):
    reads, read = Counter(), scene.read_sweep
    monkeypatch.setattr(scene, "read_sweep", lambda path: reads.update([path]) or read(path))
    prepare(make_plan(whole, out, Selection(cameras=("all",))))
    assert list(reads.values()) == [1] * 15


def test_shards_and_workers_give_what_one_process_gives(whole, out, tmp_path):
    prepare(make_plan(whole, tmp_path / "one"))
    prepare(make_plan(whole, out, shard=(1, 2)))
    assert len(targets(out)) == 3
    with pytest.raises(InputError, match="has not been prepared"):  # a missing shard does not pass unnoticed
        open_dataset(out).sample(0, dense=True)
    prepare(make_plan(whole, out, shard=(0, 2)), workers=2)
    assert targets(out) == targets(tmp_path / "one")


def test_a_run_stopped_in_mid_write_resumes(whole, out, tmp_path, monkeypatch):
    prepare(make_plan(whole, tmp_path / "unbroken"))
    save = np.savez

    def stop_at_the_fifth(file, **arrays):
        if len(targets(out)) == 4:
            file.write(b"PK")
            raise KeyboardInterrupt
        save(file, **arrays)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(np, "savez", stop_at_the_fifth)
        prepare(make_plan(whole, out))
    prepare(plan := make_plan(whole, out))
    assert (plan.finished, plan.pending) == (4, 5)
    assert targets(out) == targets(tmp_path / "unbroken")
    assert not list(out.rglob("*partial*"))


def test_missing_sweeps_are_reported_first_and_filled_in_later(download, out, caplog):
    (download / "sweeps").rename(download / "later")
    plan = make_plan(download, out)
    assert "Only 9 of the 15 LiDAR sweeps" in caplog.text
    assert not out.exists()
    prepare(plan)
    assert make_plan(download, out).pending == 0
    (download / "later").rename(download / "sweeps")
    assert make_plan(download, out).pending == 9


def test_a_cut_off_target_is_named_and_made_again(whole, out):
    prepare(make_plan(whole, out))
    path = min(out.rglob("*.npz"))
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="damaged"):
        open_dataset(out).sample(0, dense=True)
    assert make_plan(whole, out).pending == 1


def test_a_dry_run_estimates_and_a_full_disk_is_refused(cli, whole, out, monkeypatch):
    assert "9 targets to make" in cli("prepare", whole, "-o", out, "--dry-run").err
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100))
    for options in (), ("--dry-run",):
        refused = cli("prepare", whole, "-o", out, *options)
        assert (refused.code, "Make room" in refused.err, out.exists()) == (1, True, False)


def test_what_would_spoil_a_folder_or_a_target_is_refused_before_writing(download, out, tmp_path):
    with pytest.raises(InputError, match="holds other files"):
        make_plan(download, download)
    prepare(make_plan(download, out, Selection("val")))
    with pytest.raises(InputError, match="--sweeps 160"):
        make_plan(download, out, sweeps=3)
    with pytest.raises(InputError, match="not a raw nuScenes"):
        make_plan(out, tmp_path / "again")
    with pytest.raises(InputError, match="from 0/n"):
        make_plan(download, out, shard=(2, 2))
    (download / "v1.0-mini/sample_annotation.json").write_text("[]")
    with pytest.raises(InputError, match="no boxes for scene-0001"):
        make_plan(download, out)
    (download / "samples/LIDAR_TOP/scene-0001__LIDAR_TOP__2.pcd.bin").unlink()
    with pytest.raises(InputError, match=r"LIDAR_TOP__2\.pcd\.bin is missing"):
        make_plan(download, out)


def test_monocular_estimates_are_needed_for_every_image(whole, out, tmp_path):
    with pytest.raises(InputError, match=r"CAM_FRONT__0\.npy is missing"):
        make_plan(whole, out, Selection("val"), monocular=tmp_path)
    for n in 0, 2, 4:
        write_depth(tmp_path / f"scene-0003__CAM_FRONT__{n}.npy", np.full((12, 16), 90.0))
    prepare(make_plan(whole, out, Selection("val"), monocular=tmp_path))
    assert len(targets(out)) == 3


def test_format_1_still_opens_and_a_later_one_says_to_upgrade(download, out):
    folder = out / "targets/scene-0003/CAM_FRONT"
    folder.mkdir(parents=True)
    known = np.array([0b01000000] + [0] * 382 + [1], np.uint8)
    np.savez(
        folder / "scene-0003__CAM_FRONT__0.npz", sweeps=5, shape=(48, 64), known=known, steps=np.uint16([384, 512])
    )
    manifest = {"format": 1, "source": "../download", "sweeps": 160, "monocular": False}
    (out / "prepared.json").write_text(json.dumps(manifest))
    dense = open_dataset(out).sample(0, dense=True).dense
    assert (dense[0, 1], dense[-1, -1], dense.sum()) == (1.5, 2, 3.5)
    download.rename(download.with_name("moved"))
    with pytest.raises(InputError, match='Set "source"'):
        open_dataset(out)
    (out / "prepared.json").write_text('{"format": 2}')
    with pytest.raises(InputError, match="Upgrade"):
        open_dataset(out)


def change_table(download, name, change):
    rows = json.loads((path := download / f"v1.0-mini/{name}.json").read_text())
    for row in rows:
        change(row)
    path.write_text(json.dumps(rows))


def test_a_target_is_made_again_when_anything_that_shapes_it_changes(download, out, tmp_path):
    def remade():
        prepare(plan := make_plan(download, out, Selection("val"), monocular=tmp_path))
        return plan.pending

    for n in 0, 2, 4:
        write_depth(tmp_path / f"scene-0003__CAM_FRONT__{n}.npy", np.full((12, 16), 90.0))
    assert (remade(), remade()) == (3, 0)
    write_depth(tmp_path / "scene-0003__CAM_FRONT__2.npy", np.full((6, 8), 90.0))
    assert remade() == 1
    change_table(download, "sample_annotation", lambda row: row.update(size=[3, 3, 3]))
    assert remade() == 3
    np.zeros(10, np.float32).tofile(download / "sweeps/LIDAR_TOP/scene-0003__LIDAR_TOP__1.pcd.bin")
    assert remade() == 3
    change_table(download, "calibrated_sensor", lambda row: row.update(translation=[*row["translation"][:2], 1.4]))
    with pytest.raises(InputError, match="another camera or pose"):
        open_dataset(out).sample(0, dense=True)
    assert remade() == 3
    shutil.rmtree(download / "sweeps")
    assert remade() == 0


@pytest.mark.parametrize(
    "options",
    [("--scenes", "scene-0003", "--cameras", "CAM_BACK"), ("--split", "val_papers"), ("--split", "train"), ()],
)
def test_the_printed_command_opens_what_was_prepared(cli, whole, tmp_path, options):
    printed = cli("prepare", whole, "-o", out := tmp_path / "my targets", "--workers", 1, *options).out
    _, _, folder, *words = shlex.split(printed.partition("with: ")[2])
    given = dict(zip(words[::2], words[1::2], strict=True))
    scenes, cameras = (tuple(filter(None, [given.get(option)])) for option in ("--scenes", "--cameras"))
    split = given.get("--split", None if scenes else "train")  # as `train` chooses
    dataset = open_dataset(folder, Selection(split, scenes, cameras))
    assert has_split(folder, split or "all") and len(dataset) == len(targets(out))
    assert all(dataset.sample(index, dense=True).dense.shape == (48, 64) for index in range(len(dataset)))


def test_scenes_that_were_prepared_for_different_cameras(whole, out):
    for name, camera in {"scene-0001": "CAM_FRONT", "scene-0003": "CAM_BACK"}.items():
        prepare(make_plan(whole, out, Selection(scenes=(name,), cameras=(camera,))))
    dataset = open_dataset(out)
    assert sorted(f"{dataset.name(index)}.npz" for index in range(len(dataset))) == sorted(targets(out))
    sample = open_dataset(out, Selection(scenes=("scene-0003",))).sample(0, truth=True, dense=True)
    assert (sample.frame.frame_id, len(sample.boxes)) == ("CAM_BACK", 1)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only Unicode names")
def test_a_download_whose_name_is_not_utf8(download, out):
    prepare(make_plan(download.rename(download.with_name(os.fsdecode(b"caf\xe9"))), out, Selection("val")))
    assert len(open_dataset(out)) == 3
