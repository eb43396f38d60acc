import json
import shutil
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
from disks import full_disk
from rigs import CALIBRATION, CAMERA, PERIOD_NS, START_NS, new_bag, picture, scan, write_bag, write_folder
from rosbags.highlevel import AnyReader

import semodepth
from semodepth.datasets import Selection, open_dataset
from semodepth.geometry import Calibration, Cloud, invert
from semodepth.inference import Model, Prediction
from semodepth.io.calibration import write_calibration
from semodepth.io.clouds import read_cloud, write_cloud
from semodepth.io.depth import read_depth, write_depth
from semodepth.io.images import write_image
from semodepth.pipeline import Outputs
from semodepth.simulation.drive import Drive, write_drive


@pytest.fixture
def rig(tmp_path):
    return write_folder(tmp_path / "rig")


def one_image(rig):
    return rig / "image/0.png", "--radar", rig / "radar/0.pcd", "--calib", rig / "calib.yaml"


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_one_image_in_each_format_agrees_with_python(predict, weights, rig, tmp_path):
    done = predict(*one_image(rig), "-o", tmp_path / "out/a.npy", "--format", "png,ply", "--json")
    assert (done.code, json.loads(done.out)["frames"]) == (0, 1)
    assert names(tmp_path / "out") == ["a.npy", "a.ply", "a.png", "a.preview.jpg"]
    frame = semodepth.Frame.from_files(*one_image(rig)[::2])
    depth = semodepth.load(weights, precision="fp32").predict(frame).depth
    np.testing.assert_array_equal(np.load(tmp_path / "out/a.npy"), depth)
    np.testing.assert_allclose(read_depth(tmp_path / "out/a.png"), depth, atol=1 / 512)


def test_a_cloud_has_the_images_colours_and_no_sky_or_bonnet_and_confidence_is_saved(tmp_path):
    depth = np.full((64, 96), 10, np.float32)
    depth[:20] = 120
    outputs = Outputs.for_image(tmp_path / "a.ply", [], [], preview=False, confidence=True)
    mask = np.indices((64, 96))[0] >= 60
    frame = semodepth.Frame.from_arrays(picture(0), camera=CAMERA, mask=mask)
    outputs.write_frame(frame, Prediction(depth, depth / 120, 120))
    header, body = (tmp_path / "a.ply").read_bytes().split(b"end_header\n")
    vertices = np.frombuffer(body, [("xyz", "<f4", 3), ("rgb", "u1", 3)])
    assert f"element vertex {39 * 96}".encode() in header and (vertices["xyz"][:, 2] == 10).all()
    np.testing.assert_array_equal(vertices["rgb"], picture(0)[21:60].reshape(-1, 3))
    np.testing.assert_array_equal(np.load(tmp_path / "a.confidence.npy"), depth / 120)


@pytest.mark.parametrize("count", [0, 1, 50_000])
def test_an_odd_grey_image_with_any_number_of_returns(predict, tmp_path, count):
    write_image(tmp_path / "a.png", cv2.resize(picture(0)[..., 0], (641, 481)).astype(np.uint16) * 257)
    np.save(tmp_path / "a.npy", np.random.default_rng(0).uniform((0, 0, -9), (641, 481, 90), (count, 3)))
    for out in "bc":
        predict(tmp_path / "a.png", "--radar", tmp_path / "a.npy", "--projected", "-o", tmp_path / f"{out}.npy")
    depth = np.load(tmp_path / "b.npy")
    assert depth.shape == (481, 641) and depth.dtype == np.float32 and np.isfinite(depth).all()
    np.testing.assert_array_equal(depth, np.load(tmp_path / "c.npy"))


def test_a_folder_says_how_many_frames_had_no_radar(predict, rig, tmp_path):
    write_cloud(rig / "radar/1.pcd", Cloud(-scan(0).xyz))
    done = predict(rig, "-o", tmp_path / "out", "--no-preview")
    assert (done.code, done.out, names(tmp_path / "out")) == (0, "", ["0.npy", "1.npy", "2.npy"])
    assert "1 of 3 had no radar returns in view" in done.err


def test_a_wrong_calibration_writes_nothing(predict, rig, tmp_path):
    inverted = {"radar": invert(CALIBRATION.extrinsic("radar"))}
    write_calibration(rig / "calib.yaml", replace(CALIBRATION, camera_from=inverted))
    for arguments in ((rig, "-o", tmp_path / "out"), (*one_image(rig), "-o", tmp_path / "out/a.npy")):
        done = predict(*arguments)
        assert done.code == 1 and "calib.yaml" in done.err and "inverted" in done.err
        assert not (tmp_path / "out").exists()


def test_a_bad_file_fails_the_run_but_not_the_other_frames(predict, rig, tmp_path):
    (rig / "radar/0.pcd").write_bytes((rig / "radar/0.pcd").read_bytes()[:-50])
    done = predict(rig, "-o", tmp_path / "out", "--no-preview")
    assert (done.code, names(tmp_path / "out")) == (1, ["1.npy", "2.npy"]) and "0.pcd" in done.err


