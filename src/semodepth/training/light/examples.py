"""A cached view becomes a new example each time: other radar, other target points, another scale of the world."""

from dataclasses import replace

import numpy as np

from semodepth.geometry import Returns
from semodepth.inputs import camera_of, ray_grid, return_rows
from semodepth.simulation.radar import Corruption, corrupt, random_sensor, simulate_radar
from semodepth.training.batches import Example, Item
from semodepth.training.light.cache import ViewCache
from semodepth.training.light.views import TrainingView

POINTS = 1024  # drawn from the sweep, from the dense target, and from its edges
DENSE_FROM_POINTS = 10_000
EDGE_SQUARE = 10  # pixels
SURFACE_POINTS = 4000  # that radar is simulated from
FEWEST_RETURNS_FOR_SCALE = 8
MOST_RETURNS = 2048  # one crowded example pads its whole batch


class CachedViews:
    def __init__(self, cache: ViewCache) -> None:
        self.cache, self.recipe = cache, cache.recipe

    def __call__(self, item: Item, rng: np.random.Generator) -> Example:
        view, guide, patches = self.cache.read(item)
        augmentation = self.recipe.augmentation
        radar_rng, rng = rng.spawn(2)  # so that an image-only run sees the same images and targets
        frame = replace(view.frame, returns=self._radar(item, view, radar_rng))
        returns, rays = return_rows(frame, self.recipe.network, MOST_RETURNS), ray_grid(frame)
        rays[1] += rng.normal() * augmentation.pitch * (1 if rng.random() < 0.25 else 0.12)

        height, width = frame.image.shape[:2]
        targets = np.concatenate([_drawn(each, rng) for each in (view.truth, view.dense, _at_edges(view.dense))])
        targets[:, :2] = (targets[:, :2] + 0.5) / (width, height) * 2 - 1
        # Each kind of disturbance is often small, so that the model also learns to leave a good estimate alone.
        scales = augmentation.world_scale, augmentation.local_scale, augmentation.local_scale
        overall, by_place, by_surface = (
            rng.exponential(0.7, 3).clip(max=2) * scales * (len(returns) >= FEWEST_RETURNS_FOR_SCALE)
        )
        kept = 1 - augmentation.feature_dropout
        noise = {
            "kept_channels": (rng.random(patches.shape[2]) < kept) / kept,
            "scale_by_place": rng.normal(0, overall) + rng.normal(0, by_place, (3, 5)),
            "scale_by_surface": by_surface,
            "scale_direction": rng.normal(0, patches.shape[2] ** -0.5, patches.shape[2]),
        }
        example = {"image": guide, "patches": patches, "returns": returns, "rays": rays, "targets": targets}
        return (
            example
            | {"sky": view.sky[::2, ::2]}
            | {name: np.asarray(value, np.float32) for name, value in noise.items()}
        )

    def _radar(self, item: Item, view: TrainingView, rng: np.random.Generator) -> Returns:
        augmentation, returns, camera = self.recipe.augmentation, view.frame.returns, camera_of(view.frame)
        if not self.recipe.network.radar or rng.random() < augmentation.no_radar:
            return returns[:0]
        if rng.random() < self.recipe.data[item.source].simulated_radar or not len(returns):
            returns = simulate_radar(view.dense[:SURFACE_POINTS], camera, random_sensor(rng), rng)
        corruption = Corruption(
            drop=rng.uniform(0, 0.8) * (rng.random() < 0.3),
            ghosts=rng.uniform(0, 2.5) * (rng.random() < augmentation.ghosts),
            yaw_deg=rng.normal(0, 0.3),
        )
        returns = corrupt(returns, camera, corruption, rng)
        # Many radars report neither.
        unknown = {name: np.full(len(returns), np.nan, np.float32) for name in ("rcs", "doppler") if rng.random() < 0.3}
        return replace(returns, **unknown)


def _drawn(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The same number from every frame, so that frames count alike; zeros from a frame with no target."""
    return points[rng.integers(len(points), size=POINTS)] if len(points) else np.zeros((POINTS, 3), np.float32)


def _at_edges(points: np.ndarray) -> np.ndarray:
    """The points of a dense target in squares where depth jumps. Sparse targets are too often misplaced there."""
    if len(points) < DENSE_FROM_POINTS:
        return points
    columns, rows = ((points[:, :2] + 0.5) // EDGE_SQUARE).astype(np.intp).T
    square = rows * (columns.max() + 1) + columns
    nearest, farthest = np.full(square.max() + 1, np.inf, np.float32), np.zeros(square.max() + 1, np.float32)
    np.minimum.at(nearest, square, points[:, 2])
    np.maximum.at(farthest, square, points[:, 2])
    at_edge = (farthest > 1.3 * nearest)[square]
    return points[at_edge] if at_edge.sum() > POINTS // 4 else points
