"""PCD files, through pypcd4 once the header has been held to the file's size."""

import struct
from collections.abc import Mapping
from io import BufferedReader, BytesIO
from pathlib import Path

import numpy as np
from pypcd4 import Encoding, MetaData, PointCloud

from semodepth.errors import InputError
from semodepth.io.atomic import atomic_path

_MAX_HEADER_LINES = 100
_MAX_VALUES_PER_POINT = 2048


def parse_pcd(content: bytes, limit: int) -> np.ndarray:
    """A structured (N,) array, from a file in any of the three encodings that unpacks to at most `limit` bytes."""
    stream = BytesIO(content)
    header, dtype = _header(stream)
    size = header.points * dtype.itemsize
    if size > limit:
        raise InputError(f"the header promises {header.points:,} points, which is over the size limit.")
    if header.points == 0:
        return np.empty(0, dtype)
    left = len(content) - stream.tell()
    try:
        if header.data == Encoding.ASCII:  # pypcd4 takes only single spaces between values
            rows = [row for row in stream.read().decode().splitlines() if row.partition("#")[0].strip()]
            points = np.loadtxt(rows, dtype, ndmin=1) if rows else np.empty(0, dtype)  # it would warn of no rows
        elif header.data == Encoding.BINARY:
            points = np.frombuffer(content, dtype, min(header.points, left // dtype.itemsize), stream.tell())
        else:
            packed, unpacked = struct.unpack("<II", stream.read(8))
            if unpacked != size or packed > left - 8:
                raise ValueError("the compressed block has another size")
            whole = header.compose_header().encode() + content[len(content) - left :]
            points = PointCloud.from_fileobj(BufferedReader(BytesIO(whole))).pc_data
        if len(points) != header.points:
            raise ValueError(f"there are {len(points):,}")
    except (ValueError, TypeError, RuntimeError, struct.error) as error:
        raise InputError(
            f"the file is truncated or damaged: its header promises {header.points:,} points, but {error}. "
            "Copy or record it again."
        ) from None
    return points


def write_pcd(path: Path, fields: Mapping[str, np.ndarray]) -> None:
    """Write (N,) columns by name, in binary."""
    cloud = PointCloud.from_points(list(fields.values()), list(fields), [column.dtype for column in fields.values()])
    cloud.save(stream := BytesIO(), Encoding.BINARY)
    with atomic_path(path) as temporary:
        temporary.write_bytes(stream.getvalue())


def _header(stream: BytesIO) -> tuple[MetaData, np.dtype]:
    lines: list[str] = []
    while len(lines) < _MAX_HEADER_LINES and not (lines and lines[-1].startswith("DATA")):
        lines.append(stream.readline(4096).decode("utf-8-sig", errors="replace").strip())
    fields = next((line.split()[1:] for line in lines if line.startswith("FIELDS")), [])
    try:
        if not lines[-1].startswith("DATA"):
            raise ValueError("no DATA line")
        header = MetaData.parse_header([f"COUNT {'1 ' * len(fields)}", *lines, "VERSION 0.7"])  # COUNT is optional
        lengths = {len(header.fields), len(header.size), len(header.type), len(header.count)}
        if len(lengths) > 1 or sum(header.count) > _MAX_VALUES_PER_POINT:
            raise ValueError("fields disagree")
        return header, header.build_dtype()
    except (ValueError, LookupError):
        raise InputError(
            "the PCD header is truncated or damaged. It needs FIELDS, SIZE, TYPE and COUNT lines of equal length, "
            "then WIDTH, POINTS and DATA."
        ) from None
