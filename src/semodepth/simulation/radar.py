"""Radar returns made up from any known depth, and the ways in which radar goes wrong. NumPy only, about 1 ms a call."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from semodepth.errors import InputError
from semodepth.geometry import Camera, Returns
from semodepth.geometry.points import NEAREST_DEPTH_M

_SURFACE_POINTS = 6000
_GHOST_DEPTHS_M = (2.0, 100.0)
_CORRUPTION_LIMITS = {"drop": (0, 1), "ghosts": (0, 100), "range_bias": (-0.9, 9), "yaw_deg": (-180, 180)}


@dataclass(frozen=True)
class RadarSensor:
    count: int  # returns in view, on average
    azimuth_noise_deg: float
    elevation_noise_deg: float | None  # None for a planar sensor, which reports every return in its own plane
    range_noise_m: float
    mount_height_m: float
    beam_height_m: float  # surfaces higher than this above the ground fade out
    far_bias: float  # a surface point's chance of returning grows as depth to this power, up to 50 m
    reach_m: float  # surfaces farther than this fade out
    see_through: float  # share of returns from something hidden behind the surface
    ghosts: float  # share of returns from nothing


# Fitted to nuScenes scene-0523 (Continental ARS408) and to Astyx HiRes2019's training frames.
PLANAR = RadarSensor(105, 0.6, None, 0.3, 0.7, 2.0, 1.9, 95, 0.33, 0.1)
IMAGING = RadarSensor(1050, 0.6, 1.6, 0.2, 0.6, 1.2, 1.55, 85, 0.47, 0.06)


def random_sensor(rng: np.random.Generator) -> RadarSensor:
    """A planar or 4D sensor around and between the two fitted ones, from clean to poor."""
    draw, planar = rng.uniform, rng.random() < 0.5
    return RadarSensor(
        count=int(np.exp(draw(*np.log((25, 300) if planar else (120, 1800))))),
        azimuth_noise_deg=draw(0.15, 1.0),
        elevation_noise_deg=None if planar else draw(0.3, 2.0),
        range_noise_m=draw(0.05, 0.5),
        mount_height_m=draw(0.3, 1.0),
        beam_height_m=draw(1, 3 if planar else 5),
        far_bias=draw(0.7, 2),
        reach_m=draw(55, 150),
        see_through=draw(0.05, 0.55),
        ghosts=draw(0, 0.15),
    )


def surface_points(depth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random few thousand (column, row, metres) of a dense or sparse (H, W) map, leaving out 0 and sky."""
    known = np.flatnonzero((depth > NEAREST_DEPTH_M) & (depth < 250))
    chosen = rng.choice(known, _SURFACE_POINTS) if len(known) > _SURFACE_POINTS else known
    rows, columns = np.divmod(chosen, depth.shape[1])
    return np.column_stack([columns, rows, depth[rows, columns]])


def simulate_radar(surface: np.ndarray, camera: Camera, sensor: RadarSensor, rng: np.random.Generator) -> Returns:
    """Returns from (M, 3) columns, rows and metres of visible surfaces. Doppler is left unknown."""
    if len(surface) < 3:
        return Returns.from_projected()
    x, y, z = _unproject(surface, camera)
    ground, height, standing = _ground(x, y, z)
    chance = np.where(standing > 0.3, 1, 0.02) * np.minimum(z, 50) ** sensor.far_bias / (1 + (z / sensor.reach_m) ** 6)
    chance /= 1 + np.maximum(height / (sensor.beam_height_m + 0.02 * z), 0) ** 6
    count = rng.poisson(sensor.count * rng.lognormal(0, 0.15))
    source = rng.choice(len(z), count, p=chance / chance.sum())
    azimuth, height, z = np.arctan2(x, z)[source], height[source], z[source]

    kind = rng.random(count)
    hidden, ghost = kind < sensor.see_through, kind > 1 - sensor.ghosts
    z = z + hidden * (1 + rng.exponential(10 + 0.35 * z)) + rng.normal(0, sensor.range_noise_m, count)
    z = np.where(ghost, rng.uniform(*_GHOST_DEPTHS_M, count), z)
    azimuth += np.radians(rng.normal(0, np.where(ghost, 20, np.where(hidden, 2.5, sensor.azimuth_noise_deg))))
    if sensor.elevation_noise_deg is None:
        height = sensor.mount_height_m + z * rng.normal(0, 0.004)
    else:
        height = height + z * np.radians(rng.normal(0, sensor.elevation_noise_deg, count))
    x = z * np.tan(np.clip(azimuth, -1.5, 1.5))
    points = _project(x, ground @ (x, z, np.ones(count)) - height, z, camera)
    rcs = rng.gamma(2.2, np.where(hidden | ghost, 4, 5.2)) - 5
    returns = Returns.from_projected(points, has_elevation=sensor.elevation_noise_deg is not None, rcs=rcs)
    return returns[z > NEAREST_DEPTH_M].in_view(camera.width, camera.height)


