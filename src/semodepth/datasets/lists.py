"""What the layouts that list their frames in text files share."""

import logging
import os
from pathlib import Path

import numpy as np

from semodepth.errors import InputError
from semodepth.io.depth import read_depth
from semodepth.io.files import MB, about, read_text

log = logging.getLogger(__name__)


def read_list(path: Path) -> list[str]:
    """The entries of a file that has one a line. Empty lines and # comments are skipped."""
    with about(path):
        lines = (line.strip().strip('"') for line in read_text(path, 64 * MB, names_files=True).splitlines())
        return [line for line in lines if line and not line.startswith("#")]


def image_stems(images: Path, suffix: str, listing: Path | None = None) -> list[str]:
    """The stems of a folder's images; or those in a list, less the ones that a partial download lacks."""
    present = {name.removesuffix(suffix) for name in os.listdir(images) if name.endswith(suffix) and name[0] != "."}  # noqa: PTH208
    if listing and not listing.is_file():
        raise InputError(f"{listing} is missing, so there is no {listing.stem} split. Choose another, or --split all.")
    listed = list(dict.fromkeys(read_list(listing))) if listing else sorted(present)
    absent = [stem for stem in listed if stem not in present]
    if len(absent) == len(listed):
        names = f" that {listing} names. It should give one stem a line" if listing else ""
        raise InputError(f"{images} has no {suffix} image{names}.")
    if absent:
        log.warning(f"{len(absent):,} lines of {listing}, such as {absent[0][:80]!r}, name no image and are left out.")
    return [stem for stem in listed if stem in present]


def read_depth_of(image: np.ndarray, path: Path) -> np.ndarray:
    """A depth map, which must have its image's size."""
    depth = read_depth(path)
    if depth.shape != image.shape[:2]:
        raise InputError(
            f"{path}: this is {depth.shape[1]} x {depth.shape[0]}, but its image is "
            f"{image.shape[1]} x {image.shape[0]}. Save both at one size."
        )
    return depth


def points_of(depth: np.ndarray) -> np.ndarray:
    """The known pixels of an (H, W) map as (M, 3) float32 columns, rows and metres."""
    known = np.flatnonzero(depth > 0)
    rows, columns = np.divmod(known, depth.shape[1])
    return np.stack([columns, rows, depth.take(known)], axis=1, dtype=np.float32)
