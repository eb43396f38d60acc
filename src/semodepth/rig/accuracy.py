"""A radar's noise, from how far static returns lie from themselves in the next scan."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from semodepth.geometry import transform
from semodepth.geometry.doppler import fit_velocity
from semodepth.rig.estimates import Estimate, Unknown, scatter
from semodepth.rig.stations import FEWEST_STATIONS, Station

_GATE = np.array([2.0, 4.0, 12.0])  # metres of range, degrees of bearing and of elevation
_FEWEST_REPEATS = 150
_EVIDENCE = "returns that repeat from scan to scan"


def find_accuracy(stations: Sequence[Station], radar: str, elevation: bool) -> list[Estimate] | Unknown:
    """Standard deviations of range in metres, and of bearing and, if it has any, elevation in degrees.

    They include the error of the rig's motion, so a very exact sensor comes out worse than it is.
    """
    gate = _GATE[: 2 + elevation]
    pairs = [found for station in stations if len(found := _differences(station, radar, gate))]
    if len(pairs) < FEWEST_STATIONS:
        return Unknown("too few frames have a neighbour and a known speed to compare their scans")
    # Pairs are of one scatterer, of two on one thing, or of strangers: a narrow peak, a wide one, and a level floor.
    differences, owner = np.concatenate(pairs), np.repeat(np.arange(len(pairs)), [len(found) for found in pairs])
    stds, shares = np.array([gate / 8, gate / 2.5]), np.full(3, 1 / 3)
    for _ in range(60):
        peaks = np.exp(-0.5 * differences**2 @ stds.T**-2) / np.prod(stds * (2 * np.pi) ** 0.5, axis=1)
        belongs = shares * np.column_stack([peaks, np.full(len(peaks), 1 / np.prod(2 * gate))])
        belongs /= belongs.sum(1, keepdims=True)
        shares = belongs.mean(0)
        stds = np.sqrt(belongs[:, :2].T @ differences**2 / (belongs[:, :2].sum(0)[:, None] + 1e-9)).clip(gate / 200)
    if belongs[:, 0].sum() < _FEWEST_REPEATS or shares[0] < 0.03 or (stds[0] > gate / 3).any():
        return Unknown("too few returns repeat from one scan to the next")
    estimates = []
    for std, squares in zip(stds[0] / 2**0.5, differences.T**2, strict=True):
        rows = np.column_stack([np.bincount(owner, belongs[:, 0] * weights) for weights in (squares, 1)])
        unsure = np.hypot(scatter(rows, lambda mean: (mean[0] / (2 * mean[1] + 1e-9)) ** 0.5), 0.3 * std)
        estimates.append(Estimate(float(std), float(unsure), _EVIDENCE))
    return estimates


def _differences(station: Station, radar: str, gate: np.ndarray) -> np.ndarray:
    """(N, 2 or 3) differences within the gate between this scan's static returns and the neighbour's."""
    motion, other = station.measured_motion, station.neighbour
    if motion is None or other is None or not all(radar in f.scans for f in (other, station.frame)):
        return np.empty((0, len(gate)))
    later, earlier = station.frame.scans[radar], other.scans[radar]
    later_from_earlier = np.linalg.inv(later.camera_from_radar) @ motion.after_from_before @ earlier.camera_from_radar
    polars = []
    for (cloud, _), pose in ((later, np.eye(4)), (earlier, later_from_earlier)):
        fit = fit_velocity(cloud.xyz, cloud.doppler)
        x, y, z = transform(pose, cloud.xyz[np.isfinite(cloud.xyz).all(1) if fit is None else fit.static][:3000]).T
        flat = np.hypot(x, y)
        polar = np.column_stack([np.hypot(flat, z), np.degrees(np.arctan2(y, x)), np.degrees(np.arctan2(z, flat))])
        polars.append(polar[(flat > 10) & (flat < 100), : len(gate)] / gate)
    near = KDTree(polars[0]).sparse_distance_matrix(KDTree(polars[1]), 1, p=np.inf, output_type="ndarray")
    near = near[:: len(near) // 3000 + 1]
    return (polars[0][near["i"]] - polars[1][near["j"]]) * gate
