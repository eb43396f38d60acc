import numpy as np
import pytest

from semodepth.datasets.base import Sample
from semodepth.geometry import project_lidar
from semodepth.simulation import simulate
from semodepth.training.data import Scaled, open_training
from semodepth.training.light.sky import SKY, SOLID
from semodepth.training.light.views import cut_view


@pytest.fixture(scope="module")
def capture():
    return simulate(3, width=320, height=180, light="day")


def sweep(capture):
    return project_lidar(capture.lidar.xyz, capture.calibration.extrinsic("lidar"), capture.frame.camera)


def in_space(points, camera):
    """Mirroring changes only the sign of x."""
    return np.abs(np.column_stack([camera.rays(points[:, :2]), np.ones(len(points))]) * points[:, 2:])


@pytest.mark.parametrize("seed", range(6))
def test_a_view_leaves_radar_and_targets_where_they_were_in_space(capture, seed):
    frame, truth = capture.frame, sweep(capture)
    view = cut_view(Sample(frame, truth), 256, 14, np.random.default_rng(seed), night_share=0.5)
    for before, after in ((truth, view.truth[:200]), (frame.returns.points, view.frame.returns.points)):
        gaps = np.abs(in_space(after, view.frame.camera)[:, None] - in_space(before, frame.camera)).sum(2)
        assert len(after) and gaps.min(1).max() < 1e-3


def test_sky_labels_by_rule_agree_with_the_true_sky(capture):
    exact = np.minimum(capture.depth, 256).astype(np.float32)
    by_rule, true = (
        cut_view(Sample(capture.frame, sweep(capture), dense), 1050, 14, np.random.default_rng(0), 0).sky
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
