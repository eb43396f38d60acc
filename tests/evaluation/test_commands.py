import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from disks import full_disk

from semodepth.config import preset
from semodepth.datasets import Selection, open_dataset
from semodepth.datasets.base import DamagedFrame
from semodepth.datasets.rig import RigFolder
from semodepth.evaluation import SavedSource, evaluate
from semodepth.evaluation.run import BUNDLED
from semodepth.evaluation.sources import Estimate
from semodepth.geometry import rasterise
from semodepth.io.depth import write_depth
from semodepth.io.images import read_image
from semodepth.nn import build_network
from semodepth.simulation import write_rig
from semodepth.weights import save_weights


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rig")
    write_rig(folder, range(3), val=2, width=160, height=96, sparse="planar")
    return folder


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    """A tiny network, nudged off its zero start so that radar matters."""
    torch.manual_seed(0)
    network = build_network(preset("tiny"), pretrained=False).requires_grad_(False)
    for parameter in network.parameters():
        parameter += 0.05 * torch.randn_like(parameter)
    folder = tmp_path_factory.mktemp("weights")
    save_weights(folder, network, "For tests.")
    return folder


def save_maps(data, folder, error_m=1.5, suffix=".npy"):
    """Maps that are too far everywhere."""
    for sample in open_dataset(data).samples(truth=True):
        write_depth(folder / f"{sample.frame.name}{suffix}", rasterise(sample.truth, 160, 96) + error_m)
    return folder


def result_of(finished):
    assert finished.code == 0, finished.err
    return json.loads(finished.out)


@pytest.mark.parametrize("suffix", [".npy", ".png"])
def test_saved_maps_are_scored_on_the_val_split(cli, rig, tmp_path, suffix):
    finished = cli("eval", rig, "--predictions", save_maps(rig, tmp_path, suffix=suffix), "--json")
    result = result_of(finished)
    assert "val split" in finished.err
    assert [result[key] for key in ("frames", "split", "protocol", "predictions")] == [
        2,
        "val",
        "default",
        str(tmp_path),
    ]
    assert list(result["metrics"]) == ["50", "70", "80"]
    assert list(result["metrics"]["80"]) == ["mae_mm", "rmse_mm", "imae", "irmse", "abs_rel", "delta1"]
    assert result["metrics"]["80"]["mae_mm"] == pytest.approx(1500, abs=0.5)


def test_the_tables_and_other_splits(cli, rig, tmp_path):
    finished = cli("eval", rig, "--predictions", save_maps(rig, tmp_path), "--split", "all", "--protocol", "semodepth")
    assert re.search(r"Frames: +3\nProtocol: +semodepth", finished.out) and re.search(r"0-10 m .* \+1500", finished.out)


def test_several_methods_stand_side_by_side(cli, rig, weights, tmp_path):
    near, far = save_maps(rig, tmp_path / "near"), save_maps(rig, tmp_path / "[far]", 3)
    options = "--predictions", near, "--predictions", far
    results = result_of(cli("eval", rig, *options, "--weights", weights, "--json"))["results"]
    assert [round(each["metrics"]["80"]["mae_mm"]) for each in results[:2]] == [1500, 3000]
    assert results[2]["weights"] == str(weights)
    finished = cli("eval", rig, *options, "--report", tmp_path / "report.html")
    assert re.search(r"Side by side.*\n.*\n.*near +1500 .*\n.*\[far\] +3000 ", finished.out)
    assert re.search(r"(?s)Side by side.*<td>1500</td>.*<td>3000</td>", (tmp_path / "report.html").read_text("utf-8"))


def test_every_and_frames(cli, rig, tmp_path):
    options = "eval", rig, "--predictions", save_maps(rig, tmp_path), "--split", "all"
    sorted(tmp_path.iterdir())[1].unlink()
    assert "Chosen:      2 of 3, in steps of 2" in cli(*options, "--every", 2).out
    assert result_of(cli(*options, "--frames", 1, "--json"))["frames"] == 1


def test_radar_is_not_claimed_where_none_was_read(cli, rig, weights, tmp_path):
    data = shutil.copytree(rig, tmp_path / "rig")
    max((data / "radar").iterdir()).unlink()
    assert "as recorded, in view in 1 of 2 frames" in cli("eval", data, "--weights", weights).out
    shutil.rmtree(data / "radar")
    finished = cli("eval", data, "--weights", weights)
    assert re.search("Radar: +none", finished.out) and "has no radar" in finished.err


def test_a_report_spoils_nothing(cli, rig, tmp_path):
    options, report = ("eval", rig, "--predictions", save_maps(rig, tmp_path), "--report"), tmp_path / "report.html"
    assert "among the inputs" in cli(*options, rig / "radar_scores/report.html").err
    assert cli(*options, report).code == 0
    page = report.read_bytes()
    with full_disk(1000):
        finished = cli(*options, report)
    assert finished.code == 1 and f"{report}: File too large" in finished.err and report.read_bytes() == page


