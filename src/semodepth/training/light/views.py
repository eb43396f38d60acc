"""Training views: augmented crops of a frame, with their targets, at the scale that the encoder sees."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from semodepth.datasets.base import Sample
from semodepth.datasets.lists import points_of
from semodepth.frame import Frame
from semodepth.geometry.points import is_in_view
from semodepth.geometry.upright import IMAGE_UP
from semodepth.inputs import camera_of
from semodepth.simulation.surface import SCENERY, Surface
from semodepth.training.light.crops import Crop
from semodepth.training.light.sky import SKY_FROM_M, is_complete, sky_labels

KEPT_POINTS = 10_000  # of each target
EDGE_POINTS = 2_500
_POINTS_AROUND = 3_000  # outside the view, which help to find the ground
_EDGE_RATIO = 1.25


@dataclass(frozen=True)
class TrainingView:
    frame: Frame  # always with a camera and a direction of up
    truth: np.ndarray  # (M, 3) columns, rows and metres of one sweep
    surface: Surface  # drawn from the dense target; where one of the two is missing, the other stands in
    edges: np.ndarray  # (M, 3) points beside jumps in depth. Only complete targets place them well enough
    sky: np.ndarray  # (H, W) uint8: see `sky.sky_labels`
    blind: bool = False  # the image shows nothing of the scene


def cut_view(sample: Sample, tokens: int, patch: int, rng: np.random.Generator) -> TrainingView:
    frame, source = sample.frame, camera_of(sample.frame)
    crop = Crop.draw(source, IMAGE_UP if frame.up is None else frame.up, tokens, patch, rng)
    camera = crop.camera

    def drawn(points: np.ndarray, count: int, seen: bool = True) -> np.ndarray:
        points = points[
            (points[:, 2] < SKY_FROM_M) & (is_in_view(crop.points(points), camera.width, camera.height) == seen)
        ]
        return points[rng.permutation(len(points))[:count]]

    truth = np.empty((0, 3), np.float32) if sample.truth is None else sample.truth
    dense = truth if sample.dense is None else points_of(sample.dense)
    inside = drawn(dense, KEPT_POINTS)
    points = np.concatenate([inside, drawn(dense[:: len(dense) // 20_000 + 1], _POINTS_AROUND, seen=False)])
    owner = np.full(len(points), SCENERY)
    if sample.boxes is not None and len(sample.boxes):
        contained = sample.boxes.contains(source.unproject(inside), margin_m=0.15, floor_m=0.15)
        owner[: len(inside)] = np.where(contained.any(0), contained.argmax(0), SCENERY)
    surface = Surface.of(crop.points(points), camera, owner).subset(slice(len(inside)))
    edges = truth[:0] if sample.dense is None or not is_complete(sample.dense) else _beside_edges(sample.dense)

    image = frame.image if frame.mask is None else frame.image * ~frame.mask[..., None]
    returns = frame.returns.moved_to(crop.points(frame.returns.points)).in_view(camera.width, camera.height)
    view = replace(Frame(crop.picture(image, source), returns, camera, frame.name), up=crop.up)
    sweep, edges = (
        crop.points(drawn(truth if len(truth) else dense, KEPT_POINTS)),
        crop.points(drawn(edges, EDGE_POINTS)),
    )
    return TrainingView(view, sweep, surface, edges, crop.picture(sky_labels(sample), source, labels=True))


def _beside_edges(depth: np.ndarray) -> np.ndarray:
    plain = cv2.medianBlur(depth, 5)  # gaps between leaves are too small to learn
    across, down = np.ones((1, 7)), np.ones((3, 1))  # the far road recedes fast up the image, and is no edge
    jumps = [cv2.dilate(plain, line) > _EDGE_RATIO * cv2.erode(plain, line) for line in (across, down)]
    return points_of(depth * (jumps[0] | cv2.dilate(jumps[1].astype(np.uint8), np.ones((5, 1))).astype(bool)))
