"""Where upright things stand, seen from above. Radar returns come from those, whether or not they have elevation."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from semodepth.geometry.upright import quarter_turns
from semodepth.rig.stations import Station, resized

RANGE_STEP = 0.025  # in the logarithm of the range
_BEARING_STEP = np.radians(0.25)
_NEAREST_M, _RANGES, _BEARINGS = 2.5, 150, 720
_OVER_CAMERA_M = 1.0  # higher things are out of most radars' beams
_DEPTH_PIXELS = 90_000
_FEWEST_CORNERS = 15
_IMAGES = "the surfaces in the images"


class Upright(NamedTuple):
    places: np.ndarray  # (N,) metres ahead + 1j * metres to the left
    heights: np.ndarray  # (N,) metres of upright surface that each stands for in its cell


class Maps(NamedTuple):
    """For each station, how much more likely a return is in each cell of bearing and log range than by chance."""

    cells: np.ndarray  # (stations, ranges, bearings) float32
    scale_std: float  # of a map's scale, in the logarithm

    def scores(self, number: int, places: np.ndarray) -> np.ndarray:
        """(K,) for (K, N) places of one station's returns, allowing for the error in its map's scale."""
        if not places.size:
            return np.zeros(len(places))
        rows, columns = (values.astype(np.float32) for values in _cells(places))
        reach = int(self.scale_std / RANGE_STEP)
        shifts = 2 * np.arange(-reach, reach + 1)
        sums = [cv2.remap(self.cells[number], columns, rows + int(shift), cv2.INTER_LINEAR).sum(1) for shift in shifts]
        prior = -0.5 * (shifts * RANGE_STEP / self.scale_std) ** 2
        return np.logaddexp.reduce(4 * np.array(sums) / places.shape[1] ** 0.5 + prior[:, None]) / 4


class Surfaces(NamedTuple):
    maps: list[Maps]
    evidence: str

    def scores(self, number: int, places: np.ndarray) -> np.ndarray:
        return np.sum([maps.scores(number, places) for maps in self.maps], axis=0)


def upright_in_depth(station: Station) -> Upright:
    scale = min(1, (_DEPTH_PIXELS / station.depth.size) ** 0.5)
    camera = station.camera.resized(*(max(round(side * scale), 3) for side in station.depth.shape[::-1]))
    depth = resized(
        np.where(station.frame.mask, np.nan, station.depth) if station.frame.mask is not None else station.depth, camera
    )
    pixels = np.indices(depth.shape[::-1]).T.reshape(-1, 2)
    points = camera.unproject(np.column_stack([pixels, depth.clip(0, 1000).ravel()])).reshape(*depth.shape, 3)
    points = np.rot90(points, quarter_turns(station.up))
    places, height = station.plan(points), points @ station.up
    rise, run = height[:-2] - height[2:], np.abs(np.abs(places[:-2]) - np.abs(places[2:]))
    places, ranges = places[1:-1], np.abs(places[1:-1])
    steep = (run < 2 * rise) & (height[1:-1] < _OVER_CAMERA_M + 0.01 * ranges) & (ranges < 100)
    width = np.abs(np.gradient(np.angle(places), axis=1)) / _BEARING_STEP
    return Upright(places[steep], (rise / 2 * width)[steep])


def upright_in_cloud(station: Station, points: np.ndarray | None) -> Upright:
    """Of (N, 3) points in the camera's frame, those that are clear of the road and not overhead."""
    points = np.empty((0, 3)) if points is None else points
    places, height = station.plan(points), points @ station.up
    near = height[np.abs(places) < 30]
    road = min(np.percentile(near, 10), -1.0) if len(near) else -1.5
    standing = (height > road + 0.4 + 0.005 * np.abs(places)) & (height < _OVER_CAMERA_M + 0.01 * np.abs(places))
    return Upright(places[standing], np.full(standing.sum(), 0.5))


def surfaces_in_lidar(stations: Sequence[Station]) -> Surfaces:
    maps = _maps(stations, [upright_in_cloud(station, station.lidar) for station in stations], 0.02, 0.01)
    return Surfaces([maps], "the LiDAR")


def surfaces_in_images(stations: Sequence[Station]) -> tuple[Surfaces, Surfaces]:
    """Triangulated corners with the network's depth: first at its own loose scale, then fitted to the corners."""
    corners = [s.camera.unproject(s.triangulated.points) if s.triangulated else None for s in stations]
    sparse = _maps(stations, list(map(upright_in_cloud, stations, corners)), 0.03, 0.02)
    dense = [upright_in_depth(station) for station in stations]
    loose, fitted = _maps(stations, dense, 0.06, 0.2), _maps(stations, list(map(_fitted, stations, dense)), 0.05, 0.02)
    return Surfaces([sparse, loose], _IMAGES), Surfaces([sparse, fitted], _IMAGES)


def _fitted(station: Station, upright: Upright) -> Upright:
    """Moved along their rays by the power law that takes the depth to the nearer corners; none without corners."""
    corners = station.triangulated.points if station.triangulated else np.empty((0, 3))
    corners = corners[corners[:, 2] < 50][:300]
    guessed = station.depth[tuple(np.rint(corners[:, 1::-1]).astype(int).T)]
    x, y = np.log(guessed[guessed < 60]), np.log(corners[guessed < 60, 2])
    if len(x) < _FEWEST_CORNERS:
        return Upright(upright.places[:0], upright.heights[:0])
    power = np.clip(np.ptp(np.percentile(y, (20, 80))) / (np.ptp(np.percentile(x, (20, 80))) + 1e-6), 0.7, 1.4)
    gain = np.exp(np.median(y - power * x)) * upright.places.real.clip(1) ** (power - 1)
    return Upright(upright.places * gain, upright.heights)


def _maps(stations: Sequence[Station], found: list[Upright], blur: float, scale_std: float) -> Maps:
    cells = np.zeros((len(stations), _RANGES, _BEARINGS), np.float32)
    for grid, station, (places, heights) in zip(cells, stations, found, strict=True):
        extent = (-0.5, _RANGES - 0.5), (-0.5, _BEARINGS - 0.5)
        counts = np.histogram2d(*_cells(places), grid.shape, extent, weights=heights)[0].astype(np.float32)
        standing = cv2.GaussianBlur(counts, (0, 0), 2, sigmaY=blur / RANGE_STEP) * 2.5 * blur / RANGE_STEP
        if (seen := _in_view(station)).any():
            standing = np.sqrt(standing[:, seen].clip(0, 1))
            grid[:, seen] = standing - standing.mean(1, keepdims=True)
    # What every frame shows, such as a guard rail or a bonnet, can match by chance in all of them. Take it out.
    cells -= (cells.sum(0) - cells) / max(len(cells) - 1, 1) * cells.any(1, keepdims=True)
    return Maps(cells, scale_std)


def _in_view(station: Station) -> np.ndarray:
    """(bearings,) bool."""
    camera, bearings = station.camera, (np.arange(_BEARINGS) - _BEARINGS / 2) * _BEARING_STEP
    columns, rows = camera.project(np.column_stack([np.cos(bearings), np.sin(bearings)]) @ station.axes[:2]).T
    along, size = (rows, camera.height) if quarter_turns(station.up) % 2 else (columns, camera.width)
    return (along >= 0) & (along < size)


def _cells(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.log(np.abs(places) / _NEAREST_M + 1e-9) / RANGE_STEP, np.angle(places) / _BEARING_STEP + _BEARINGS / 2
