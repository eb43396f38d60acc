"""Radar and LiDAR clouds in files."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from semodepth.errors import InputError
from semodepth.geometry import Cloud
from semodepth.io.arrays import read_npy
from semodepth.io.columns import (
    Fields,
    Names,
    angle_unit_of,
    cloud_from_fields,
    describe_fields,
    fields_of,
    projected_from_fields,
    renamed,
    surveyed,
)
from semodepth.io.files import MB, about, read_bytes, read_text

CLOUD_SUFFIXES = (".pcd", ".csv", ".tsv", ".txt", ".npy", ".bin")
MAX_BYTES = 128 * MB
MAX_TEXT_BYTES = 16 * MB


class Convention(NamedTuple):
    """What one sensor's files leave unsaid. A file that is read with none must show these by itself."""

    width: int | None = None  # values in a row of raw floats
    angle_unit: float | None = None  # in radians


_UNKNOWN = Convention()


def convention_of(paths: Sequence[Path], names: Names = ()) -> Convention:
    """Decide once for all of a sensor's files, so that a sparse or narrow scan is read like the others."""
    chosen, width = [paths[index] for index in surveyed(len(paths))], None
    if raw := [path for path in chosen if path.suffix.lower() == ".bin" and not _listed(path, names)]:
        with suppress(InputError, OSError):
            width = len(read_fields(max(raw, key=lambda path: path.stat().st_size)))

    def scans() -> Iterator[Fields]:
        for path in chosen:
            with suppress(InputError):  # it is named when its frame is read
                yield read_fields(path, names, width)

    return Convention(width, angle_unit_of(scans()))


def read_cloud(path: Path | str, names: Names = (), convention: Convention = _UNKNOWN) -> Cloud:
    """The points of a file. `names` names the columns of a file that has no header, or renames those of one."""
    fields = read_fields(path, names, convention.width)
    with about(path):
        return cloud_from_fields(fields, convention.angle_unit)


def describe_cloud(path: Path | str, names: Names = (), convention: Convention = _UNKNOWN) -> str:
    """Which columns `read_cloud` uses for what, and which it does not."""
    fields = read_fields(path, names, convention.width)
    with about(path):
        return describe_fields(fields, convention.angle_unit)


def read_projected(path: Path | str) -> np.ndarray:
    """(N, 3) column, row, metres."""
    fields = read_fields(path)
    with about(path):
        return projected_from_fields(fields)


def read_fields(path: Path | str, names: Names = (), width: int | None = None) -> Fields:
    """Every (N,) column of a file, read-only."""
    path = Path(path)
    suffix, listed = path.suffix.lower(), _listed(path, names)
    with about(path):
        if suffix not in CLOUD_SUFFIXES:
            raise InputError(f"a point cloud's name must end in one of {', '.join(CLOUD_SUFFIXES)}.")
        if suffix == ".npy":
            fields = fields_of(read_npy(path, MAX_BYTES), listed)
        elif suffix == ".bin":
            fields = fields_of(_parse_floats(read_bytes(path, MAX_BYTES), len(listed) or width), listed)
        elif suffix == ".pcd":
            from semodepth.io.pcd import parse_pcd  # slow to import

            points = parse_pcd(read_bytes(path, MAX_BYTES), MAX_BYTES)
            # nuScenes marks an empty radar cloud by a first point of NaN. Elsewhere that is one missing point.
            empty = {"x", "dyn_prop"} <= set(points.dtype.names or ()) and np.isnan(points["x"][:1]).any()
            fields = fields_of(points[:0] if empty else points)
        else:
            from semodepth.io.tables import parse_table

            fields = parse_table(read_text(path, MAX_TEXT_BYTES), listed)
        return renamed(fields, names)


def write_cloud(path: Path | str, cloud: Cloud) -> None:
    """Write a binary PCD of x, y, z, and rcs and doppler where the cloud has them."""
    from semodepth.io.pcd import write_pcd

    columns = {**dict(zip("xyz", cloud.xyz.T, strict=True)), "rcs": cloud.rcs, "doppler": cloud.doppler}
    columns["doppler_compensated"] = cloud.compensated
    write_pcd(Path(path), {name: values.astype(np.float32) for name, values in columns.items() if values is not None})


def _listed(path: Path, names: Names) -> tuple[str, ...]:
    """The names for a file's bare columns, if there are any. A name that ends in .pcd.bin is nuScenes' LiDAR."""
    if names and not isinstance(names, Mapping):
        return names
    return ("x", "y", "z", "intensity", "ring") if path.name.endswith(".pcd.bin") else ()


def _parse_floats(content: bytes, known_width: int | None) -> np.ndarray:
    values = np.frombuffer(content, "<f4", len(content) // 4)
    width = known_width or _row_width(values)
    first_column = np.nan_to_num(values[: 1000 * width : width])
    if not known_width and 10 * np.count_nonzero(np.abs(first_column) > 1e12) > len(first_column):
        raise InputError("these do not look like little-endian float32 values. Are they float64? Save them as NPY.")
    if len(content) % (4 * width):
        raise InputError(
            f"{len(content):,} bytes are not whole rows of {width} float32 values. "
            "The file is truncated, or has other columns."
        )
    return values.reshape(-1, width)


def _row_width(values: np.ndarray) -> int:
    """Raw floats do not state their columns, but only at the true width has each column values of its own."""
    widths = range(3, 19)
    sample = np.nan_to_num(values[:5040])
    if len(sample) > 2 * widths[-1]:
        ranks = np.stack([np.searchsorted(np.sort(part), part) for part in (sample, np.abs(sample))]) / len(sample)
        # The spread within columns, as a share of the whole: near 1 at a wrong width, low at the right one.
        spreads = {
            width: ranks[:, : len(sample) // width * width].reshape(2, -1, width).var(axis=1, ddof=1).mean()
            / (ranks.var(axis=1).mean() + 1e-12)
            for width in widths
        }
        best = min(spreads, key=lambda width: spreads[width])
        width = next(width for width in widths if best % width == 0 and spreads[width] < 1.15 * spreads[best] + 0.02)
        if 0 < spreads[width] < (0.75 if len(sample) < 1000 else 0.9):
            return width
    elif len(values) in (0, 3, 4, 5, 7):  # no point, or only one
        return len(values) or 3
    raise InputError(
        "raw floats do not say how many columns they have, and these values do not show it. Name them in the "
        "calibration file, as in `radar_fields: [x, y, z, rcs]` or `lidar_fields: [x, y, z, intensity]`."
    )
