"""Sensor clouds, and their points as the camera sees them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from semodepth.errors import InputError
from semodepth.geometry.camera import Camera
from semodepth.geometry.doppler import fit_velocity
from semodepth.geometry.transforms import transform

NEAREST_DEPTH_M = 1.0  # nearer points are the vehicle itself


@dataclass(frozen=True)
class Cloud:
    """Points in a sensor's own frame."""

    xyz: np.ndarray  # (N, 3) metres
    rcs: np.ndarray | None = None  # (N,) echo strength, in any decibel scale
    doppler: np.ndarray | None = None  # (N,) radial speed in m/s, as it was measured if that was recorded
    compensated: np.ndarray | None = None  # (N,) the same less the rig's own motion, where both were recorded


class Scan(NamedTuple):
    """All of one radar's returns, in view or not, with Doppler as it was recorded."""

    cloud: Cloud
    camera_from_radar: np.ndarray  # 4x4


class Accuracy(NamedTuple):
    """Standard deviations of a sensor's points; NaN where not stated."""

    range_m: float = np.nan
    bearing_deg: float = np.nan
    elevation_deg: float = np.nan


@dataclass(frozen=True)
class Returns:
    """Sparse depth on the image, from a radar or any other sensor."""

    points: np.ndarray  # (N, 3) float32: column, row, metres
    has_elevation: np.ndarray  # (N,) bool; False where the sensor is planar, so that the row says little
    rcs: np.ndarray  # (N,) float32; NaN where unknown
    doppler: np.ndarray  # (N,) float32; NaN where unknown
    own_speed: np.ndarray  # (N,) float32 m/s: the size of the Doppler that the rig's motion does not explain, or NaN
    accuracy: np.ndarray  # (N, 3) float32: see `Accuracy`

    @classmethod
    def from_projected(
        cls,
        points: ArrayLike = (),
        *,
        has_elevation: ArrayLike | None = None,
        rcs: ArrayLike | None = None,
        doppler: ArrayLike | None = None,
        own_speed: ArrayLike | None = None,
        accuracy: ArrayLike | None = None,
    ) -> Self:
        """From rows of column, row, metres. Left out, `has_elevation` is told from whether they lie in a plane."""
        rows = np.asarray(points, np.float32)
        if rows.size and (rows.ndim > 2 or rows.shape[-1:] != (3,)):
            raise InputError(f"Projected returns must be rows of column, row, metres, but have shape {rows.shape}.")
        rows = rows.reshape(-1, 3)

        def column(values: ArrayLike | None, dtype: type = np.float32, *shape: int) -> np.ndarray:
            return np.broadcast_to(np.asarray(np.nan if values is None else values, dtype), (len(rows), *shape)).copy()

        elevation = not _lie_in_a_plane(rows) if has_elevation is None else has_elevation
        measured = column(rcs), column(doppler), column(own_speed), column(accuracy, np.float32, 3)
        return cls(rows, column(elevation, bool), *measured)

    @classmethod
    def merged(cls, parts: Sequence["Returns"]) -> Self:
        """The returns of several sensors or sweeps as one set."""
        parts = [cls.from_projected(), *parts]
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, which: np.ndarray | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[which] for field in fields(self)))

    def in_view(self, width: int, height: int) -> Self:
        """The returns with a finite, positive depth that round to a pixel of the image."""
        return self[is_in_view(self.points, width, height)]

    def moved_to(self, points: np.ndarray) -> Self:
        """The same returns at other (N, 3) columns, rows and metres."""
        return replace(self, points=points.astype(np.float32))


