import pickle

import numpy as np
import pytest

from semodepth.datasets import Sample
from semodepth.errors import InputError
from semodepth.evaluation import Scores
from semodepth.frame import Frame
from semodepth.geometry import Returns


def sample(truth, name="a", tags=()):
    """A frame one pixel high, with truth on every pixel."""
    points = np.column_stack([np.arange(len(truth)), np.zeros(len(truth)), truth]).astype(np.float32)
    frame = Frame(np.zeros((1, len(truth), 3), np.uint8), Returns.from_projected(), name=name)
    return Sample(frame, points, tags=frozenset(tags))


def summary(truth, predicted, protocol="default", confidence=None):
    scores = Scores(protocol)
    scores.add(sample(truth), np.array([predicted], np.float32), confidence and np.array([confidence]))
    return scores.summary()


def test_metrics_match_a_hand_calculation():
    assert summary([10, 20], [8, 24])["metrics"]["80"] == pytest.approx(
        {
            "mae_mm": 3000,
            "rmse_mm": 1000 * 10**0.5,
            "imae": (25 + 25 / 3) / 2,
            "irmse": ((25**2 + (25 / 3) ** 2) / 2) ** 0.5,
            "abs_rel": 0.2,
            "delta1": 0.5,  # a ratio of exactly 1.25 fails
        }
    )


def test_protocols_differ_at_the_cap_and_in_clipping():
    def mae(protocol):
        return {cap: m["mae_mm"] for cap, m in summary([40, 50, 80], [100, 52, 77], protocol)["metrics"].items()}

    assert mae("default") == pytest.approx({"50": 60_000, "70": 31_000, "80": 31_000})
    assert mae("semodepth") == pytest.approx({"50": 5000, "70": 16_000, "80": 15_000})


def test_frames_count_alike_and_distances_pool_pixels():
    scores = Scores()
    scores.add(sample([5, 5, 5], "a", ["day", "rain"]), np.full((1, 3), 6.0))
    scores.add(sample([5], "b", ["night"]), np.full((1, 1), 2.0))
    scores.add(sample([60], "c", ["night"]), np.full((1, 1), 68.0))
    assert scores.add(sample([90], "beyond"), np.ones((1, 1))) is None
    result = scores.summary()
    assert result["frames"] == 3
    assert [result["metrics"][cap]["mae_mm"] for cap in ("50", "80")] == [2000, 4000]
    by_condition = {
        tag: (part["frames"], part["metrics"]["80"]["mae_mm"]) for tag, part in result["conditions"].items()
    }
    assert by_condition == {"day": (1, 1000), "night": (2, 5500), "rain": (1, 1000)}
    assert result["distances"] == [
        {"from_m": 0, "to_m": 10, "pixels": 4, "mae_mm": 1500, "bias_mm": 0},
        {"from_m": 60, "to_m": 70, "pixels": 1, "mae_mm": 8000, "bias_mm": 8000},
    ]


def test_the_least_confident_fifth_of_the_scored_pixels_is_dropped():
    truth, predicted = [10, 10, 10, 10, 10, 90], [11, 11, 30, 11, 11, 11]
    assert summary(truth, predicted, confidence=[0.9, 0.8, 0.1, 0.7, 0.6, 0])["confident"]["mae_mm"] == 1000
    assert summary(truth, predicted, confidence=[0.5] * 6)["confident"]["mae_mm"] == pytest.approx(4800)
    assert "confident" not in summary(truth, predicted)


@pytest.mark.parametrize("protocol", ["default", "semodepth"])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_non_finite_prediction_is_an_error_even_where_nothing_is_scored(protocol, bad):
    with pytest.raises(InputError, match="for a holds NaN or infinity"):
        summary([10, 90], [10, bad], protocol)


def test_holes_are_refused_unless_the_protocol_clips():
    with pytest.raises(InputError, match="0 or negative"):
        summary([10], [0])
    assert summary([10], [0], "semodepth")["metrics"]["80"]["mae_mm"] == 9500


def test_a_map_of_another_size_is_refused():
    with pytest.raises(InputError, match="is 3x1, but its image is 2x1"):
        summary([10, 10], [10, 10, 10])


def test_merged_processes_equal_one_even_with_a_repeated_frame_or_none():
    rng = np.random.default_rng(0)
    frames = [(sample(rng.uniform(1, 90, 50), str(n)), *rng.uniform(1, 90, (2, 1, 50))) for n in range(5)]

    def scored(indices):
        scores = Scores()
        for index in indices:
            scores.add(*frames[index])
        return pickle.loads(pickle.dumps(scores))

    merged = scored([])
    merged.merge([scored([3, 1, 0]), scored([]), scored([4, 2, 0])])
    assert merged.summary() == scored(range(5)).summary()
