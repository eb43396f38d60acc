"""The few frames of a recording that are studied closely, however long it is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import cv2
import numpy as np

from semodepth.frame import Frame
from semodepth.geometry import Camera, Returns, rescaled
from semodepth.inference import Prediction, load
from semodepth.motion import Motion, Tracks, Triangulated, rig_velocity

Predict = Callable[[Frame], Prediction]

FEWEST_STATIONS, MOST_STATIONS = 8, 28
_MOST_PIXELS = 600_000
_DRIVING_M_S = 0.5


@dataclass
class Station:
    """A frame and the evidence about it. Images and depth are of a bounded size."""

    index: int  # in the data set
    frame: Frame
    camera: Camera
    depth: np.ndarray  # (H, W) metres from the image alone, so that it owes nothing to the radar
    lidar: np.ndarray | None  # (N, 3) metres in the camera's frame: the points in view
    neighbour: Frame | None  # a frame a short way earlier or later
    up: np.ndarray  # (3,) unit vector: the road's normal as far as it is known
    tracks: Tracks | None = None
    motion: Motion | None = None  # from the neighbour to this frame
    triangulated: Triangulated | None = None

    @property
    def measured_motion(self) -> Motion | None:
        """The motion, if the rig moved by a distance that does not come from the network."""
        motion = self.motion
        return motion if motion and motion.source in ("poses", "doppler") and not motion.standing else None

    @property
    def axes(self) -> np.ndarray:
        """(3, 3) rows in the camera's frame: level and ahead of it, to its left, and up."""
        ahead = np.array([0, 0, 1]) - self.up * self.up[2]
        ahead /= np.linalg.norm(ahead) + 1e-12
        return np.array([ahead, np.cross(self.up, ahead), self.up])

    def sample(self, depth: np.ndarray) -> np.ndarray:
        """A few thousand (N, 3) points of an (H, W) depth map in the camera's frame, none of them on the rig."""
        rows, columns = np.random.default_rng(0).integers(depth.shape, size=(4000, 2)).T
        points = self.camera.unproject(np.column_stack([columns, rows, depth[rows, columns].clip(0, 1000)]))
        return points if self.frame.mask is None else points[~self.frame.mask[rows, columns]]

    def plan(self, points: np.ndarray) -> np.ndarray:
        """(..., 3) points in the camera's frame, seen from above: metres ahead + 1j * metres to the left."""
        return points @ (self.axes[0] + 1j * self.axes[1])


def predictor(weights: str | None = None, device: str | None = None, precision: str = "auto") -> Predict:
    """The model is loaded at the first call, since a short or broken recording never needs it."""
    model = cache(lambda: load(weights, device, precision))
    return lambda frame: model().predict(frame)


def shrunk(frame: Frame) -> Frame:
    height, width = frame.image.shape[:2]
    if frame.camera is None or (scale := (_MOST_PIXELS / (height * width)) ** 0.5) >= 1:
        return frame
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    camera, points = frame.camera.resized(*size), frame.returns.points
    returns = frame.returns.moved_to(rescaled(points, (width, height), size))
    mask = None if frame.mask is None else resized(frame.mask.astype(np.uint8), camera).astype(bool)
    image = cv2.resize(frame.image, size, interpolation=cv2.INTER_AREA)
    return replace(frame, image=image, camera=camera, returns=returns, mask=mask)


def resized(values: np.ndarray, camera: Camera) -> np.ndarray:
    """A map at the camera's size, with no values blended across edges."""
    return cv2.resize(values, (camera.width, camera.height), interpolation=cv2.INTER_NEAREST_EXACT)


def without_radar(frame: Frame) -> Frame:
    return replace(frame, returns=Returns.from_projected(), scans={})


class NewViews:
    """Tells whether each frame in turn shows something new. Those of a standing rig do not."""

    def __init__(self) -> None:
        self._last: np.ndarray | None = None

    def __call__(self, frame: Frame) -> bool:
        small = cv2.resize(frame.image, (128, 72), interpolation=cv2.INTER_AREA).mean(2, dtype=np.float32)
        detail = small - cv2.blur(small, (5, 5))
        velocity = rig_velocity(frame.scans)
        if self._last is not None and not (velocity and velocity.speed > _DRIVING_M_S):
            energy = cv2.blur(detail**2 + self._last**2, (8, 8))
            unchanged = cv2.blur((detail - self._last) ** 2, (8, 8)) < 0.15 * energy + 1e-3
            if unchanged[energy >= np.median(energy)].mean() > 0.5:
                return False
        self._last = detail
        return True


def spread(items: Sequence[int], most: int) -> list[int]:
    """Up to `most` of them, evenly spaced."""
    return [items[place] for place in np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]