def test_published_figures_stand_only_beside_their_own_data_set(cli, shared, weights, tmp_path):
    options = shared / "data/nuscenes", "--weights", weights, "--frames", 1, "--report", tmp_path / "report.html"
    assert cli("eval", *options).code == 0
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "1285 / 3935" in page and "1137 / 3053" not in page


def test_scoring_saved_maps_needs_no_torch(rig, tmp_path):
    script = "import sys, semodepth.cli.app as c; c.app(standalone_mode=False); assert 'torch' not in sys.modules"
    command = [sys.executable, "-c", script, "eval", rig, "--predictions", save_maps(rig, tmp_path), "--json"]
    assert json.loads(subprocess.check_output(command))["frames"] == 2


def test_a_missing_map_is_an_error_and_leaves_no_report(cli, rig, tmp_path):
    lost = max(save_maps(rig, tmp_path).iterdir())
    lost.unlink()
    finished = cli("eval", rig, "--predictions", tmp_path, "--json", "--report", tmp_path / "report.html")
    assert (finished.code, finished.out) == (1, "") and lost.name in finished.err
    assert not (tmp_path / "report.html").exists()


def test_damaged_frames_are_counted_and_data_with_no_truth_is_refused(cli, rig, tmp_path, monkeypatch):
    maps, read = save_maps(rig, tmp_path / "maps"), RigFolder.sample
    bare = shutil.copytree(rig, tmp_path / "bare", ignore=shutil.ignore_patterns("lidar", "depth", "*.txt"))
    finished = cli("eval", bare, "--predictions", maps)
    assert finished.code == 1 and "scoring every frame" in finished.err and "needs LiDAR" in finished.err

    def first_is_damaged(self, index, **wanted):
        if index == 0:
            raise DamagedFrame("a bad message")
        return read(self, index, **wanted)

    monkeypatch.setattr(RigFolder, "sample", first_is_damaged)
    result = result_of(cli("eval", rig, "--predictions", maps, "--json"))
    assert (result["frames"], result["skipped"]) == (1, 1)


def test_radar_options_reach_the_model_and_the_record(cli, rig, weights):
    def run(*options):
        return result_of(cli("eval", rig, "--weights", weights, "--precision", "fp32", "--json", *options))

    plain, without, dropped = run(), run("--no-radar"), run("--corrupt-radar", "drop=1")
    haunted, again = run("--corrupt-radar", "ghosts=2"), run("--corrupt-radar", "ghosts=2")
    assert plain["metrics"] != without["metrics"] == dropped["metrics"]
    assert plain["metrics"] != haunted["metrics"] == again["metrics"]
    assert (plain["weights"], plain["radar"], without["radar"]) == (str(weights), True, False)
    assert haunted["corruption"]["ghosts"] == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--predictions", ".", "--no-radar"], "runs no model"),
        (["--predictions", "absent"], "not a folder"),
        (["--corrupt-radar", "fog=1"], "not a radar corruption"),
        (["--report", "calib.yaml"], "one HTML file"),
    ],
)
def test_bad_options_are_named(cli, rig, options, message):
    finished = cli("eval", rig, *options)
    assert finished.code == 1 and message in finished.err


def test_the_report_is_self_contained_and_keeps_names_as_text(cli, rig, tmp_path):
    data = shutil.copytree(rig, tmp_path / "<i>rig", ignore=shutil.ignore_patterns("*.txt"))
    for path in list(data.glob("*/000000*")):
        path.rename(path.with_stem('<u onclick="x">&é'))
    report = tmp_path / "report.html"
    assert cli("eval", data, "--predictions", save_maps(data, tmp_path / "maps"), "--report", report).code == 0
    page = report.read_text(encoding="utf-8")
    assert "<i>" not in page and "<u " not in page and "&lt;i&gt;rig" in page and "&amp;é" in page
    assert re.findall(r'(?:src|href)="(.{15})', page) == ["data:image/jpeg"] * 6
    assert "<td>1500</td>" in page and "Published" not in page and "<svg" in page


def test_scoring_the_bundled_weights_on_their_training_scene_is_flagged(shared, tmp_path):
    class Flat(SavedSource):
        def __call__(self, frame):
            return Estimate(frame, np.full(frame.image.shape[:2], 20, np.float32), None)

    source = Flat(tmp_path)
    source.record["weights"] = BUNDLED
    (note,) = evaluate(shared / "data" / "nuscenes", source, part=slice(0, None, 20))["notes"]
    assert "2 of these frames are from scene-0523" in note
    assert not evaluate(shared / "data" / "nuscenes", source, Selection(scenes=("scene-0916",)), part=slice(1))["notes"]


def test_the_demo_writes_a_picture_and_files_that_give_the_same_depth(cli, weights, tmp_path):
    finished = cli("demo", "-o", tmp_path, "--weights", weights)
    assert finished.code == 0 and str(tmp_path / "demo.png") in finished.out
    assert read_image(tmp_path / "demo.png").shape == (490, 1600, 3)
    suggested = finished.out.splitlines()[-1].split()[1:-1]
    assert cli(*suggested, tmp_path / "again.npy").code == 0
    assert np.allclose(np.load(tmp_path / "again.npy"), np.load(tmp_path / "demo-depth.npy"), rtol=0.02)
