"""Corners of one image, found again in the image before it."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import cv2
import numpy as np

from semodepth.frame import Frame
from semodepth.geometry import Camera, rescaled, transform

_MOST_PIXELS = 600_000  # larger images are tracked at this size
_WINDOW, _LEVELS = 15, 4
_ROUND_TRIP_PX = 0.7  # a track must lead back to within this of its start
_LEAST_LIKENESS = 0.75  # correlation of the patches at a track's ends
_NOISE_PX = 0.3  # of a sound track, at the size that is tracked
_WARP_STEP_PX = 4


@dataclass(frozen=True)
class Tracks:
    """The same points in two images."""

    before: np.ndarray  # (N, 2) columns and rows
    after: np.ndarray  # (N, 2)
    noise_px: float = _NOISE_PX  # standard deviation of a track's displacement

    def __len__(self) -> int:
        return len(self.after)

    def __getitem__(self, which: np.ndarray) -> Self:
        return type(self)(self.before[which], self.after[which], self.noise_px)


def track_points(
    before: Frame,
    after: Frame,
    before_from_after: np.ndarray | None = None,
    depth: np.ndarray | None = None,
    most: int = 600,
) -> Tracks:
    """Up to `most` corners of `after`, by pyramidal Lucas-Kanade. Both images are of one camera and one size.

    Given a 4x4 guess at the motion, and optionally at `after`'s (H, W) depth, the earlier image is warped by them
    first. That keeps tracks through long steps, in which things change their size.
    """
    height, width = after.image.shape[:2]
    shrink = min(1, (_MOST_PIXELS / (height * width)) ** 0.5)
    size = max(round(width * shrink), 1), max(round(height * shrink), 1)
    earlier, later = _grey(before.image, size), _grey(after.image, size)
    free: np.ndarray = np.ones(later.shape, np.uint8)
    if after.mask is not None:
        free = 1 - cv2.dilate(cv2.resize(after.mask.astype(np.uint8), size), np.ones((_WINDOW, _WINDOW), np.uint8))
    sources = None
    if before_from_after is not None and after.camera is not None:
        sources = _sources(after.camera.resized(*size), before_from_after, depth)
        earlier = cv2.remap(earlier, sources, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        free &= _inside(sources, size)
    spacing = max(3, 0.3 * (later.size / most) ** 0.5)
    corners = cv2.goodFeaturesToTrack(later, most, 0.002, spacing, mask=free, blockSize=7)
    if corners is None or min(size) < _WINDOW:
        return Tracks(np.empty((0, 2)), np.empty((0, 2)))
    starts = corners.reshape(-1, 2)
    ends, sound = _follow(later, earlier, starts, np.zeros(2, np.float32))
    if sources is None and sound.mean() < 0.2 and np.linalg.norm(shift := _shift(later, earlier)) > 2 * _WINDOW:
        ends, sound = max((ends, sound), _follow(later, earlier, starts, shift), key=lambda found: found[1].sum())
    if sources is not None:
        ends = _sample(sources, ends[:, None])[:, 0]
    sound &= _inside(ends, size)
    ends, starts = (rescaled(points[sound], size, (width, height)).astype(np.float64) for points in (ends, starts))
    return Tracks(ends, starts, _NOISE_PX / shrink)


def _grey(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Local contrast, so that shadows hold corners and a change of exposure moves none."""
    grey = cv2.resize(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), size, interpolation=cv2.INTER_AREA).astype(np.float32)
    grey = np.log(cv2.GaussianBlur(grey, (0, 0), 0.8) + 20)
    return np.clip(128 + 160 * (grey - cv2.blur(grey, (41, 41))), 0, 255).astype(np.uint8)


def _sources(camera: Camera, before_from_after: np.ndarray, depth: np.ndarray | None) -> np.ndarray:
    """(H, W, 2) float32: where each pixel was in the earlier image; far outside it if it was not in view."""
    coarse = camera.resized(max(camera.width // _WARP_STEP_PX, 2), max(camera.height // _WARP_STEP_PX, 2))
    shape, size = (coarse.height, coarse.width), (camera.width, camera.height)
    pixels = np.indices(shape[::-1], np.float64).T.reshape(-1, 2)
    nearness = np.full(shape, 1e-4, np.float32)
    if depth is not None:  # smoothed, so that the warp draws no edges of its own
        nearness += cv2.GaussianBlur(cv2.resize(1 / np.fmax(depth, 1), shape[::-1]), (0, 0), 2)
    points = np.column_stack([coarse.rays(pixels), np.ones(len(pixels))]) / nearness.reshape(-1, 1)
    flow = (coarse.project(transform(before_from_after, points)) - pixels) * np.divide(size, shape[::-1])
    flow = cv2.resize(np.nan_to_num(flow, nan=1e5).reshape(*shape, 2).astype(np.float32), size)
    return flow + np.indices(size, np.float32).T


def _shift(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(2,) pixels by which the whole picture moved, as it does in a sharp turn."""
    small = [cv2.resize(image, (96, 64), interpolation=cv2.INTER_AREA) for image in (first, second)]
    likeness = cv2.matchTemplate(small[1], small[0][6:-6, 28:-28], cv2.TM_CCOEFF_NORMED)
    return (np.subtract(cv2.minMaxLoc(likeness)[3], (28, 6)) * first.shape[::-1] / (96, 64)).astype(np.float32)


def _follow(first: np.ndarray, second: np.ndarray, starts: np.ndarray, shift: np.ndarray) -> tuple[np.ndarray, ...]:
    """Where (N, 2) points of one image are in another, and which of them can be trusted."""
    window = _WINDOW, _WINDOW
    flow = partial(cv2.calcOpticalFlowPyrLK, winSize=window, maxLevel=_LEVELS, flags=cv2.OPTFLOW_USE_INITIAL_FLOW)
    ends, found, _ = flow(first, second, starts, starts + shift)
    back, _, _ = flow(second, first, ends, ends - shift)
    offsets = np.indices(window, np.float32).T.reshape(-1, 2) - _WINDOW // 2
    a, b = (_sample(image.astype(np.float32), at[:, None] + offsets) for image, at in ((first, starts), (second, ends)))
    a, b = a - a.mean(1, keepdims=True), b - b.mean(1, keepdims=True)
    likeness = (a * b).sum(1) / np.sqrt((a * a).sum(1) * (b * b).sum(1) + 1e-6)
    returned = np.linalg.norm(back - starts, axis=1) < _ROUND_TRIP_PX
    return ends, found.ravel().astype(bool) & returned & (likeness > _LEAST_LIKENESS)


def _sample(image: np.ndarray, at: np.ndarray) -> np.ndarray:
    return cv2.remap(image, np.ascontiguousarray(at, np.float32), None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)


def _inside(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    columns, rows = pixels[..., 0], pixels[..., 1]
    return (columns >= 2) & (columns <= size[0] - 3) & (rows >= 2) & (rows <= size[1] - 3)
