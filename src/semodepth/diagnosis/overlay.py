"""The picture that `check` draws."""

import cv2
import numpy as np

from semodepth import viz
from semodepth.frame import Frame
from semodepth.viz.panels import legend

_WIDTH = 1280


def overlay(frame: Frame, truth: np.ndarray | None) -> np.ndarray:
    """The image with LiDAR as fine dots and radar as large ringed ones, both coloured by depth."""
    height, width = frame.image.shape[:2]
    size = _WIDTH, int(np.clip(round(height * _WIDTH / width), 1, 2 * _WIDTH))
    picture = cv2.resize(frame.image, size, interpolation=cv2.INTER_AREA if width > _WIDTH else cv2.INTER_LINEAR)
    centre, stretch = np.array([0.5, 0.5, 0]), (size[0] / width, size[1] / height, 1)
    for points, radius in ((truth, 1), (frame.returns.points, 5 if len(frame.returns) < 300 else 3)):
        if points is not None:
            picture = viz.draw_points(
                picture, (points[:: len(points) // 20_000 + 1] + centre) * stretch - centre, radius
            )
    caption = f"{frame.name}: {len(frame.returns)} returns in view"
    return np.concatenate(
        [cv2.putText(np.full((26, _WIDTH, 3), 20, np.uint8), caption, (8, 18), 0, 0.5, (230,) * 3), picture]
    )


def sheet(overlays: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([*overlays, legend(_WIDTH)])
