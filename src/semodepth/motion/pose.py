"""The metric motion of a camera between two frames."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
from scipy.spatial import KDTree

from semodepth.frame import Frame
from semodepth.geometry import invert
from semodepth.geometry.upright import IMAGE_UP
from semodepth.motion.epipolar import (
    FEWEST_TRACKS,
    WITHIN_SIGMAS,
    Heading,
    Rays,
    fit_heading,
    fit_rotation,
    forwardness,
    parallax,
    refine_heading,
)
from semodepth.motion.tracking import Tracks, track_points
from semodepth.motion.velocity import Velocity, rig_velocity

LONGEST_STEP_S = 1.2
HIGHEST_CAMERA_M, _STEEPEST_DESCENT = 4.0, 0.05
_SLOWEST_M_S = 0.3
_SHORTEST_M = 0.02
_RECORDED_STD = np.radians(0.1), np.radians(1.0), 0.02  # of a recorded step's rotation, direction and length
_DEPTH_SCALE_STD = 0.1


@dataclass(frozen=True)
class Motion:
    before_from_after: np.ndarray  # 4x4; its translation is the way travelled, in the earlier camera's frame
    rotation_std: float  # radians
    direction_std: float  # radians
    distance_std: float  # as a share of the distance
    source: Literal["poses", "doppler", "depth", "standing"]  # what gave the distance

    @property
    def after_from_before(self) -> np.ndarray:
        return invert(self.before_from_after)

    @property
    def distance_m(self) -> float:
        return float(np.linalg.norm(self.before_from_after[:3, 3]))

    @property
    def standing(self) -> bool:
        """Whether the camera moved too little for any parallax. It may have turned."""
        return self.distance_m < _SHORTEST_M


def seconds_between(before: Frame, after: Frame) -> float | None:
    return None if before.time_ns is None or after.time_ns is None else (after.time_ns - before.time_ns) / 1e9


def are_neighbours(before: Frame, after: Frame) -> bool:
    """Whether two frames are of one camera and one drive, and close in time as far as is known. Either may be first."""
    seconds = seconds_between(before, after)
    same = all(getattr(before, name) == getattr(after, name) for name in ("camera", "frame_id", "sequence"))
    return same and after.camera is not None and (seconds is None or abs(seconds) <= LONGEST_STEP_S)


def estimate_motion(
    before: Frame,
    after: Frame,
    depth: np.ndarray | None = None,
    tracks: Tracks | None = None,
    likely: np.ndarray | None = None,
) -> Motion | None:
    """The motion from one frame to another, or None if it cannot be told, as across a gap or a cut.

    Recorded poses are used where both frames have them, and `tracks`, if given, refine them. Otherwise tracks give
    the rotation and direction, and Doppler gives the distance. Without times or raw Doppler, the distance comes from
    `depth`, an estimate of `after`'s (H, W) metres, and is then no better than that estimate's scale.

    Weak tracks are steadied by Doppler's line of travel, which depends on the radar's mount. `likely`, a (3,) line
    in the camera's frame, takes its place.
    """
    if after.camera is None or not are_neighbours(before, after):
        return None
    if before.world_from_camera is not None and after.world_from_camera is not None:
        recorded = invert(before.world_from_camera) @ after.world_from_camera
        return _from_poses(recorded, None if tracks is None else Rays.of(tracks, after.camera))
    tracks = track_points(before, after) if tracks is None else tracks
    if len(tracks) < FEWEST_TRACKS:
        return None
    rays = Rays.of(tracks, after.camera)
    velocities = [velocity for frame in (before, after) if (velocity := rig_velocity(frame.scans)) is not None]
    seconds = seconds_between(before, after)
    driving = bool(seconds and velocities) and min(velocity.speed for velocity in velocities) > _SLOWEST_M_S
    if not driving:
        rotation, misfit = fit_rotation(rays)
        if np.mean(misfit < WITHIN_SIGMAS / 2) > 0.6:
            return Motion(_pose(rotation, np.zeros(3)), float(np.median(rays.noise)), np.pi, 1, "standing")
    if seconds and driving:
        likely = velocities[-1].vector if likely is None else likely
        rays = _over_the_road(rays, likely / np.linalg.norm(likely) * velocities[-1].speed * seconds, after.up)
    if (heading := fit_heading(rays, likely)) is None:
        return None
    vote = forwardness(rays, heading)
    if seconds and driving:
        vote += _forwardness_of_scans(velocities, heading, abs(seconds))
    heading = heading._replace(direction=heading.direction * np.copysign(1, vote))
    if seconds and driving:
        distance, std = _distance_from_doppler(velocities, heading, abs(seconds))
        return Motion(_pose(heading.rotation, distance * heading.direction), *heading[2:], std, "doppler")
    if depth is None or (from_depth := _distance_from_depth(rays, heading, tracks, depth)) is None:
        return None
    return Motion(_pose(heading.rotation, from_depth * heading.direction), *heading[2:], _DEPTH_SCALE_STD, "depth")


def _over_the_road(rays: Rays, step: np.ndarray, up: np.ndarray | None) -> Rays:
    """Drop tracks that move too little for a point so far below the horizon: a bonnet, and what it reflects."""
    below = rays.after @ -(IMAGE_UP if up is None else up) - _STEEPEST_DESCENT
    least = np.linalg.norm(step[:2] - rays.after[:, :2] * step[2], axis=1) * below / HIGHEST_CAMERA_M
    kept = np.linalg.norm(rays.before - rays.after, axis=1) > least
    return rays.only(kept) if kept.sum() >= FEWEST_TRACKS else rays


def _from_poses(recorded: np.ndarray, rays: Rays | None) -> Motion:
    distance = np.linalg.norm(recorded[:3, 3])
    if rays is None or len(rays.noise) < FEWEST_TRACKS or distance < _SHORTEST_M:
        return Motion(recorded, *_RECORDED_STD, "poses")
    heading = refine_heading(rays, Heading(recorded[:3, :3], recorded[:3, 3] / distance, *_RECORDED_STD[:2]))
    return Motion(_pose(heading.rotation, distance * heading.direction), *heading[2:], _RECORDED_STD[2], "poses")


def _distance_from_doppler(velocities: list[Velocity], heading: Heading, seconds: float) -> tuple[float, float]:
    """The camera's chord, and its relative standard deviation. In a turn the radar's path is not the camera's."""
    speeds = [velocity.speed for velocity in velocities]
    half_turn = np.linalg.norm(cv2.Rodrigues(heading.rotation)[0]) / 2
    chord = np.mean(speeds) * seconds * np.sinc(half_turn / np.pi)
    swing = (heading.rotation - np.eye(3)) @ velocities[-1].position  # the radar's way, less the camera's
    along = swing @ heading.direction
    distance = max(np.sqrt(max(chord**2 - swing @ swing + along**2, 0)) - along, chord / 2)
    noise = np.hypot(max(velocity.speed_std for velocity in velocities), np.ptp(speeds) / 4)
    return float(distance), float(np.hypot(0.01, noise / np.mean(speeds)))


