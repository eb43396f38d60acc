"""Depth maps: NPY in float32 metres, and KITTI's PNG in uint16 metres x 256. 0 is unknown in both."""

from pathlib import Path

import cv2
import numpy as np

from semodepth.errors import InputError
from semodepth.io.arrays import encode_npy, read_npy
from semodepth.io.atomic import write_files
from semodepth.io.files import about, read_bytes
from semodepth.io.images import MAX_BYTES, decode, encode_image

DEPTH_SUFFIXES = (".npy", ".png")
_STEPS_PER_METRE = 256


def read_depth(path: Path | str) -> np.ndarray:
    """(H, W) float32 metres."""
    path = Path(path)
    with about(path):
        if path.suffix.lower() == ".npy":
            depth = read_npy(path, MAX_BYTES)
            if depth.ndim < 2 or depth.size != depth.shape[-2] * depth.shape[-1] or depth.dtype.kind != "f":
                raise InputError(f"a depth map is H x W floats in metres, not {depth.dtype} of shape {depth.shape}.")
            return depth.reshape(depth.shape[-2:]).astype(np.float32)
        steps = decode(read_bytes(path, MAX_BYTES), cv2.IMREAD_UNCHANGED)
        if steps.ndim != 2 or steps.dtype != np.uint16:
            raise InputError("a depth PNG has one 16-bit channel of metres x 256, and this does not. Is it a preview?")
        return np.multiply(steps, 1 / _STEPS_PER_METRE, dtype=np.float32)


def write_depth(path: Path | str, depth: np.ndarray) -> None:
    """Write (H, W) metres in the format of the path's suffix."""
    path = Path(path)
    with about(path):
        write_files({path: encode_depth(depth, path.suffix)})


def encode_depth(depth: np.ndarray, suffix: str) -> bytes:
    """The bytes of a file with this suffix. A PNG holds 255.996 m for anything farther."""
    if suffix.lower() not in DEPTH_SUFFIXES:
        raise InputError(f"a depth map's name must end in {' or '.join(DEPTH_SUFFIXES)}.")
    if suffix.lower() == ".npy":
        return encode_npy(depth.astype(np.float32, copy=False))
    steps = np.fmin(np.fmax(depth, 0, dtype=np.float32), 65535 / _STEPS_PER_METRE) * _STEPS_PER_METRE
    return encode_image(np.rint(steps).astype(np.uint16), ".png")
