"""The line along which the rig travels, as the camera sees it and as Doppler does. They differ by the radar's yaw."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from semodepth.geometry import invert
from semodepth.motion import Motion, estimate_motion, seconds_between, track_points, triangulate_frames
from semodepth.motion.velocity import radar_velocity
from semodepth.rig.estimates import Estimate, Unknown, scatter
from semodepth.rig.stations import FEWEST_STATIONS, Station

_SLOWEST_M_S = 1.0
_PROBE = np.radians(4)
_SHARED_STD_DEG = 0.4  # a lens's and a radar's own errors of bearing
_INDEPENDENT_VIEWS = 3  # weak tracks err alike from frame to frame, so more frames count as no more than this


class Travel(NamedTuple):
    line: np.ndarray  # (3,) unit vector of either sign: the usual line of travel in the camera's frame
    freedom: (
        float  # the share of a fitted direction that comes from the tracks, and not from the guess that steadied it
    )


def find_motions(stations: Sequence[Station]) -> Travel | None:
    """Give each station of one camera its motion, with a direction that owes nothing to the radar's mount."""
    for station in stations:
        if (other := station.neighbour) is not None:
            poses = other.world_from_camera, station.frame.world_from_camera
            guess = None if poses[0] is None or poses[1] is None else invert(poses[0]) @ poses[1]
            station.tracks = track_points(other, station.frame, guess, station.depth)
    if (first := _fit(stations, None)) is None:
        return None
    if not any(station.motion and station.motion.source == "doppler" for station in stations):
        return Travel(first, 1)
    # Weak tracks lean towards the guess. Find how far, from a guess to each side, and then the guess that they keep.
    side = np.cross(stations[0].up, first)

    def answer(offset: float) -> float:
        line = _fit(stations, first + offset * side)
        return offset if line is None else float(line @ side / (line @ first))

    right, left = answer(-_PROBE), answer(_PROBE)
    freedom = float(np.clip(1 - (left - right) / (2 * _PROBE), 0.1, 1))
    offset = float(np.clip((left + right) / 2 / freedom, -0.3, 0.3))
    for _ in range(3):
        if abs(step := (answer(offset) - offset) / freedom) < np.radians(0.15) or freedom > 0.9:
            break
        offset += step
    line = _usual_line(stations)
    return None if line is None else Travel(line, freedom)


def find_points(stations: Sequence[Station]) -> None:
    """Triangulate corners at each station whose motion has a scale of its own."""
    for station in stations:
        if station.neighbour and station.measured_motion:
            found = triangulate_frames(station.neighbour, station.frame, station.depth, motion=station.motion)
            station.triangulated = found and found[1].reliable(0.1)


def line_of_travel(motion: Motion) -> np.ndarray:
    """(3,) unit vector in the camera's frame halfway through the step."""
    rotation, step = motion.before_from_after[:3, :3], motion.before_from_after[:3, 3]
    halfway = step + step @ rotation
    return halfway / np.linalg.norm(halfway)


def find_yaw(stations: Sequence[Station], radar: str, travel: Travel | None) -> Estimate | Unknown:
    """Degrees to the left by which to turn the radar, within a quarter turn, for Doppler to agree with the images."""
    found = [row for station in stations if (row := _disagreement(station, radar)) is not None]
    if travel is None or len(found) < FEWEST_STATIONS:
        return Unknown("too few frames have raw Doppler, a time and a neighbour to give the direction of travel")
    angles, doppler_stds, image_stds = np.degrees(found).T
    middle = np.median(angles)
    weights = 1 / (doppler_stds**2 + image_stds**2 + _SHARED_STD_DEG**2 + (angles - middle) ** 2)
    rows = np.column_stack([weights * angles, weights])
    weak = np.median(image_stds) / (_INDEPENDENT_VIEWS * travel.freedom) ** 0.5
    std = np.linalg.norm([scatter(rows, lambda mean: mean[0] / mean[1]) / travel.freedom, weak, _SHARED_STD_DEG])
    return Estimate(float(np.average(angles, weights=weights)), float(std), "the direction of travel")


def _fit(stations: Sequence[Station], likely: np.ndarray | None) -> np.ndarray | None:
    for station in stations:
        if station.neighbour is not None:
            station.motion = estimate_motion(station.neighbour, station.frame, station.depth, station.tracks, likely)
    return _usual_line(stations)


def _usual_line(stations: Sequence[Station]) -> np.ndarray | None:
    lines = np.array([line_of_travel(s.motion) for s in stations if s.motion and not s.motion.standing])
    if len(lines) < FEWEST_STATIONS:
        return None
    middle = np.median(lines * np.sign(lines @ np.linalg.svd(lines, full_matrices=False)[2][0])[:, None], axis=0)
    return middle / np.linalg.norm(middle)


def _disagreement(station: Station, radar: str) -> tuple[float, float, float] | None:
    """The angle from Doppler's line of travel to the images', and the standard deviation of each, in radians."""
    motion, frames = station.measured_motion, (station.neighbour, station.frame)
    if motion is None or frames[0] is None:
        return None
    before, after = (radar_velocity(f.scans[radar]) if f and radar in f.scans else None for f in frames)
    seconds = abs(seconds_between(frames[0], station.frame) or np.inf)
    if before is None or after is None or min(before.speed, after.speed, motion.distance_m / seconds) < _SLOWEST_M_S:
        return None
    rotation, step = motion.before_from_after[:3, :3], motion.before_from_after[:3, 3]
    by_images = station.plan((step + rotation @ after.position - after.position) @ rotation)
    by_doppler = station.plan(before.vector @ rotation + after.vector)
    across = np.cross(station.up, after.vector) / after.speed**2
    doppler_std = (across @ (before.covariance + after.covariance) @ across) ** 0.5 / 2
    return float(np.angle((by_images / by_doppler) ** 2) / 2), doppler_std, motion.direction_std