def _forwardness_of_scans(velocities: list[Velocity], heading: Heading, seconds: float) -> float:
    """As `forwardness`, from which way the static returns meet their earlier selves. Traffic can mislead tracks."""
    if len(velocities) < 2:
        return 0
    earlier, later = KDTree(velocities[0].static), velocities[1].static @ heading.rotation.T
    step = heading.direction * velocities[1].speed * seconds
    met = [np.sum(earlier.query(later + way * step, distance_upper_bound=1)[0] < 1) for way in (1, -1)]
    return float((met[0] - met[1]) / (sum(met) + 3))


def _distance_from_depth(rays: Rays, heading: Heading, tracks: Tracks, depth: np.ndarray) -> float | None:
    found = parallax(rays, heading.rotation, heading.direction)
    columns, rows = np.rint(tracks.after).astype(int).T
    metres = depth[rows.clip(0, depth.shape[0] - 1), columns.clip(0, depth.shape[1] - 1)]
    clear = (found.inverse_depth * found.gain > 6 * rays.noise) & (np.abs(found.miss) < WITHIN_SIGMAS * rays.noise)
    clear &= (metres > 0) & (metres < 60)
    return float(np.median((found.inverse_depth * metres)[clear])) if clear.sum() >= FEWEST_TRACKS else None


def _pose(rotation: np.ndarray, translation: np.ndarray) -> np.ndarray:
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = rotation, translation
    return pose
