"""The picture that `check` draws: frames with their returns, and charts of the evidence."""

from collections.abc import Sequence

import cv2
import numpy as np

from semodepth import viz
from semodepth.frame import Frame
from semodepth.geometry import rescaled
from semodepth.rig.alignment import YAWS_DEG
from semodepth.rig.elevation import has_elevation, side_view
from semodepth.rig.estimates import Estimate
from semodepth.rig.measurement import Measurement, RadarMeasurement, corrected
from semodepth.rig.road import Road
from semodepth.rig.stations import Station
from semodepth.rig.surfaces import upright_in_cloud, upright_in_depth
from semodepth.viz.panels import captioned, legend

_WIDTH, _CHART_HEIGHT, _MARGIN = 1280, 380, 36
_MOST_RADARS = 3
_GREY, _GRID, _TEXT = (120, 120, 120), (55, 55, 55), (230, 230, 230)
_GIVEN, _CORRECTED, _MIRRORED = (255, 150, 40), (80, 220, 255), (200, 120, 255)


def overlay(frame: Frame, truth: np.ndarray | None) -> np.ndarray:
    """The image with LiDAR as fine dots and radar as large ringed ones, both coloured by depth."""
    height, width = frame.image.shape[:2]
    size = _WIDTH, int(np.clip(round(height * _WIDTH / width), 1, 2 * _WIDTH))
    picture = cv2.resize(frame.image, size, interpolation=cv2.INTER_AREA if width > _WIDTH else cv2.INTER_LINEAR)
    for points, radius in ((truth, 1), (frame.returns.points, 5 if len(frame.returns) < 300 else 3)):
        if points is not None:
            shown = rescaled(points[:: len(points) // 20_000 + 1], (width, height), size)
            picture = viz.draw_points(picture, shown, radius)
    return captioned(picture, f"{frame.name}: {len(frame.returns)} returns in view")


def charts(stations: Sequence[Station], measurement: Measurement) -> list[np.ndarray]:
    """A row for each of the radars that the camera sees most of."""
    rows = []
    for name in sorted(measurement.radars, key=lambda name: -measurement.radars[name].curves.max())[:_MOST_RADARS]:
        scanned, radar = [s for s in stations if name in s.frame.scans], measurement.radars[name]
        row = (
            _plan(scanned[len(scanned) // 2], name, radar),
            _turns(radar),
            _side(scanned, name, radar, measurement.road),
        )
        rows.append(np.pad(np.hstack(row), ((0, 0), (0, _WIDTH % 3), (0, 0)), constant_values=20))
    return rows


def sheet(overlays: list[np.ndarray], charts: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([*charts, *overlays, legend(_WIDTH)])


class _Chart:
    def __init__(self, title: str, xs: Sequence[float], ys: Sequence[float]) -> None:
        """`xs` and `ys` are the ticks, from the left and from the bottom."""
        self._picture = np.full((_CHART_HEIGHT, _WIDTH // 3, 3), 20, np.uint8)
        self._xs, self._ys, self._keys, self._title = xs, ys, 0, title
        for x in xs:
            self.line([x, x], [ys[0], ys[-1]], _GRID)
            self._write(f"{x:g}", self._pixels([x], [ys[0]])[0] + (-8, 16))
        for y in ys:
            self.line([xs[0], xs[-1]], [y, y], _GRID)
            self._write(f"{y:g}", self._pixels([xs[0]], [y])[0] + (-32, 4))

    def line(
        self, x: Sequence[float] | np.ndarray, y: Sequence[float] | np.ndarray, colour: tuple, key: str = ""
    ) -> None:
        cv2.polylines(self._picture, [self._pixels(x, y)], False, colour, 1, cv2.LINE_AA)
        self._key(key, colour)

    def dots(self, x: np.ndarray, y: np.ndarray, colour: tuple, key: str, radius: int = 1) -> None:
        inside = ((x - self._xs[0]) * (x - self._xs[-1]) < 0) & ((y - self._ys[0]) * (y - self._ys[-1]) < 0)
        for centre in self._pixels(x[inside], y[inside])[:: inside.sum() // 4000 + 1].tolist():
            cv2.circle(self._picture, centre, radius, colour, -1)
        self._key(key, colour)

    def finished(self) -> np.ndarray:
        return captioned(self._picture, self._title)

    def _pixels(self, x: Sequence[float] | np.ndarray, y: Sequence[float] | np.ndarray) -> np.ndarray:
        shares = (np.column_stack([x, y]) - (self._xs[0], self._ys[-1])) / (
            self._xs[-1] - self._xs[0],
            self._ys[0] - self._ys[-1],
        )
        return np.rint(shares * (np.array(self._picture.shape[1::-1]) - 1.5 * _MARGIN) + (_MARGIN, 26)).astype(np.int32)

    def _key(self, text: str, colour: tuple) -> None:
        self._write(text, np.array([_MARGIN + 125 * self._keys, 14]), colour)
        self._keys += bool(text)

    def _write(self, text: str, at: np.ndarray, colour: tuple = _TEXT) -> None:
        cv2.putText(self._picture, text, at.tolist(), cv2.FONT_HERSHEY_SIMPLEX, 0.4, colour, 1, cv2.LINE_AA)


def _plan(station: Station, name: str, radar: RadarMeasurement) -> np.ndarray:
    chart = _Chart(f"{name} from above, in metres: {station.frame.name}", range(-30, 31, 15), range(0, 61, 15))
    by_lidar = station.lidar is not None
    places = (upright_in_cloud(station, station.lidar) if by_lidar else upright_in_depth(station)).places
    chart.dots(-places.imag, places.real, _GREY, "LiDAR" if by_lidar else "image-only depth", 2)
    yaw = radar.yaw_deg.value if isinstance(radar.yaw_deg, Estimate) and radar.yaw_deg.exceeds(1) else 0
    versions = [(station, _GIVEN, "returns as given")]
    if yaw or radar.mirrored is True:
        versions.append((corrected(station, name, radar.mirrored is True, yaw), _CORRECTED, "corrected"))
    for version, colour, key in versions:
        cloud, mount = version.frame.scans[name]
        places = station.plan(cloud.xyz[np.isfinite(cloud.xyz).all(1)] @ mount[:3, :3].T + mount[:3, 3])
        shown = places[:: len(places) // 500 + 1]
        chart.dots(-shown.imag, shown.real, colour, key, 2 if len(shown) < 200 else 1)
    return chart.finished()


def _turns(radar: RadarMeasurement) -> np.ndarray:
    chart = _Chart("Match with surfaces, by degrees turned to the left", range(-30, 31, 10), (-0.5, 0, 0.5, 1))
    curves = (radar.curves / max(radar.curves.max(), 0.3)).clip(-0.5)
    chart.line(YAWS_DEG, curves[0], _GIVEN, "as given")
    chart.line(YAWS_DEG, curves[1], _MIRRORED, "mirrored")
    return chart.finished()


def _side(stations: Sequence[Station], name: str, radar: RadarMeasurement, road: Road | None) -> np.ndarray:
    up, level = stations[0].up if road is None else road.up, 0.0
    if known := road is not None and isinstance(road.height_m, Estimate):
        level = road.height_m.value + stations[0].frame.scans[name].camera_from_radar[:3, 3] @ up  # type: ignore[union-attr]
    title = f"Metres over the {'road' if known else 'radar'}, by range" + " (no elevation)" * (
        not has_elevation(stations, name)
    )
    chart = _Chart(title, range(0, 101, 25), range(-8, 9, 4))
    ranges, heights = np.concatenate([side_view(station, name, up) for station in stations]).T
    chart.dots(ranges, heights + level, _GIVEN, "as given", int(len(ranges) < 2000))
    if isinstance(radar.pitch_deg, Estimate) and radar.pitch_deg.exceeds(1):
        raised = heights + level + ranges * np.tan(np.radians(radar.pitch_deg.value))
        chart.dots(ranges, raised, _CORRECTED, "corrected", int(len(ranges) < 2000))
    chart.line([0, 100], [0, 0], _TEXT)
    return chart.finished()
