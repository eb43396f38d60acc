"""Sky labels by rule. LiDAR never sees the sky, so without them a model puts it at the depth of the nearest tree."""

import cv2
import numpy as np

from semodepth.datasets.base import Sample
from semodepth.geometry import rasterise, rescaled
from semodepth.geometry.upright import quarter_turns
from semodepth.inputs import camera_of, upright

SOLID, SKY, UNKNOWN = 0, 1, 2
SKY_FROM_M = 255.0  # a dense target marks sky with the largest depth that a PNG holds
_LABELLED_WIDTH = 640  # pixels


def is_complete(dense: np.ndarray) -> bool:
    return bool((dense > 0).mean() > 0.99)


def is_dark(image: np.ndarray) -> bool:
    return bool(np.median(image[::4, ::4]) < 45)


def sky_labels(sample: Sample) -> np.ndarray:
    """uint8 labels that cover a sample's image: from its dense target where that tells, and else by rule."""
    far = None if sample.dense is None else sample.dense >= SKY_FROM_M
    if sample.dense is not None and far is not None and is_complete(sample.dense):
        return np.where(far, SKY, SOLID).astype(np.uint8)
    height, width = sample.frame.image.shape[:2]
    turns, frame = quarter_turns(sample.frame.up), upright(sample.frame)
    shrink = min(1, _LABELLED_WIDTH / frame.image.shape[1])
    size = max(1, round(width * shrink)), max(1, round(height * shrink))
    truth = np.empty((0, 3)) if sample.truth is None else sample.truth
    measured = np.rot90(rasterise(rescaled(truth, (width, height), size), *size) > 0, turns)
    camera = camera_of(frame)
    horizon = shrink * (camera.cy + camera.fy * (0 if frame.up is None else frame.up[2]))
    upward = np.broadcast_to(np.arange(len(measured))[:, None] < horizon, measured.shape)
    image = cv2.resize(np.ascontiguousarray(frame.image), measured.shape[::-1], interpolation=cv2.INTER_AREA)
    labels = np.rot90((_label_night_sky if is_dark(image) else label_sky)(image, upward, measured), -turns).copy()
    if far is not None:
        labels[cv2.resize(far.astype(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT) > 0] = SKY
    return labels


def _label_night_sky(image: np.ndarray, upward: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """At night the sky is smooth and dark. It reaches down from the top edge, and stops well above any LiDAR hit."""
    brightness = cv2.GaussianBlur(_largest_channel(image), (0, 0), 2)
    smooth = (cv2.morphologyEx(brightness, cv2.MORPH_GRADIENT, np.ones((5, 5))) < 5) & (brightness < 70)
    margin = np.ones((len(image) // 8 + 1,) * 2)
    near_solid = cv2.dilate((measured | ~upward).astype(np.uint8), margin).astype(bool)
    highest = measured.any(1).argmax()  # what the highest beams hit goes on above them, and may be unlit
    near_solid |= (
        cv2.dilate((measured & upward)[: highest + len(image) // 16].any(0, keepdims=True).astype(np.uint8), margin) > 0
    )
    labels = np.where(np.logical_and.accumulate(smooth & ~near_solid), SKY, UNKNOWN).astype(np.uint8)
    labels[_surely_solid(upward, measured)] = SOLID
    return labels


def _largest_channel(image: np.ndarray) -> np.ndarray:
    """Many times as fast as a reduction along so short an axis."""
    return np.maximum(np.maximum(image[..., 0], image[..., 1]), image[..., 2])


def _surely_solid(upward: np.ndarray, measured: np.ndarray) -> np.ndarray:
    well_below = ~cv2.dilate(upward.astype(np.uint8), np.ones((len(upward) // 4 + 1, 1))).astype(bool)
    return well_below | cv2.dilate(measured.astype(np.uint8), np.ones((5, 3))).astype(bool)


def label_sky(image: np.ndarray, upward: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """(H, W) uint8 labels for an RGB image, where `upward` marks rays above the horizon and `measured` LiDAR hits.

    Sky is smooth, bright and not warm in colour, reaches the top edge, and returns no LiDAR. Solid is whatever is
    measured, lies well below the horizon, or is much darker than a sky that was found. The rest stays unknown.
    """
    colour = cv2.GaussianBlur(image, (3, 3), 0).astype(np.float32)
    brightness = _largest_channel(colour)
    contrast = _largest_channel(cv2.morphologyEx(colour, cv2.MORPH_GRADIENT, np.ones((3, 3))))
    cool = colour[..., 2] >= 0.95 * colour[..., 0]
    candidate = upward & cool & (brightness > 95) & (contrast < 7)
    count, region = cv2.connectedComponents(candidate.astype(np.uint8), connectivity=4)

    area = np.maximum(np.bincount(region.ravel(), minlength=count), 1)
    hits = np.bincount(region[measured], minlength=count)
    mean_brightness = np.bincount(region.ravel(), brightness.ravel(), count) / area
    blueness = np.bincount(region.ravel(), (colour[..., 2] - colour[..., 0]).ravel(), count) / area
    is_sky = np.isin(np.arange(count), region[:2]) & (area > 0.002 * region.size) & (hits < 0.0005 * area + 2)
    is_sky &= (mean_brightness > 0.8 * np.percentile(brightness, 99)) | (blueness > 25) | (area > 0.15 * region.size)
    is_sky[0] = False
    sky = is_sky[region]

    labels = np.full(region.shape, UNKNOWN, np.uint8)
    if sky.any():
        level = np.percentile(brightness[sky], 5)
        labels[brightness < 0.6 * level] = SOLID
        sky |= cv2.dilate(sky.astype(np.uint8), np.ones((5, 5))).astype(bool) & (brightness > 0.9 * level) & cool
    labels[_surely_solid(upward, measured)] = SOLID
    labels[sky] = SKY
    return labels
