"""The colour scale: logarithmic, from red at 2 m to dark blue at 100 m."""

import cv2
import numpy as np

NEAR_M, FAR_M = 2.0, 100.0
_UNKNOWN = 0  # the level of a pixel with no depth, which is black
_COLOURS = cv2.applyColorMap(np.linspace([248], 2, 256, dtype=np.uint8), cv2.COLORMAP_TURBO)[..., ::-1].copy()
_COLOURS[_UNKNOWN] = 0


def scale_position(depth: np.ndarray) -> np.ndarray:
    """Metres to 0..1 along the colour scale."""
    clipped = np.fmin(np.fmax(depth, NEAR_M, dtype=np.float32), FAR_M)
    return np.log(clipped / NEAR_M) / np.float32(np.log(FAR_M / NEAR_M))


def colourise(depth: np.ndarray) -> np.ndarray:
    """(H, W) metres to (H, W, 3) uint8 RGB; black where depth is 0 or NaN."""
    levels = (scale_position(depth) * 254 + 1.5).astype(np.uint8) * (depth > 0)
    return cv2.applyColorMap(levels, _COLOURS)


def colourise_ratio(ratios: np.ndarray) -> np.ndarray:
    """(N,) predicted over true depth to (N, 3) uint8 RGB: red at a half or less, pale at 1, blue at 2 or more."""
    stops = np.array([(200, 0, 30), (250, 150, 70), (235, 235, 225), (90, 175, 240), (20, 50, 230)])
    position = np.log2(ratios)
    return np.column_stack([np.interp(position, (-1, -0.32, 0, 0.32, 1), part) for part in stops.T]).astype(np.uint8)


def draw_points(image: np.ndarray, points: np.ndarray, radius: int | None = None) -> np.ndarray:
    """A copy of an RGB image with (N, 3) columns, rows and metres as coloured dots, the nearest on top.

    Left out, the radius in pixels suits the image's size and the number of points.
    """
    canvas, (height, width) = image.copy(), image.shape[:2]
    points = points[(np.abs(points[:, :2]) < 2 * (width + height)).all(1)]
    if not len(points):
        return canvas
    if radius is None:
        radius = round(np.clip(0.065 * (width * height / len(points)) ** 0.5, 1, max(width / 220, 1)))
    points = points[np.argsort(-points[:, 2])]
    centres, colours = np.rint(points[:, :2]).astype(int).tolist(), colourise(points[:, 2:])[:, 0].tolist()
    for centre, colour in zip(centres, colours, strict=True):
        if radius > 2:
            cv2.circle(canvas, centre, radius + 1, (255, 255, 255), -1, cv2.LINE_AA)
        cv2.circle(canvas, centre, radius, colour, -1, cv2.LINE_AA if radius > 2 else cv2.LINE_8)
    return canvas
