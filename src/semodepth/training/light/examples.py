"""A view becomes a new example each time: other radar, other target points, another scale of the world."""

from dataclasses import replace

import cv2
import numpy as np

from semodepth.inputs import camera_of, make_inputs
from semodepth.nn.light.decoder import GUIDE_PER_PATCH
from semodepth.training.batches import Example, Item
from semodepth.training.light.cache import FreshViews
from semodepth.training.light.radar import DrawnRadar, draw_radar
from semodepth.training.light.views import TrainingView

POINTS = 768  # drawn from each of: the sweep, the dense target, its edges, and its objects
FEWEST_RETURNS_FOR_SCALE = 8
MOST_RETURNS = 1024  # one crowded example pads its whole batch
NOT_KNOWN = -1  # whether a target point is ground


class LightExamples:
    def __init__(self, views: FreshViews) -> None:
        self.views, self.recipe = views, views.recipe

    def __call__(self, item: Item, rng: np.random.Generator) -> Example:
        radar_rng, view_rng, rng = rng.spawn(3)  # so that an image-only run sees the same images and targets
        view, patches = self.views(item, view_rng)
        config, augmentation = self.recipe.network, self.recipe.augmentation
        radar = DrawnRadar(view.frame.returns[:0])
        if config.radar:
            radar = draw_radar(view, self.recipe.data[item.source].simulated_radar, augmentation, radar_rng)
        told = len(radar.returns) >= FEWEST_RETURNS_FOR_SCALE

        assert view.frame.up is not None
        up = view.frame.up + rng.normal(0, augmentation.pitch * (1 if rng.random() < 0.15 else 0.1), 3) * (0.5, 0, 1)
        height = _camera_height(view) * rng.lognormal(0, 0.02) * (rng.random() < augmentation.stated_height)
        other_world = (rng.random() < augmentation.other_worlds) * (told or height > 0)
        scale = np.exp(np.clip(rng.normal(0, 0.5), -1.1, 1.0) * other_world)
        returns = radar.returns.moved_to(radar.returns.points * (1, 1, scale))
        frame = replace(view.frame, returns=returns, up=up / np.linalg.norm(up), camera_height_m=height * scale)
        slots = min(MOST_RETURNS, max(1, len(returns)))
        example = {name: array[0] for name, array in make_inputs([frame], config, slots)._asdict().items()}
        grid = frame.image.shape[0] // self.views.patch, frame.image.shape[1] // self.views.patch
        if patches is not None:
            guide = grid[1] * GUIDE_PER_PATCH, grid[0] * GUIDE_PER_PATCH
            example |= {"patches": patches, "image": cv2.resize(example["image"], guide)}

        # Each kind of disturbance is often small, so that the model also learns to leave a good estimate alone.
        deviations = augmentation.world_scale, augmentation.local_scale, augmentation.local_scale
        overall, by_place, by_surface = rng.exponential(0.7, 3).clip(max=2) * deviations * told
        disturbance = cv2.resize(rng.normal(rng.normal(0, overall), by_place, (3, 5)), (2 * grid[1], 2 * grid[0]))
        if rng.random() < augmentation.missed_objects:
            disturbance += _missed(view, radar.moving, disturbance.shape, rng)
        channels, kept = self.views.channels, 1 - augmentation.feature_dropout
        numbers = {
            "channel_noise": (rng.normal(0, channels**-0.5, channels), (rng.random(channels) < kept) / kept),
            "targets": _targets(view, rng),
            "disturbance": disturbance[None],
            "disturbance_by_surface": by_surface,
            "log_scale": np.log(scale),
            "elevation": (radar.elevation_bias, radar.elevation_trust, len(returns) >= FEWEST_RETURNS_FOR_SCALE),
            "blind": view.blind,
        }
        size = grid[1] * GUIDE_PER_PATCH // 2, grid[0] * GUIDE_PER_PATCH // 2
        example["sky"] = cv2.resize(view.sky, size, interpolation=cv2.INTER_NEAREST_EXACT)
        return example | {name: np.asarray(value, np.float32) for name, value in numbers.items()}


def _camera_height(view: TrainingView) -> float:
    """Metres over the targets' ground, or 0 if that is not level enough to be a road."""
    assert view.frame.up is not None
    across, along, height = view.surface.ground
    normal = np.array([across, -1, along]) / np.linalg.norm([across, 1, along])
    return float(height * (normal @ view.frame.up > np.cos(np.radians(2)) and 0.3 < height < 5))


def _targets(view: TrainingView, rng: np.random.Generator) -> np.ndarray:
    """(4 x POINTS, 4) places from -1 to 1, metres, and whether each is ground. Zeros where a frame has no target."""
    surface, camera = view.surface, camera_of(view.frame)
    is_ground = (surface.standing < 0.15) & (surface.height < 0.3 + 0.01 * surface.points[:, 2])
    dense = np.column_stack([surface.points, is_ground])
    truth, edges = (np.pad(each, ((0, 0), (0, 1)), constant_values=NOT_KNOWN) for each in (view.truth, view.edges))
    # Far objects have few points and count as much as near ones. Without labels, whatever stands does.
    on_objects = dense[surface.owner >= 0] if (surface.owner >= 0).sum() > 20 else dense[~is_ground]
    groups = []
    for points, weights in ((truth, None), (dense, None), (edges, None), (on_objects, on_objects[:, 2].clip(max=50))):
        if len(points) < 20:
            points, weights = dense, None
        chances = None if weights is None else weights / weights.sum()
        groups.append(points[rng.choice(len(points), POINTS, p=chances)] if len(points) else np.zeros((POINTS, 4)))
    targets = np.concatenate(groups)
    targets[:, :2] = (targets[:, :2] + 0.5) / (camera.width, camera.height) * 2 - 1
    return targets


def _missed(
    view: TrainingView, objects: tuple[int, ...], size: tuple[int, ...], rng: np.random.Generator
) -> np.ndarray:
    """Errors in log depth that put some objects far off, as an image model does with vehicles in the dark."""
    errors, camera = np.zeros(size), camera_of(view.frame)
    for index in rng.permutation(objects)[:4]:
        cells = (view.surface.points[view.surface.owner == index, :2] + 0.5) * size[1] / camera.width
        outline = cv2.convexHull(cells.astype(np.int32))
        cv2.fillConvexPoly(errors, outline, rng.uniform(-0.3, 1.1))
    return cv2.GaussianBlur(errors, (3, 3), 0.6)
