"""Where each pixel was in an earlier image, and how surely."""

from typing import NamedTuple

import cv2
import numpy as np

from semodepth.inference.stream.grid import Grid, moved, sample

_STRIDE = 5  # of the flow's 8-pixel patches
_WINDOW = 3  # on the grid


class Matches(NamedTuple):
    """On the grid of the later image."""

    sources: np.ndarray  # (H, W, 2) columns and rows in the earlier image's grid
    found: np.ndarray  # (H, W) bool: whether the pixel was in view then
    structure: np.ndarray  # (H, W, 3) mean xx, xy and yy products of the image's gradient: what pins a match down
    residual: np.ndarray  # (H, W) mean squared difference of the matched images
    likeness: np.ndarray  # (H, W) their correlation


def contrast(image: np.ndarray) -> np.ndarray:
    """RGB to uint8 local contrast, which a change of exposure leaves alone."""
    grey = cv2.log(cv2.GaussianBlur(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32), (3, 3), 0.6) + 20)
    return cv2.addWeighted(grey, 160, cv2.blur(grey, (25, 25)), -160, 128, dtype=cv2.CV_8U)


def match(
    before: np.ndarray, after: np.ndarray, grid: Grid, before_from_after: np.ndarray, depth: np.ndarray
) -> Matches:
    """Warp the earlier contrast image by the motion and the grid's depth, and find the rest by optical flow."""
    nearness = cv2.GaussianBlur(1 / depth, (0, 0), 2)  # smoothed, so that the warp draws no edges of its own
    expected = grid.project(moved(grid.rays / nearness[..., None], before_from_after))
    size = after.shape[::-1]
    pixels = np.ascontiguousarray(np.indices(size, np.float32).T)
    warp = cv2.resize((expected - grid.pixels) * 2, size) + pixels
    warped = np.where(grid.holds(warp / 2, 0), sample(before, warp), after)
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    flow.setFinestScale(0)
    flow.setPatchStride(_STRIDE)
    flow.setVariationalRefinementIterations(0)
    flow.setGradientDescentIterations(12)
    rest = flow.calc(after, warped, None)  # type: ignore[call-overload]
    sources = sample(warp, pixels + rest)

    def mean(values: np.ndarray) -> np.ndarray:
        return cv2.blur(cv2.resize(values, grid.size, interpolation=cv2.INTER_AREA), (_WINDOW, _WINDOW))

    a, b = after.astype(np.float32), sample(before, sources).astype(np.float32)
    x, y = (cv2.Sobel(a + b, cv2.CV_32F, *order, scale=1 / 16) for order in ((1, 0), (0, 1)))
    a, b = a - cv2.blur(a, (9, 9)), b - cv2.blur(b, (9, 9))
    residual, power = mean((a - b) ** 2), mean(a * a + b * b)
    sources = cv2.resize(sources, grid.size, interpolation=cv2.INTER_AREA) / 2 - 0.25
    found = grid.holds(expected) & grid.holds(sources)
    return Matches(
        sources, found, cv2.merge([mean(x * x), mean(x * y), mean(y * y)]), residual, 1 - residual / (power + 1)
    )
