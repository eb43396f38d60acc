"""Taking out of a canvas the points that the camera cannot see."""

import cv2
import numpy as np
from numba import njit

from semodepth.geometry import Camera
from semodepth.preparation.canvas import EMPTY, STEPS_PER_METRE

GAP_RAD = (0.034, 0.018)  # down and across: the widest gaps in a surface, a little over a 32-beam LiDAR's spacing
BEHIND = 1.04  # times the depth of the surface round a point
RIM_RAD = 0.006  # the width in which an outline may lie, through errors of timing and calibration
OUTLINE_STEP = 1.25  # the ratio of depths that makes an outline
PIXEL_STEP = 1.08  # and a step between touching pixels, as among leaves
CELL_RAD = 0.0016  # surfaces are found on cells of about this size, and of at least a pixel

HORIZON_SHARE = 0.45  # the paper's horizon cleaning looks at this top part of the image
HORIZON_NEAR_M = 20
IN_FRONT_M, IN_FRONT_MADS = 10, 3
WINDOW, LEAST_NEIGHBOURS = 7, 10
MONOCULAR_FARTHER_M = 30


class Surface:
    """The nearest surface in each small cell of a canvas, with the gaps between its points closed.

    Unlike a plain minimum filter, a morphological closing leaves a plane as it is at any slant, so the far road stays.
    """

    def __init__(self, canvas: np.ndarray, camera: Camera) -> None:
        self._cell = max(1, round(CELL_RAD * camera.fy))
        self._cells_per_rad = camera.fy / self._cell
        cells = _nearest_in_cells(canvas, self._cell)
        self._depth = cv2.morphologyEx(cells, cv2.MORPH_OPEN, self._window(*GAP_RAD))  # opening depth closes nearness

    def erase_outlines(self, canvas: np.ndarray) -> None:
        """Empty the pixels on the near side of a step in depth: where the nearest of many points wins, things grow."""
        _erase_steps(canvas)
        farthest = cv2.dilate(self._depth, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
        _erase_past(canvas, self._cell, farthest, 1 / OUTLINE_STEP, False)

    def erase_hidden(self, canvas: np.ndarray) -> None:
        """Empty the points that nearer ones enclose."""
        _erase_past(canvas, self._cell, self._depth, BEHIND, True)

    def erase_rims(self, canvas: np.ndarray) -> None:
        """Empty the background just round each outline."""
        _erase_past(canvas, self._cell, cv2.erode(self._depth, self._window(RIM_RAD, RIM_RAD)), OUTLINE_STEP, True)

    def _window(self, down_rad: float, across_rad: float) -> np.ndarray:
        return np.ones([2 * round(angle * self._cells_per_rad / 2) + 1 for angle in (down_rad, across_rad)], np.uint8)


def erase_below(canvas: np.ndarray, coarse: np.ndarray) -> None:
    """Empty each strip below the lowest point in that column of `coarse`, a small canvas of the image's own sweep.

    That is where the vehicle's own body is in the way.
    """
    height, width = canvas.shape
    rows, strips = coarse.shape
    for strip, blind_rows in enumerate((coarse[::-1] != EMPTY).argmax(0).tolist()):
        canvas[height - blind_rows * height // rows :, strip * width // strips : (strip + 1) * width // strips] = EMPTY


def clean_horizon(canvas: np.ndarray, monocular: np.ndarray | None = None) -> None:
    """Empty near pixels high in the image that float before their neighbours, or before `monocular`, (H, W) metres."""
    top = int(HORIZON_SHARE * len(canvas))
    canvas.ravel()[_floating(canvas, top)] = EMPTY
    if monocular is not None:
        metres = canvas[:top] / np.float32(STEPS_PER_METRE)
        canvas[:top][(metres < HORIZON_NEAR_M) & (monocular[:top] - metres > MONOCULAR_FARTHER_M)] = EMPTY


@njit(cache=True)
def _nearest_in_cells(canvas: np.ndarray, cell: int) -> np.ndarray:
    rows, columns = -(-canvas.shape[0] // cell), -(-canvas.shape[1] // cell)
    nearest, down = np.empty((rows, columns), np.uint16), np.empty(columns * cell, np.uint16)
    for row in range(rows):
        down[:] = EMPTY
        for line in canvas[row * cell : (row + 1) * cell]:
            for n in range(len(line)):
                down[n] = min(down[n], line[n])
        for _ in range(cell - 1):
            for n in range(len(down) - 1):
                down[n] = min(down[n], down[n + 1])
        for n in range(columns):
            nearest[row, n] = down[np.uint64(n * cell)]
    return nearest


@njit(cache=True, fastmath=True)
def _erase_past(canvas: np.ndarray, cell: int, limits: np.ndarray, factor: float, farther: bool) -> None:
    """Empty each pixel that is farther (or else nearer) than `factor` times its cell's limit."""
    cell_of_column = (np.arange(canvas.shape[1]) // cell).astype(np.uint32)
    limit = np.empty(canvas.shape[1], np.uint16)
    for row in range(len(canvas)):
        line, cells = canvas[row], limits[row // cell]
        if row % cell == 0:
            for n in range(len(line)):
                limit[n] = cells[cell_of_column[n]]
        for n in range(len(line)):
            line[n] = EMPTY if (np.float32(line[n]) > np.float32(limit[n]) * np.float32(factor)) == farther else line[n]


@njit(cache=True, fastmath=True)
def _erase_steps(canvas: np.ndarray) -> None:
    """Empty each pixel that has, among the four beside it, both a point of its own surface and a farther one."""
    height, width = canvas.shape
    above, here = np.full(width + 2, EMPTY), np.full(width + 2, EMPTY)  # rows as they were, with a border
    for row in range(height):
        above, here = here, above
        line, below = canvas[row], canvas[row + 1] if row + 1 < height else np.full(width, EMPTY)
        for n in range(width):
            here[n + 1] = line[n]
        for n in range(width):
            limit = np.float32(here[n + 1]) * np.float32(PIXEL_STEP)
            joined: np.bool_ = np.False_
            steps: np.bool_ = np.False_
            for other in (above[n + 1], below[n], here[n], here[n + 2]):
                joined |= np.float32(other) <= limit
                steps |= (np.float32(other) > limit) & (other != EMPTY)
            line[n] = EMPTY if joined & steps else here[n + 1]


@njit(cache=True)
def _floating(canvas: np.ndarray, top: int) -> np.ndarray:
    """The flat numbers of the near pixels above row `top` that lie far in front of their window's median."""
    found, reach, width = [], WINDOW // 2, canvas.shape[1]
    values, farthest = np.empty(WINDOW * WINDOW, np.float32), np.empty(width + 2 * reach, np.uint16)
    suspect = np.empty(width, np.bool_)
    for row in range(top):
        line, lines = canvas[row], canvas[max(row - reach, 0) : row + reach + 1]
        if line.min() >= HORIZON_NEAR_M * STEPS_PER_METRE:
            continue
        farthest[:] = 0
        inner = farthest[reach : reach + width]
        for other in lines:
            for n in range(width):
                inner[n] = max(inner[n], np.uint16(other[n] + 1))  # EMPTY wraps to 0
        for _ in range(WINDOW - 1):
            for n in range(len(farthest) - 1):
                farthest[n] = max(farthest[n], farthest[n + 1])
        for n in range(width):
            gap = np.int32(farthest[n]) - np.int32(line[n])
            suspect[n] = (line[n] < HORIZON_NEAR_M * STEPS_PER_METRE) & (gap > IN_FRONT_M * STEPS_PER_METRE)
        for column in np.flatnonzero(suspect):
            own, count, far = np.float32(line[column]), 0, 0
            for other in lines:
                for value in other[max(column - reach, 0) : column + reach + 1]:
                    values[count] = value
                    count += value != EMPTY
                    far += (value != EMPTY) & (value > own + IN_FRONT_M * STEPS_PER_METRE)
            if count > LEAST_NEIGHBOURS and 2 * far >= count:  # else the median cannot be far enough
                median = np.median(values[:count])
                spread = np.median(np.abs(values[:count] - median))
                if median - own > max(IN_FRONT_M * STEPS_PER_METRE, IN_FRONT_MADS * spread):
                    found.append(row * width + column)
    return np.array(found, np.int64)
