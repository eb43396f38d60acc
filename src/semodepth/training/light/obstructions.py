"""Things put in front of a training view: a plain obstacle, the vehicle's own body, or a fault of the camera."""

from dataclasses import replace

import cv2
import numpy as np

from semodepth.geometry import Camera
from semodepth.inputs import camera_of
from semodepth.simulation import camera_faults
from semodepth.simulation.surface import SCENERY, Surface
from semodepth.training.light.lighting import relight
from semodepth.training.light.settings import Augmentation
from semodepth.training.light.sky import SKY, SOLID, UNKNOWN
from semodepth.training.light.views import TrainingView

_FAULTS = (camera_faults.sun_glare, camera_faults.wet_lens, camera_faults.low_light)


def obstructed(view: TrainingView, augmentation: Augmentation, rng: np.random.Generator) -> TrainingView:
    """The view under other light, and now and then with something in the way."""
    camera = camera_of(view.frame)
    image = relight(view.frame.image, view.sky == SKY, rng, augmentation.night)
    if rng.random() < augmentation.obstacles and len(view.surface.points):
        image, view = _with_panel(image, view, camera, rng)
    if rng.random() < augmentation.bonnet and (top := camera.cy + camera.fy * rng.uniform(0.1, 0.35)) < camera.height:
        image, mask = camera_faults.bonnet(image, top, rng)
        image = image * ~mask[..., None] if rng.random() < 0.2 else image  # as a rig's mask leaves it
        below = (np.arange(camera.height)[:, None] - camera.cy).clip(1) / camera.fy
        view = _covered(view, mask, np.broadcast_to((0.35 / below).clip(0.6, 2), mask.shape), SCENERY, rng)
    for fault in _FAULTS:
        if rng.random() < augmentation.camera_faults / len(_FAULTS):
            image = fault(image, rng)
    if rng.random() < augmentation.camera_failure:
        image = camera_faults.failure(image, rng)
        view = replace(view, sky=np.full_like(view.sky, UNKNOWN), blind=True)
    return replace(view, frame=replace(view.frame, image=(image.clip(0, 1) * 255 + 0.5).astype(np.uint8)))


def _with_panel(
    image: np.ndarray, view: TrainingView, camera: Camera, rng: np.random.Generator
) -> tuple[np.ndarray, TrainingView]:
    """A featureless upright board, such as a gate or the back of a trailer, which only the radar can place."""
    surface, draw = view.surface, rng.uniform
    metres = np.exp(draw(np.log(3), np.log(18)))
    x = metres * camera.rays(np.array([[draw(0.1, 0.9) * camera.width, camera.cy]]))[0, 0]
    foot = surface.ground @ (x, metres, 1) - draw(0, 0.7) * (draw() < 0.4)
    half, tall = draw(0.4, 2.2), draw(1, 3.8)
    corners = camera.project(np.array([[x - half, foot - tall, metres], [x + half, foot, metres]]))
    (left, top), (right, bottom) = np.nan_to_num(corners).clip(0, (camera.width, camera.height)).astype(int)
    mask = np.zeros(image.shape[:2], bool)
    mask[top:bottom, left:right] = True
    behind = surface.points[_under(mask, surface.points), 2]
    if not 0.003 < mask.mean() < 0.7 or (len(behind) and np.mean(behind < 0.8 * metres) > 0.15):
        return image, view
    colour = rng.choice([0, 1, draw(), draw()]) + rng.normal(0, 0.15, 3) * (draw() < 0.3)
    shading = cv2.resize(rng.normal(0, 0.06, (2, 2)) * (draw() < 0.4), mask.shape[::-1])
    image = np.where(mask[..., None], colour + shading[..., None], image).astype(np.float32)
    view = _covered(view, mask, np.full(mask.shape, metres), surface.owner.max() + 1, rng)
    return image, replace(view, frame=replace(view.frame, returns=view.frame.returns[:0]))  # they would pass through


def _covered(
    view: TrainingView, mask: np.ndarray, depth: np.ndarray, owner: int, rng: np.random.Generator
) -> TrainingView:
    """With the targets under an (H, W) mask replaced by points of the (H, W) depth."""
    surface, (rows, columns) = view.surface, np.nonzero(mask)
    if not len(rows):
        return view
    chosen = rng.integers(len(rows), size=round(len(surface.points) * min(0.4, 0.03 + mask.mean())))
    new = np.column_stack([columns, rows, depth[mask]])[chosen].astype(np.float32)
    x, y, z = camera_of(view.frame).unproject(new).T
    height = surface.ground @ (x, z, np.ones(len(z))) - y
    kept = surface.subset(~_under(mask, surface.points))
    added = new, height, np.maximum(height, 0.5), np.full(len(new), owner)
    surface = Surface(*(np.concatenate(pair) for pair in zip(kept[:-1], added, strict=True)), surface.ground)  # type: ignore[call-arg]
    truth, edges = (points[~_under(mask, points)] for points in (view.truth, view.edges))
    surface = surface.subset(rng.permutation(len(surface.points)))
    return replace(view, truth=truth, surface=surface, edges=edges, sky=np.where(mask, np.uint8(SOLID), view.sky))


def _under(mask: np.ndarray, points: np.ndarray) -> np.ndarray:
    columns, rows = np.rint(points[:, :2]).astype(int).T
    return mask[rows, columns]
