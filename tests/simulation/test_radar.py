from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

from semodepth.datasets import Selection, open_dataset
from semodepth.errors import InputError
from semodepth.geometry import Camera, Returns
from semodepth.simulation.radar import (
    IMAGING,
    PLANAR,
    Corruption,
    corrupt,
    random_sensor,
    simulate_radar,
    surface_points,
)

CAMERA = Camera(320, 180, 250, 250, 159.5, 89.5)


def wall_and_road():
    """A wall at 30 m on a road 1.5 m under the camera."""
    down = np.maximum((np.arange(180) - CAMERA.cy) / CAMERA.fy, 1e-6)
    return np.tile(np.minimum(1.5 / down, 30)[:, None], 320)


def scan(sensor=PLANAR):
    rng = np.random.default_rng(0)
    return simulate_radar(surface_points(wall_and_road(), rng), CAMERA, sensor, rng)


def in_camera(returns):
    return np.column_stack([CAMERA.rays(returns.points[:, :2]), np.ones(len(returns))]) * returns.points[:, 2:]


def test_a_clean_planar_sensor_sees_the_wall_at_its_own_height():
    returns = scan(replace(PLANAR, see_through=0, ghosts=0))
    _, y, z = in_camera(returns).T
    assert np.mean(np.abs(z - 30) < 1) > 0.8 and not returns.has_elevation.any()
    assert y == pytest.approx(1.5 - PLANAR.mount_height_m, abs=0.3)


def test_see_through_returns_lie_behind_the_wall():
    returns = scan(replace(IMAGING, see_through=0.4, ghosts=0))
    assert np.mean(returns.points[:, 2] > 30.9) == pytest.approx(0.4, abs=0.06)


@given(st.integers(0, 2**32), st.integers(0, 40))
def test_any_surface_gives_finite_returns_in_view(seed, count):
    rng = np.random.default_rng(seed)
    surface = rng.uniform((0, 0, 1), (319, 179, 250), (count, 3))
    returns = corrupt(simulate_radar(surface, CAMERA, random_sensor(rng), rng), CAMERA, Corruption(0.5, 2, 0.1, 3), rng)
    assert np.isfinite(returns.points).all() and len(returns.in_view(320, 180)) == len(returns)


def corrupted(**faults):
    return corrupt(scan(), CAMERA, Corruption(**faults), np.random.default_rng(1))


def test_each_corruption_does_what_it_says():
    clean = scan()
    assert (corrupted().points == clean.points).all()
    assert len(corrupted(drop=1)) == 0 and len(corrupted(drop=0.5)) == pytest.approx(len(clean) / 2, rel=0.3)
    assert len(corrupted(ghosts=2)) == 3 * len(clean)
    assert in_camera(corrupted(range_bias=0.1))[:, ::2] == pytest.approx(1.1 * in_camera(clean)[:, ::2], abs=1e-3)
    ahead = Returns.from_projected([[CAMERA.cx, CAMERA.cy, 20]])
    turned = corrupt(ahead, CAMERA, Corruption(yaw_deg=5), np.random.default_rng(0))
    assert in_camera(turned)[0] == pytest.approx([-20 * np.sin(np.radians(5)), 0, 20 * np.cos(np.radians(5))], abs=1e-4)


def test_a_cluster_is_several_false_returns_in_one_place():
    clean, spoilt = corrupted(), corrupted(clusters=1)
    assert np.array_equal(spoilt.points[: len(clean)], clean.points) and len(spoilt) == len(clean) + 8
    assert 0.5 < np.ptp(spoilt.points[len(clean) :, 2]) < 5


def test_ghosts_hide_in_a_planar_sensors_plane():
    assert not Returns.from_projected(corrupted(ghosts=2).points).has_elevation.any()


def test_corruptions_parse():
    assert Corruption.parse("ghosts=2, range-bias=-0.05") == Corruption(ghosts=2, range_bias=-0.05)


@pytest.mark.parametrize("text", ["", "ghosts", "ghost=2", "drop=half", "drop=50", "drop=nan", "ghosts=1e9", "a=b=c"])
def test_bad_corruptions_are_refused(text):
    with pytest.raises(InputError, match="corruption"):
        Corruption.parse(text)


def shares(returns, sample):
    """How many returns agree with, lie behind and lie in front of the LiDAR point on their ray."""
    rays = sample.frame.camera.rays
    gap, nearest = KDTree(rays(sample.truth[:, :2]) * (1, 0.6)).query(rays(returns.points[:, :2]) * (1, 0.6))
    ratio = np.log(returns.points[:, 2] / sample.truth[nearest, 2])[(gap < 0.012) & (returns.points[:, 2] < 80)]
    return [np.sum(np.abs(ratio) < 0.1), np.sum(ratio >= 0.1), np.sum(ratio <= -0.1)]


@pytest.mark.parametrize(
    ("folder", "selection", "step", "sensor"),
    [("nuscenes", Selection(scenes=("scene-0523",)), 1, PLANAR), ("astyx", Selection("train"), 8, IMAGING)],
)
def test_the_fitted_sensors_behave_like_the_real_ones(shared, folder, selection, step, sensor):
    dataset, rng = open_dataset(shared / "data" / folder, selection), np.random.default_rng(0)
    samples = [dataset.sample(index, truth=True) for index in range(0, len(dataset), step)]
    real = np.sum([shares(s.frame.returns, s) for s in samples], 0)
    made = np.sum([shares(simulate_radar(s.truth, s.frame.camera, sensor, rng), s) for s in samples], 0)
    print(
        f"{folder}: agree, behind, in front: real {(real / real.sum()).round(2)}, made {(made / made.sum()).round(2)}"
    )
    assert made / made.sum() == pytest.approx(real / real.sum(), abs=0.06)
    assert sensor.count == pytest.approx(np.mean([len(s.frame.returns) for s in samples]), rel=0.15)
