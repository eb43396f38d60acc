"""What the columns of a point cloud mean, under the names that drivers and data sets give them."""

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from semodepth.errors import InputError
from semodepth.geometry import CalibrationError, Cloud
from semodepth.io.headers import ANGLE, DEGREE, LENGTH, LEVEL, PIXELS, SPEED, Column, Quantity, find_columns, words_of

Fields = Mapping[str, np.ndarray]  # (N,) columns by name
Names = tuple[str, ...] | Mapping[str, str]  # from a calibration: names for bare columns, or new names for named ones

_RADIAL = [f"{way} {speed}" for way in ("doppler", "radial", "rad") for speed in ("velocity", "speed", "vel", "v")]
_RADIAL = ["doppler", *_RADIAL, "range rate", "v r"]
_COMPENSATED = ("compensated", "comp", "ground", "absolute", "abs")
_POINTS = {
    **{axis: Quantity(f"{axis}, pos {axis}, position {axis}, location {axis}, p {axis}", LENGTH) for axis in "xyz"},
    "range": Quantity("range, r, distance, dist, radial distance, slant range, rng, rho, depth", LENGTH),
    "azimuth": Quantity("azimuth, azimuth angle, az, azi, azim, az angle, bearing, horizontal angle, angle", ANGLE),
    "elevation": Quantity("elevation, elevation angle, el, ele, elev, el angle, vertical angle, altitude", ANGLE),
    "rcs": Quantity(
        "rcs, cross section, power, amplitude, intensity, magnitude, mag, signal strength, snr, signal to noise ratio",
        LEVEL,
    ),
    "doppler": Quantity(",".join(_RADIAL), SPEED),
    **{f"v{axis}": Quantity(f"v {axis}, vrel {axis}, velocity {axis}, vel {axis}", SPEED) for axis in "xyz"},
    "speed": Quantity("velocity, speed, vel, v", SPEED),
    "doppler_comp": Quantity(",".join(f"{name} {how}" for name in _RADIAL for how in _COMPENSATED), SPEED),
    **{f"v{axis}_comp": Quantity(f"v {axis} comp, v{axis} comp, v{axis} compensated", SPEED) for axis in "xyz"},
}
_PROJECTED = {
    "column": Quantity("u, column, col, pixel u, pixel x, image x, px, x", PIXELS),
    "row": Quantity("v, row, pixel v, pixel y, image y, py, y", PIXELS),
    "depth": Quantity("depth, metres, meters, d, z", LENGTH),
}
_RAW_SPEEDS = (("doppler",), ("vx", "vy", "vz"), ("speed",))
_COMPENSATED_SPEEDS = (("doppler_comp",), ("vx_comp", "vy_comp", "vz_comp"))
_VERTICAL = {"z", "el", "ele", "elev", "elevation", "alt", "altitude", "height", "up", "pitch", "tilt", "phi", "theta"}
_VERTICAL |= {"beta", "zenith", "inclination", "vertical"}
_SPREADS = {"std", "sd", "sigma", "var", "variance", "cov", "rms", "error", "err", "valid", "size", "resolution"}

# An angle with no stated unit. Beyond a full turn it is in degrees. No radar's beam is as narrow as 1.6 degrees to
# each side, so values that stay within that are radians, once there are enough of them to have filled the beam.
_FULL_TURN, _QUARTER_TURN = 6.3, 1.6
_ENOUGH_RETURNS, _ENOUGH_SCANS = 20, 10
_MOST_SURVEYED = 200


@lru_cache(maxsize=256)
def _found(names: tuple[str, ...]) -> dict[str, Column]:
    return find_columns(names, _POINTS)


def quantities(names: Iterable[str]) -> set[str]:
    """The quantities among these column names, such as x, azimuth, rcs, doppler, speed and vx."""
    return set(_found(tuple(names)))


def header_score(names: list[str]) -> int:
    """How many of these names are known, if they can head a table of points; else 0."""
    found = {*find_columns(names, _POINTS), *find_columns(names, _PROJECTED)}
    return len(found) * any(found >= pair for pair in ({"x", "y"}, {"range", "azimuth"}, {"column", "row"}))


