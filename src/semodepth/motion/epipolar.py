"""Two-view geometry: what tracks alone say about a camera's rotation and its direction of travel."""

from typing import NamedTuple, Self

import cv2
import numpy as np
from scipy.optimize import least_squares

from semodepth.geometry import Camera
from semodepth.motion.tracking import Tracks

FEWEST_TRACKS = 12
WITHIN_SIGMAS = 3.0
_LIKELY_STD = np.radians(2)
_SHARED_ERROR = 2.0  # neighbouring tracks err together, so a fit is less sure than their number suggests


class Rays(NamedTuple):
    """Tracks with the lens taken out."""

    before: np.ndarray  # (N, 3) with z = 1
    after: np.ndarray  # (N, 3)
    noise: np.ndarray  # (N,) standard deviation of x/z and y/z

    @classmethod
    def of(cls, tracks: Tracks, camera: Camera) -> Self:
        before, after = camera.rays(tracks.before), camera.rays(tracks.after)
        noise = np.full(len(tracks), tracks.noise_px / camera.fx)
        if camera.lens != "pinhole":  # a pixel near the edge of a wide lens covers more
            step = camera.rays(tracks.before + np.copysign(0.5**0.5, before)) - before
            noise = np.fmax(noise, tracks.noise_px * np.linalg.norm(step, axis=1))
        ones = np.ones((len(tracks), 1))
        return cls(np.hstack([before, ones]), np.hstack([after, ones]), noise)

    def only(self, which: np.ndarray) -> Self:
        return type(self)(*(field[which] for field in self))


class Parallax(NamedTuple):
    """Each track, split along and across its epipolar line."""

    inverse_depth: np.ndarray  # (N,) in `after`, in units of the translation
    gain: np.ndarray  # (N,) change of the ray for a unit of inverse depth; 0 in the direction of travel
    miss: np.ndarray  # (N,) signed distance from the line, in x/z and y/z


class Heading(NamedTuple):
    """A motion of unknown length."""

    rotation: np.ndarray  # (3, 3) before_from_after
    direction: np.ndarray  # (3,) unit vector of travel, in the earlier camera's frame
    rotation_std: float  # radians
    direction_std: float  # radians


def parallax(rays: Rays, rotation: np.ndarray, translation: np.ndarray) -> Parallax:
    turned = rays.after @ rotation.T
    line = translation[:2] - rays.before[:, :2] * translation[2]
    shift = rays.before[:, :2] * turned[:, 2:] - turned[:, :2]
    length = np.hypot(line[:, 0], line[:, 1]) + 1e-12
    inverse_depth = (line[:, 0] * shift[:, 0] + line[:, 1] * shift[:, 1]) / length**2
    stretch = np.clip(turned[:, 2] + inverse_depth * translation[2], 0.5, 2)  # depth before over depth after
    miss = (line[:, 0] * shift[:, 1] - line[:, 1] * shift[:, 0]) / length
    return Parallax(inverse_depth, length / stretch, miss / stretch)


def fit_rotation(rays: Rays) -> tuple[np.ndarray, np.ndarray]:
    """The 3x3 rotation that best explains the tracks with no travel, and each track's distance from it in sigmas."""
    before, after = (v / np.linalg.norm(v, axis=1, keepdims=True) for v in (rays.before, rays.after))
    rotation = np.eye(3)
    for _ in range(8):
        misfit = np.linalg.norm(before - after @ rotation.T, axis=1) / rays.noise
        u, _, vt = np.linalg.svd((before / (1 + misfit[:, None] ** 2)).T @ after)
        rotation = u @ np.diag([1, 1, np.linalg.det(u @ vt)]) @ vt
    return rotation, np.linalg.norm(before - after @ rotation.T, axis=1) / rays.noise


