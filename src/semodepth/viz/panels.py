"""Pictures laid out for people: panels and a legend."""

from collections.abc import Callable
from functools import lru_cache

import cv2
import numpy as np

from semodepth.frame import Frame
from semodepth.geometry.points import rescaled
from semodepth.io.files import printable
from semodepth.viz.colours import FAR_M, NEAR_M, colourise, colourise_ratio, draw_points, scale_position

_PANEL_PIXELS = 800 * 450  # the most; larger frames are scaled down
_TICKS_M = (2, 5, 10, 20, 50, 100)
_TICKS_OF_ERROR = {0.5: "half as far", 0.8: "-20%", 1.0: "right", 1.25: "+25%", 2.0: "twice as far"}
_PAPER, _INK = 20, (230, 230, 230)
_FONT = cv2.FONT_HERSHEY_SIMPLEX, 0.42


def preview(frame: Frame, depth: np.ndarray) -> np.ndarray:
    """The image with its returns, its (H, W) depth in colour, and a legend: uint8 RGB with even sides."""
    size = _panel_size(*depth.shape)
    panels = [
        draw_points(cv2.resize(frame.image, size), rescaled(frame.returns.points, depth.shape[::-1], size)),
        colourise(cv2.resize(depth, size, interpolation=cv2.INTER_NEAREST_EXACT)),
    ]
    picture = np.concatenate(panels, axis=0 if size[0] > 2.4 * size[1] else 1)
    return np.concatenate([picture, legend(picture.shape[1])])


def error_map(image: np.ndarray, depth: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Predicted over true depth, in colour over the dimmed image, with a legend. `truth` is (M, 3) pixels and metres.

    Each pixel shows the nearest true point, if one is close. A dense sweep so gives a map, and a sparse one dots.
    """
    size = _panel_size(*depth.shape)
    ratios = depth[truth[:, 1].astype(np.intp), truth[:, 0].astype(np.intp)] / truth[:, 2]
    columns, rows = np.rint(rescaled(truth, depth.shape[::-1], size)[:, :2]).astype(np.intp).T
    known = np.zeros(size[::-1], np.float32)
    known[rows.clip(0, size[1] - 1), columns.clip(0, size[0] - 1)] = np.fmax(ratios, 1e-3)
    picture = cv2.cvtColor(cv2.cvtColor(cv2.resize(image, size), cv2.COLOR_RGB2GRAY) // 2, cv2.COLOR_GRAY2RGB)
    if len(truth):
        gaps = (known == 0).astype(np.uint8)
        away, nearest = cv2.distanceTransformWithLabels(gaps, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)
        picture[away < 3] = colourise_ratio(known[known > 0])[nearest[away < 3] - 1]
    ticks = {label: 0.5 + np.log2(ratio) / 2 for ratio, label in _TICKS_OF_ERROR.items()}
    return np.concatenate([picture, _strip(size[0], lambda span: colourise_ratio(np.geomspace(0.5, 2, span)), ticks)])


def captioned(picture: np.ndarray, caption: str) -> np.ndarray:
    """The picture under a line of text."""
    strip = np.full((24, picture.shape[1], 3), _PAPER, np.uint8)
    cv2.putText(strip, printable(caption), (8, 16), *_FONT, _INK, 1, cv2.LINE_AA)
    return np.concatenate([strip, picture])


def fitted(picture: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The picture at a width and height, with its shape kept by a margin."""
    scale = min(size[0] / picture.shape[1], size[1] / picture.shape[0])
    width, height = max(round(picture.shape[1] * scale), 1), max(round(picture.shape[0] * scale), 1)
    canvas = np.full((size[1], size[0], 3), _PAPER, np.uint8)
    canvas[:height, :width] = cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA)
    return canvas


@lru_cache(maxsize=8)
def legend(width: int) -> np.ndarray:
    """The colour scale as a strip, labelled in metres."""
    ticks = dict(zip((f"{metres} m" for metres in _TICKS_M), scale_position(np.array(_TICKS_M)), strict=True))
    return _strip(width, lambda span: colourise(np.geomspace(NEAR_M, FAR_M, span)[None]), ticks)


def _strip(width: int, colours: Callable[[int], np.ndarray], ticks: dict[str, float]) -> np.ndarray:
    """A scale of so many colours, with labels at positions from 0 to 1."""
    strip, margin = np.full((40, width, 3), _PAPER, np.uint8), min(40, width // 4)
    span = width - 2 * margin
    strip[6:18, margin : margin + span] = colours(span)
    for label, position in ticks.items():
        column = margin + round(position * (span - 1))
        strip[18:22, column] = _INK
        left = column - cv2.getTextSize(label, *_FONT, 1)[0][0] // 2
        cv2.putText(strip, label, (left, 35), *_FONT, _INK, 1, cv2.LINE_AA)
    return strip


def _panel_size(height: int, width: int) -> tuple[int, int]:
    scale = min((_PANEL_PIXELS / (height * width)) ** 0.5, max(1, 320 / width))
    return max(round(width * scale / 2), 1) * 2, max(round(height * scale / 2), 1) * 2
