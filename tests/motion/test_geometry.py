from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from semodepth.frame import Frame
from semodepth.geometry import Camera, Cloud, Returns, Scan, invert, transform
from semodepth.motion import Tracks, estimate_motion, rig_velocity, triangulate

PINHOLE = Camera(640, 360, 500, 500, 320, 180)
WIDE = Camera(640, 360, 330, 330, 320, 180, "plumb_bob", (-0.3, 0.1, 0.001, 0.001, 0))
FISHEYE = Camera(640, 360, 300, 300, 320, 180, "equidistant", (0.02, -0.01, 0, 0))
MOUNT = np.array([[0.0, -1, 0, 0], [0, 0, -1, 1], [1, 0, 0, 2], [0, 0, 0, 1]])
SECONDS = 0.1


def scan(rng, velocity, sign=1):
    """Static returns and a fifth of moving ones, for a velocity in the camera's frame."""
    bearing = rng.uniform(-0.8, 0.8, 80)
    towards = np.column_stack([np.cos(bearing), np.sin(bearing), np.zeros(80)])
    doppler = -towards @ (velocity @ MOUNT[:3, :3]) + rng.normal(0, 0.05, 80)
    doppler[:16] += rng.uniform(2, 20, 16)
    return Scan(Cloud(towards * rng.uniform(5, 80, (80, 1)), doppler=sign * doppler), MOUNT)


def step(seed, camera, speed, sign=1):
    """Two frames, noisy tracks of which a tenth are false, the true motion, and the tracks' true depth."""
    rng = np.random.default_rng(seed)
    true = np.eye(4)
    true[:3, :3] = Rotation.from_rotvec(rng.normal(0, (0.003, 0.015, 0.003))).as_matrix()
    true[:3, 3] = np.array([rng.normal(0, 0.02), 0, 1]) * speed * SECONDS
    pixels, depth = rng.uniform((40, 30), (600, 330), (300, 2)), rng.uniform(6, 60, 300)
    earlier = camera.project(transform(true, np.column_stack([camera.rays(pixels), np.ones(300)]) * depth[:, None]))
    earlier += rng.normal(0, 0.2, earlier.shape) + rng.normal(0, 15, earlier.shape) * (np.arange(300) < 30)[:, None]
    velocity = (transform(true, MOUNT[None, :3, 3])[0] - MOUNT[:3, 3]) / SECONDS
    blank = Frame(np.zeros((360, 640, 3), np.uint8), Returns.from_projected(), camera)
    frames = [replace(blank, time_ns=round(t * 1e9), scans={"radar": scan(rng, velocity, sign)}) for t in (0, SECONDS)]
    return *frames, Tracks(earlier, pixels), true, depth


@pytest.mark.parametrize("camera", [PINHOLE, WIDE, FISHEYE])
@pytest.mark.parametrize(("speed", "sign"), [(12, 1), (12, -1), (-20, 1), (-8, -1)])
def test_motion_and_depth_lie_within_their_stated_uncertainty(camera, speed, sign):
    for seed in range(3):
        before, after, tracks, true, depth = step(seed, camera, speed, sign)
        motion = estimate_motion(before, after, tracks=tracks)
        error = invert(true) @ motion.before_from_after
        assert motion.source == "doppler"
        assert Rotation.from_matrix(error[:3, :3]).magnitude() < 3 * motion.rotation_std < 0.005
        assert np.linalg.norm(error[:3, 3]) < 0.03 * motion.distance_m
        points = triangulate(tracks, motion, camera)
        sigmas = (points.inverse_depth - 1 / depth)[30:] / points.inverse_depth_std[30:]
        assert 0.3 < sigmas.std() < 1.2 and np.mean(points.miss[:30] > 3) > 0.7 and len(points.reliable()) > 100


@pytest.mark.parametrize("sign", [0, np.nan])
def test_compensated_or_absent_doppler_takes_the_scale_from_depth(sign):
    before, after, tracks, _, depth = step(0, PINHOLE, 12, sign)
    dense = np.zeros((360, 640))
    dense[tuple(np.rint(tracks.after).astype(int).T[::-1])] = depth
    assert estimate_motion(before, after, tracks=tracks) is None
    motion = estimate_motion(before, after, dense, tracks)
    assert motion.source == "depth" and motion.distance_m == pytest.approx(1.2, rel=0.05)


def test_a_standing_rig_is_told_from_a_moving_one():
    before, after, tracks, *_ = step(0, PINHOLE, 0)
    before, after = (replace(frame, scans={}) for frame in (before, after))
    motion = estimate_motion(before, after, tracks=tracks)
    assert motion.standing and not len(triangulate(tracks, motion, PINHOLE).reliable())


def test_recorded_poses_are_used_and_tracks_refine_them():
    before, after, tracks, true, _ = step(0, PINHOLE, 12)
    recorded = true.copy()
    recorded[:3, :3] = true[:3, :3] @ Rotation.from_rotvec([0.003, 0, 0]).as_matrix()
    before, after = replace(before, world_from_camera=np.eye(4)), replace(after, world_from_camera=recorded)
    assert np.allclose(estimate_motion(before, after).before_from_after, recorded)
    assert np.allclose(estimate_motion(before, after, tracks=tracks).before_from_after[:3, :3], true[:3, :3], atol=6e-4)


@pytest.mark.parametrize("change", [{"sequence": "other"}, {"frame_id": "left"}, {"time_ns": 10**10}, {"camera": WIDE}])
def test_there_is_no_motion_across_a_cut(change):
    before, after, tracks, *_ = step(0, PINHOLE, 12)
    assert estimate_motion(before, replace(after, **change), tracks=tracks) is None


def test_doppler_that_wraps_round_gives_no_velocity():
    cloud, mount = scan(np.random.default_rng(0), np.array([0, 0, 8.0]))
    assert rig_velocity({"radar": Scan(cloud, mount)}).speed == pytest.approx(8, abs=0.05)
    assert rig_velocity({"radar": Scan(replace(cloud, doppler=(cloud.doppler + 5) % 10 - 5), mount)}) is None
