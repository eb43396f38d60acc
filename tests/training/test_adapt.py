import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from networks import tiny

from semodepth.datasets import Selection, open_dataset
from semodepth.geometry import Camera, Returns
from semodepth.geometry.upright import IMAGE_UP
from semodepth.inference import Prediction
from semodepth.simulation.drive import Drive, write_drive
from semodepth.training.adapt.correction import Correction
from semodepth.training.adapt.evidence import measured_road, trusted_returns, without_traffic
from semodepth.training.adapt.frames import choose_frames
from semodepth.training.adapt.road import Road
from semodepth.training.adapt.targets import measure, training_set
from semodepth.training.state import TrainingState
from semodepth.weights import load_network, save_weights

SMALL = {"frames": 15, "width": 320, "height": 180, "scene": "town", "light": "day"}


@pytest.fixture(scope="module")
def drive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("adapt") / "drive"
    write_drive(folder, Drive(1, **SMALL), poses=True)
    return folder


@pytest.fixture
def command(drive, tmp_path):
    """For a copy of the drive with no LiDAR, from weights that put everything at about 13 m."""
    network = tiny()
    with torch.no_grad():
        network.head.output.weight.mul_(0.01)
        network.head.output.bias.fill_(0.2)
    save_weights(tmp_path / "start", network, "# The start")
    data = shutil.copytree(drive, tmp_path / "drive", ignore=shutil.ignore_patterns("lidar", "depth", "boxes"))
    return ["adapt", data, "--weights", tmp_path / "start", "--frames", 3, "--steps", 2, "-o", tmp_path / "out"]


def test_held_out_frames_come_after_all_training_frames(drive):
    training, held_out = choose_frames(open_dataset(drive), 4)
    assert len(training) == 4 and training[-1].frame + 1 < held_out[0].frame
    assert all(
        0 <= other < 15 and other != choice.frame for choice in training + held_out for other in choice.neighbours
    )


def test_targets_correct_a_model_of_the_wrong_scale_and_keep_its_sky(drive):
    dataset = open_dataset(drive, Selection())
    true = {dataset.name(index): dataset.sample(index, dense=True).dense for index in range(len(dataset))}
    model = SimpleNamespace(predict=lambda frame: Prediction(np.minimum(1.3 * true[frame.name], 120), None, 120))
    targeted = training_set(dataset, measure(dataset, choose_frames(dataset, 4)[0], model))
    assert len(targeted) == 4
    for index in range(len(targeted)):
        sample = targeted.sample(index, truth=True, dense=True)
        depth, (columns, rows) = true[sample.frame.name], sample.truth[:, :2].astype(int).T
        assert np.median(np.abs(np.log(sample.truth[:, 2] / depth[rows, columns]))) < 0.08
        assert np.median(np.abs(sample.dense / depth - 1)[depth < 40]) < 0.1
        assert (sample.dense[depth >= 255] >= 255).mean() > 0.99


def test_doubted_traffic_is_taught_and_the_background_that_may_hide_it_is_not(drive):
    dataset = open_dataset(drive, Selection())
    true = {dataset.name(index): dataset.sample(index, dense=True).dense for index in range(len(dataset))}
    first = dataset.sample(0).frame
    horizon = round(first.camera.cy + first.camera.fy * first.up[2])
    band, confidence = slice(horizon - 1, horizon + 3), np.full((180, 320), 0.8, np.float32)
    confidence[band, 60:] = 0.1
    for depth in true.values():
        depth[band, :60] = 90  # the model overlooks what stands there
    model = SimpleNamespace(predict=lambda frame: Prediction(np.minimum(true[frame.name], 120), confidence, 120))
    sample = training_set(dataset, measure(dataset, choose_frames(dataset, 4)[0], model)).sample(0, dense=True)
    depth, taught = true[sample.frame.name][band], sample.dense[band] > 0
    assert taught[depth < 30].mean() > 0.95 and taught[:, :60].mean() < 0.05


