"""Coloured point clouds, as binary PLY."""

from pathlib import Path

import numpy as np

from semodepth.io.atomic import atomic_path

_HEADER = """ply
format binary_little_endian 1.0
comment metres in the camera frame: x right, y down, z forward
element vertex {count}
property float x
property float y
property float z
property uchar red
property uchar green
property uchar blue
end_header
"""


def write_ply(path: Path, points: np.ndarray, colours: np.ndarray) -> None:
    """Write (N, 3) metres with their (N, 3) uint8 RGB."""
    vertices = np.hstack([np.ascontiguousarray(points, "<f4").view(np.uint8), colours])
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        file.write(_HEADER.format(count=len(points)).encode())
        vertices.tofile(file)