@dataclass(frozen=True)
class Corruption:
    drop: float = 0  # share of returns lost
    ghosts: float = 0  # false returns added for each true one
    range_bias: float = 0  # share added to every range; 0.05 reads 5% too far
    yaw_deg: float = 0  # the radar is turned this far to the right of its calibration

    def __post_init__(self) -> None:
        for name, (least, most) in _CORRUPTION_LIMITS.items():
            if not least <= getattr(self, name) <= most:
                raise InputError(f"A radar corruption's {name} is from {least} to {most}, not {getattr(self, name)}.")

    @classmethod
    def parse(cls, text: str) -> Self:
        """From text such as "drop=0.5,ghosts=2"."""
        try:
            pairs = [setting.split("=") for setting in text.split(",")]
            settings = {name.strip().replace("-", "_"): float(value) for name, value in pairs}
        except ValueError:
            settings = {}
        if not settings or settings.keys() - _CORRUPTION_LIMITS.keys():
            raise InputError(
                f"{text!r} is not a radar corruption. Give NAME=NUMBER, such as drop=0.5,ghosts=2, "
                f"with names from: {', '.join(_CORRUPTION_LIMITS)}."
            )
        return cls(**settings)


def corrupt(returns: Returns, camera: Camera, corruption: Corruption, rng: np.random.Generator) -> Returns:
    """What a faulty radar would have reported."""
    kept = returns[rng.random(len(returns)) >= corruption.drop]
    if corruption.range_bias or corruption.yaw_deg:
        x, y, z = _unproject(kept.points, camera)
        turned = (z + 1j * x) * (1 + corruption.range_bias) * np.exp(-1j * np.radians(corruption.yaw_deg))
        kept = kept.moved_to(_project(turned.imag, y, turned.real, camera))
    ghosts = _ghosts(returns, camera, round(corruption.ghosts * len(returns)), rng)
    return Returns.merged([kept, ghosts]).in_view(camera.width, camera.height)


def _ghosts(returns: Returns, camera: Camera, count: int, rng: np.random.Generator) -> Returns:
    """False returns at any column and range. Each copies a true one's strength, Doppler and height over their plane."""
    if not count:
        return returns[:0]
    x, y, z = _unproject(returns.points, camera)
    plane = np.linalg.lstsq(np.column_stack([x, z, np.ones(len(z))]), y, rcond=None)[0]
    source = rng.integers(len(z), size=2 * count)  # twice over, since some fall out of view
    pixels = np.column_stack([rng.uniform(0, camera.width - 1, len(source)), returns.points[source, 1]])
    ghost_z = rng.uniform(*_GHOST_DEPTHS_M, len(source))
    ghost_x = camera.rays(pixels)[:, 0] * ghost_z
    ghost_y = y[source] + plane[0] * (ghost_x - x[source]) + plane[1] * (ghost_z - z[source])
    ghosts = returns[source].moved_to(_project(ghost_x, ghost_y, ghost_z, camera))
    return ghosts.in_view(camera.width, camera.height)[:count]


def _ground(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ground's y as a plane in (x, z, 1); each point's height over it, and over the lowest point near it."""
    cell = np.clip(np.log(z) * 4, 0, 31).astype(int) * 16 + np.clip(x / z * 6 + 8, 0, 15).astype(int)

    def over_lowest(height: np.ndarray) -> np.ndarray:
        lowest = np.full(32 * 16, np.inf)
        np.minimum.at(lowest, cell, height)
        return height - lowest[cell]

    basis = np.column_stack([x, z, np.ones(len(z))])
    low = np.flatnonzero(over_lowest(-y) == 0)
    weight = 1 / z[low]
    for _ in range(4):  # cells that show no ground lie above the plane, and lose their weight
        plane = np.linalg.lstsq(basis[low] * weight[:, None], y[low] * weight, rcond=None)[0]
        weight = 1 / z[low] / (1 + (np.maximum(basis[low] @ plane - y[low], 0) / 0.15) ** 2)
    height = basis @ plane - y
    return plane, height, np.where(height > 1, height, over_lowest(height))


def _unproject(points: np.ndarray, camera: Camera) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rays, z = camera.rays(points[:, :2]), points[:, 2].astype(np.float64)
    return rays[:, 0] * z, rays[:, 1] * z, z


def _project(x: np.ndarray, y: np.ndarray, z: np.ndarray, camera: Camera) -> np.ndarray:
    return np.column_stack([camera.project(np.column_stack([x, y, z])), z])
