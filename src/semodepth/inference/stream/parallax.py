"""Depth from the shift of each pixel, gathered over frames, and the correction that it makes to the network's."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from semodepth.inference.stream.grid import Grid, sample
from semodepth.inference.stream.matching import Matches
from semodepth.inference.stream.surfaces import Surfaces
from semodepth.inference.stream.traffic import Traffic
from semodepth.inference.stream.view import View
from semodepth.motion import Motion
from semodepth.motion.epipolar import Rays, parallax

_NOISE_PER_RESIDUAL, _LEAST_RESIDUAL = 0.05, 2
_ALONG_PX, _ACROSS_PX = 0.15, 0.4  # the least error of a match along and across its epipolar line, as it was matched
_DRIFT = 0.03  # of remembered inverse depth, for each frame
_LEAST_STD = 0.06  # of one pixel's log depth from parallax
_FARTHEST_M = 150
_OUTLIER = 12  # squared sigmas from the network at which a pixel keeps a quarter of its weight
_OUTLIER_IF_TRAFFIC = 0.36
_MOST_IF_TRAFFIC = 0.1  # in log depth, however unsure the network is
_OUTLIER_IF_HEARD = 2
_TRAFFIC_OVER_CAMERA_M = 1.0
_UNHEARD_VOTE = 0.02
_OUTLINE_LOG = 0.2
_WRONG_SCALE = 2.0  # a step that makes all depth this much nearer or farther has wrong times or poses
# Span in pixels, thickness in log depth, and the weight of the network, from a whole building down to a branch.
_SURFACES = ((60, 0.4, 0.3), (16, 0.25, 0.3), (4, 0.12, 0.3))


class Nearness(NamedTuple):
    """Inverse depth on the grid, as if everything stood still."""

    value: np.ndarray  # 1/metres
    weight: np.ndarray  # its inverse variance; 0 where nothing is known


def measure(matches: Matches, motion: Motion, grid: Grid) -> tuple[Nearness, np.ndarray]:
    """One step's parallax, and from 0 to 1 how well each match fits a thing that stands still."""
    pose, focal = motion.before_from_after.astype(np.float32), grid.matched_camera.fx
    earlier, noise = sample(grid.rays, matches.sources), (matches.residual + _LEAST_RESIDUAL) * _NOISE_PER_RESIDUAL
    xx, xy, yy = cv2.split(matches.structure)
    if motion.standing:
        turned = cv2.transform(grid.rays, pose[:3, :3])
        x, y, _ = cv2.split(earlier * turned[..., 2:] - turned)
        astray = (x * x + y * y) * focal**2 / (noise / (xx + yy + 0.05) + _ACROSS_PX**2)
        return Nearness(*np.zeros((2, *grid.shape), np.float32)), 1 / (1 + np.square(astray / 4))
    rays = Rays(earlier.reshape(-1, 3), grid.rays.reshape(-1, 3), noise.ravel())
    value, gain, miss = (part.reshape(grid.shape) for part in parallax(rays, pose[:3, :3], pose[:3, 3]))
    gain = np.fmax(gain, 1e-6)

    # The image's structure along and across the epipolar line. A match on an edge may have slid along that edge.
    x, y = (pose[axis, 3] - earlier[..., axis] * pose[2, 3] for axis in (0, 1))
    x, y = (part / (np.sqrt(x * x + y * y) + 1e-9) for part in (x, y))
    along, mixed = xx * x * x + 2 * xy * x * y + yy * y * y + 0.05, (yy - xx) * x * y + xy * (x * x - y * y)
    across = np.maximum(xx + yy + 0.1 - along - mixed * mixed / along, 0.05)
    value = np.clip(value + miss * mixed / (along * gain), -5, 5)

    astray = miss**2 / ((noise / across + _ACROSS_PX**2) / focal**2 + float(motion.rotation_std) ** 2)
    still = 1 / (1 + np.square(astray / 4))
    pose_variance = float(motion.rotation_std) ** 2 + (value * float(motion.distance_m * motion.direction_std)) ** 2
    variance = ((noise / along + _ALONG_PX**2) / focal**2 + pose_variance) / gain**2
    return Nearness(value, matches.found * np.clip((matches.likeness - 0.3) / 0.4, 0, 1) * still / variance), still


