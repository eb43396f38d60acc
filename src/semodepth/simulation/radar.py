"""Radar returns made up from any known depth, and the ways in which radar goes wrong. NumPy only, about 1 ms a call."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from semodepth.errors import InputError
from semodepth.geometry import Camera, Returns
from semodepth.geometry.points import NEAREST_DEPTH_M, is_in_view
from semodepth.simulation.surface import SCENERY, Surface

GHOST = -2  # in place of an object's index
_ANSWERING = 0.93  # share of the objects in the beam
_SURFACE_POINTS = 6000
_GHOST_DEPTHS_M = (2.0, 100.0)
_CLUSTER_RETURNS, _CLUSTER_SPREAD_M = 8, 0.8
_CORRUPTION_LIMITS = {
    "drop": (0, 1),
    "ghosts": (0, 100),
    "clusters": (0, 100),
    "range_bias": (-0.9, 9),
    "yaw_deg": (-180, 180),
    "pitch_deg": (-45, 45),
    "elevation_noise_deg": (0, 45),
}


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
    half_angle_deg: float = 90  # of the beam, to each side


# Fitted to nuScenes scene-0523 (Continental ARS408) and to Astyx HiRes2019's training frames.
PLANAR = RadarSensor(105, 0.6, None, 0.3, 0.7, 2.0, 1.9, 95, 0.33, 0.1)
IMAGING = RadarSensor(1050, 0.6, 1.6, 0.2, 0.6, 1.2, 1.55, 85, 0.47, 0.06)


def random_sensor(rng: np.random.Generator) -> RadarSensor:
    """A planar or 4D sensor around and between the two fitted ones, from clean to poor; or a long-range one."""
    draw, planar = rng.uniform, rng.random() < 0.5
    sensor = RadarSensor(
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
    if rng.random() < 0.75:
        return sensor
    # A narrow, low beam, which sees mostly vehicles and guard rails.
    beam = {"half_angle_deg": draw(8, 30), "beam_height_m": draw(0.8, 2), "reach_m": draw(100, 250)}
    return replace(sensor, count=int(draw(10, 80)), azimuth_noise_deg=draw(0.1, 0.6), **beam)


def surface_points(depth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random few thousand (column, row, metres) of a dense or sparse (H, W) map, leaving out 0 and sky."""
    known = np.flatnonzero((depth > NEAREST_DEPTH_M) & (depth < 250))
    chosen = rng.choice(known, _SURFACE_POINTS) if len(known) > _SURFACE_POINTS else known
    rows, columns = np.divmod(chosen, depth.shape[1])
    return np.column_stack([columns, rows, depth[rows, columns]])


def simulate_radar(
    surface: Surface | np.ndarray, camera: Camera, sensor: RadarSensor, rng: np.random.Generator
) -> Returns:
    """Returns from a `Surface`, or from (M, 3) columns, rows and metres. Doppler is left unknown."""
    return echoes(surface if isinstance(surface, Surface) else Surface.of(surface, camera), camera, sensor, rng)[0]


def echoes(
    surface: Surface, camera: Camera, sensor: RadarSensor, rng: np.random.Generator
) -> tuple[Returns, np.ndarray]:
    """The returns in view, and for each the index of the object that it came from, SCENERY or GHOST."""
    x, _, z = camera.unproject(surface.points).T
    azimuth = np.arctan2(x, z)
    reached = (np.abs(azimuth) < np.radians(sensor.half_angle_deg)) / (1 + (z / sensor.reach_m) ** 6)
    reached /= 1 + np.maximum(surface.height / (sensor.beam_height_m + 0.02 * z), 0) ** 6
    chance = reached * np.where(surface.standing > 0.3, 1, 0.02) * np.minimum(z, 50) ** sensor.far_bias
    if len(z) < 3 or not chance.sum() > 0:
        return Returns.from_projected(), np.empty(0, int)
    scattered = rng.choice(len(z), rng.poisson(sensor.count * rng.lognormal(0, 0.15)), p=chance / chance.sum())
    source = np.concatenate([scattered, _answers(surface.owner, reached, z, sensor, rng)])
    azimuth, height, z, count = azimuth[source], surface.height[source], z[source], len(source)

    kind = np.where(np.arange(count) < len(scattered), rng.random(count), np.nan)
    hidden, ghost = kind < sensor.see_through, kind > 1 - sensor.ghosts
    owner = np.select([ghost, hidden], [GHOST, SCENERY], surface.owner[source])
    z = z + hidden * (1 + rng.exponential(10 + 0.35 * z)) + rng.normal(0, sensor.range_noise_m, count)
    z = np.where(ghost, rng.uniform(*_GHOST_DEPTHS_M, count), z + (owner >= 0) * rng.exponential(0.3, count))
    azimuth += np.radians(rng.normal(0, np.where(ghost, 20, np.where(hidden, 2.5, sensor.azimuth_noise_deg))))
    if sensor.elevation_noise_deg is None:
        height = sensor.mount_height_m + z * rng.normal(0, 0.004)
    else:
        height = height + z * np.radians(rng.normal(0, sensor.elevation_noise_deg, count))
    x = z * np.tan(np.clip(azimuth, -1.5, 1.5))
    points = camera.to_image(np.column_stack([x, surface.ground @ (x, z, np.ones(count)) - height, z]))
    rcs = rng.gamma(2.2, np.where(hidden | ghost, 4, 5.2)) - 5
    returns = Returns.from_projected(points, has_elevation=sensor.elevation_noise_deg is not None, rcs=rcs)
    seen = (z > NEAREST_DEPTH_M) & (np.abs(azimuth) < np.radians(sensor.half_angle_deg + 1))
    seen &= is_in_view(returns.points, camera.width, camera.height)
    return returns[seen], owner[seen]