def fit_heading(rays: Rays, likely: np.ndarray | None = None) -> Heading | None:
    """The rotation and the line of travel of a camera that is known to move; see `forwardness` for the sign.

    A `likely` line of travel, such as Doppler's, steadies the fit unless the tracks clearly contradict it.
    """
    moved = np.linalg.norm(rays.before - rays.after, axis=1) > WITHIN_SIGMAS * rays.noise
    rays = rays.only(moved) if moved.sum() >= 2 * FEWEST_TRACKS else rays  # the rest may be on the rig itself
    if len(rays.noise) < FEWEST_TRACKS:
        return None
    turn = fit_rotation(rays)[0]
    if likely is None:
        cost, heading = _refine(rays, turn, np.array([0.0, 0, 1]))
    else:
        cost, heading = _refine(rays, turn, likely / np.linalg.norm(likely), (1, _LIKELY_STD))
    if _agreeing(rays, heading).mean() < 0.7 and (start := _five_point(rays)):
        other_cost, other = _refine(rays, *start)
        clear = other_cost < 0.6 * cost and other.direction_std < _LIKELY_STD / 2
        heading = other if clear or (likely is None and other_cost < cost) else heading
    return heading if _agreeing(rays, heading).sum() >= max(FEWEST_TRACKS, 0.3 * len(rays.noise)) else None


def forwardness(rays: Rays, heading: Heading) -> float:
    """From 1, where the heading puts every track before the camera, to -1, where its opposite does."""
    found = parallax(rays, heading.rotation, heading.direction)
    shift = found.inverse_depth * found.gain / rays.noise
    clear = _agreeing(rays, heading) & (np.abs(shift) > WITHIN_SIGMAS)
    _, region, crowd = np.unique(rays.after[clear] // 0.1, axis=0, return_inverse=True, return_counts=True)
    return float(np.sum(np.sign(shift[clear]) / crowd[region.ravel()]) / (len(crowd) + 1))  # a car has many corners


def refine_heading(rays: Rays, prior: Heading) -> Heading:
    """A recorded motion, corrected by the tracks as far as its uncertainty allows."""
    return _refine(rays, prior.rotation, prior.direction, (prior.rotation_std, prior.direction_std))[1]


def _agreeing(rays: Rays, heading: Heading) -> np.ndarray:
    return np.abs(parallax(rays, heading.rotation, heading.direction).miss) < WITHIN_SIGMAS * rays.noise


def _five_point(rays: Rays) -> tuple[np.ndarray, np.ndarray] | None:
    points, within = (rays.after[:, :2], rays.before[:, :2]), 2 * float(np.median(rays.noise))
    essential, _ = cv2.findEssentialMat(*points, np.eye(3), cv2.USAC_FAST, 0.999, within, 200)
    if essential is None or not np.isfinite(essential).all():
        return None
    *rotations, direction = cv2.decomposeEssentialMat(essential[:3])
    return max(rotations, key=np.trace), direction.ravel()


def _refine(
    rays: Rays, rotation: np.ndarray, direction: np.ndarray, prior_std: tuple[float, float] = (1, 3)
) -> tuple[float, Heading]:
    sideways = np.linalg.svd(direction[None])[2][1:]
    stiffness = _SHARED_ERROR / np.repeat(prior_std, (3, 2))

    def moved(step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        turned = direction + step[3:] @ sideways
        return rotation @ cv2.Rodrigues(step[:3])[0], turned / np.linalg.norm(turned)

    def residuals(step: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Their squares are Cauchy's loss on the tracks, and a plain one on the prior."""
        miss = parallax(rays, *moved(step)).miss / noise
        return np.concatenate([np.copysign(np.log1p(miss**2) ** 0.5, miss), step * stiffness])

    step = np.zeros(5)
    for widened, slack in ((3, 0.03), (1.5, 0.01), (1, 0.002)):  # first find the valley, then drop the outliers
        # A false track near the point of expansion seems very near, and would otherwise hold that point in place.
        noise = np.hypot(widened * rays.noise, slack * parallax(rays, *moved(step)).inverse_depth)
        fit = least_squares(residuals, step, method="lm", x_scale="jac", ftol=1e-3, max_nfev=60, args=(noise,))
        step = fit.x
    covariance = _SHARED_ERROR**2 * np.linalg.inv(fit.jac.T @ fit.jac)
    rotation_std, direction_std = (np.linalg.eigvalsh(c)[-1] ** 0.5 for c in (covariance[:3, :3], covariance[3:, 3:]))
    return float(np.sum(residuals(step, rays.noise) ** 2)), Heading(
        *moved(step), float(rotation_std), float(direction_std)
    )