def test_a_point_corrects_its_own_surface_and_not_the_background():
    depth = np.full((60, 80), 60, np.float32)
    depth[20:40, 30:50] = 10
    points = np.array([[column, row, 8.0] for column in range(32, 48, 2) for row in range(22, 38, 2)] + [[40, 30, 20]])
    corrected = Correction([depth], [points], 0.06)(depth)
    assert corrected[30, 40] == pytest.approx(8, rel=0.03) and corrected[30, 54] == pytest.approx(60, rel=0.01)


def test_the_roads_height_comes_from_corners_on_the_road_and_not_from_traffic_or_the_models_scale():
    road = Road(Camera(200, 100, 100, 100, 99.5, 49.5), IMAGE_UP, 1.5)
    true = road.depth().clip(max=100)
    depth = 1.3 * true
    depth[45:62, 20:60] = 12  # a car, whose corners triangulate far under the road
    corners = [[column, 80, true[80, column]] for column in range(25)] + [[column, 58, 60] for column in range(20, 60)]
    unknown = road._replace(height_m=np.inf)
    assert measured_road(unknown, [depth], [np.array(corners)]).height_m == pytest.approx(1.5, rel=0.02)
    assert measured_road(unknown, [depth], [np.array(corners[20:])]).height_m == np.inf


def test_corners_may_bring_a_vehicle_nearer_but_not_push_it_away():
    road, depth = Road(Camera(200, 100, 100, 100, 99.5, 49.5), IMAGE_UP, 1.5), np.full((100, 200), 20, np.float32)
    kept = [[10, 50, 20], [20, 50, 21], [30, 50, 19], [40, 50, 12], [50, 10, 45]]  # the last is high up
    traffic = [[60, 50, 45], [70, 70, 20]]  # pushed away; under the road
    assert without_traffic(road, [depth], [np.array(kept + traffic)])[0].tolist() == kept


def test_returns_that_move_together_are_stood_on_the_road_and_a_lone_one_is_not_trusted():
    road = Road(Camera(200, 100, 100, 100, 99.5, 49.5), IMAGE_UP, 1.5)
    under_the_road = [[100, 70, 20], [103, 72, 20.5], [40, 70, 30], [150, 30, 79]]
    returns = replace(Returns.from_projected(under_the_road), own_speed=np.array([9, 9, 9, 0], np.float32))
    points = trusted_returns(returns, np.full((100, 200), 80, np.float32), road)
    assert set(points[:, 2]) == {20, 20.5, 79}
    np.testing.assert_allclose(np.unique(road.below_camera(points[points[:, 2] < 79]).round(2)), [0.5, 0.8, 1.1], 1e-3)


@pytest.mark.parametrize("helps", [True, False])
def test_adapted_weights_are_kept_only_if_they_are_better(cli, command, tmp_path, monkeypatch, helps):
    def shift_all_depth(state, *_):
        state.network.head.output.bias.data += -0.05 if helps else 0.05

    monkeypatch.setattr(TrainingState, "update", shift_all_depth)
    finished = cli(*command)
    assert finished.code == 0 and "row median" in finished.err
    assert ("Adapting helped" if helps else "Adapting did not help") in finished.out
    assert finished.out.splitlines()[0] in (tmp_path / "out" / "README.md").read_text()
    start, out = (load_network(tmp_path / name).state_dict() for name in ("start", "out"))
    assert all(torch.equal(start[name], out[name]) for name in start) != helps
    assert "already exists" in cli(*command).err


def test_a_drive_with_no_measured_distance_is_declined(cli, command, tmp_path):
    for name in ("times.csv", "poses.csv"):
        (tmp_path / "drive" / name).unlink()
    declined = cli(*command)
    assert declined.code == 1 and "poses, or from times" in declined.err and not (tmp_path / "out").exists()


def test_a_parked_rig_is_declined(cli, command, tmp_path):
    shutil.rmtree(tmp_path / "drive")
    write_drive(tmp_path / "drive", Drive(1, parked=True, **SMALL | {"width": 160, "height": 90}), truth=False)
    declined = cli(*command)
    assert declined.code == 1 and "enough parallax" in declined.err and not (tmp_path / "out").exists()
