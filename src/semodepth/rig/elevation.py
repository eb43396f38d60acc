"""A radar's pitch, from how high over the road its returns seem to lie."""

from collections.abc import Sequence

import numpy as np

from semodepth.rig.estimates import Estimate, Unknown, scatter
from semodepth.rig.road import Road
from semodepth.rig.stations import FEWEST_STATIONS, Station

_USUAL_HEIGHT_M, _USUAL_HEIGHT_STD_M = 0.6, 0.5  # of what returns: bumpers, wheels, guard rails
_RADAR_HEIGHT_STD_M = 0.8  # where the road's level is unknown, returns are taken to be level with the radar
_ROAD_BEND_STD_DEG = 0.3


def side_view(station: Station, radar: str, up: np.ndarray) -> np.ndarray:
    """(N, 2) metres from the radar along the road's plane, and metres over the radar, of the returns before it."""
    if (scan := station.frame.scans.get(radar)) is None:
        return np.empty((0, 2))
    xyz = scan.cloud.xyz[np.isfinite(scan.cloud.xyz).all(1)].astype(np.float64)
    offsets = xyz[xyz[:, 0] > np.abs(xyz[:, 1])] @ scan.camera_from_radar[:3, :3].T
    heights = offsets @ up
    return np.column_stack([np.linalg.norm(offsets - heights[:, None] * up, axis=1), heights])


def has_elevation(stations: Sequence[Station], radar: str) -> bool:
    clouds = (s.frame.scans[radar].cloud.xyz for s in stations if radar in s.frame.scans)
    return any(np.ptp(heights) > 1e-3 for xyz in clouds if len(heights := xyz[np.isfinite(xyz[:, 2]), 2]))


def find_pitch(stations: Sequence[Station], radar: str, road: Road | None) -> Estimate | Unknown:
    """Degrees by which to raise the returns, for them to lie as high over the road at every range as real things do."""
    if not has_elevation(stations, radar):
        return Unknown("it reports no elevation")
    if road is None:
        return Unknown("the road was not found")
    level, level_std = 0.0, _RADAR_HEIGHT_STD_M
    rows = []
    for station in stations:
        ranges, heights = side_view(station, radar, road.up).T
        if (kept := (ranges > 10) & (ranges < 120)).sum() < 5:
            continue
        if isinstance(road.height_m, Estimate):
            over_road = road.height_m.value + station.frame.scans[radar].camera_from_radar[:3, 3] @ road.up
            level, level_std = _USUAL_HEIGHT_M - over_road, _USUAL_HEIGHT_STD_M
        kept &= ranges >= np.median(ranges[kept])  # the farther a return, the less its true height matters
        low, middle, high = np.degrees(np.percentile(np.arctan2(level - heights, ranges)[kept], (25, 50, 75)))
        rows.append((middle, high - low, np.degrees(level_std / np.median(ranges[kept]))))
    if len(rows) < FEWEST_STATIONS:
        return Unknown("too few frames have returns beyond 10 m")
    pitch, spread, by_level = np.mean(rows, axis=0)
    # A tall beam also meets trees and walls, which widen the spread and draw the middle upwards.
    stds = scatter(np.array(rows), lambda mean: mean[0]), 0.4 * spread, by_level, road.up_std_deg, _ROAD_BEND_STD_DEG
    return Estimate(float(pitch), float(np.linalg.norm(stds)), road.evidence)