def test_a_bags_bad_message_is_reported(predict, tmp_path):
    with new_bag(tmp_path) as bag:
        bag.static_frames()
        for index in range(3):
            bag.moment(index, "/camera/image_raw" if index == 0 else None, lambda data: data[:99])
    done = predict(bag.path, "-o", tmp_path / "out", "--json")
    summary = json.loads(done.out)
    assert (done.code, summary["frames"], len(summary["damaged"])) == (0, 2, 1) and "/camera/image_raw" in done.err


def test_inputs_are_never_overwritten(predict, rig, tmp_path):
    bag = write_bag(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    for arguments in (
        (*one_image(rig), "-o", rig / "radar/../image/0.png"),
        (rig, "-o", rig / "image", "--format", "png"),
        (rig, "-o", rig / "depth", "--format", "png"),
        (bag / "drive.mcap", "-o", bag / "drive.mcap"),
        (bag, "-o", bag, "--format", "mcap"),
    ):
        assert predict(*arguments).code == 1
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


@pytest.mark.parametrize("place", ["depth/0.png", "radar_out/0.npy", "Lidar/new/0.ply", "mask.png", "boxes/0.npy"])
def test_no_rig_is_spoiled_whatever_is_predicted(predict, rig, tmp_path, place):
    write_depth(rig / "depth/0.png", np.ones((64, 96)))
    other, before = write_folder(tmp_path / "other"), {path: path.stat().st_mtime_ns for path in rig.rglob("*")}
    (tmp_path / "link").symlink_to(rig)
    runs = [(*one_image(data), "-o", root / place) for data in (rig, other) for root in (rig, tmp_path / "link")]
    for arguments in runs + [(data, "-o", (rig / place).parent) for data in (rig, other) if "/" in place]:
        done = predict(*arguments)
        assert done.code == 1 and "input" in done.err
    assert {path: path.stat().st_mtime_ns for path in rig.rglob("*")} == before


def test_inputs_that_are_links_are_not_overwritten(predict, rig, tmp_path):
    (rig / "image").rename(tmp_path / "store")
    (rig / "image").symlink_to(tmp_path / "store")
    (rig / "depth").mkdir()
    write_depth(tmp_path / "truth/0.png", np.ones((64, 96)))
    (rig / "depth/0.png").symlink_to(tmp_path / "truth/0.png")
    for folder in ("store", "truth"):
        done = predict(rig, "-o", tmp_path / folder, "--format", "png")
        assert done.code == 1 and "input" in done.err
    assert predict(rig, "-o", rig / "results").code == predict(rig, "-o", rig / "radar.mp4").code == 0


def test_a_second_run_leaves_no_stale_result(predict, rig, tmp_path):
    out = tmp_path / "out"
    assert predict(rig, "-o", out).code == 0
    for name in ("0.confidence.npy", "1.confidence.npy", "notes.txt"):
        (out / name).touch()
    for options, old in ((["--format", "png"], "0.npy"), (["--frames", 2], "2.npy"), (["--every", 2], "1.npy")):
        done = predict(rig, "-o", out, *options)
        assert done.code == 1 and f"{old} would stay" in done.err
    (rig / "radar/1.pcd").write_bytes(b"broken")
    assert predict(rig, "-o", out, "--no-preview").code == 1
    assert names(out) == ["0.npy", "2.npy", "notes.txt"]


def test_every_and_frames(predict, tmp_path):
    rig = write_folder(tmp_path / "rig", 7)
    assert predict(rig, "-o", tmp_path / "out", "--no-preview", "--every", 2, "--frames", 3).code == 0
    assert names(tmp_path / "out") == ["0.npy", "2.npy", "4.npy"]
    assert "--every means nothing" in predict(*one_image(rig), "-o", tmp_path / "a.npy", "--every", 2).err


@pytest.mark.parametrize("name", ["d.npy", "d.png", "d.ply", "d.mp4", "d.mcap", "d.rrd"])
def test_a_full_disk_keeps_the_old_file_and_is_named(predict, rig, tmp_path, name):
    (out := tmp_path / "out").mkdir()
    (out / name).write_bytes(b"old")
    predict(*one_image(rig), "-o", tmp_path / name)  # imports and compiles while there is room
    with full_disk(1000):
        done = predict(*one_image(rig), "-o", out / name)
    assert done.code == 1 and f"Could not write {out / name}: File too large" in done.err and "Wrote" not in done.err
    assert names(out) == [name] and (out / name).read_bytes() == b"old"


def test_mcap_and_mp4_keep_the_bags_time(predict, tmp_path):
    out = tmp_path / "out"
    assert predict(write_bag(tmp_path, "bag"), "-o", out, "--format", "npy,mcap,mp4").code == 0
    with AnyReader([out / "depth.mcap"]) as reader:
        last = {source.topic: reader.deserialize(data, source.msgtype) for source, _, data in reader.messages()}
        assert reader.topics["/semodepth/depth"].msgcount == 3
    depth, info = last["/semodepth/depth"], last["/semodepth/camera_info"]
    time_ns = depth.header.stamp.sec * 10**9 + depth.header.stamp.nanosec
    assert (depth.encoding, depth.header.frame_id, time_ns) == ("32FC1", "camera_optical", START_NS + 2 * PERIOD_NS)
    assert info.header == depth.header and info.k.tolist() == CAMERA.matrix.ravel().tolist()
    np.testing.assert_array_equal(depth.data.view("<f4").reshape(64, 96), np.load(out / f"{time_ns}.npy"))
    video = cv2.VideoCapture(str(out / "depth.mp4"))
    assert (video.get(cv2.CAP_PROP_FRAME_COUNT), video.get(cv2.CAP_PROP_FPS)) == (3, 4)


def test_a_rerun_recording(predict, rig, tmp_path):
    chunk = pytest.importorskip("rerun.chunk")
    assert predict(rig, "-o", tmp_path / "run.rrd").code == 0
    rows = [(str(part.entity_path), part.num_rows) for part in chunk.RrdReader(tmp_path / "run.rrd").stream()]
    for entity in ("/depth/camera", "/world/camera/points", "/world/camera/view/image"):
        assert sum(count for name, count in rows if name == entity) == 3


def test_video_and_a_map_through_the_commands(predict, cli, weights, tmp_path, monkeypatch):
    shots = list(Drive(3, 4, rate_hz=3, width=160, height=96, scene="town", light="day", sparse="4d"))
    write_drive(drive := tmp_path / "drive", shots)
    summary = json.loads(predict(drive, "-o", tmp_path / "video", "--video", "--format", "npy,rrd", "--json").out)
    assert (summary["frames"], summary["with_past"]) == (4, 3)
    options = "--weights", weights, "--precision", "fp32"
    saved, live, single = (
        json.loads(cli("eval", drive, *more, "--json").out)
        for more in (("--predictions", tmp_path / "video"), (*options, "--video"), options)
    )
    assert saved["metrics"] == live["metrics"] != single["metrics"] and live["frames_with_past"] == 3

    truths = {shot.name: Prediction(np.fmin(shot.depth, 120), None, 120) for shot in shots}
    monkeypatch.setattr(Model, "predict", lambda _, frames: [truths[frame.name] for frame in frames])
    assert predict(drive, "-o", tmp_path / "map.ply").code == 0
    content = (tmp_path / "map.ply").read_bytes()
    assert b"first frame's rig frame" in content and len(content) > 1000
    (drive / "times.csv").write_text("frame,seconds\n000000,0\n000001,0.333\n000002,9\n000003,9.333\n")
    done = predict(drive, "-o", tmp_path / "map.ply")
    assert done.code == 1 and "--frames 2" in done.err and (tmp_path / "map.ply").read_bytes() == content


def test_a_missing_extra_names_its_install_command(predict, rig, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rerun", None)
    done = predict(rig, "-o", tmp_path / "run.rrd")
    assert done.code == 1 and "pip install" in done.err and "[rerun]" in done.err


def test_real_nuscenes_frames_give_one_depth_from_every_container(predict, weights, shared, tmp_path):
    native = open_dataset(shared / "data/nuscenes", Selection(scenes=("scene-0916",)))
    index, model = native.index, semodepth.load(weights, precision="fp32")
    image = int(native.images[10])
    radar = int(index.key_records[index.records["sample"][image], index.channels.index("RADAR_FRONT")])
    world_from_camera, world_from_radar = index.world_from_sensor([image, radar])
    image_ns, radar_ns = (int(index.records["time"][record]) * 1000 for record in (image, radar))

    rig = tmp_path / "rig"
    write_calibration(
        rig / "calib.yaml", Calibration(index.camera(image), {"radar": invert(world_from_camera) @ world_from_radar})
    )
    for folder, record in {"image": image, "radar": radar}.items():
        (rig / folder).mkdir()
        shutil.copy(index.path(record), rig / folder / f"{image_ns}{index.path(record).suffix}")
    copies = [rig]
    for kind in ("bag", "mcap"):
        with new_bag(tmp_path, kind) as bag:
            bag.write("/RADAR_FRONT", bag.cloud(radar_ns, read_cloud(index.path(radar)), "radar"))
            bag.write("/tf", bag.tf(radar_ns, "map", "radar", world_from_radar))
            bag.write("/CAM_FRONT/image/compressed", bag.compressed(image_ns, index.path(image).read_bytes()))
            bag.write("/CAM_FRONT/camera_info", bag.info(image_ns, index.camera(image)))
            bag.write("/tf", bag.tf(image_ns, "map", "camera_optical", world_from_camera))
        copies.append(bag.path)

    frame = native.sample(10).frame
    expected = model.predict(frame).depth
    assert np.abs(model.predict(replace(frame, returns=frame.returns[:0])).depth / expected - 1).max() > 1e-3
    for copy in copies:
        assert predict(copy, "-o", tmp_path / "out", "--no-preview").code == 0
        np.testing.assert_allclose(np.load(tmp_path / f"out/{image_ns}.npy"), expected, rtol=1e-5)
        shutil.rmtree(tmp_path / "out")
