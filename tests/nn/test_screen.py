import numpy as np
import pytest
import torch

from semodepth.config import preset
from semodepth.frame import Frame
from semodepth.geometry import Returns
from semodepth.inputs import make_inputs
from semodepth.nn.light.points import Points
from semodepth.nn.light.screen import NEIGHBOURHOODS, USUAL_REACH_M, GhostScreen

SIZE = (450, 800)


def points_of(projected):
    frame = Frame(np.zeros((*SIZE, 3), np.uint8), Returns.from_projected(projected, has_elevation=False))
    inputs = make_inputs([frame], preset("default"))
    return Points.of(torch.from_numpy(inputs.returns), torch.from_numpy(inputs.rays), SIZE)


def scattered(count, rng, nearest=2, farthest=100):
    return rng.uniform((0, 230, nearest), (SIZE[1] - 1, 260, farthest), (count, 3))


@pytest.mark.parametrize("seed", range(3))
def test_the_plan_gives_the_density_that_a_sum_over_pairs_does(seed):
    rng = np.random.default_rng(seed)
    points = points_of(scattered(200, rng, 10, 40))
    weights = points.valid * torch.from_numpy(rng.random(points.valid.shape)).float()
    found = GhostScreen().density_at(points)(weights)[points.valid > 0]

    across, metres, weights = (each[points.valid > 0] for each in (points.across, points.log_depth.exp(), weights))
    densities = []
    for share, fixed, growing in NEIGHBOURHOODS:
        deviation = fixed + growing * metres
        apart = ((across[:, None] - across) / share) ** 2 + ((metres[:, None] - metres) / deviation) ** 2
        width = (-(((torch.linspace(0, 1, 500)[:, None] - across) / share) ** 2) / 2).exp().mean(0)
        area = width * deviation * (2 * np.pi) ** 0.5 / USUAL_REACH_M
        densities.append(weights @ (-apart / 2).exp().fill_diagonal_(0) / area)
    assert (found / torch.stack(densities).mean(0) - 1).abs().mean() < 0.05


@pytest.mark.parametrize("wall_m", [12, 45])
def test_weight_moves_from_ghosts_to_a_wall(wall_m):
    rng = np.random.default_rng(0)
    points = points_of(np.vstack([scattered(60, rng, wall_m, wall_m + 0.5), scattered(120, rng)]))
    weights = GhostScreen()(points).valid
    gap, given = (points.log_depth - np.log(wall_m)).abs(), points.valid > 0
    assert weights[given & (gap < 0.04)].mean() > 3 * weights[given & (gap > 0.2)].mean()
    assert weights.sum().item() == pytest.approx(given.sum().item(), rel=1e-4) and not weights[~given].any()


@pytest.mark.parametrize("wall_returns", [0, 60])
def test_a_few_lone_returns_keep_their_weight(wall_returns):
    lone = [[100, 240, 30], [400, 235, 70], [700, 232, 300]]
    points = points_of(np.vstack([scattered(wall_returns, np.random.default_rng(0), 12, 13), lone]))
    torch.testing.assert_close(GhostScreen()(points).valid, points.valid)


def test_no_returns_give_no_weight():
    assert not GhostScreen()(points_of(np.empty((0, 3)))).valid.any()
