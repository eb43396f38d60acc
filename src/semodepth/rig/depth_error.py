"""The depth's error on a rig with no LiDAR, from evidence that the model did not see."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from semodepth.frame import Frame
from semodepth.progress import track
from semodepth.rig.estimates import Unknown
from semodepth.rig.stations import Predict, Station, resized, spread

_FRAMES, _FEWEST_POINTS = 12, 50
_NEAREST_M, _FARTHEST_M = 3, 80
_BAND_DEG = -15, 8  # about the horizon: the part of the view in which depth is commonly scored
_WITHHELD_SHARE, _WITHHELD_CELL_M = 1 / 3, 3
_UNDER_CAMERA_M = 0.7  # where a return is looked for, since its own elevation may be absent or wrong
_AROUND_M = np.array([(left, up) for up in (0, -0.3, 0.3, 0.6) for left in (0, -0.3, 0.3)])


@dataclass(frozen=True)
class DepthError:
    mae_mm: float  # mean absolute error up to 80 m
    relative: float  # as a share of the depth
    points: int
    evidence: str

    def __str__(self) -> str:
        return (
            f"about {self.mae_mm / 1000:.1f} m up to 80 m, or {self.relative:.0%}, by {self.points:,} {self.evidence}"
        )


def estimate_depth_error(
    stations: Sequence[Station], read: Callable[[int], Frame], predict: Predict
) -> DepthError | Unknown:
    """The relative error at the evidence, times the mean depth of the view. `read` gives a station's whole frame.

    Triangulated corners are the better evidence. Without them, some of the returns are withheld from the model. They
    show nothing of the places that the radar misses, so the model's confidence then sets a floor.
    """
    chosen = [stations[place] for place in spread(range(len(stations)), _FRAMES)]
    counts = np.array([len(_corners(station)) for station in chosen])
    by_corners = counts.sum() >= _FEWEST_POINTS and np.mean(counts > 0) >= 0.5
    depths, errors, doubts = [], [], []
    for station in track(chosen, "Scoring", len(chosen)):
        frame, withheld = (read(station.index), None) if by_corners else _withhold(read(station.index))
        prediction = predict(frame)
        depth = resized(prediction.depth, station.camera)
        sampled = station.sample(depth)
        sampled = sampled[_is_scored(station, sampled)]
        depths.append(sampled[:, 2])
        if not by_corners and (expected := prediction.expected_error_m) is not None:
            doubts += list(_look_up(resized(expected, station.camera), station.camera.project(sampled)))
        errors.append(_at_corners(station, depth) if withheld is None else _at_returns(station, depth, withheld))
    first, second = np.concatenate(errors).T
    if len(first) < _FEWEST_POINTS or not sum(map(len, depths)):
        return Unknown("too few corners could be triangulated, and there are too few returns to withhold")
    mean_depth = np.concatenate(depths).mean()
    if by_corners:  # less the corners' own noise
        relative = np.sqrt(max(first.mean() ** 2 - 2 / np.pi * second.mean() ** 2, first.mean() ** 2 / 4))
        evidence = "triangulated corners"
    else:
        relative, evidence = np.hypot(np.median(first), second.mean()), "withheld returns"
        if doubts and (floor := np.minimum(doubts, _FARTHEST_M).mean() / mean_depth) > relative:
            relative, evidence = floor, "withheld returns and the model's own confidence"
    return DepthError(float(1000 * relative * mean_depth), float(relative), len(first), evidence)


def _is_scored(station: Station, points: np.ndarray) -> np.ndarray:
    elevation = np.degrees(np.arctan2(points @ station.up, np.abs(station.plan(points))))
    in_band = (elevation > _BAND_DEG[0]) & (elevation < _BAND_DEG[1])
    return in_band & (points[:, 2] > _NEAREST_M) & (points[:, 2] < _FARTHEST_M)


def _corners(station: Station) -> np.ndarray:
    """(N, 4) columns, rows, metres and relative standard deviations."""
    if not (found := station.triangulated):
        return np.empty((0, 4))
    scored = _is_scored(station, station.camera.unproject(found.points))
    return np.column_stack([found.points, found.relative_std])[scored]


def _at_corners(station: Station, depth: np.ndarray) -> np.ndarray:
    """(N, 2) relative errors, and the corners' own standard deviations."""
    corners = _corners(station)
    errors = np.abs(_look_up(depth, corners[:, :2]) / corners[:, 2] - 1)
    return np.column_stack([np.minimum(errors, 1), corners[:, 3]])


def _withhold(frame: Frame) -> tuple[Frame, np.ndarray]:
    """The frame less some whole clusters of returns, and (N, 3) points of those in the camera's frame."""
    assert frame.camera is not None
    points = frame.camera.unproject(frame.returns.points)
    cells = np.unique(points[:, [0, 2]] // _WITHHELD_CELL_M, axis=0, return_inverse=True)[1].ravel()
    withheld = np.random.default_rng(len(points)).random(len(points))[cells] < _WITHHELD_SHARE
    return replace(frame, returns=frame.returns[~withheld], scans={}), points[withheld]


def _at_returns(station: Station, depth: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(N, 2) log ratios: from each return to the best-fitting depth around it, and by which the depth overshoots it.

    Radar sees through and under things, so many returns lie behind a correct depth and only the first one's median
    counts. None lies before it but a ghost, so every overshoot counts.
    """
    points = points[(points[:, 2] > _NEAREST_M) & (points[:, 2] < _FARTHEST_M)]
    points = points[np.unique(np.round(station.plan(points) / 1.5), return_index=True)[1]]  # one for each cluster
    level = points - np.outer(points @ station.up + _UNDER_CAMERA_M, station.up)
    around = level[:, None] + _AROUND_M @ station.axes[1:]
    seen = _look_up(depth, station.camera.project(around.reshape(-1, 3))).reshape(around.shape[:2])
    ratios = np.log(seen / points[:, 2:])
    return np.column_stack([np.abs(ratios).min(1), ratios[:, 0].clip(0, 0.7)])


def _look_up(depth: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    columns, rows = np.rint(np.nan_to_num(pixels).clip(0, np.array(depth.shape[::-1]) - 1)).astype(int).T
    return depth[rows, columns]