def to_scale(measured: Nearness, motion: Motion, view: View, traffic: Traffic) -> tuple[Nearness, Motion]:
    """For a step that no sensor measured: the length at which parallax agrees with the network where that is surest.

    That is at static returns. Tracked corners are mostly on trees, where the network is at its worst.
    """
    value, weight = measured
    sure = (weight * value**2 > 25) & (value > 0) & view.solid & (traffic.share < 0.1)
    if sure.mean() < 0.005:
        return Nearness(value, np.zeros_like(weight)), motion
    ratios, votes = (value * view.depth)[sure], ((_UNHEARD_VOTE + traffic.heard) / view.variance)[sure]
    order = np.argsort(ratios)
    factor = float(ratios[order][np.searchsorted(np.cumsum(votes[order]), votes.sum() / 2)])
    pose = motion.before_from_after.copy()
    pose[:3, 3] *= factor
    return Nearness(value / factor, weight * factor**2), replace(motion, before_from_after=pose)


def plausible(measured: Nearness, view: View, static: np.ndarray) -> Nearness:
    """Less the sky, what moves, and what would lie under the road, as reflections and pools of light seem to."""
    value, weight = measured
    sure = (weight * value**2 > 100) & (static > 0.5) & view.solid & (value > 0)
    if sure.mean() > 0.02 and abs(np.log(np.median((value * view.depth)[sure]))) > np.log(_WRONG_SCALE):
        return Nearness(value, np.zeros_like(weight))
    over_road = view.rise > -1.3 * view.camera_height_m * value - 0.03
    return Nearness(value, weight * static * (view.solid & over_road))


def gathered(new: Nearness, old: Nearness, matches: Matches, motion: Motion, grid: Grid, keep: np.ndarray) -> Nearness:
    """This step's parallax joined with that of earlier steps, of which the share `keep` of each pixel still holds."""
    weight = sample(old.weight, matches.sources)
    value = sample(old.value * old.weight, matches.sources) / (weight + 1e-6)
    pose = motion.after_from_before
    shrink = np.maximum(
        cv2.transform(sample(grid.rays, matches.sources), pose[2:3, :3]) + float(pose[2, 3]) * value, 0.3
    )
    value, weight = value / shrink, weight * np.square(shrink**2) * keep * matches.found
    weight *= np.clip(2 * matches.likeness, 0, 1)
    weight /= 1 + weight * (_DRIFT * value) ** 2
    conflict = (new.value - value) ** 2 * new.weight * weight / (new.weight + weight + 1e-6)
    weight /= 1 + np.square(conflict / 6)
    return Nearness((new.value * new.weight + value * weight) / (new.weight + weight + 1e-6), new.weight + weight)


def correction(nearness: Nearness, view: View, heard: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What to add to the network's log depth, and the weight of the evidence for it.

    A network errs by whole surfaces, so a correction spreads over each surface, to pixels with no texture too.
    """
    value, weight = nearness
    residual = -np.log(np.clip(value, 1 / _FARTHEST_M, 2)) - view.log_depth
    variance = view.depth**2 * np.exp(residual) / (weight + 1e-6) + _LEAST_STD**2
    farther = residual > 0

    # Traffic that goes our way has little parallax, and seems far. Low things therefore need much to be moved away.
    low = view.rise * view.depth < _TRAFFIC_OVER_CAMERA_M + 0.02 * view.depth
    doubt = variance + view.variance
    outlier = np.where(low & farther, np.minimum(_OUTLIER_IF_TRAFFIC * doubt, _MOST_IF_TRAFFIC**2), _OUTLIER * doubt)
    outlier *= 1 - (1 - _OUTLIER_IF_HEARD / _OUTLIER) * heard * (low & ~farther)  # it may be crossing
    sigmas = value**2 * weight
    trust = np.clip(value * view.depth / 0.3 - 0.5, 0, 1) * np.where(farther, sigmas / (sigmas + 16), 1) / variance
    # Beside an outline, the background takes on the flow of the thing before it.
    nearer_beside = view.log_depth - cv2.erode(view.log_depth, np.ones((9, 9), np.uint8))
    trust /= 1 + (np.clip(-residual, 0, nearer_beside) / _OUTLINE_LOG) ** 2

    change = np.zeros_like(residual)
    for span, thickness, network_weight in _SURFACES:
        surfaces, rest = Surfaces(view.log_depth, span, thickness), residual - change
        weight = trust / (1 + rest**2 / outlier) ** 2
        evidence = surfaces.density(weight)
        change += surfaces.density(weight * rest) / (evidence + network_weight / view.variance)
    return np.where(low & (change > 0), change * evidence / (evidence + 0.2 / view.variance), change), evidence
