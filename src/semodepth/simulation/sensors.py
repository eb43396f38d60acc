"""Sensors on the simulated vehicle. Their frames are x forward, y left, z up."""

import numpy as np

from semodepth.geometry import Boxes, Cloud, invert, transform
from semodepth.simulation.radar import GHOST, RadarSensor, echoes, surface_points
from semodepth.simulation.raycast import Snapshot
from semodepth.simulation.render import CameraView
from semodepth.simulation.surface import SCENERY, Surface

BODY_FROM_OPTICAL = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
_LAG_S = 0.01  # velocities are differences of poses this long before and after
_DOPPLER_NOISE_M_S = 0.08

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


def radar_scan(view: CameraView, radar_from_camera: np.ndarray, sensor: RadarSensor, rng: np.random.Generator) -> Cloud:
    """Returns from what a camera sees, in the radar's frame, with raw Doppler: positive where the range grows."""
    snapshot, world = view.snapshot, view.snapshot.world
    points = surface_points(view.depth, rng)
    part = view.hits.part.reshape(view.shape)[points[:, 1].astype(int), points[:, 0].astype(int)]
    body = snapshot.parts["body"][part]
    is_user = np.array([bool(each.category) for each in world.bodies])
    surface = Surface.of(points, view.camera, np.where((part >= 0) & is_user[body], body, SCENERY))
    returns, owner = echoes(surface, view.camera, sensor, rng)
    xyz = transform(radar_from_camera, view.camera.unproject(returns.points))
    if sensor.elevation_noise_deg is None:
        xyz[:, 2] = 0

    world_from_radar = view.world_from_camera @ invert(radar_from_camera)
    before, after = (world.poses([*world.bodies, world.ego], snapshot.seconds + lag) for lag in (-_LAG_S, _LAG_S))
    velocities = (after - before)[:-1, :3, 3] / (2 * _LAG_S)
    ego_from_radar = invert((before[-1] + after[-1]) / 2) @ world_from_radar
    ours = ((after[-1] - before[-1]) @ ego_from_radar)[:3, 3] / (2 * _LAG_S)
    relative = (velocities[owner.clip(0)] * (owner >= 0)[:, None] - ours) @ world_from_radar[:3, :3]
    doppler = (relative * xyz).sum(1) / np.linalg.norm(xyz, axis=1)
    doppler += rng.normal(0, np.where((owner == GHOST) & (rng.random(len(owner)) < 0.3), 8, _DOPPLER_NOISE_M_S))
    return Cloud(xyz.astype(np.float32), returns.rcs, doppler.astype(np.float32))


def road_users(snapshot: Snapshot) -> Boxes:
    """The boxes of the vehicles and people, in the world's frame."""
    bodies = snapshot.world.bodies
    users = [index for index, body in enumerate(bodies) if body.category and body != snapshot.world.ego]
    sizes = np.reshape([bodies[index].size for index in users], (-1, 3))
    poses = snapshot.world_from_body[users]
    poses[:, :3, 3] += poses[:, :3, 2] * sizes[:, 2:] / 2
    return Boxes(poses, sizes)
