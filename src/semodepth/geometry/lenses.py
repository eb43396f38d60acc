"""Lens distortion, on (N, 2) x/z and y/z. Coefficients are in ROS's order, which is also OpenCV's."""

from functools import lru_cache
from typing import Literal

import numpy as np

Lens = Literal["pinhole", "plumb_bob", "rational_polynomial", "equidistant"]

_WIDEST_ANGLE = np.radians(88)  # depth is z, which means nothing at 90 degrees from the axis


def distort(rays: np.ndarray, lens: Lens, coefficients: tuple[float, ...]) -> np.ndarray:
    """NaN beyond the angle where the lens's polynomial turns round and would fold points back into the image."""
    radius = np.hypot(rays[:, :1], rays[:, 1:])
    bent = rays * _radial_gain(radius, lens, coefficients) + _tangential(rays, lens, coefficients)
    return np.where(radius <= _profile(lens, coefficients)[0][-1], bent, np.nan)


def undistort(bent: np.ndarray, lens: Lens, coefficients: tuple[float, ...]) -> np.ndarray:
    """Always finite: a pixel that no ray reaches gets the widest ray in its direction."""
    radii, bent_radii = _profile(lens, coefficients)
    rays = np.zeros_like(bent)
    for _ in range(8 if lens != "equidistant" and any(coefficients[2:4]) else 1):
        radial = bent - _tangential(rays, lens, coefficients)
        radius = np.hypot(radial[:, :1], radial[:, 1:]).clip(1e-12)
        rays = radial * (np.interp(radius, bent_radii, radii) / radius)
    return rays


@lru_cache(maxsize=64)
def _profile(lens: Lens, coefficients: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Radii before and after the lens, as far out as the one grows with the other."""
    radii = np.tan(np.linspace(0, _WIDEST_ANGLE, 4096))
    with np.errstate(all="ignore"):
        bent = radii * _radial_gain(radii, lens, coefficients)
        inward = 0 if lens == "equidistant" else 3 * np.linalg.norm(coefficients[2:4]) * radii**2  # at its strongest
        end = 1 + np.append(np.diff(bent - inward) > 0, False).argmin()
    return radii[:end], bent[:end]


def _radial_gain(radius: np.ndarray, lens: Lens, coefficients: tuple[float, ...]) -> np.ndarray:
    if lens == "equidistant":
        radius = radius.clip(1e-12)
        angle = np.arctan(radius)
        return np.polyval([*coefficients[::-1], 1], angle**2) * angle / radius
    k1, k2, _, _, k3, k4, k5, k6 = (*coefficients, *[0.0] * 8)[:8]
    return np.polyval([k3, k2, k1, 1], radius**2) / np.polyval([k6, k5, k4, 1], radius**2)


def _tangential(rays: np.ndarray, lens: Lens, coefficients: tuple[float, ...]) -> np.ndarray | float:
    if lens == "equidistant" or not any(coefficients[2:4]):
        return 0.0
    towards = np.array([coefficients[3], coefficients[2]])
    return 2 * (rays @ towards)[:, None] * rays + np.einsum("ij,ij->i", rays, rays)[:, None] * towards
