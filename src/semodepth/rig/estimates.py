"""Measured values, and how sure they are."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

BLOCKS = 8
_RESAMPLES = 200


@dataclass(frozen=True)
class Estimate:
    value: float
    std: float  # one standard deviation, with an allowance for errors that all frames share
    evidence: str  # what it was measured against

    def exceeds(self, tolerance: float, sigmas: float = 3) -> bool:
        return abs(self.value) > max(tolerance, sigmas * self.std)


@dataclass(frozen=True)
class Unknown:
    """A value that the recording cannot tell."""

    reason: str


def combined(first: Estimate | Unknown, second: Estimate | Unknown) -> Estimate | Unknown:
    """Two independent measurements as one, which is less sure if they disagree."""
    if isinstance(first, Unknown):
        both = isinstance(second, Unknown) and second != first
        return Unknown(f"{first.reason}, and {second.reason}") if both else second  # type: ignore[union-attr]
    if isinstance(second, Unknown):
        return first
    weights = np.array([first.std, second.std]) ** -2.0
    disagreement = abs(first.value - second.value) / np.hypot(first.std, second.std)
    value, std = np.average([first.value, second.value], weights=weights), weights.sum() ** -0.5
    return Estimate(float(value), float(std * max(1, disagreement)), f"{first.evidence} and {second.evidence}")


def block_means(rows: np.ndarray) -> np.ndarray:
    """Means over stretches of the drive. Neighbouring frames see the same things, so they are not separate evidence."""
    return np.array([block.mean(0) for block in np.array_split(rows, min(BLOCKS, len(rows)))])


def scatter(rows: np.ndarray, statistic: Callable[[np.ndarray], float]) -> float:
    """The standard deviation of a statistic of the rows' mean, by a bootstrap over stretches of the drive."""
    blocks = block_means(rows)
    draws = np.random.default_rng(0).integers(len(blocks), size=(_RESAMPLES, len(blocks)))
    low, high = np.percentile([statistic(blocks[draw].mean(0)) for draw in draws], (5, 95))
    return float((high - low) / 3.29 * (len(blocks) / (len(blocks) - 1)) ** 0.5)


def significance(scores: np.ndarray) -> float:
    """How many standard errors the best of (frames, candidates) scores stands above the rest. Frames count alike."""
    standard = (scores - scores.mean(1, keepdims=True)) / (scores.std(1, keepdims=True) + 1e-12)
    blocks = block_means(standard[:, scores.mean(0).argmax()])
    return float(blocks.mean() / (blocks.std(ddof=1) / len(blocks) ** 0.5 + 1e-12))


def summit(scores: np.ndarray, candidates: np.ndarray) -> float:
    """The best of evenly spaced candidates, refined by a parabola through its neighbours."""
    best = int(scores.argmax())
    if not 0 < best < len(scores) - 1:
        return float(candidates[best])
    left, middle, right = scores[best - 1 : best + 2]
    shift = (left - right) / (2 * min(left - 2 * middle + right, -1e-12))
    return float(candidates[best] + shift * (candidates[1] - candidates[0]))
