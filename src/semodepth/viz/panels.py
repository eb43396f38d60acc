"""Pictures laid out for people: panels and a legend."""

from functools import lru_cache

import cv2
import numpy as np

from semodepth.frame import Frame
from semodepth.viz.colours import FAR_M, NEAR_M, colourise, draw_points, scale_position

_PANEL_PIXELS = 800 * 450  # the most; larger frames are scaled down
_TICKS_M = (2, 5, 10, 20, 50, 100)
_TO_PIXEL_EDGES = np.array([0.5, 0.5, 0])


def preview(frame: Frame, depth: np.ndarray, truth: np.ndarray | None = None) -> np.ndarray:
    """The image with its returns, its (H, W) depth in colour, and a legend: uint8 RGB with even sides.

    `truth`, as (M, 3) columns, rows and metres, is dotted over the depth.
    """
    height, width = depth.shape
    scale = min((_PANEL_PIXELS / depth.size) ** 0.5, max(1, 320 / width))
    size = max(round(width * scale / 2), 1) * 2, max(round(height * scale / 2), 1) * 2

    def placed(points: np.ndarray) -> np.ndarray:
        return (points + _TO_PIXEL_EDGES) * (size[0] / width, size[1] / height, 1) - _TO_PIXEL_EDGES

    colours = colourise(cv2.resize(depth, size, interpolation=cv2.INTER_NEAREST_EXACT))
    panels = [
        draw_points(cv2.resize(frame.image, size), placed(frame.returns.points)),
        colours if truth is None else draw_points(colours, placed(truth[:: len(truth) // 20_000 + 1]), radius=2),
    ]
    picture = np.concatenate(panels, axis=0 if width > 2.4 * height else 1)
    return np.concatenate([picture, legend(picture.shape[1])])


@lru_cache(maxsize=8)
def legend(width: int) -> np.ndarray:
    """The colour scale as a strip, labelled in metres."""
    strip, margin = np.full((40, width, 3), 20, np.uint8), min(32, width // 4)
    span = width - 2 * margin
    strip[6:18, margin : margin + span] = colourise(np.geomspace(NEAR_M, FAR_M, span)[None])
    for metres, position in zip(_TICKS_M, scale_position(np.array(_TICKS_M)), strict=True):
        label, column = f"{metres} m", margin + round(position * (span - 1))
        strip[18:22, column] = 230
        left = column - cv2.getTextSize(label, cv2.FONT_HERSHEY_SIMPLEX, 0.42, 1)[0][0] // 2
        cv2.putText(strip, label, (left, 35), cv2.FONT_HERSHEY_SIMPLEX, 0.42, (230, 230, 230), 1, cv2.LINE_AA)
    return strip
