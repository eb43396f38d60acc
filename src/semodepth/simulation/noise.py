"""Procedural patterns, filtered to the size of a pixel so that they don't alias."""

import numpy as np
from numba import njit

LATTICE = np.random.default_rng(0).uniform(-1, 1, (32, 32, 32)).astype(np.float32)


def fractal(points: np.ndarray, footprint: np.ndarray, size: float, octaves: int) -> np.ndarray:
    """Noise of about -1..1 at (3, N) points, with blobs `size` across and finer; none finer than (N,) `footprint`."""
    return _fractal(np.ascontiguousarray(points, np.float32), footprint.astype(np.float32), 1 / size, octaves, LATTICE)


def stripes(position: np.ndarray, share: np.ndarray | float, footprint: np.ndarray) -> np.ndarray:
    """Coverage of a pixel by stripes that fill the first `share` of each unit of `position`."""

    def integral(x: np.ndarray) -> np.ndarray:
        whole = np.floor(x)
        return whole * share + np.minimum(x - whole, share)

    position, width = position - np.floor(position), footprint + 1e-3
    return (integral(position + width / 2) - integral(position - width / 2)) / width


def band(offset: np.ndarray, half_width: np.ndarray | float, footprint: np.ndarray) -> np.ndarray:
    """Coverage of a pixel by one band about offset 0."""
    overlap = np.minimum(offset + footprint / 2, half_width) - np.maximum(offset - footprint / 2, -half_width)
    return np.clip(overlap / footprint, 0, 1)


def hashed(i: np.ndarray, j: np.ndarray | int, k: np.ndarray | int) -> np.ndarray:
    """A fixed value in 0..1 for each whole cell."""
    i, j, k = (np.floor(index).astype(np.int32) & 31 for index in (i, j, k))
    return LATTICE[i, j, k] / 2 + 0.5


@njit(cache=True, fastmath=True, error_model="numpy", nogil=True)
def value_noise(lattice: np.ndarray, x: float, y: float, z: float) -> float:
    i, j, k = int(np.floor(x)), int(np.floor(y)), int(np.floor(z))
    u, v, w = x - i, y - j, z - k
    i0, j0, k0, i1, j1, k1 = i & 31, j & 31, k & 31, (i + 1) & 31, (j + 1) & 31, (k + 1) & 31
    a = lattice[i0, j0, k0] + w * (lattice[i0, j0, k1] - lattice[i0, j0, k0])
    b = lattice[i0, j1, k0] + w * (lattice[i0, j1, k1] - lattice[i0, j1, k0])
    c = lattice[i1, j0, k0] + w * (lattice[i1, j0, k1] - lattice[i1, j0, k0])
    d = lattice[i1, j1, k0] + w * (lattice[i1, j1, k1] - lattice[i1, j1, k0])
    return (a + v * (b - a)) * (1 - u) + (c + v * (d - c)) * u


@njit(cache=True, fastmath=True, error_model="numpy", nogil=True)
def _fractal(points: np.ndarray, footprint: np.ndarray, scale: float, octaves: int, lattice: np.ndarray) -> np.ndarray:
    out = np.empty_like(footprint)
    for n in range(len(out)):
        x, y, z = points[0, n] * scale, points[1, n] * scale, points[2, n] * scale
        total, weight, blur = 0.0, 1.0, footprint[n] * scale
        for _ in range(octaves):
            if blur >= 1:
                break
            total += weight * (1 - blur) * value_noise(lattice, x, y, z)
            x, y, z = 2.0 * x + 1.5 * y + 7.3, 2.0 * y - 1.5 * x + 3.1, 2.5 * z + 5.7  # turned, to hide the lattice
            weight, blur = weight * 0.62, blur * 2.5
        out[n] = total
    return out
