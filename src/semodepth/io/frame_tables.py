"""The tables of a rig folder: each frame's time and pose, and one frame's boxes."""

from collections.abc import Collection, Mapping
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np

from semodepth.errors import InputError
from semodepth.geometry import Boxes, rigid
from semodepth.io.files import MB, about, read_text
from semodepth.io.headers import LENGTH, TIME, Column, Quantity, find_columns
from semodepth.io.images import IMAGE_SUFFIXES
from semodepth.io.tables import Heading, Table, parse_table

MAX_BYTES = 64 * MB

_FRAME = {"frame": Quantity("frame, stem, image, name, filename, file")}
_TIME = {"seconds": Quantity("seconds, sec, secs, time, timestamp, stamp, t", TIME)}
_STREAM = {"sequence": Quantity("sequence, drive, scene"), "camera": Quantity("camera")}
_POSITION = {axis: Quantity(f"{axis}, t {axis}, position {axis}", LENGTH) for axis in "xyz"}
_SIZE = {side: Quantity(f"{side}, {side[0]}", LENGTH) for side in ("length", "width", "height")}
_ROTATION = {f"q{axis}": Quantity(f"q {axis}, quat {axis}, orientation {axis}") for axis in "wxyz"}


class Time(NamedTuple):
    time_ns: int
    sequence: str  # "" where the table has no such column, as is the camera
    camera: str


def read_times(path: Path, stems: Collection[str]) -> dict[str, Time]:
    """The rows of `frame,seconds` that are about these stems."""
    with about(path):
        table, columns = _read(path, _FRAME | _TIME)
        time = columns["seconds"]
        if not (time.unit or "sec" in time.name.lower()):
            raise InputError(f"column {time.name!r} states no unit. Name it seconds, time_ms, time_us or time_ns.")
        step_ns, cells = round(time.factor() * 1e9), table.cells(time.name)
        _numbers(table, [time])
        optional = find_columns(table, _STREAM)
        streams = [table.cells(optional[name].name) if name in optional else [(0, "")] * len(cells) for name in _STREAM]
        times = {}
        for stem, row in _rows_of(table, columns["frame"], stems).items():
            line, cell = cells[row]
            exact = Decimal(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))  # a float would lose nanoseconds
            if abs(time_ns := round(exact * step_ns)) >= 2**63:
                raise InputError(f"line {line}: {cell} is too large a time. Name the column time_ms or time_ns if so.")
            times[stem] = Time(time_ns, streams[0][row][1], streams[1][row][1])
        return times


def read_poses(path: Path, stems: Collection[str]) -> dict[str, np.ndarray]:
    """4x4 world_from_camera, from the rows of `frame,x,y,z,qw,qx,qy,qz` that are about these stems."""
    with about(path):
        table, columns = _read(path, _FRAME | _POSITION | _ROTATION)
        poses = _poses(table, columns)
        return {stem: poses[row] for stem, row in _rows_of(table, columns["frame"], stems).items()}


def read_boxes(path: Path) -> Boxes:
    """Rows of `x,y,z,length,width,height,qw,qx,qy,qz`."""
    with about(path):
        table, columns = _read(path, _POSITION | _SIZE | _ROTATION)
        sizes = _numbers(table, [columns[side] for side in _SIZE])
        if (wrong := (sizes < 0).any(axis=1)).any():
            raise InputError(f"line {table.cells(columns['x'].name)[wrong.argmax()][0]} has a negative size.")
        return Boxes(_poses(table, columns), sizes)


def _read(path: Path, wanted: Mapping[str, Quantity]) -> tuple[Table, dict[str, Column]]:
    def score(names: list[str]) -> int:
        return count if (count := len(find_columns(names, wanted))) > 1 else 0

    header = ",".join(wanted)
    table = parse_table(read_text(path, MAX_BYTES, names_files=True), tuple(wanted), Heading(score, header))
    columns = find_columns(table, wanted)
    if missing := [name for name in wanted if name not in columns]:
        raise InputError(f"there is no column {', '.join(missing)} among {', '.join(table)[:200]}. It needs {header}.")
    return table, columns


def _numbers(table: Table, columns: list[Column]) -> np.ndarray:
    """(N, K) finite values in SI units."""
    values = np.column_stack([table[column.name] * column.factor() for column in columns])
    for row, index in np.argwhere(~np.isfinite(values))[:1]:
        line, cell = table.cells(name := columns[index].name)[row]
        raise InputError(f"line {line}, column {name!r}: {cell!r} is not a number. Fill it in, or remove the line.")
    return values


def _poses(table: Table, columns: Mapping[str, Column]) -> np.ndarray:
    positions, rotations = (_numbers(table, [columns[name] for name in part]) for part in (_POSITION, _ROTATION))
    if (wrong := np.abs(np.linalg.norm(rotations.clip(-9, 9), axis=1) - 1) > 0.02).any():
        line = table.cells(columns["qw"].name)[wrong.argmax()][0]
        raise InputError(f"line {line}: qw, qx, qy, qz are not a unit quaternion. Look for a shifted column.")
    return rigid(positions, rotations)


def _rows_of(table: Table, frame: Column, stems: Collection[str]) -> dict[str, int]:
    """Each stem's row. A cell may be the image's file name, or a number whose leading zeros a spreadsheet dropped."""
    numbered = {stem.lstrip("0"): stem for stem in stems if stem.isdecimal()}
    rows: dict[str, int] = {}
    cells = table.cells(frame.name)
    for row, (line, cell) in enumerate(cells):
        is_file = cell.lower().endswith(IMAGE_SUFFIXES)
        spellings = (cell, is_file and cell.rpartition(".")[0], cell.isdecimal() and numbered.get(cell.lstrip("0")))
        if stem := next((name for name in spellings if name and name in stems), None):
            if stem in rows:
                raise InputError(f"lines {cells[rows[stem]][0]} and {line} are both for {stem}. Keep one of them.")
            rows[stem] = row
    if not rows:
        example = f", such as {cells[0][1][:80]!r}," if cells else ""
        raise InputError(f"no row{example} names an image. Column {frame.name!r} should hold the images' stems.")
    return rows
