"""Coloured point clouds, as binary PLY."""

import numpy as np

CAMERA_FRAME = "metres in the camera frame: x right, y down, z forward"
_HEADER = """ply
format binary_little_endian 1.0
comment {comment}
element vertex {count}
property float x
property float y
property float z
property uchar red
property uchar green
property uchar blue
end_header
"""


def encode_ply(points: np.ndarray, colours: np.ndarray, comment: str = CAMERA_FRAME) -> bytes:
    """The file's bytes, from (N, 3) metres and their (N, 3) uint8 RGB. The comment is one line of ASCII."""
    vertices = np.hstack([np.ascontiguousarray(points, "<f4").view(np.uint8), colours])
    return _HEADER.format(comment=comment, count=len(points)).encode() + vertices.tobytes()
