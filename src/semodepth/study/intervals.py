"""Paired comparisons of arms, with 95% intervals that allow for both other seeds and other scenes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

STRETCHES = 10  # runs of consecutive frames that count as scenes: neighbours in a recording are near duplicates


class Quantity(NamedTuple):
    """A mean over one data set's frames, or a ratio of two means. Both are (arms, seeds, frames)."""

    values: np.ndarray
    over: np.ndarray | None = None

    def log_mean(self, frames: np.ndarray | slice = slice(None)) -> np.ndarray:
        """(arms, seeds)."""
        below = 1 if self.over is None else self.over[..., frames].mean(-1).clip(1e-12)
        return np.log(self.values[..., frames].mean(-1).clip(1e-12) / below)


class Interval(NamedTuple):
    """Shares by which one arm's quantity exceeds another's. The ends are NaN with only one seed or one frame."""

    change: float
    low: float
    high: float


def compare(sets: Sequence[Quantity], arm: int, other: int) -> Interval:
    """The geometric mean over data sets of one arm's quantity over another's, on the same seeds and frames.

    A few seeds say little about one pair's noise, so it is pooled over all arms. Scenes' noise comes from a jackknife
    over stretches of frames. The two are joined by Welch and Satterthwaite's rule.
    """
    logs = np.mean([quantity.log_mean() for quantity in sets], 0)
    (arms, seeds), change = logs.shape, float((logs[arm] - logs[other]).mean())
    if seeds < 2 or any(quantity.values.shape[2] < 2 for quantity in sets):
        return Interval(np.expm1(change), np.nan, np.nan)
    residuals = logs - logs.mean(0) - logs.mean(1, keepdims=True) + logs.mean()
    freedom = [(arms - 1) * (seeds - 1)]
    variances = [2 / seeds * np.square(residuals).sum() / freedom[0]]
    for quantity in sets:
        frames = np.arange(quantity.values.shape[2])
        stretches = np.array_split(frames, min(STRETCHES, len(frames)))
        without = np.array([quantity.log_mean(np.delete(frames, stretch)) for stretch in stretches])
        freedom.append(len(stretches) - 1)
        variances.append(freedom[-1] * (without[:, arm] - without[:, other]).mean(1).var() / len(sets) ** 2)
    parts = np.array(variances) + 1e-30
    margin = stdtrit(parts.sum() ** 2 / (parts**2 / freedom).sum(), 0.975) * parts.sum() ** 0.5
    return Interval(*np.expm1([change, change - margin, change + margin]).tolist())
