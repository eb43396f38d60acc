"""Scores of single frames, and their averages."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from math import fsum
from typing import Any

import numpy as np

from semodepth.datasets.base import Sample
from semodepth.errors import InputError
from semodepth.evaluation.metrics import CAPS_M, METRICS, depth_metrics, protocol_named
from semodepth.evaluation.objects import depth_ratio, object_points, object_shares

FULL_RANGE_M = CAPS_M[-1]
CONDITIONS = ("day", "night", "rain")
LEAST_CONFIDENT_SHARE = 0.2
_BAND_EDGES_M = range(0, FULL_RANGE_M + 1, 10)


@dataclass(frozen=True)
class FrameScore:
    name: str
    tags: frozenset[str]
    metrics: dict[int, dict[str, float]]  # by cap; a cap with no truth under it is absent
    bands: np.ndarray  # (3, bands): pixels, and their summed absolute and signed errors in metres
    confident_mae_mm: float | None
    objects: list[float] | None  # predicted over true depth of each, where the data has boxes
    has_radar: bool  # whether any recorded return was in view

    @property
    def mae_mm(self) -> float:
        return self.metrics[FULL_RANGE_M]["mae_mm"]


class Scores:
    """Collects frames' scores. It pickles, and its results don't depend on how frames were shared out or ordered."""

    def __init__(self, protocol: str = "default") -> None:
        self.protocol = protocol_named(protocol)
        self.frames: dict[str, FrameScore] = {}

    def __len__(self) -> int:
        return len(self.frames)

    def add(self, sample: Sample, depth: np.ndarray, confidence: np.ndarray | None = None) -> FrameScore | None:
        """Score (H, W) metres against the sample's truth. A frame with no truth in range is left out."""
        name, (height, width) = sample.frame.name, sample.frame.image.shape[:2]
        if depth.shape != (height, width):
            raise InputError(
                f"The prediction for {name} is {depth.shape[-1]}x{depth.shape[0]}, but its image is {width}x{height}. "
                "Save maps at the image's size."
            )
        if not np.isfinite(depth.min() + np.float64(depth.max())):
            raise InputError(f"The prediction for {name} holds NaN or infinity, which no protocol scores.")
        if sample.truth is None:
            return None
        at = sample.truth[:, 1].astype(np.intp), sample.truth[:, 0].astype(np.intp)
        raw, truth = depth[at].astype(np.float64), sample.truth[:, 2].astype(np.float64)

        metrics = {}
        for cap in CAPS_M:
            predicted, scored = self.protocol.select(raw, truth, cap)
            if (predicted[scored] <= 0).any():
                raise InputError(
                    f"The prediction for {name} is 0 or negative at scored pixels, where inverse depth has no value. "
                    "Fill its holes, or use --protocol semodepth, which clips predictions."
                )
            if scored.any():
                metrics[cap] = depth_metrics(predicted[scored], truth[scored])
        if not metrics:
            return None

        error, truth = (predicted - truth)[scored], truth[scored]
        bands = [np.histogram(truth, _BAND_EDGES_M, weights=weights)[0] for weights in (None, np.abs(error), error)]
        confident = None if confidence is None else _confident_mae_mm(np.abs(error), confidence[at][scored])
        objects = None if sample.boxes is None else [depth_ratio(depth, points) for _, points in object_points(sample)]
        has_radar = bool(len(sample.frame.returns))
        self.frames[name] = FrameScore(name, sample.tags, metrics, np.array(bands), confident, objects, has_radar)
        return self.frames[name]

    def merge(self, others: Iterable["Scores"]) -> None:
        """Take in other processes' frames. A frame that several scored, to pad their shares, counts once."""
        for other in others:
            self.frames.update(other.frames)

    def summary(self) -> dict[str, Any]:
        """Everything measured, ready for JSON."""
        frames = [self.frames[name] for name in sorted(self.frames)]
        tagged = {tag: [frame for frame in frames if tag in frame.tags] for tag in CONDITIONS}
        summary = {
            "frames": len(frames),
            "protocol": self.protocol.name,
            "metrics": _averages(frames),
            "conditions": {
                tag: {"frames": len(some), "metrics": _averages(some)} for tag, some in tagged.items() if some
            },
            "distances": _by_distance(frames),
        }
        confident = [frame.confident_mae_mm for frame in frames if frame.confident_mae_mm is not None]
        if confident:
            summary["confident"] = {"dropped": LEAST_CONFIDENT_SHARE, "mae_mm": fsum(confident) / len(confident)}
        if any(frame.objects is not None for frame in frames):
            summary["objects"] = object_shares([ratio for frame in frames for ratio in frame.objects or ()])
        return summary


def _confident_mae_mm(errors: np.ndarray, confidence: np.ndarray) -> float:
    """MAE without the least confident pixels. Pixels that tie at the cut share its weight, so order plays no part."""
    keep = (1 - LEAST_CONFIDENT_SHARE) * len(errors)
    cut = np.sort(confidence)[int(LEAST_CONFIDENT_SHARE * len(errors))]
    above = confidence > cut
    return 1000 * float(errors[above].sum() + (keep - above.sum()) * errors[confidence == cut].mean()) / keep


def _averages(frames: list[FrameScore]) -> dict[str, dict[str, float]]:
    by_cap = {cap: [frame.metrics[cap] for frame in frames if cap in frame.metrics] for cap in CAPS_M}
    return {
        str(cap): {name: fsum(row[name] for row in rows) / len(rows) for name in METRICS}
        for cap, rows in by_cap.items()
        if rows
    }


def _by_distance(frames: list[FrameScore]) -> list[dict[str, float]]:
    """Pooled over pixels, since one frame may have few in a band."""
    totals = sum((frame.bands for frame in frames), np.zeros((3, len(_BAND_EDGES_M) - 1))).T.tolist()
    return [
        {"from_m": near, "to_m": far, "pixels": int(n), "mae_mm": 1000 * absolute / n, "bias_mm": 1000 * signed / n}
        for (near, far), (n, absolute, signed) in zip(pairwise(_BAND_EDGES_M), totals, strict=True)
        if n
    ]
