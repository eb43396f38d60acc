"""The velocity of a radar from the Doppler of its returns, and which returns move by themselves."""

from typing import NamedTuple

import numpy as np

STATIC_WITHIN_M_S = 0.5
_FEWEST_STATIC = 5
_TRIALS = 64
_MOST_TESTED = 512  # returns against which each trial is scored


class VelocityFit(NamedTuple):
    """A static return has Doppler -direction . velocity."""

    velocity: np.ndarray  # (2,) m/s along the radar's x and y; negated if approach counts as positive; 0 if compensated
    residuals: np.ndarray  # (N,) m/s of Doppler that the velocity does not explain; NaN where there is none

    @property
    def static(self) -> np.ndarray:
        return np.abs(self.residuals) < STATIC_WITHIN_M_S


@np.errstate(all="ignore")
def fit_velocity(xyz: np.ndarray, doppler: np.ndarray | None) -> VelocityFit | None:
    """Two-point RANSAC on one scan's (N, 3) points, in the radar's frame. None unless a third of them agree.

    The result does not depend on the order of the returns.
    """
    if doppler is None:
        return None
    towards = -xyz[:, :2].astype(np.float64) / np.linalg.norm(xyz, axis=1, keepdims=True)
    usable = np.flatnonzero(np.isfinite(towards).all(1) & np.isfinite(doppler))
    if len(usable) < _FEWEST_STATIC:
        return None
    usable = usable[np.lexsort((doppler[usable], *towards[usable].T))][:: -(-len(usable) // _MOST_TESTED)]
    directions, speeds = towards[usable], doppler[usable].astype(np.float64)

    def solve(rows: np.ndarray) -> np.ndarray:
        """Least squares, damped so that a narrow beam does not invent a sideways speed."""
        a = directions[rows]
        transposed = a.swapaxes(-1, -2)
        return np.linalg.solve(transposed @ a + 1e-5 * np.eye(2), transposed @ speeds[rows][..., None])[..., 0]

    trials = solve(np.random.default_rng(0).integers(len(usable), size=(_TRIALS, 2)))
    misfit = np.minimum(np.abs(trials @ directions.T - speeds), STATIC_WITHIN_M_S)
    velocity = trials[misfit.sum(1).argmin()]
    for _ in range(2):
        static = np.flatnonzero(np.abs(directions @ velocity - speeds) < STATIC_WITHIN_M_S)
        if len(static) < max(_FEWEST_STATIC, len(usable) / 3):
            return None
        velocity = solve(static)
    return VelocityFit(velocity, doppler - towards @ velocity)
