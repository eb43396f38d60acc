"""The rig's velocity, from the Doppler of static returns."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from semodepth.geometry import Scan, transform
from semodepth.geometry.doppler import fit_velocity

_LEAST_NOISE_M_S = 0.03
_LEAST_WRAP_M_S = 3.0


class Velocity(NamedTuple):
    """A radar's velocity over the ground.

    Radars differ in the sign of Doppler, so it may point backwards. It is zero if Doppler is compensated.
    """

    vector: np.ndarray  # (3,) m/s in the camera's frame; it lies in the radar's x-y plane
    covariance: np.ndarray  # (3, 3)
    position: np.ndarray  # (3,) metres: where that radar is, in the camera's frame
    static: np.ndarray  # (N, 3) its static returns, in the camera's frame

    @property
    def speed(self) -> float:
        return float(np.linalg.norm(self.vector))

    @property
    def speed_std(self) -> float:
        along = self.vector / max(self.speed, 1e-9)
        return max(float(along @ self.covariance @ along) ** 0.5, _LEAST_NOISE_M_S)


def radar_velocity(scan: Scan) -> Velocity | None:
    """None if the scan has no Doppler, too few of its returns agree, or the speed is past the radar's limit."""
    cloud, camera_from_radar = scan
    if (fit := fit_velocity(cloud.xyz, cloud.doppler)) is None or fit.static.sum() < 4:
        return None
    xyz, residuals = cloud.xyz[fit.static].astype(np.float64), fit.residuals[fit.static]
    directions = xyz[:, :2] / np.linalg.norm(xyz, axis=1, keepdims=True)
    if _wraps(directions, residuals, float(np.linalg.norm(fit.velocity))):
        return None
    correction = np.zeros(2)
    for _ in range(6):  # slow movers that pass for static would otherwise turn the velocity
        misfit = residuals + directions @ correction
        noise = max(1.48 * np.median(np.abs(misfit)), _LEAST_NOISE_M_S)
        weighted = directions / (1 + (misfit[:, None] / (2 * noise)) ** 2)
        inverse = np.linalg.inv(weighted.T @ directions + 1e-5 * np.eye(2))
        correction = -inverse @ weighted.T @ residuals
    plane, static = camera_from_radar[:3, :2], transform(camera_from_radar, xyz)
    covariance = noise**2 * plane @ inverse @ plane.T
    return Velocity(plane @ (fit.velocity + correction), covariance, camera_from_radar[:3, 3], static)


def rig_velocity(scans: Mapping[str, Scan]) -> Velocity | None:
    """The velocity of a frame's radars: of the one that measures it best, among those that agree with the most."""
    found = [velocity for scan in scans.values() if (velocity := radar_velocity(scan)) is not None]
    if not found:
        return None
    usual = np.percentile([velocity.speed for velocity in found], 50, method="higher")
    return min((v for v in found if abs(v.speed - usual) <= 0.5 + 0.1 * usual), key=lambda v: v.speed_std)


def _wraps(directions: np.ndarray, residuals: np.ndarray, speed: float) -> bool:
    """Doppler that has wrapped round is off by a constant, which no velocity explains across a wide beam."""
    basis = np.column_stack([directions, np.ones(len(directions))])
    inverse = np.linalg.inv(basis.T @ basis + 1e-9 * np.eye(3))
    fit = inverse @ basis.T @ residuals
    noise = max(np.std(residuals - basis @ fit, ddof=3), _LEAST_NOISE_M_S)
    return abs(fit[2]) > max(_LEAST_WRAP_M_S, 1.2 * speed, 5 * noise * inverse[2, 2] ** 0.5)
