"""The geometry of a training view: a random zoom, roll, mirroring and crop, with the frame turned upright."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from semodepth.config.light import FAST_SHARE
from semodepth.geometry import Camera
from semodepth.geometry.upright import quarter_turns, turn_matrix, turned_distortion

WIDE_FROM_ASPECT = 2.2
USUAL_ZOOM, LARGEST_ZOOM = 1.4, 3.2
TELEPHOTO, ROLLED, FAST = 0.16, 0.25, 0.25  # shares of views
ROLL_RAD = 0.07  # deviation


def view_grid(aspect: float, tokens: float) -> tuple[int, int]:
    """Even rows and columns of patches, at most 0.8 of a whole frame's. There are few shapes, so that views batch."""
    unit = max(1, int((tokens * 0.8 / 48) ** 0.5))
    return (4 * unit, 12 * unit) if aspect > WIDE_FROM_ASPECT else (6 * unit, 8 * unit)


@dataclass(frozen=True)
class Crop:
    camera: Camera  # the view's
    up: np.ndarray  # (3,) in its optical frame
    view_from_image: np.ndarray  # 2x3, for columns and rows

    @classmethod
    def draw(cls, source: Camera, up: np.ndarray, tokens: int, patch: int, rng: np.random.Generator) -> Self:
        turns = quarter_turns(up)
        upright = turn_matrix(turns * np.pi / 2).round() * ([[-1], [1]] if rng.random() < 0.5 else 1)
        focal, centre = np.array([source.fx, source.fy]), np.array([source.cx, source.cy])
        corners = (np.array([[-0.5, -0.5], [source.width - 0.5, source.height - 0.5]]) - centre) / focal @ upright.T
        first, extent = corners.min(0), np.ptp(corners, axis=0)
        grid = view_grid(extent[0] / extent[1], tokens * (FAST_SHARE if rng.random() < FAST else 1))
        size = patch * np.array(grid[::-1])

        telephoto = rng.random() < TELEPHOTO
        zoom = (
            USUAL_ZOOM * (LARGEST_ZOOM / USUAL_ZOOM) ** rng.random() if telephoto else USUAL_ZOOM ** rng.random() ** 2
        )
        new_focal = float((size / extent).max() * zoom)
        spare = (extent * new_focal - size).clip(0)
        offset = rng.random(2) * spare
        if telephoto:  # on the horizon, where the targets are
            offset[1] = np.clip((up[2] - first[1]) * new_focal - size[1] * rng.uniform(0.3, 0.7), 0, spare[1])
        new_centre = -first * new_focal - offset - 0.5

        turn = turn_matrix(rng.normal(0, ROLL_RAD) * (rng.random() < ROLLED)) @ upright
        linear = new_focal * turn / focal
        (width, height), (cx, cy) = size.tolist(), new_centre.tolist()
        camera = Camera(width, height, new_focal, new_focal, cx, cy, source.lens, turned_distortion(source, turn))
        return cls(camera, np.append(turn @ up[:2], up[2]), np.column_stack([linear, new_centre - linear @ centre]))

    def points(self, points: np.ndarray) -> np.ndarray:
        """(N, 3) columns, rows and metres of the image, in the view."""
        pixels = points[:, :2] @ self.view_from_image[:, :2].T + self.view_from_image[:, 2]
        return np.column_stack([pixels, points[:, 2]]).astype(np.float32)

    def picture(self, picture: np.ndarray, source: Camera, *, labels: bool = False) -> np.ndarray:
        """The view of a picture that covers the source camera's image, at any resolution."""
        zoom = self.camera.fx / source.fx * source.width / picture.shape[1]
        if zoom < 0.9 and not labels:
            picture = cv2.resize(picture, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        step = np.array([source.width, source.height]) / picture.shape[1::-1]
        matrix = self.view_from_image @ np.vstack([np.column_stack([np.diag(step), step / 2 - 0.5]), [0, 0, 1]])
        size, how = (self.camera.width, self.camera.height), cv2.INTER_NEAREST if labels else cv2.INTER_CUBIC
        return cv2.warpAffine(picture, matrix, size, flags=how, borderMode=cv2.BORDER_REPLICATE)
