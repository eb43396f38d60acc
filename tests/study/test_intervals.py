import numpy as np
import pytest

from semodepth.study.intervals import Quantity, compare


def errors(rng, gain, seed_noise, scene_noise, arms=9, seeds=2):
    """Ten scenes of five near duplicates. All arms share each scene's difficulty and each seed's luck."""
    shared = rng.normal(0, 0.3, (1, 1, 10)) + rng.normal(0, 0.1, (1, seeds, 1))
    logs = shared + rng.normal(0, seed_noise, (arms, seeds, 1)) + rng.normal(0, scene_noise, (arms, 1, 10))
    logs[0] += np.log1p(gain)
    return Quantity(np.exp(logs.repeat(5, 2) + rng.normal(0, 0.002, (arms, seeds, 50))))


@pytest.mark.parametrize(("seed_noise", "scene_noise", "sets"), [(0.02, 0, 1), (0, 0.05, 1), (0.01, 0.03, 3)])
def test_the_interval_holds_the_true_change_95_times_in_100(seed_noise, scene_noise, sets):
    rng = np.random.default_rng(0)
    found = [compare([errors(rng, -0.05, seed_noise, scene_noise) for _ in range(sets)], 0, 1) for _ in range(400)]
    assert 0.92 < np.mean([low < -0.05 < high for _, low, high in found]) < 0.98


def test_pairing_removes_what_the_arms_share():
    _, low, high = compare([errors(np.random.default_rng(0), 0.01, 0, 0)], 0, 1)
    assert 0.008 < low < high < 0.012


def test_a_ratio_is_of_two_means():
    below = errors(np.random.default_rng(0), 0.3, 0.1, 0.1, arms=2).values
    assert compare([Quantity(below * [[[1.5]], [[1.2]]], below)], 0, 1) == pytest.approx([0.25] * 3)


def test_one_seed_gives_no_interval():
    change, low, high = compare([errors(np.random.default_rng(0), 0.1, 0, 0, seeds=1)], 0, 1)
    assert change == pytest.approx(0.1, abs=0.002) and np.isnan([low, high]).all()
