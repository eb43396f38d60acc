"""All that the stations of a drive tell about its rig. `check` reports it, and `calibrate` applies it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from semodepth.frame import Frame
from semodepth.geometry import Scan
from semodepth.rig.accuracy import find_accuracy
from semodepth.rig.alignment import find_alignment, find_delay, find_shift
from semodepth.rig.elevation import find_pitch, has_elevation
from semodepth.rig.estimates import Estimate, Unknown, combined
from semodepth.rig.road import Road, road_in_motion, road_in_points
from semodepth.rig.stations import FEWEST_STATIONS, Station
from semodepth.rig.surfaces import Surfaces, surfaces_in_images, surfaces_in_lidar
from semodepth.rig.travel import Travel, find_motions, find_points, find_yaw

SHIFT_TOLERANCE_M = 0.2
_NEEDS_LIDAR = Unknown("that needs a LiDAR")
_NOT_ALIGNED = Unknown("the returns could not be matched to what the camera sees")


@dataclass
class RadarMeasurement:
    """Corrections to one radar's calibration."""

    mirrored: bool | Unknown
    yaw_deg: Estimate | Unknown  # turn it to the left
    curves: np.ndarray  # see `Alignment`
    pitch_deg: Estimate | Unknown = _NOT_ALIGNED  # raise its returns
    ahead_m: Estimate | Unknown = _NEEDS_LIDAR  # move it the way that the camera looks
    left_m: Estimate | Unknown = _NEEDS_LIDAR
    delay_s: Estimate | Unknown = _NOT_ALIGNED  # its scans are taken after their images
    accuracy: list[Estimate] | Unknown = _NOT_ALIGNED  # range, bearing and perhaps elevation


@dataclass
class Measurement:
    road: Road | None  # under the camera that has the most stations
    radars: dict[str, RadarMeasurement]
    one_camera: bool


def measure(stations: Sequence[Station]) -> Measurement:
    """Also gives the stations their motion and the road's normal."""
    cameras = defaultdict(list)
    for station in stations:
        cameras[station.frame.frame_id, station.camera].append(station)
    main = max(cameras.values(), key=len)
    for group in sorted(cameras.values(), key=lambda group: group is main):  # the main camera's results stay
        travel = find_motions(group)
        road = _find_road(group, travel)
    with_lidar = sum(station.lidar is not None and len(station.lidar) > 100 for station in stations) >= FEWEST_STATIONS
    find_points(stations)
    names = dict.fromkeys(name for station in stations for name in station.frame.scans)
    if with_lidar:
        surfaces = metric = surfaces_in_lidar(stations)
    else:
        surfaces, metric = surfaces_in_images(stations)
    study = _Study(stations, main, travel, road, surfaces, metric, with_lidar)
    return Measurement(road, {name: study.radar(name) for name in names}, len(cameras) == 1)


def turned(mount: np.ndarray, up: np.ndarray, yaw_deg: float, pitch_deg: float = 0) -> np.ndarray:
    """A 4x4 camera_from_radar, turned about the radar: its beam raised, and then swung to the left about `up`."""
    right = np.cross(mount[:3, 0], up)
    turns = up * np.radians(yaw_deg), right / (np.linalg.norm(right) + 1e-12) * np.radians(pitch_deg)
    result = mount.copy()
    result[:3, :3] = cv2.Rodrigues(turns[0])[0] @ cv2.Rodrigues(turns[1])[0] @ mount[:3, :3]
    return result


def corrected(station: Station, radar: str, mirrored: bool, yaw_deg: float) -> Station:
    """The station with one radar's scans corrected. Its frames' projected returns stay as they were."""

    def correct(frame: Frame) -> Frame:
        if radar not in frame.scans:
            return frame
        cloud, mount = frame.scans[radar]
        cloud = replace(cloud, xyz=cloud.xyz * (1, -1, 1)) if mirrored else cloud
        return replace(frame, scans={**frame.scans, radar: Scan(cloud, turned(mount, station.up, yaw_deg))})

    return replace(station, frame=correct(station.frame), neighbour=station.neighbour and correct(station.neighbour))


def _find_road(stations: list[Station], travel: Travel | None) -> Road | None:
    if (road := road_in_points(stations, lidar=True)) is None:
        road = road_in_points(stations, lidar=False)
        if travel is not None:
            road = road_in_motion(
                stations, travel.line, road or Road(stations[0].up, 5, _NOT_ALIGNED, "the calibration")
            )
    for station in stations:
        station.up = station.up if road is None else road.up
    return road


class _Study(NamedTuple):
    stations: Sequence[Station]
    main: Sequence[Station]  # those of the camera that the next two are for
    travel: Travel | None
    road: Road | None
    surfaces: Surfaces
    metric: Surfaces  # those whose scale can be trusted
    with_lidar: bool

    def radar(self, name: str) -> RadarMeasurement:
        found = RadarMeasurement(*find_alignment(self.stations, self.surfaces, name))
        by_surfaces = found.yaw_deg

        def aligned(stations: Sequence[Station], yaw: Estimate | Unknown | None = None) -> list[Station]:
            turn = yaw.value if isinstance(yaw, Estimate) else 0
            return [corrected(station, name, found.mirrored is True, turn) for station in stations]

        if self.with_lidar and isinstance(by_surfaces, Estimate):
            found.ahead_m, found.left_m, rest = find_shift(aligned(self.stations, by_surfaces), self.surfaces, name)
            if found.left_m.exceeds(SHIFT_TOLERANCE_M):
                by_surfaces = replace(rest, value=by_surfaces.value + rest.value)
        elif self.with_lidar:
            found.ahead_m = found.left_m = _NOT_ALIGNED
        found.yaw_deg = combined(by_surfaces, find_yaw(aligned(self.main), name, self.travel))
        found.delay_s = find_delay(aligned(self.stations, found.yaw_deg), self.metric, name)
        main = aligned(self.main, found.yaw_deg)
        found.pitch_deg = find_pitch(main, name, self.road)
        found.accuracy = find_accuracy(main, name, has_elevation(main, name))
        return found
