"""`model.stream()`."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import cv2
import numpy as np

from semodepth.frame import Frame
from semodepth.inference.cloud import rig_from_camera
from semodepth.inference.model import Prediction
from semodepth.inference.stream import parallax
from semodepth.inference.stream.grid import grid_of
from semodepth.inference.stream.matching import contrast, match
from semodepth.inference.stream.odometry import find_motion
from semodepth.inference.stream.smoothing import Belief, Step, smoothed
from semodepth.inference.stream.traffic import RadarMemory
from semodepth.inference.stream.view import View
from semodepth.motion import Motion, are_neighbours, seconds_between

_MOST_CAMERAS = 16
_SMALLEST_SIDE = 16  # of the grid, for optical flow
_UNTIMED_STEP_S = 0.5
_ERROR_FOLLOWS_VARIANCE = 0.1  # as a power. Much of the error is at outlines, where more frames do not help.


@dataclass(frozen=True)
class StreamPrediction(Prediction):
    """Its `frame` has a pose: the recorded one, or else the stream's own, in the rig's frame at the path's start."""

    motion: Motion | None = None  # from the last frame; None if this depth is the single frame's
    starts_path: bool = True  # whether its pose is unrelated to the last frame's, as after a gap
    moving_share: np.ndarray | None = field(default=None, repr=False)  # 0..1, at a reduced size

    @cached_property
    def moving(self) -> np.ndarray:
        """(H, W) bool: the pixels that Doppler or the images show to move by themselves."""
        if self.moving_share is None:
            return np.zeros(self.depth.shape, bool)
        return cv2.resize(self.moving_share, self.depth.shape[::-1]) > 0.5


@dataclass
class _Past:
    """All that is kept of one camera's earlier frames."""

    frame: Frame  # small
    contrast: np.ndarray
    belief: Belief
    nearness: parallax.Nearness
    radar: RadarMemory
    motion: Motion | None = None
    pose: np.ndarray = field(init=False)  # world_from_camera


class Stream:
    """Predicts frames in order of time, each with the help of those before it. Its memory does not grow.

    After a gap, in a new sequence, or where the motion cannot be told, a frame gets its single-frame depth and the
    stream begins again. Cameras are kept apart by `frame_id`. Use a stream from one thread at a time.
    """

    def __init__(self, predict: Callable[[Frame], Prediction]) -> None:
        self._predict = predict
        self._pasts: dict[str, _Past] = {}

    def reset(self) -> None:
        """Forget all earlier frames."""
        self._pasts.clear()

    def predict(self, frame: Frame) -> StreamPrediction:
        return self.refine(frame, self._predict(frame))

    def refine(self, frame: Frame, single: Prediction) -> StreamPrediction:
        """As `predict`, for a frame whose single-frame prediction is already at hand."""
        past = self._pasts.pop(frame.frame_id, None)
        if frame.camera is None or min((grid := grid_of(frame.camera)).size) < _SMALLEST_SIDE:
            return StreamPrediction(single.depth, single.confidence, single.max_depth, frame)
        small, motion = grid.small_frame(frame), None
        seconds = None if past is None else seconds_between(past.frame, small)
        if past and not (are_neighbours(past.frame, small) and (seconds is None or seconds > 0)):
            past = None
        if past:
            guide = cv2.resize(single.depth, small.image.shape[1::-1], interpolation=cv2.INTER_NEAREST)
            motion = find_motion(past.frame, small, guide, past.motion)
        view = View.of(frame, single, grid, motion.before_from_after[:3, 3] if motion and not motion.standing else None)
        nothing = parallax.Nearness(*np.zeros((2, *grid.shape), np.float32))
        belief = Belief(view.log_depth, view.variance)
        now = _Past(small, contrast(small.image), belief, nothing, RadarMemory())
        depth, confidence, moving = single.depth, single.confidence, None
        if past and motion:
            moving = _advance(now, past, motion, seconds, view)
            depth, confidence = _at_full_size(single, frame, view, now.belief)
        now.belief = now.belief._replace(log_depth=np.where(view.solid, now.belief.log_depth, np.nan))
        now.pose, starts_path = _pose(frame, past, now.motion, seconds)
        self._pasts[frame.frame_id] = now
        if len(self._pasts) > _MOST_CAMERAS:
            del self._pasts[next(iter(self._pasts))]
        placed = replace(frame, world_from_camera=now.pose)
        return StreamPrediction(depth, confidence, single.max_depth, placed, now.motion, starts_path, moving)


def _pose(frame: Frame, past: _Past | None, motion: Motion | None, seconds: float | None) -> tuple[np.ndarray, bool]:
    """world_from_camera, and whether it starts a path. One step that cannot be told is taken to be like the last."""
    if frame.world_from_camera is not None:
        return frame.world_from_camera, past is None
    if past and (step := motion or (past.motion if seconds else None)):
        return past.pose @ step.before_from_after, False
    return rig_from_camera(frame), True


def _advance(now: _Past, past: _Past, motion: Motion, seconds: float | None, view: View) -> np.ndarray:
    """Bring what is known of the past into `now`. Returns how surely each pixel moves by itself."""
    grid, now.radar = view.grid, past.radar
    now.radar.update(now.frame.scans, motion, seconds)
    traffic = now.radar.traffic(view)
    static = 1 - traffic.share
    matches = match(past.contrast, now.contrast, grid, motion.before_from_after, view.depth)
    measured, still = parallax.measure(matches, motion, grid)
    if motion.source == "depth":
        measured, motion = parallax.to_scale(measured, motion, view, traffic)
    now.motion = motion
    keep = static * still if motion.standing else static
    now.nearness = parallax.gathered(
        parallax.plausible(measured, view, static), past.nearness, matches, motion, grid, keep
    )
    change, evidence = parallax.correction(now.nearness, view, traffic.heard)
    variance = 1 / (1 / view.variance + evidence * static)
    step = Step(motion, seconds or _UNTIMED_STEP_S, matches, measured, still, traffic)
    now.belief, astray = smoothed(Belief(view.log_depth + change * static, variance), past.belief, step, view)
    return np.maximum(traffic.share, astray)


def _at_full_size(single: Prediction, frame: Frame, view: View, belief: Belief) -> tuple[np.ndarray, np.ndarray | None]:
    """Depth and confidence. The correction is locally linear in log depth, so that it follows the sharp outlines."""
    size, solid, level = single.depth.shape[::-1], view.solid.astype(np.float32), view.log_depth
    count, change = cv2.blur(solid, (3, 3)) + 1e-6, belief.log_depth - level

    def mean(values: np.ndarray) -> np.ndarray:
        return cv2.blur(values * solid, (3, 3)) / count

    slope = (mean(level * change) - mean(level) * mean(change)) / (mean(level**2) - mean(level) ** 2 + 0.02)
    slope = np.clip(slope, -0.5, 0.5)
    offset = np.where(view.solid, change - slope * level, mean(change) - slope * mean(level))
    depth = cv2.exp(cv2.log(np.fmax(single.depth, 1e-3)) * cv2.resize(1 + slope, size) + cv2.resize(offset, size))
    np.minimum(depth, 0.999 * single.max_depth, out=depth)  # only the network may call a pixel sky
    untouched = single.sky if frame.mask is None else single.sky | frame.mask
    np.copyto(depth, single.depth, where=untouched)
    if (confidence := single.confidence) is not None:
        error_ratio = np.where(view.solid, (belief.variance / view.variance) ** _ERROR_FOLLOWS_VARIANCE, 1)
        confidence = confidence / (confidence + (1 - confidence) * cv2.resize(error_ratio, size))
    return depth, confidence