@np.errstate(all="ignore")
def project_radar(
    cloud: Cloud, camera_from_radar: np.ndarray, camera: Camera, accuracy: Accuracy | None = None
) -> Returns:
    """The returns of a cloud that the camera sees."""
    heights = cloud.xyz[np.isfinite(cloud.xyz[:, 2]), 2]
    planar = len(heights) == 0 or np.abs(heights).max() < 1e-3 or (len(heights) > 2 and np.ptp(heights) < 1e-3)
    points = _project(cloud.xyz, camera_from_radar, camera)
    doppler = cloud.doppler if cloud.compensated is None else cloud.compensated
    fit = fit_velocity(cloud.xyz, doppler)
    own_speed = None if fit is None else np.abs(fit.residuals)
    returns = Returns.from_projected(
        points, has_elevation=not planar, rcs=cloud.rcs, doppler=doppler, own_speed=own_speed, accuracy=accuracy
    )
    return returns[points[:, 2] > NEAREST_DEPTH_M].in_view(camera.width, camera.height)


def project_lidar(xyz: np.ndarray, camera_from_lidar: np.ndarray, camera: Camera) -> np.ndarray:
    """Scoring truth from one (N, 3) sweep: (M, 3) whole columns, rows and metres, beyond 1 m, nearest on a pixel."""
    points = _project(xyz, camera_from_lidar, camera)
    points = points[points[:, 2] > NEAREST_DEPTH_M]
    points = points[nearest_per_pixel(points, camera.width, camera.height)]
    points[:, :2] = np.rint(points[:, :2])
    return points


def nearest_per_pixel(points: np.ndarray, width: int, height: int) -> np.ndarray:
    """Indices into (N, 3) columns, rows and metres of the nearest point on each pixel, in row-major pixel order."""
    seen = np.flatnonzero(is_in_view(points, width, height))
    columns, rows = np.rint(points[seen, :2]).astype(np.int64).T
    pixel = rows * width + columns
    order = np.lexsort((points[seen, 2], pixel))
    return seen[order[np.diff(pixel[order], prepend=-1) != 0]]


def rescaled(points: np.ndarray, old: Sequence[int], new: Sequence[int]) -> np.ndarray:
    """(N, 2) columns and rows, or (N, 3) with metres, on an image resized from one width and height to another."""
    return np.column_stack([(points[:, :2] + 0.5) * np.divide(new, old) - 0.5, points[:, 2:]]).astype(np.float32)


def rasterise(points: np.ndarray, width: int, height: int) -> np.ndarray:
    """(N, 3) columns, rows and metres to a float32 (height, width) map: nearest wins, 0 where there is none."""
    points = points[nearest_per_pixel(points, width, height)]
    columns, rows = np.rint(points[:, :2]).astype(np.int64).T
    depth = np.zeros((height, width), np.float32)
    depth[rows, columns] = points[:, 2]
    return depth


def _project(xyz: np.ndarray, camera_from_sensor: np.ndarray, camera: Camera) -> np.ndarray:
    with np.errstate(invalid="ignore", over="ignore"):  # clouds may hold NaN or infinite points, which are dropped
        return camera.to_image(transform(camera_from_sensor, xyz)).astype(np.float32)


def is_in_view(points: np.ndarray, width: int, height: int) -> np.ndarray:
    """Which of (N, 3) columns, rows and metres have a finite, positive depth and round to a pixel of the image."""
    columns, rows, depth = np.rint(points[:, 0]), np.rint(points[:, 1]), points[:, 2]
    return (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height) & (depth > 0) & np.isfinite(depth)


def _lie_in_a_plane(points: np.ndarray) -> bool:
    """On a plane, the row is affine in the column and inverse depth, whatever the intrinsics."""
    points = points[np.isfinite(points).all(1) & (points[:, 2] > 0)].astype(np.float64)
    if len(points) < 6:
        return True  # too few to tell, and trusting no row is the safe side
    basis = np.column_stack([points[:, 0], 1 / points[:, 2], np.ones(len(points))])
    residual = points[:, 1] - basis @ np.linalg.lstsq(basis, points[:, 1], rcond=None)[0]
    return bool(np.median(np.abs(residual)) < max(0.5, 0.003 * np.ptp(points[:, 0])))
