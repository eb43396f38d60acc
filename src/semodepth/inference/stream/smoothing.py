"""The last frame's depth, carried to this frame and blended in by its uncertainty."""

from typing import NamedTuple

import cv2
import numpy as np

from semodepth.inference.stream.grid import sample
from semodepth.inference.stream.matching import Matches
from semodepth.inference.stream.parallax import Nearness
from semodepth.inference.stream.surfaces import Surfaces
from semodepth.inference.stream.traffic import Traffic
from semodepth.inference.stream.view import View
from semodepth.motion import Motion

_SPAN, _THICKNESS = 2.5, 0.15
_DRIFT_PER_S = 0.009  # variance of log depth
_MOST_FROM_PAST = 0.8  # a network repeats its errors, so many frames are not worth many times one
_OTHER_THING_LOG = 0.25  # past depth this far off is probably of something else, and keeps a quarter of its weight
_LEAST_SUPPORT = 0.1
_CLOSING_STD = 0.5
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
    surfaces, matches, (share, speed, known, heard) = (
        Surfaces(view.log_depth, _SPAN, _THICKNESS),
        step.matches,
        step.traffic,
    )
    area = surfaces.density(np.ones_like(share))

    # Parallax tells how fast a thing comes nearer, as a share of the rig's speed, even if it drives along too.
    depth = np.exp(now.log_depth)
    weight = step.parallax.weight / (depth**2 + 0.01 * step.parallax.weight)
    closing = np.clip(step.parallax.value * depth, -1, 3) - 1
    closing = 1 + surfaces.density(weight * closing) / (surfaces.density(weight) + _CLOSING_STD**-2)

    # Range changes by the motion along the mean line of sight. The image shows where a thing has gone sideways.
    pose, earlier = step.motion.after_from_before, sample(view.grid.rays, matches.sources)
    was, lengths = sample(past.log_depth, matches.sources, nearest=True), (_length(earlier), _length(view.grid.rays))
    sight = cv2.transform(earlier, pose[:3, :3]) / lengths[0][..., None] + view.grid.rays / lengths[1][..., None]
    travel = cv2.transform(sight, pose[None, :3, 3]) * 2 / np.maximum(_length(sight) ** 2, 1)
    doubtful = travel * (closing - 1) * (1 - heard)  # a thing that crosses looks the same; Doppler tells them apart
    own = share * speed * step.seconds
    carried = (np.exp(np.nan_to_num(was)) * lengths[0] + travel + doubtful + own) / lengths[1]
    residual = np.log(np.maximum(carried, 0.1)) - now.log_depth

    weight = np.clip(3 * matches.likeness + 0.3, 0.1, 1) * (matches.found & view.solid & np.isfinite(was))
    weight /= (1 + (residual / _OTHER_THING_LOG) ** 2) ** 2
    support = surfaces.density(weight)
    old = surfaces.density(sample(past.variance, matches.sources)) / area + _DRIFT_PER_S * step.seconds
    old += (_DOUBT / depth) ** 2 * (doubtful**2 + (own * np.clip(_OFF_AXIS_M / depth, 0, 1)) ** 2)
    new = surfaces.density(now.variance) / area
    astray = surfaces.density((1 - step.still) * matches.found * np.clip(2 * matches.likeness - 0.6, 0, 1)) / area
    unknown = share * (1 - known)  # things whose speed cannot be told would lag
    if step.motion.standing:
        unknown += (1 - share) * np.clip(4 * astray, 0, 1)
    gain = np.minimum(new / (new + old), _MOST_FROM_PAST) * (1 - unknown)
    change = (1 + _LEAST_SUPPORT) * surfaces.density(weight * residual) / (support + _LEAST_SUPPORT * area)
    belief = Belief(now.log_depth + gain * change, now.variance * (1 - gain * support / area))
    return belief, np.maximum(astray, np.clip(np.abs(closing - 1) - 0.1, 0, 1))


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(cv2.transform(vectors * vectors, np.ones((1, 3))))
