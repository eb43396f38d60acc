"""The returns of a training example: recorded, simulated or exact, with the faults that real radars have."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from semodepth.geometry import Camera, Returns
from semodepth.inputs import camera_of
from semodepth.simulation.radar import GHOST, Corruption, corrupt, echoes, random_sensor
from semodepth.training.light.settings import Augmentation
from semodepth.training.light.views import TrainingView

SURFACE_POINTS = 5000  # that radar is simulated from
_NATURAL_SCATTER_DEG = 0.4, 1.5  # of elevation about the ground, for a planar radar and a 4D one


class DrawnRadar(NamedTuple):
    returns: Returns
    moving: tuple[int, ...] = ()  # the objects that gave a moving return, where that is known
    elevation_bias: float = 0.0  # radians by which every return was lowered
    elevation_trust: float = 1.0  # the share of the variance of elevation that was not added to it


def draw_radar(
    view: TrainingView, simulated_share: float, augmentation: Augmentation, rng: np.random.Generator
) -> DrawnRadar:
    returns, camera, moving = view.frame.returns, camera_of(view.frame), tuple[int, ...]()
    kind = rng.random()
    if kind < augmentation.no_radar:
        return DrawnRadar(returns[:0])
    if kind < augmentation.no_radar + augmentation.exact_points:
        points = view.truth[rng.permutation(len(view.truth))[: int(np.exp(rng.uniform(np.log(60), np.log(450))))]]
        return DrawnRadar(Returns.from_projected(points, has_elevation=True, accuracy=rng.uniform(0.005, 0.08, 3)))
    if rng.random() < simulated_share or not len(returns):
        returns, moving = _simulated(view, camera, rng)
    elif rng.random() < augmentation.narrow_beam:
        ahead = np.abs(camera.rays(returns.points[:, :2])[:, 0]) < rng.uniform(0.12, 0.5)
        returns = returns[rng.permutation(np.flatnonzero(ahead))[: rng.integers(10, 100)]]

    faulty = rng.random() < augmentation.elevation_faults
    corruption = Corruption(
        drop=rng.uniform(0, 0.8) * (rng.random() < 0.25),
        ghosts=rng.uniform(0, 2.5) * (rng.random() < augmentation.ghosts),
        yaw_deg=rng.normal(0, 1.5 if rng.random() < 0.15 else 0.25),
        pitch_deg=rng.uniform(0.8, 4.5) * rng.choice([-1, 1]) * faulty,
        elevation_noise_deg=rng.uniform(0, 2) * rng.random() * faulty,
    )
    natural = _NATURAL_SCATTER_DEG[int(returns.has_elevation.any())] ** 2
    returns = corrupt(returns, camera, corruption, rng)
    if corruption.elevation_noise_deg > 0.1:
        returns = replace(returns, has_elevation=np.ones(len(returns), bool))
    # Many radars report no strength or no Doppler.
    unknown = {name: np.full(len(returns), np.nan, np.float32) for name in ("rcs", "own_speed") if rng.random() < 0.2}
    trust = natural / (natural + corruption.elevation_noise_deg**2)
    return DrawnRadar(replace(returns, **unknown), moving, -np.radians(corruption.pitch_deg), trust)


def _simulated(view: TrainingView, camera: Camera, rng: np.random.Generator) -> tuple[Returns, tuple[int, ...]]:
    """Any labelled object may be given a speed: one image cannot show that it was parked."""
    surface = view.surface.subset(slice(SURFACE_POINTS))
    returns, owner = echoes(surface, camera, random_sensor(rng), rng)
    objects = np.unique(owner[owner >= 0])
    moving = objects[rng.random(len(objects)) < rng.uniform(0.2, 1.6)]
    strays = rng.random(len(owner)) < np.where(owner == GHOST, 0.25, 0.02) * rng.random()  # multipath, hidden traffic
    speed = np.exp(rng.uniform(0, 3.6, owner.max(initial=0) + 1))[owner.clip(0)] * (np.isin(owner, moving) | strays)
    own_speed = np.abs(speed + rng.normal(0, 0.12, len(owner))).astype(np.float32)
    return replace(returns, own_speed=own_speed), tuple(moving.tolist())
