"""Timing of a model, from a frame in memory to depth in memory."""

import statistics
import time
from collections.abc import Callable
from typing import TypedDict

import numpy as np

from semodepth.frame import Frame
from semodepth.geometry import Returns
from semodepth.inference import Model
from semodepth.inference.model import check_size

WARM_UP = 2  # frames: the first loads kernels, and the second captures a GPU's graph


class Timing(TypedDict):
    median_ms: float
    min_ms: float
    max_ms: float
    first_ms: float
    runs: int
    height: int
    width: int
    returns: int
    device: str
    precision: str
    scan_backend: str


def bench(model: Model, frame: Frame, runs: int) -> Timing:
    """Time `Model.predict`, which includes preparing the input and copying to and from the device."""
    times = [milliseconds(lambda: model.predict(frame)) for _ in range(WARM_UP + runs)]
    warm = times[WARM_UP:]
    return Timing(
        median_ms=statistics.median(warm),
        min_ms=min(warm),
        max_ms=max(warm),
        first_ms=times[0],
        runs=runs,
        height=frame.image.shape[0],
        width=frame.image.shape[1],
        returns=len(frame.returns),
        device=model.device,
        precision=model.precision,
        scan_backend=model.scan_backend,
    )


def random_frame(height: int, width: int, returns: int, seed: int = 0) -> Frame:
    """Noise, with returns in the middle third of the rows. No network's work depends on the pixels' values."""
    check_size("the frame", height, width)
    random = np.random.default_rng(seed)
    points = random.uniform((0, (height - 1) / 3, 2), (width - 1, 2 * (height - 1) / 3, 80), (returns, 3))
    return Frame(random.integers(0, 256, (height, width, 3), np.uint8), Returns.from_projected(points))


def milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return round(1000 * (time.perf_counter() - start), 3)
