"""Sky labels by rule. LiDAR never sees the sky, so without them a model puts it at the depth of the nearest tree."""

import cv2
import numpy as np

SOLID, SKY, UNKNOWN = 0, 1, 2
SKY_FROM_M = 255.0  # a dense target marks sky with the largest depth that a PNG holds


def label_sky(image: np.ndarray, upward: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """(H, W) uint8 labels for an RGB image, where `upward` marks rays above the horizon and `measured` LiDAR hits.

    Sky is smooth, bright and not warm in colour, reaches the top edge, and returns no LiDAR. Solid is whatever is
    measured, lies well below the horizon, or is much darker than a sky that was found. The rest stays unknown.
    """
    colour = cv2.GaussianBlur(image, (3, 3), 0).astype(np.float32)
    brightness = colour.max(2)
    contrast = cv2.morphologyEx(colour, cv2.MORPH_GRADIENT, np.ones((3, 3))).max(2)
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
    labels[~cv2.dilate(upward.astype(np.uint8), np.ones((len(image) // 4 + 1, 1))).astype(bool)] = SOLID
    if sky.any():
        level = np.percentile(brightness[sky], 5)
        labels[brightness < 0.6 * level] = SOLID
        sky |= cv2.dilate(sky.astype(np.uint8), np.ones((5, 5))).astype(bool) & (brightness > 0.9 * level) & cool
    labels[cv2.dilate(measured.astype(np.uint8), np.ones((5, 3))).astype(bool)] = SOLID
    labels[sky] = SKY
    return labels
