"""Rigid transforms as float64 4x4 matrices."""

import numpy as np
from numpy.typing import ArrayLike


def rigid(translation: ArrayLike, quaternion_wxyz: ArrayLike) -> np.ndarray:
    """(..., 3) metres and (..., 4) quaternions, scalar first, to (..., 4, 4)."""
    from scipy.spatial.transform import Rotation  # slow to import, and one frame's prediction never needs it

    offset = np.asarray(translation, np.float64)
    matrix = np.zeros((*offset.shape[:-1], 4, 4))
    if not matrix.size:
        return matrix
    matrix[..., :3, :3] = Rotation.from_quat(np.array(quaternion_wxyz, np.float64), scalar_first=True).as_matrix()
    matrix[..., :3, 3] = offset
    matrix[..., 3, 3] = 1
    return matrix


def invert(a_from_b: np.ndarray) -> np.ndarray:
    """b_from_a, for one matrix or a stack."""
    return np.linalg.inv(a_from_b)


def transform(a_from_b: np.ndarray, points_in_b: np.ndarray) -> np.ndarray:
    """(N, 3) points in b to (N, 3) float64 points in a."""
    return points_in_b @ a_from_b[:3, :3].T + a_from_b[:3, 3]
