"""What the columns of a point cloud mean, under the names that drivers and data sets give them."""

import re
from collections.abc import Iterable, Mapping

import numpy as np

from semodepth.errors import InputError
from semodepth.geometry import Cloud

Fields = Mapping[str, np.ndarray]  # (N,) columns by name

# Each quantity's names without case or punctuation, the most telling first.
_NAMES = {
    **{axis: (axis, f"pos{axis}", f"position{axis}", f"{axis}pos", f"point{axis}", f"p{axis}") for axis in "xyz"},
    "range": ("range", "r", "distance", "dist", "rho"),
    "azimuth": ("azimuth", "azimuthangle", "az", "azi", "azim", "bearing", "angle"),
    "elevation": ("elevation", "elevationangle", "el", "ele", "elev"),
    "rcs": ("rcs", "power", "amplitude", "intensity", "magnitude", "snr"),
    "doppler": (
        *("vrcompensated", "vrcomp", "doppler", "dopplervelocity", "radialspeed", "radialvelocity", "rangerate"),
        *("vr", "velocity", "speed", "v"),
    ),
    **{f"v{axis}": (f"v{axis}comp", f"v{axis}", f"vrel{axis}") for axis in "xyz"},
    "column": ("u", "column", "col"),
    "row": ("v", "row"),
    "depth": ("depth", "metres", "meters", "d", "z"),
}
_DEGREE = np.pi / 180
_UNITS = {
    **dict.fromkeys(("m", "metres", "meters", "rad", "radians", "m/s", "mps", "db", "dbsm", "px"), 1.0),
    **dict.fromkeys(("deg", "degree", "degrees", "°"), _DEGREE),
    **{"mm": 1e-3, "cm": 1e-2, "km": 1e3, "ft": 0.3048, "km/h": 1 / 3.6},
}
_NAME_AND_UNIT = re.compile(rf"(.+?)[\s_(\[/]+({'|'.join(_UNITS)})[)\]]?|(.+?)\s*[(\[].*")


def quantities(names: Iterable[str]) -> dict[str, tuple[str, float | None]]:
    """For each quantity among these names: its column, and the factor to SI units where the name states a unit."""
    plain: dict[str, tuple[str, float | None]] = {}
    for name in names:
        text = name.strip().lower()[:64]
        match = _NAME_AND_UNIT.fullmatch(text)
        bare, factor = (match[1] or match[3], _UNITS.get(match[2])) if match else (text, None)
        plain.setdefault(re.sub(r"[\W_]", "", bare), (name, factor))
    found = {quantity: [plain[name] for name in known if name in plain] for quantity, known in _NAMES.items()}
    return {quantity: columns[0] for quantity, columns in found.items() if columns}


def locates_points(names: Iterable[str]) -> bool:
    """Whether these names can head a table of points."""
    found = quantities(names).keys()
    return any(found >= pair for pair in ({"x", "y"}, {"range", "azimuth"}, {"column", "row"}))


def cloud_from_fields(fields: Fields) -> Cloud:
    """Cartesian or polar columns to a cloud. With no z or elevation, the points lie in the sensor's plane."""
    found = quantities(fields)

    def get(quantity: str) -> np.ndarray:
        name, factor = found[quantity]
        values = _numbers(fields, name)
        if factor is None and quantity in ("azimuth", "elevation") and in_degrees:
            factor = _DEGREE
        return values if factor is None else values * factor

    with np.errstate(all="ignore"):  # NaN marks a missing point
        if found.keys() >= {"x", "y"}:
            x = get("x")
            xyz = np.stack([x, get("y"), get("z") if "z" in found else np.zeros_like(x)], axis=1)
        elif found.keys() >= {"range", "azimuth"}:
            name, factor = found["azimuth"]
            in_degrees = factor == _DEGREE or (factor is None and (np.abs(_numbers(fields, name)) > 6.3).any())
            azimuth = get("azimuth")
            elevation = get("elevation") if "elevation" in found else np.zeros_like(azimuth)
            level = np.cos(elevation)
            xyz = get("range")[:, None] * np.stack(
                [level * np.cos(azimuth), level * np.sin(azimuth), np.sin(elevation)], axis=1
            )
        else:
            raise InputError(
                f"the columns are {', '.join(fields)[:200]}, but points need x, y, z or range, azimuth, elevation. "
                "Rename them, or pass --projected if they are column, row, metres."
            )
        doppler = get("doppler") if "doppler" in found else None
        if doppler is None and found.keys() >= {"vx", "vy"}:
            along = sum(get(f"v{axis}") * xyz[:, i] for i, axis in enumerate("xyz") if f"v{axis}" in found)
            doppler = along / np.linalg.norm(xyz, axis=1)
        return Cloud(xyz, get("rcs") if "rcs" in found else None, doppler)


def projected_from_fields(fields: Fields) -> np.ndarray:
    """(N, 3) column, row, metres: by name where the columns have such names, else the first three."""
    found = quantities(fields)
    named = [found[quantity][0] for quantity in ("column", "row", "depth") if quantity in found]
    names = named if len(named) == 3 else list(fields)[:3]
    if len(names) < 3:
        raise InputError("projected returns need three columns: column, row, metres.")
    return np.stack([_numbers(fields, name) for name in names], axis=1)


def fields_of(array: np.ndarray, names: tuple[str, ...] = ()) -> Fields:
    """The columns of a structured array, or of a plain (N, K) one under `names` (by default x, y, z and no more)."""
    if array.dtype.names:
        return {name: array[name].reshape(-1) for name in array.dtype.names if not array.dtype[name].shape}
    table = np.atleast_2d(array) if array.size else np.empty((0, len(names) or 3))
    if table.ndim != 2 or (table.shape[1] != len(names) if names else table.shape[1] < 3):
        raise InputError(f"points must be rows of {', '.join(names or 'xyz')}, but the array has shape {array.shape}.")
    if table.shape[1] > max(32, len(table)):
        raise InputError(f"the array has shape {array.shape}, with a point in each column. Transpose it.")
    return dict(zip(names or "xyz", table.T, strict=False))


def _numbers(fields: Fields, name: str) -> np.ndarray:
    column = fields[name]
    if column.dtype.kind not in "fiu":
        raise InputError(f"column {name!r} holds {column.dtype}, not numbers.")
    return column if column.dtype.kind == "f" and column.dtype.itemsize >= 4 else column.astype(np.float32)
