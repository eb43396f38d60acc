"""The last frame's depth, carried to this frame and blended in by its uncertainty."""

from typing import NamedTuple

import cv2
import numpy as np

from semodepth.inference.stream.grid import moved, sample
from semodepth.inference.stream.matching import Matches
from semodepth.inference.stream.parallax import Nearness
from semodepth.inference.stream.surfaces import Surfaces
from semodepth.inference.stream.traffic import Traffic
from semodepth.inference.stream.view import View
from semodepth.motion import Motion

_SPAN, _THICKNESS = 2.5, 0.08
_DRIFT_PER_S = 0.009  # variance of log depth
_MOST_FROM_PAST = 0.85  # a network repeats its errors, so many frames are not worth many times one
_OTHER_THING_LOG = 0.18  # past depth this far off is probably of something else, and keeps a quarter of its weight
_HELD_SIGMAS = 4  # but a moving road user that the images follow is held, if the network puts it this much farther
_ROAD_USER_M = 0.3, 3.5  # heights over the road
_ROAD_USER_TRUST = 0.6  # this share of the variance of its past is waived
_CLOSE_FRAMES_S = 0.1  # with longer between frames, it is held less firmly
_LEAST_SUPPORT = 0.06
_CLOSING_STD, _STATIC_CLOSING = 0.5, 0.25
_FLOW_NOISE_PX = 1.5
_SURE_LIKENESS = 0.7
_OFF_AXIS_M = 1.0  # Doppler is of another part of a thing, seen from another place
_DOUBT = 3  # an error in the carried depth adds up over about this many frames


class Belief(NamedTuple):
    """On the grid."""

    log_depth: np.ndarray  # NaN where the pixel shows sky or the rig
    variance: np.ndarray


class Step(NamedTuple):
    """What is known of the change from the last frame."""

    motion: Motion
    seconds: float
    matches: Matches
    parallax: Nearness
    still: np.ndarray  # 0..1: how well each match fits a thing that stands still
    traffic: Traffic


def smoothed(now: Belief, past: Belief, step: Step, view: View) -> tuple[Belief, np.ndarray]:
    """The blend of two beliefs, and from 0 to 1 how surely the images show each pixel's surface moving by itself."""
    surfaces, matches, traffic = Surfaces(view.log_depth, _SPAN, _THICKNESS), step.matches, step.traffic
    depth, area = np.exp(now.log_depth), surfaces.density(np.ones_like(now.log_depth))

    # Parallax tells how fast a thing comes nearer, as a share of the rig's speed, even if it drives along too.
    weight = step.parallax.weight / (depth**2 + 0.01 * step.parallax.weight)
    closing = np.clip(step.parallax.value * depth, -1, 3) - 1
    closing = surfaces.density(weight * closing) / (surfaces.density(weight) + _CLOSING_STD**-2)  # 0 if it stands

    sources, followed = _sources(depth, closing, step, view)
    carried, doubt_m = _carried(past, sources, closing, step, view)
    residual = np.nan_to_num(carried - now.log_depth)
    height, (lowest, highest) = view.height, _ROAD_USER_M
    held = ((height > lowest) & (height < highest) & (followed > 0)) * np.float32(
        min(1, _CLOSE_FRAMES_S / step.seconds)
    )
    limit = _OTHER_THING_LOG + _HELD_SIGMAS * np.sqrt(view.variance) * held * followed * (residual < 0)
    weight = np.clip(3 * matches.likeness + 0.3, 0.1, 1) * (matches.found & view.solid & np.isfinite(carried))
    weight /= (1 + (residual / limit) ** 2) ** 2
    support = surfaces.density(weight)

    old = surfaces.density(sample(past.variance, sources)) / area + _DRIFT_PER_S * step.seconds + (doubt_m / depth) ** 2
    new = surfaces.density(now.variance) / area
    astray = surfaces.density((1 - step.still) * matches.found * np.clip(2 * matches.likeness - 0.6, 0, 1)) / area
    unknown = traffic.share * (1 - traffic.known)  # things whose speed cannot be told would lag
    if step.motion.standing:
        unknown += (1 - traffic.share) * np.clip(4 * astray, 0, 1)
    gain = np.minimum(new / (new + old * (1 - _ROAD_USER_TRUST * held)), _MOST_FROM_PAST) * (1 - unknown)
    change = (1 + _LEAST_SUPPORT) * surfaces.density(weight * residual) / (support + _LEAST_SUPPORT * area)
    belief = Belief(now.log_depth + gain * change, now.variance * (1 - gain * support / area))
    return belief, np.maximum(astray, np.clip(np.abs(closing) - 0.1, 0, 1))


def _sources(depth: np.ndarray, closing: np.ndarray, step: Step, view: View) -> tuple[np.ndarray, np.ndarray]:
    """(H, W, 2) places in the last frame, and from 0 to 1 how surely the images follow a moving thing there.

    What stands still is found by geometry. Flow lags on a plain road or wall, and depth that followed it would drift.
    """
    matches, grid = step.matches, view.grid
    expected = grid.project(moved(grid.rays * depth[..., None], step.motion.before_from_after))
    agree = cv2.magnitude(*cv2.split(expected - matches.sources)) < _FLOW_NOISE_PX
    unsure = matches.likeness <= _SURE_LIKENESS
    static = (step.traffic.share < 0.5) & (np.abs(closing) < _STATIC_CLOSING) & (agree | unsure)
    return np.where(static[..., None], expected, matches.sources), np.clip(matches.likeness, 0, 1) * ~static


def _carried(
    past: Belief, sources: np.ndarray, closing: np.ndarray, step: Step, view: View
) -> tuple[np.ndarray, np.ndarray]:
    """The past's log depth in this frame, or NaN, and the metres by which things' own motion leaves it in doubt.

    Range changes by the motion along the mean line of sight. The image shows where a thing has gone sideways.
    """
    pose, rays, traffic = step.motion.after_from_before, view.grid.rays, step.traffic
    earlier = sample(rays, sources)
    was, lengths = sample(past.log_depth, sources, nearest=True), (_length(earlier), _length(rays))
    sight = cv2.transform(earlier, pose[:3, :3]) / lengths[0][..., None] + rays / lengths[1][..., None]
    travel = cv2.transform(sight, pose[None, :3, 3]) * 2 / np.maximum(_length(sight) ** 2, 1)
    seen = travel * closing * (1 - traffic.heard)  # a thing that crosses looks the same; Doppler tells them apart
    heard = traffic.share * traffic.speed * step.seconds
    metres = (np.exp(was) * lengths[0] + travel + seen + heard) / lengths[1]
    off_axis = heard * np.minimum(_OFF_AXIS_M / view.depth, 1)
    return np.log(np.maximum(metres, 0.1)), _DOUBT * np.hypot(seen, off_axis)


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(cv2.transform(vectors * vectors, np.ones((1, 3))))
