"""Views: augmented crops of a frame, with their targets, at the scale that the encoder sees."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from semodepth.datasets.base import Sample
from semodepth.datasets.lists import points_of
from semodepth.frame import Frame
from semodepth.geometry import rasterise
from semodepth.inputs import camera_of
from semodepth.training.data import rescaled
from semodepth.training.light.lighting import relight
from semodepth.training.light.sky import SKY, SKY_FROM_M, SOLID, label_sky

WIDE_FROM_ASPECT = 2.2
LARGEST_ZOOM = 1.4
KEPT_POINTS = 12_000  # of each target


@dataclass(frozen=True)
class TrainingView:
    frame: Frame  # always with a camera
    truth: np.ndarray  # (M, 3) columns, rows and metres of one sweep
    dense: np.ndarray  # (M, 3) likewise, drawn from the dense target; where one is missing, the other stands in
    sky: np.ndarray  # (H, W) uint8: see `sky.label_sky`


def view_grid(aspect: float, tokens: int) -> tuple[int, int]:
    """Rows and columns of patches, at most 3/4 of a whole frame's. There are two shapes, so that views batch."""
    unit = max(1, int((tokens * 0.75 / 48) ** 0.5))
    return (4 * unit, 12 * unit) if aspect > WIDE_FROM_ASPECT else (6 * unit, 8 * unit)


def cut_view(sample: Sample, tokens: int, patch: int, rng: np.random.Generator, night_share: float) -> TrainingView:
    """A random zoom, crop, mirroring and lighting of a sample."""
    frame = sample.frame
    height, width = frame.image.shape[:2]
    rows, columns = (patch * count for count in view_grid(width / height, tokens))
    scale = max(rows / height, columns / width) * LARGEST_ZOOM ** rng.random() ** 1.5
    size = max(columns, round(width * scale)), max(rows, round(height * scale))
    left, top = int(rng.integers(size[0] - columns + 1)), int(rng.integers(size[1] - rows + 1))
    mirrored = rng.random() < 0.5

    def cut(picture: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(picture[top : top + rows, left : left + columns][:, :: -1 if mirrored else 1])

    def moved(points: np.ndarray) -> np.ndarray:
        points = rescaled(points, (width, height), size) - (left, top, 0)
        return points * (-1, 1, 1) + (columns - 1, 0, 0) if mirrored else points

    def target(points: np.ndarray) -> np.ndarray:
        points = moved(points[points[:, 2] < SKY_FROM_M])
        points = points[((points[:, :2] > -0.5) & (points[:, :2] < (columns - 0.5, rows - 0.5))).all(1)]
        return points[rng.permutation(len(points))[:KEPT_POINTS]].astype(np.float32)

    image = cv2.resize(frame.image, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
    camera = camera_of(frame).resized(*size)
    truth, dense = _target_points(sample)
    if sample.dense is not None and (sample.dense > 0).mean() > 0.99:  # complete, so it tells where the sky is
        far = cv2.resize((sample.dense >= SKY_FROM_M).astype(np.float32), size, interpolation=cv2.INTER_AREA)
        sky = np.where(far > 0.5, SKY, SOLID).astype(np.uint8)
    else:
        upward = np.broadcast_to(np.arange(size[1])[:, None] < camera.cy, size[::-1])
        sky = label_sky(image, upward, rasterise(rescaled(truth, (width, height), size), *size) > 0)

    camera = camera.cropped(left, top, columns, rows)
    returns = frame.returns.moved_to(moved(frame.returns.points)).in_view(columns, rows)
    is_dark = np.median(image) < 45
    image = relight(cut(image), cut(sky), rng, 0.0 if is_dark else night_share)
    view = Frame(image, returns, replace(camera, cx=columns - 1 - camera.cx) if mirrored else camera, frame.name)
    return TrainingView(view, target(truth), target(dense), cut(sky))


def _target_points(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    truth = np.empty((0, 3), np.float32) if sample.truth is None else sample.truth
    if sample.dense is None:
        return truth, truth
    dense = points_of(sample.dense)
    return truth if len(truth) else dense, dense