def _answers(
    owner: np.ndarray, reached: np.ndarray, z: np.ndarray, sensor: RadarSensor, rng: np.random.Generator
) -> np.ndarray:
    """Indices of points: a few on nearly every object in the beam, however small it is in the image."""
    chosen = [np.empty(0, int)]
    for index in np.unique(owner[(owner >= 0) & (reached > 0.3)]):
        own = np.flatnonzero(owner == index)
        count = (1 + rng.poisson(sensor.count / 150 * min(1, 20 / z[own].min()))) * (rng.random() < _ANSWERING)
        chosen.append(rng.choice(own, count, p=reached[own] / reached[own].sum()))
    return np.concatenate(chosen)


@dataclass(frozen=True)
class Corruption:
    drop: float = 0  # share of returns lost
    ghosts: float = 0  # false returns added for each true one
    range_bias: float = 0  # share added to every range; 0.05 reads 5% too far
    yaw_deg: float = 0  # the radar is turned this far to the right of its calibration
    pitch_deg: float = 0  # every elevation reads this much too high
    elevation_noise_deg: float = 0  # deviation added to each elevation
    clusters: float = 0  # false objects added, each of several returns, as a reflection of a vehicle gives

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
    if replace(corruption, drop=0, ghosts=0, clusters=0) != Corruption():
        x, y, z = camera.unproject(kept.points).T
        turned = (z + 1j * x) * (1 + corruption.range_bias) * np.exp(-1j * np.radians(corruption.yaw_deg))
        y = y - np.hypot(x, z) * np.radians(rng.normal(corruption.pitch_deg, corruption.elevation_noise_deg, len(y)))
        kept = kept.moved_to(camera.to_image(np.column_stack([turned.imag, y, turned.real])))
    ghosts = _ghosts(returns, camera, round(corruption.ghosts * len(returns)), rng)
    clusters = _clustered(_ghosts(returns, camera, round(corruption.clusters), rng), camera, rng)
    return Returns.merged([kept, ghosts, clusters]).in_view(camera.width, camera.height)


def _ghosts(returns: Returns, camera: Camera, count: int, rng: np.random.Generator) -> Returns:
    """False returns at any column and range. Each copies a true one's strength, Doppler and height over their plane."""
    if not count or not len(returns):
        return returns[:0]
    x, y, z = camera.unproject(returns.points).T
    plane = np.linalg.lstsq(np.column_stack([x, z, np.ones(len(z))]), y, rcond=None)[0]
    source = rng.integers(len(z), size=2 * count)  # twice over, since some fall out of view
    pixels = np.column_stack([rng.uniform(0, camera.width - 1, len(source)), returns.points[source, 1]])
    ghost_z = rng.uniform(*_GHOST_DEPTHS_M, len(source))
    ghost_x = camera.rays(pixels)[:, 0] * ghost_z
    ghost_y = y[source] + plane[0] * (ghost_x - x[source]) + plane[1] * (ghost_z - z[source])
    ghosts = returns[source].moved_to(camera.to_image(np.column_stack([ghost_x, ghost_y, ghost_z])))
    return ghosts.in_view(camera.width, camera.height)[:count]


def _clustered(centres: Returns, camera: Camera, rng: np.random.Generator) -> Returns:
    """Several returns around each, at its height."""
    members = centres[np.repeat(np.arange(len(centres)), _CLUSTER_RETURNS)]
    offsets = rng.normal(0, _CLUSTER_SPREAD_M, (len(members), 3)) * (1, 0, 1)
    return members.moved_to(camera.to_image(camera.unproject(members.points) + offsets)) if len(members) else members
