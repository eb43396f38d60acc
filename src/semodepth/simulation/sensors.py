"""Sensors on the simulated vehicle. Their frames are x forward, y left, z up."""

import numpy as np

from semodepth.geometry import Camera, Cloud, transform
from semodepth.simulation.radar import RadarSensor, simulate_radar, surface_points
from semodepth.simulation.raycast import Snapshot

BODY_FROM_OPTICAL = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])

# A Velodyne HDL-32E.
LIDAR_BEAMS, _LIDAR_STEPS, _LIDAR_REACH_M = 32, 1084, 100.0
_LIDAR_ELEVATIONS = np.radians(np.linspace(-30.67, 10.67, LIDAR_BEAMS))


def mounted(position: tuple[float, float, float], yaw: float = 0, pitch: float = 0, roll: float = 0) -> np.ndarray:
    """ego_from_sensor. Radians; positive pitch looks down."""
    pose = np.eye(4)
    for angle, (a, b) in ((yaw, (0, 1)), (pitch, (2, 0)), (roll, (1, 2))):
        turn = np.eye(4)
        turn[[a, a, b, b], [a, b, a, b]] = np.cos(angle), -np.sin(angle), np.sin(angle), np.cos(angle)
        pose = pose @ turn
    pose[:3, 3] = position
    return pose


def lidar_sweep(snapshot: Snapshot, world_from_lidar: np.ndarray) -> np.ndarray:
    """(N, 3) float32 exact points of one instantaneous turn, in the LiDAR's frame."""
    azimuth, elevation = np.linspace(-np.pi, np.pi, _LIDAR_STEPS, endpoint=False)[:, None], _LIDAR_ELEVATIONS
    flat = np.cos(elevation)
    rays = np.reshape(np.broadcast_arrays(np.cos(azimuth) * flat, np.sin(azimuth) * flat, np.sin(elevation)), (3, -1))
    distance = snapshot.cast(world_from_lidar[:3, 3], world_from_lidar[:3, :3] @ rays).distance
    return (rays * distance).T[distance < _LIDAR_REACH_M].astype(np.float32)


def radar_scan(
    depth: np.ndarray, camera: Camera, radar_from_camera: np.ndarray, sensor: RadarSensor, rng: np.random.Generator
) -> Cloud:
    """Returns from what a camera sees, in the radar's frame."""
    returns = simulate_radar(surface_points(depth, rng), camera, sensor, rng)
    metres = returns.points[:, 2:]
    xyz = transform(radar_from_camera, np.column_stack([camera.rays(returns.points[:, :2]) * metres, metres]))
    if sensor.elevation_noise_deg is None:
        xyz[:, 2] = 0
    return Cloud(xyz.astype(np.float32), returns.rcs)
