"""How a radar must be turned, mirrored, moved or delayed for its returns to meet upright surfaces."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from semodepth.geometry import Scan
from semodepth.geometry.doppler import fit_velocity
from semodepth.motion import seconds_between
from semodepth.rig.estimates import Estimate, Unknown, scatter, significance, summit
from semodepth.rig.stations import FEWEST_STATIONS, Station
from semodepth.rig.surfaces import Surfaces

YAWS_DEG = np.arange(-30, 30.1, 0.25)
_DELAYS_S = np.arange(-0.6, 0.61, 0.025)
_SHIFTS_M = np.arange(-3, 3.1, 0.15)
_MOST_RETURNS = 400
_LEAST_SIGNIFICANCE = 4.0
_CLEARLY_BETTER = 2.0  # the ratio of the best score to that of the other handedness
_SHARED_YAW_STD_DEG = 0.12
_BEHIND_SURFACE_M = 0.4  # returns come from inside things too, which passes for a shift along the line of sight


class Alignment(NamedTuple):
    mirrored: bool | Unknown
    yaw_deg: Estimate | Unknown  # the turn to the left that corrects the radar, once it is no longer mirrored
    curves: np.ndarray  # (2, yaws) mean scores: as given, then mirrored


def find_alignment(stations: Sequence[Station], surfaces: Surfaces, radar: str) -> Alignment:
    turns = np.exp(1j * np.radians(YAWS_DEG))[:, None]

    def scores(side: int) -> np.ndarray:
        return _scores(stations, surfaces, radar, lambda s, scan: _origin(s, scan) + turns * _offsets(s, scan, side))

    both = scores(1), scores(-1)
    if min(map(len, both)) < FEWEST_STATIONS:
        unknown = Unknown(f"fewer than {FEWEST_STATIONS} frames have returns in view")
        return Alignment(unknown, unknown, np.zeros((2, len(YAWS_DEG))))
    curves = np.array([rows.mean(0) for rows in both])
    side = int(curves.max(1).argmax())
    best = int(curves[side].argmax())
    rival = max(curves[1 - side].max(), curves[side, np.abs(YAWS_DEG - YAWS_DEG[best]) > 10].max())
    clear = significance(both[side]) > _LEAST_SIGNIFICANCE and curves[side, best] > _CLEARLY_BETTER * rival
    if not (clear and 0 < best < len(YAWS_DEG) - 1):
        unknown = Unknown(
            f"no turn of up to {YAWS_DEG[-1]:.0f} degrees makes the returns clearly meet {surfaces.evidence}"
        )
        return Alignment(unknown, unknown, curves)
    return Alignment(bool(side), _peak(both[side], YAWS_DEG, _SHARED_YAW_STD_DEG, surfaces.evidence), curves)


def find_shift(stations: Sequence[Station], surfaces: Surfaces, radar: str) -> tuple[Estimate, Estimate, Estimate]:
    """Metres ahead and to the left of the camera by which to move a radar whose yaw is nearly right, and the rest of
    that yaw in degrees. A shift to the side passes for a turn, so they are found together."""
    yaws = np.arange(-4, 4.1, 0.25)
    turns = np.exp(1j * np.radians(yaws))[:, None]

    def scores(shifts: np.ndarray, turns: np.ndarray) -> np.ndarray:
        def places(station: Station, scan: Scan) -> np.ndarray:
            moved = shifts[:, None, None] + _origin(station, scan) + turns * _offsets(station, scan)
            return moved.reshape(len(shifts) * len(turns), -1)

        return _scores(stations, surfaces, radar, places).reshape(-1, len(shifts), len(turns))

    shift, turn = 0j, np.ones((1, 1))
    for _ in range(2):
        ahead = _peak(
            scores(_SHIFTS_M + 1j * shift.imag, turn)[..., 0], _SHIFTS_M, _BEHIND_SURFACE_M, surfaces.evidence
        )
        rows = scores(ahead.value + 1j * _SHIFTS_M, turns)
        left = _peak(rows, _SHIFTS_M, 0.05, surfaces.evidence)
        yaw = _peak(rows.swapaxes(1, 2), yaws, _SHARED_YAW_STD_DEG, surfaces.evidence)
        shift, turn = complex(ahead.value, left.value), np.exp([[1j * np.radians(yaw.value)]])
    return ahead, left, yaw


def find_delay(stations: Sequence[Station], surfaces: Surfaces, radar: str) -> Estimate | Unknown:
    """Seconds by which scans are taken after the images that they are paired with.

    The rig moves and turns meanwhile. On a straight road, a radar that is mounted farther ahead looks the same.
    """
    yaws, speeds = np.radians(np.arange(-1.5, 1.6, 0.5)), []

    def places(station: Station, scan: Scan) -> np.ndarray:
        seconds = station.neighbour and seconds_between(station.neighbour, station.frame)
        if not seconds or station.measured_motion is None:
            return np.empty((0, 0))
        pose = station.measured_motion.before_from_after
        velocity = station.plan(pose[:3, 3] @ pose[:3, :3]) / seconds
        turned = cv2.Rodrigues(pose[:3, :3])[0].ravel() @ station.up / seconds * _DELAYS_S[:, None, None]
        speeds.append(abs(velocity))
        seen = _origin(station, scan) + np.exp(1j * yaws)[:, None] * _offsets(station, scan, static=True)
        return (seen * np.exp(1j * turned) + velocity * _DELAYS_S[:, None, None]).reshape(
            len(_DELAYS_S) * len(yaws), -1
        )

    rows = _scores(stations, surfaces, radar, places)
    if len(rows) < FEWEST_STATIONS:
        return Unknown("the rig's motion is known in too few frames")
    if significance(rows) < _LEAST_SIGNIFICANCE:
        return Unknown(f"no delay makes the returns clearly meet {surfaces.evidence}")
    shared_std = _BEHIND_SURFACE_M / max(float(np.mean(speeds)), 0.1)
    return _peak(rows.reshape(len(rows), len(_DELAYS_S), -1), _DELAYS_S, shared_std, surfaces.evidence)


def _scores(
    stations: Sequence[Station], surfaces: Surfaces, radar: str, places: Callable[[Station, Scan], np.ndarray]
) -> np.ndarray:
    """A row for each station with evidence, about its mean: the scores of the K sets of (K, N) places."""
    scanned = [(number, s, s.frame.scans[radar]) for number, s in enumerate(stations) if radar in s.frame.scans]
    rows = [surfaces.scores(number, places(station, scan)) for number, station, scan in scanned]
    return np.array([row - row.mean() for row in rows if len(row) and np.ptp(row) > 0])


def _peak(rows: np.ndarray, candidates: np.ndarray, shared_std: float, evidence: str) -> Estimate:
    """The best candidate of (stations, candidates, ...) scores, whatever is best along the further axes."""

    def best(mean: np.ndarray) -> float:
        return summit(mean.reshape(len(candidates), -1).max(1), candidates)

    return Estimate(best(rows.mean(0)), float(np.hypot(scatter(rows, best), shared_std)), evidence)


def _origin(station: Station, scan: Scan) -> np.ndarray:
    return station.plan(scan.camera_from_radar[:3, 3])


def _offsets(station: Station, scan: Scan, side: int = 1, *, static: bool = False) -> np.ndarray:
    """(N,) returns from above, about the radar. One stands for each cluster, so that a bright car counts once."""
    xyz = scan.cloud.xyz.astype(np.float64)
    if static and (fit := fit_velocity(xyz, scan.cloud.doppler)) is not None:
        xyz = xyz[fit.static]
    xyz = xyz[np.isfinite(xyz).all(1) & (np.abs(xyz) < 150).all(1) & (np.abs(xyz) > 2).any(1)]
    polar = np.log(xyz[:, 0] + 1j * xyz[:, 1] + 1e-9)
    xyz = xyz[np.unique(polar.real // 0.03 + 1j * (polar.imag // 0.01), return_index=True)[1]]
    offsets = station.plan(xyz * (1, side, 1) @ scan.camera_from_radar[:3, :3].T)
    offsets = offsets[offsets.real > -0.5 * np.abs(offsets)]  # no turn brings the rest into view
    return np.random.default_rng(0).permutation(offsets)[:_MOST_RETURNS]
