"""The depth's error on a rig with no LiDAR, from evidence that the model did not see."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from semodepth.frame import Frame
from semodepth.inference import Prediction
from semodepth.progress import track
from semodepth.rig.estimates import Unknown
from semodepth.rig.stations import Predict, Station, resized, spread

_FRAMES, _FEWEST_POINTS = 12, 50
_NEAREST_M, _FARTHEST_M = 3, 80
_CORNER_BAND_DEG = -15, 8  # about the horizon
# Depth is scored where a car's LiDAR has points: its beams crowd near the horizon, and far things return less often.
_BEAMS_DEG, _BEAM_SPREAD_DEG, _HALF_RETURN_M = -2, 4, 30
_BRIGHTER = (255 * np.linspace(0, 1, 256) ** 0.7).round().astype(np.uint8)
_ERROR_PER_CHANGE = 13  # metres for each metre that the depth changes by when the image is brightened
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
    show nothing of the places that the radar misses, so the model's own signs of doubt then set a floor.
    """
    chosen = [stations[place] for place in spread(range(len(stations)), _FRAMES)]
    counts = np.array([len(_corners(station)) for station in chosen])
    by_corners = counts.sum() >= _FEWEST_POINTS and np.mean(counts > 0) >= 0.5
    errors, means = [], defaultdict(list)
    for station in track(chosen, "Scoring", len(chosen)):
        frame, withheld = (read(station.index), None) if by_corners else _withhold(read(station.index))
        prediction = predict(frame)
        depth = resized(prediction.depth, station.camera)
        errors.append(_at_corners(station, depth) if withheld is None else _at_returns(station, depth, withheld))
        pixels, weights = _scored(station, depth)
        if weights.any():
            doubts = {} if by_corners else _doubts(frame, prediction, predict)
            for name, metres in {"depth": prediction.depth, **doubts}.items():
                means[name].append(np.average(_look_up(resized(metres, station.camera), pixels), weights=weights))
    first, second = np.concatenate(errors).T
    if len(first) < _FEWEST_POINTS or not means:
        return Unknown("too few corners could be triangulated, and there are too few returns to withhold")
    mean_depth = np.mean(means.pop("depth"))
    if by_corners:  # less the corners' own noise
        relative = np.sqrt(max(first.mean() ** 2 - 2 / np.pi * second.mean() ** 2, first.mean() ** 2 / 4))
        evidence = "triangulated corners"
    else:
        floors = [(np.mean(metres) / mean_depth, f"withheld returns and {name}") for name, metres in means.items()]
        relative, evidence = max((np.hypot(np.median(first), second.mean()), "withheld returns"), *floors)
    return DepthError(float(1000 * relative * mean_depth), float(relative), len(first), evidence)


def _doubts(frame: Frame, prediction: Prediction, predict: Predict) -> dict[str, np.ndarray]:
    """(H, W) errors in metres that the model itself suggests. Where it guesses, exposure moves its depth."""
    brighter = predict(replace(frame, image=_BRIGHTER[frame.image])).depth
    change = np.abs(np.minimum(brighter, _FARTHEST_M) - prediction.depth)
    doubts = {"the depth's change with exposure": _ERROR_PER_CHANGE * change}
    if (expected := prediction.expected_error_m) is not None:
        doubts["the model's own confidence"] = np.minimum(expected, _FARTHEST_M)
    return doubts


def _scored(station: Station, depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(N, 2) pixels, and how much each counts in a mean error."""
    points = _within_range(station.sample(depth))
    beams = np.exp(-0.5 * ((_elevation_deg(station, points) - _BEAMS_DEG) / _BEAM_SPREAD_DEG) ** 2)
    return station.camera.project(points), beams / (1 + (points[:, 2] / _HALF_RETURN_M) ** 2)


def _within_range(points: np.ndarray) -> np.ndarray:
    """The rows whose third column is a depth that is scored."""
    return points[(points[:, 2] > _NEAREST_M) & (points[:, 2] < _FARTHEST_M)]


def _elevation_deg(station: Station, points: np.ndarray) -> np.ndarray:
    return np.degrees(np.arctan2(points @ station.up, np.abs(station.plan(points))))


def _corners(station: Station) -> np.ndarray:
    """(N, 4) columns, rows, metres and relative standard deviations."""
    if not (found := station.triangulated):
        return np.empty((0, 4))
    elevation = _elevation_deg(station, station.camera.unproject(found.points))
    in_band = (elevation > _CORNER_BAND_DEG[0]) & (elevation < _CORNER_BAND_DEG[1])
    return _within_range(np.column_stack([found.points, found.relative_std])[in_band])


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
    counts. None lies before it but a ghost, so every overshoot counts. A return may be from the road or from overhead,
    so it is also looked for at its own pixel.
    """
    points = _within_range(points)
    points = points[np.unique(np.round(station.plan(points) / 1.5), return_index=True)[1]]  # one for each cluster
    level = points - np.outer(points @ station.up + _UNDER_CAMERA_M, station.up)
    around = np.concatenate([points[:, None], level[:, None] + _AROUND_M @ station.axes[1:]], 1)
    seen = _look_up(depth, station.camera.project(around.reshape(-1, 3))).reshape(around.shape[:2])
    ratios = np.log(seen / points[:, 2:])
    return np.column_stack([np.abs(ratios).min(1), ratios[:, :2].min(1).clip(0, 0.7)])


def _look_up(depth: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    columns, rows = np.rint(np.nan_to_num(pixels).clip(0, np.array(depth.shape[::-1]) - 1)).astype(int).T
    return depth[rows, columns]
