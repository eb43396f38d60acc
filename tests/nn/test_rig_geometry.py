"""The geometric parts of the light network, untrained: what they do by construction."""

import numpy as np
import pytest
import torch

from semodepth import Camera, Frame, Returns
from semodepth.config import preset
from semodepth.inputs import make_inputs
from semodepth.nn.light.elevation import ElevationCheck
from semodepth.nn.light.ground import Ground, Plane
from semodepth.nn.light.points import Points
from semodepth.nn.light.rays import cell_rays, levelled, rays_at
from semodepth.nn.light.scale import ScaleSearch

CAMERA, GRID = Camera(320, 192, 250, 250, 159.5, 80), (48, 80)


def inputs(returns=(), up=None):
    frame = Frame(np.zeros((192, 320, 3), np.uint8), Returns.from_projected(returns, has_elevation=True), CAMERA, up=up)
    _, rows, rays, rig = map(torch.from_numpy, make_inputs([frame], preset("default")))
    rays = levelled(rays, rig[:, :3])
    return Points.of(rows, rays, (192, 320)).with_qualities(rows), rays


def street(rays, height=1.5, rise=0.0):
    """Log depth of a road before a row of walls at many depths, and which cells are road."""
    across, down = cell_rays(rays, GRID).split(1, 1)
    walls = 14 * (0.6 * (9 * across).floor().sin()).exp()
    road = height / (down + rise).clamp(min=1e-4)
    return torch.minimum(road, walls).log(), (road < walls).float()


def test_levelled_rays_measure_the_drop_under_any_up():
    up = np.array([0.1, -0.98, -0.17]) / np.linalg.norm([0.1, -0.98, -0.17])
    centres = np.stack(np.meshgrid(np.arange(80) * 4 + 1.5, np.arange(48) * 4 + 1.5), -1).reshape(-1, 2)
    drop = -CAMERA.unproject(np.column_stack([centres, np.ones(len(centres))])) @ up
    np.testing.assert_allclose(cell_rays(inputs(up=up)[1], GRID)[0, 1].flatten(), drop, atol=3e-3)


@pytest.mark.parametrize("height", [0.6, 1.5, 2.8])
@torch.no_grad()
def test_the_ground_gives_the_cameras_height_and_lifts_what_lies_under_it(height):
    rays = inputs()[1]
    true, is_ground = street(rays, height)
    sunk = true.clone()
    sunk[..., -4:, 30:36] += 1.5
    grounded = Ground(4)(torch.zeros(1, 4, *GRID), sunk, is_ground, cell_rays(rays, GRID))
    assert grounded.plane.camera_height.item() == pytest.approx(height, rel=0.05)
    assert (grounded.estimate - true).abs().max() < 0.3


@pytest.mark.parametrize("rise", [-0.04, 0.08])
@torch.no_grad()
def test_the_ground_keeps_a_slope(rise):
    rays = inputs()[1]
    true, is_ground = street(rays, rise=rise)
    grounded = Ground(4)(torch.zeros(1, 4, *GRID), true, is_ground, cell_rays(rays, GRID))
    assert (grounded.estimate - true).abs().mean() < 0.03


def on_the_walls(true, scale=1.0, too_low=0.0):
    columns = np.arange(2, 320, 4)
    metres = true[0, 0, 0].exp().numpy()
    return np.column_stack([columns, CAMERA.cy + CAMERA.fy * (0.8 / metres + too_low), metres * scale])


@pytest.mark.parametrize("scale", [0.45, 1.0, 1.8])
@torch.no_grad()
def test_the_scale_is_found_from_range_and_bearing(scale):
    true, is_ground = street(inputs()[1])
    found = ScaleSearch()(true, 1 - is_ground, inputs(on_the_walls(true, scale))[0], torch.zeros(1, 1))
    assert found.log_scale.exp().item() == pytest.approx(scale, rel=0.06)


@pytest.mark.parametrize(("ratio", "scale"), [(0.0, 1.0), (0.6, 0.6)])
@torch.no_grad()
def test_without_radar_only_a_stated_height_changes_the_scale(ratio, scale):
    points, rays = inputs()
    true, is_ground = street(rays)
    found = ScaleSearch()(true, 1 - is_ground, points, torch.tensor([[ratio]]))
    assert found.log_scale.exp().item() == pytest.approx(scale, rel=0.04)


@pytest.mark.parametrize("too_low", [0.0, 0.07])
@torch.no_grad()
def test_returns_under_the_road_are_raised(too_low):
    true, _ = street(inputs()[1])
    points, rays = inputs(on_the_walls(true, too_low=too_low))
    plane = Plane(torch.tensor([[0, 1 / 1.5, 0]]))
    elevation = ElevationCheck()(true, plane, rays_at(rays, points.across, points.down), points)
    assert elevation.shift[points.valid > 0].numpy() == pytest.approx(-too_low, abs=0.01)
