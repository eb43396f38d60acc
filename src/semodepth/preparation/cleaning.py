"""Taking out of a canvas the points that the camera cannot see."""

import cv2
import numpy as np
from numba import njit

from semodepth.geometry import Camera
from semodepth.preparation.canvas import EMPTY, STEPS_PER_METRE

GAP_RAD = (0.034, 0.018)  # down and across: the widest gaps in a surface, a little over a 32-beam LiDAR's spacing
BEHIND = 1.04  # times the depth of the surface round a point
RIM_RAD = 0.003  # how far an outline may be off, through timing and calibration
BEHIND_RIM = 1.25
CELL_RAD = 0.0016  # surfaces are found on cells of about this size, and of at least a pixel

HORIZON_SHARE = 0.45  # the paper's horizon cleaning looks at this top part of the image
HORIZON_NEAR_M = 20
IN_FRONT_M, IN_FRONT_MADS = 10, 3
WINDOW, LEAST_NEIGHBOURS = 7, 10
MONOCULAR_FARTHER_M = 30


def clean(canvas: np.ndarray, camera: Camera, monocular: np.ndarray | None = None) -> None:
    """Empty the hidden points, then specks before the horizon, then the background just round each outline.

    A point is hidden if nearer ones enclose it. A morphological closing finds that, and unlike a plain minimum
    filter it leaves a plane as it is at any slant, so the far road stays.
    """
    cell = max(1, round(CELL_RAD * camera.fy))

    def window(down: float, across: float) -> np.ndarray:
        return np.ones([2 * round(angle * camera.fy / cell / 2) + 1 for angle in (down, across)], np.uint8)

    surface = cv2.morphologyEx(_nearest_in_cells(canvas, cell), cv2.MORPH_OPEN, window(*GAP_RAD))  # closes nearness
    _erase_beyond(canvas, surface, cell, BEHIND)
    clean_horizon(canvas, monocular)
    _erase_beyond(canvas, cv2.erode(surface, window(2 * RIM_RAD, 2 * RIM_RAD)), cell, BEHIND_RIM)


def erase_below(canvas: np.ndarray, coarse: np.ndarray) -> None:
    """Empty each strip below the lowest point in that column of `coarse`, a small canvas of the image's own sweep.

    That is where the vehicle's own body is in the way.
    """
    height, width = canvas.shape
    rows, strips = coarse.shape
    for strip, blind_rows in enumerate((coarse[::-1] != EMPTY).argmax(0).tolist()):
        canvas[height - blind_rows * height // rows :, strip * width // strips : (strip + 1) * width // strips] = EMPTY


def clean_horizon(canvas: np.ndarray, monocular: np.ndarray | None = None) -> None:
    """Empty near pixels high in the image that float before their neighbours, or before an (H, W) estimate in metres."""
    top = int(HORIZON_SHARE * len(canvas))
    band = canvas[: top + WINDOW // 2]
    near = band[:top] < HORIZON_NEAR_M * STEPS_PER_METRE
    farthest = cv2.dilate(band + np.uint16(1), np.ones((WINDOW, WINDOW), np.uint8))[:top]  # EMPTY wraps to 0
    suspects = np.flatnonzero(near & (farthest > band[:top] + np.uint16(IN_FRONT_M * STEPS_PER_METRE)))
    canvas.ravel()[suspects[_floats(canvas, suspects)]] = EMPTY
    if monocular is not None:
        band[:top][near & (monocular[:top] - band[:top] / STEPS_PER_METRE > MONOCULAR_FARTHER_M)] = EMPTY


def _nearest_in_cells(canvas: np.ndarray, cell: int) -> np.ndarray:
    return np.ascontiguousarray(cv2.erode(canvas, np.ones((cell, cell), np.uint8), anchor=(0, 0))[::cell, ::cell])


@njit(cache=True, fastmath=True)
def _erase_beyond(canvas: np.ndarray, surface: np.ndarray, cell: int, factor: float) -> None:
    cell_of_column = (np.arange(canvas.shape[1]) // cell).astype(np.uint32)
    limit = np.empty(canvas.shape[1], np.float32)
    for row in range(len(canvas)):
        line, cells = canvas[row], surface[row // cell]
        if row % cell == 0:
            for n in range(len(line)):
                limit[n] = np.float32(cells[cell_of_column[n]]) * np.float32(factor)
        for n in range(len(line)):
            line[n] = EMPTY if np.float32(line[n]) > limit[n] else line[n]


@njit(cache=True)
def _floats(canvas: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Which of these flat pixel numbers lie far in front of their window's median."""
    floats, reach = np.zeros(len(pixels), np.bool_), WINDOW // 2
    values = np.empty(WINDOW * WINDOW, np.float32)
    for n, pixel in enumerate(pixels):
        row, column = divmod(pixel, canvas.shape[1])
        own, count, far = np.float32(canvas[row, column]), 0, 0
        for down in range(max(row - reach, 0), min(row + reach + 1, canvas.shape[0])):
            for value in canvas[down, max(column - reach, 0) : column + reach + 1]:
                values[count] = value
                count += value != EMPTY
                far += (value != EMPTY) & (value > own + IN_FRONT_M * STEPS_PER_METRE)
        if count > LEAST_NEIGHBOURS and 2 * far >= count:  # else the median cannot be far enough
            median = np.median(values[:count])
            spread = np.median(np.abs(values[:count] - median))
            floats[n] = median - own > max(IN_FRONT_M * STEPS_PER_METRE, IN_FRONT_MADS * spread)
    return floats
