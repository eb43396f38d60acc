"""The exported file against PyTorch, on inputs that the trace never saw."""

from dataclasses import replace

import numpy as np

from semodepth.frame import Frame
from semodepth.geometry import Returns
from semodepth.inference import Model, Prediction
from semodepth.simulation import simulate

TOLERANCE = 2e-3  # in log depth, and in confidence
SKY_TOLERANCE = 1e-4  # share of pixels: sky is a threshold, so rounding moves a few across it


def street(seed: int, size: tuple[int, int], count: int) -> Frame:
    """A simulated frame with `count` noisy returns on distinct pixels, or as many as there is room for."""
    capture, rng = simulate(seed, height=size[0], width=size[1]), np.random.default_rng(seed)
    rows, columns = np.divmod(rng.choice(size[0] * size[1], min(count, size[0] * size[1]), replace=False), size[1])
    metres = capture.depth[rows, columns].clip(1, 100) * rng.lognormal(0, 0.1, len(rows))
    rcs, doppler = rng.normal(size=(2, len(rows)))
    points = np.column_stack([columns, rows, metres])
    returns = Returns.from_projected(points, has_elevation=rng.random(len(rows)) < 0.5, rcs=rcs, doppler=doppler)
    return replace(capture.frame, returns=returns)


def difference(ours: Prediction, exported: Prediction) -> float:
    """The largest difference in log depth or confidence."""
    errors = np.abs(np.log(exported.depth / ours.depth))
    if ours.confidence is not None and exported.confidence is not None:
        errors = np.maximum(errors, np.abs(exported.confidence - ours.confidence))
        flipped = ours.sky != exported.sky
        if flipped.sum() <= max(1, SKY_TOLERANCE * flipped.size):
            errors[flipped] = 0
    return float(errors.max())


def differences(ours: Model, exported: Model, size: tuple[int, int], slots: int) -> dict[int, float]:
    """For 0, 1 and `slots` returns, each on an image of its own."""
    frames = {count: street(seed, size, count) for seed, count in enumerate((0, 1, slots), 1)}
    return {count: difference(ours.predict(frame), exported.predict(frame)) for count, frame in frames.items()}