def surveyed(count: int) -> range:
    """Which of so many scans to look at in deciding how they are all read."""
    return range(0, count, count // _MOST_SURVEYED + 1)


def angle_unit_of(scans: Iterable[Fields]) -> float | None:
    """Radians for each unit of angle in one sensor's scans. None if they have no angles or state their unit."""
    widest, returns, count, names = 0.0, 0, 0, []
    for fields in scans:
        try:
            position = list(_position(tuple(fields)).values())
            values = [_numbers(fields, column.name) for column in position]
        except InputError:  # it is named when the scan is read
            continue
        if not len(values[0]):
            continue
        if position[1].units is not ANGLE or any(column.unit for column in position[1:]):
            return None
        names, widest = [column.name for column in position[1:]], max(widest, *map(_largest, values[1:]))
        if widest > _FULL_TURN:
            return DEGREE
        returns, count = returns + len(np.unique(values[1])), count + 1
    if not count:
        return None
    is_carla = names[-1:] == ["altitude"]  # which always gives radians
    narrow = widest <= _QUARTER_TURN and (count > 1 or returns >= _ENOUGH_RETURNS or is_carla)
    if widest == 0 or narrow or count >= _ENOUGH_SCANS:
        return 1.0
    raise CalibrationError(
        f"no angle in {' or '.join(names)} is beyond {widest:.3g}, so they could be degrees or radians. {_state(names)}"
    )


@np.errstate(all="ignore")  # NaN marks a missing point
def cloud_from_fields(fields: Fields, angle_unit: float | None = None) -> Cloud:
    """Cartesian or polar columns to a cloud of its own arrays. With no z or elevation it lies in the sensor's plane.

    `angle_unit` is the recording's, from `angle_unit_of`; without it this scan alone must show it.
    """
    names = tuple(fields)
    position = _position(names)
    if "x" in position:
        x, y, *z = (_si(fields, column) for column in position.values())
        xyz = np.stack([x, y, z[0] if z else np.zeros_like(x)], axis=1)
    else:
        azimuth, elevation = _angles(fields, position, angle_unit)
        level = np.cos(elevation)
        directions = np.stack([level * np.cos(azimuth), level * np.sin(azimuth), np.sin(elevation)], axis=1)
        xyz = _si(fields, position["range"])[:, None] * directions
    speeds = []
    for columns in _speeds(names):
        along = np.stack([_si(fields, column) for column in columns], axis=1)
        is_radial = len(columns) == 1
        speeds.append(
            along[:, 0] if is_radial else (along * xyz[:, : len(columns)]).sum(1) / np.linalg.norm(xyz, axis=1)
        )
    rcs = _found(names).get("rcs")
    return Cloud(xyz, _si(fields, rcs) if rcs else None, *speeds)


def describe_fields(fields: Fields, angle_unit: float | None = None) -> str:
    """Which columns `cloud_from_fields` uses for what, and which it does not."""
    names = tuple(fields)
    position, rcs = _position(names), _found(names).get("rcs")
    speeds = [column for columns in _speeds(names) for column in columns]
    used = {"position": list(position.values()), "strength": [rcs] if rcs else [], "Doppler": speeds}
    parts = [
        f"{what} from {', '.join(column.name for column in columns)}" if columns else f"no {what}"
        for what, columns in used.items()
    ]
    if "azimuth" in position and (unit := angle_unit or angle_unit_of([fields])):
        parts[0] += f" (angles in {'degrees' if unit == DEGREE else 'radians'})"
    parts[0] += " (planar)" * (len(position) == 2)
    taken = {column.name for columns in used.values() for column in columns}
    unused = [name for name in names if name not in taken and words_of(name) and not name.startswith("#")]
    return "; ".join(parts + [f"not used: {', '.join(unused)[:300]}"] * bool(unused))


def projected_from_fields(fields: Fields) -> np.ndarray:
    """(N, 3) column, row, metres."""
    found = find_columns(fields, _PROJECTED)
    if len(found) < 3:
        raise InputError(
            f"the columns are {', '.join(fields)[:200]}, but projected returns need u, v, depth: "
            "a column and a row in pixels, and metres along the camera's axis. Rename them."
        )
    return np.stack([_si(fields, column) for column in found.values()], axis=1)


def fields_of(points: Any, names: Names = ()) -> Fields:
    """The columns of a structured array or data frame, or of a plain (N, K) array under `names`."""
    has_names = any(isinstance(name, str) for name in getattr(points, "columns", ()))
    array = np.asarray(points.to_records(index=False) if has_names and hasattr(points, "to_records") else points)
    if array.dtype.names:
        return renamed({name: array[name].ravel() for name in array.dtype.names if not array.dtype[name].shape}, names)
    listed = () if isinstance(names, Mapping) else names
    table = np.atleast_2d(array) if array.size else np.empty((0, len(listed) or 3))
    if table.ndim != 2 or (table.shape[1] != len(listed) if listed else table.shape[1] < 3):
        raise InputError(f"points must be rows of {', '.join(listed or 'xyz')}, but the array has shape {array.shape}.")
    if table.shape[1] > max(32, len(table)):
        raise InputError(f"the array has shape {array.shape}, with a point in each column. Transpose it.")
    return renamed(dict(zip(listed or default_names(table.shape[1]), table.T, strict=True)), names)


def default_names(count: int) -> list[str]:
    """For columns that have none: x, y, z, and then no meaning."""
    return ["x", "y", "z", *(f"unnamed {number}" for number in range(4, count + 1))]


def names_for(sensor: str, stated: Mapping[str, Names]) -> Names:
    """A sensor's own entry among a calibration's fields, or else its kind's: radar_left takes that of radar."""
    return stated.get(sensor) or stated.get(sensor.partition("_")[0], ())


def renamed(fields: Fields, names: Names) -> Fields:
    """The columns under the new names that a calibration gives them."""
    return _Renamed(fields, names) if isinstance(names, Mapping) else fields


class _Renamed(Mapping[str, np.ndarray]):
    def __init__(self, fields: Fields, names: Mapping[str, str]) -> None:
        spelled = {name.lower(): name for name in fields}
        if (absent := [name for name in names if name.lower() not in spelled]) and len(fields.get("x", [0])):
            raise CalibrationError(
                f"the calibration renames {', '.join(absent)}, but the columns are {', '.join(fields)[:200]}."
            )
        changed = {new: spelled[old.lower()] for old, new in names.items() if old not in absent}
        self._fields = fields
        self._old = {name: name for name in fields if name not in changed.values()} | changed

    def __iter__(self) -> Iterator[str]:
        return iter(self._old)

    def __len__(self) -> int:
        return len(self._old)

    def __getitem__(self, name: str) -> np.ndarray:
        return self._fields[self._old[name]]


@lru_cache(maxsize=256)
def _position(names: tuple[str, ...]) -> dict[str, Column]:
    """The columns of x, y, z or of range, azimuth, elevation; the third may be absent."""
    found = _found(names)
    choices = (("x", "y", "z"), ("range", "azimuth", "elevation"), ("x", "y"), ("range", "azimuth"))
    chosen = next((choice for choice in choices if found.keys() >= set(choice)), None)
    if chosen is None:
        raise InputError(
            f"the columns are {', '.join(names)[:200]}, but points need x, y, z or range, azimuth, elevation. "
            "Rename them, in the file or with radar_fields in the calibration, "
            "or pass --projected if they are column, row, metres."
        )
    if len(chosen) == 2:
        speeds = {column.name for column in found.values() if column.units is SPEED}
        is_box = any("width" in words_of(name) for name in names)
        for name in names:
            words = set(words_of(name)) - ({"height"} if is_box else set())
            if words & _VERTICAL and not words & _SPREADS and name not in speeds:
                third = "z" if "x" in chosen else "elevation"
                raise InputError(
                    f"column {name!r} may be the points' {third}, but is not known as that. Say what it is in the "
                    f"calibration: `radar_fields: {{{name}: {third}}}` or `radar_fields: {{{name}: unused}}`."
                )
    return {quantity: found[quantity] for quantity in chosen}


def _speeds(names: tuple[str, ...]) -> list[list[Column]]:
    """For raw and then compensated Doppler, where present: its one column, or the two or three of a velocity."""
    found = _found(names)
    chosen = (
        next((choice for choice in choices if found.keys() >= set(choice[:2])), ())
        for choices in (_RAW_SPEEDS, _COMPENSATED_SPEEDS)
    )
    return [[found[quantity] for quantity in choice if quantity in found] for choice in chosen if choice]


def _angles(fields: Fields, position: Mapping[str, Column], unit: float | None) -> tuple[np.ndarray, np.ndarray]:
    """Azimuth and elevation in radians. A unit that one of them states holds for both."""
    columns = [column for column in position.values() if column.units is ANGLE]
    stated = next((column.factor() for column in columns if column.unit), None)
    default = stated or unit or angle_unit_of([fields]) or 1
    azimuth, *elevation = (_numbers(fields, column.name) * column.factor(default) for column in columns)
    if _largest(azimuth) > _FULL_TURN:
        names = [column.name for column in columns]
        raise CalibrationError(
            f"{names[0]} goes beyond a full turn, so its unit is not what it seemed. {_state(names)}"
        )
    return azimuth, elevation[0] if elevation else np.zeros_like(azimuth)


def _state(names: list[str]) -> str:
    pairs = zip(names, ("azimuth", "elevation"), strict=False)
    line = ", ".join(f"{name}: {quantity}_deg" for name, quantity in pairs)
    return f"State their unit in the calibration: `radar_fields: {{{line}}}`, or the same with _rad."


def _largest(values: np.ndarray) -> float:
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))


def _si(fields: Fields, column: Column) -> np.ndarray:
    factor = column.factor()
    return _numbers(fields, column.name) * factor


def _numbers(fields: Fields, name: str) -> np.ndarray:
    column = fields[name]
    if column.dtype.kind not in "fiu":
        raise InputError(f"column {name!r} holds {column.dtype}, not numbers.")
    return column if column.dtype.kind == "f" and column.dtype.itemsize >= 4 else column.astype(np.float32)
