from dataclasses import replace

import numpy as np
import pytest

from semodepth.datasets.base import Sample
from semodepth.geometry import project_lidar
from semodepth.geometry.upright import quarter_turned
from semodepth.simulation import simulate
from semodepth.training.data import Scaled, open_training
from semodepth.training.light.obstructions import obstructed
from semodepth.training.light.settings import Augmentation
from semodepth.training.light.sky import SKY, SOLID, sky_labels
from semodepth.training.light.views import cut_view


@pytest.fixture(scope="module")
def capture():
    return simulate(3, width=320, height=180, light="day")


def sweep(capture):
    return project_lidar(capture.lidar.xyz, capture.calibration.extrinsic("lidar"), capture.frame.camera)


def in_space(points, frame):
    """Depth, height and distance, which neither a roll nor a mirroring changes."""
    xyz = frame.camera.unproject(points)
    return np.column_stack([xyz[:, 2], xyz @ frame.up, np.linalg.norm(xyz, axis=1)])


@pytest.mark.parametrize("seed", range(12))
def test_a_view_is_upright_and_leaves_radar_and_targets_where_they_were_in_space(capture, seed):
    frame, truth = capture.frame, sweep(capture)
    for _ in range(seed % 4):
        truth = quarter_turned(frame.camera, truth, frame.up)[1]
        camera, points, up = quarter_turned(frame.camera, frame.returns.points, frame.up)
        frame = replace(
            frame, image=np.rot90(frame.image), returns=frame.returns.moved_to(points), camera=camera, up=up
        )
    view = cut_view(Sample(frame, truth), 256, 14, np.random.default_rng(seed))
    assert view.frame.up[1] < -0.95
    for before, after in ((truth, view.truth[:200]), (frame.returns.points, view.frame.returns.points)):
        gaps = np.abs(in_space(after, view.frame)[:, None] - in_space(before, frame)).sum(2)
        assert len(after) and gaps.min(1).max() < 1e-3


@pytest.mark.parametrize("seed", range(4))
def test_the_picture_moves_with_the_targets(capture, seed):
    shade = (40 * np.log(np.minimum(capture.depth, 256))).astype(np.uint8)
    frame = replace(capture.frame, image=np.dstack([shade] * 3))
    view = cut_view(Sample(frame, sweep(capture)), 600, 14, np.random.default_rng(seed))
    columns, rows = np.rint(view.truth[:, :2]).astype(int).T
    assert np.median(np.abs(view.frame.image[rows, columns, 0] / 40 - np.log(view.truth[:, 2]))) < 0.03


def test_an_obstacle_replaces_the_targets_behind_it(capture):
    only_obstacles = Augmentation(obstacles=1, bonnet=0, camera_failure=0)
    plain = cut_view(Sample(capture.frame, sweep(capture)), 600, 14, np.random.default_rng(0))
    views = [obstructed(plain, only_obstacles, np.random.default_rng(seed)) for seed in range(6)]
    boards = [(view, view.surface.points[view.surface.owner >= 0]) for view in views if view.surface.owner.max() >= 0]
    assert boards
    for view, board in boards:
        inside = ((view.truth[:, :2] > board[:, :2].min(0)) & (view.truth[:, :2] < board[:, :2].max(0))).all(1)
        assert np.ptp(board[:, 2]) == 0 and not inside.any() and not len(view.frame.returns)


def test_the_sky_is_labelled_at_night():
    nights = [simulate(seed, width=320, height=180, scene="motorway", light="night") for seed in range(5)]
    labelled = np.array([sky_labels(Sample(night.frame, sweep(night))) == SKY for night in nights])
    true = np.array([night.sky for night in nights])
    assert labelled[true].mean() > 0.15 and true[labelled].mean() > 0.9


def test_sky_labels_by_rule_agree_with_the_true_sky(capture):
    exact = np.minimum(capture.depth, 256).astype(np.float32)
    by_rule, true = (
        cut_view(Sample(capture.frame, sweep(capture), dense), 1050, 14, np.random.default_rng(0)).sky
        for dense in (None, exact)
    )
    assert (by_rule[true == SKY] == SKY).mean() > 0.5
    assert (true[by_rule == SKY] == SKY).mean() > 0.95
    assert (true[by_rule == SOLID] == SOLID).mean() > 0.98


def test_smaller_frames_keep_their_targets_aligned(recipe):
    sample = Scaled(open_training(recipe())[0], 0.5).sample(0, truth=True, dense=True)
    assert sample.frame.image.shape == (32, 48, 3) and sample.dense.shape == (32, 48)
    columns, rows = sample.truth[:, :2].astype(int).T
    assert np.median(np.abs(np.log(sample.dense[rows, columns] / sample.truth[:, 2]))) < 0.06
