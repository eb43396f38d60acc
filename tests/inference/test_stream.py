"""The stream on simulated drives, with true depth spoiled in known ways in the network's place."""

import pickle
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

from semodepth import Frame, Prediction
from semodepth.geometry import invert, transform
from semodepth.inference.stream import Stream
from semodepth.inference.stream.mapping import FusedMap
from semodepth.inference.stream.surfaces import Surfaces
from semodepth.simulation.drive import Drive

TOWN = {"width": 320, "height": 180, "scene": "town", "light": "day", "sparse": "4d"}


@pytest.fixture(scope="module")
def drive():
    return list(Drive(3, 10, rate_hz=5, events=["cut_in"], **TOWN))


def truth_of(shot):
    return np.fmin(shot.depth, 120).astype(np.float32)


def guess(shot, factor=1.0, relative_error=0.15):
    truth = truth_of(shot)
    depth = np.where(truth < 120, np.fmin(truth * factor, 119), 120).astype(np.float32)
    return Prediction(depth, 2 / (2 + relative_error * depth), 120)


def error(prediction, shot, where=None):
    where = (truth_of(shot) < 60) if where is None else where
    return np.median(np.abs(prediction.depth[where] / shot.depth[where] - 1))


def run(shots, frames=None, singles=None):
    stream = Stream(None)
    frames, singles = frames or [shot.frame for shot in shots], singles or [guess(shot) for shot in shots]
    return [stream.refine(frame, single) for frame, single in zip(frames, singles, strict=True)]


@pytest.mark.parametrize("kind", ["frame", "posed_frame"])
def test_parallax_corrects_a_network_that_is_always_too_far(drive, kind):
    shots = drive[:4]
    first, *_, last = run(shots, [getattr(shot, kind) for shot in shots], [guess(shot, 1.25) for shot in shots])
    assert first.motion is None and error(first, shots[0]) == pytest.approx(0.25, abs=1e-3)
    assert last.motion.source == ("doppler" if kind == "frame" else "poses") and error(last, shots[-1]) < 0.1
    np.testing.assert_array_equal(last.sky, guess(shots[-1]).sky)
    assert last.depth.dtype == last.confidence.dtype == np.float32 and np.isfinite(last.depth).all()
    way = invert(first.frame.world_from_camera) @ last.frame.world_from_camera
    np.testing.assert_allclose(way, invert(shots[0].world_from_camera) @ shots[-1].world_from_camera, atol=0.1)


def test_with_no_times_the_scale_comes_from_the_sure_pixels(drive):
    singles = []
    for shot in drive[:3]:
        high = np.indices((180, 320))[0] < 70
        singles.append(guess(shot, np.where(high, 0.7, 1), np.where(high, 0.3, 0.03)))
    last = run(drive[:3], [replace(shot.frame, time_ns=None) for shot in drive[:3]], singles)[-1]
    way = np.linalg.norm((drive[2].world_from_camera - drive[1].world_from_camera)[:3, 3])
    assert last.motion.source == "depth" and last.motion.distance_m == pytest.approx(way, rel=0.08)
    assert error(last, drive[2], ~high & (drive[2].depth < 60)) < 0.02
    assert error(last, drive[2], high & (drive[2].depth < 60)) < 0.2


def test_a_camera_on_its_side_gains_too(drive):
    turn = np.array([[0.0, 1, 0, 0], [-1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])

    def turned(frame):
        c = frame.camera
        camera = type(c)(c.height, c.width, c.fy, c.fx, c.cy, c.width - 1 - c.cx)
        scans = {name: scan._replace(camera_from_radar=turn @ scan[1]) for name, scan in frame.scans.items()}
        parts = {"camera": camera, "scans": scans, "up": -turn[:3, 1], "returns": frame.returns[:0]}
        return replace(frame, image=np.rot90(frame.image).copy(), **parts)

    shots = [replace(shot, depth=np.rot90(shot.depth).copy()) for shot in drive[:4]]
    last = run(shots, [turned(shot.frame) for shot in shots], [guess(shot, 1.25) for shot in shots])[-1]
    assert error(last, shots[-1]) < 0.125 and last.moving[np.rot90(drive[3].actors["cut_in"])].mean() > 0.7


def test_a_car_that_cuts_in_is_steadied_without_lag(drive):
    results = run(drive, singles=[guess(shot, 1 + 0.08 * (-1) ** index) for index, shot in enumerate(drive)])
    errors = [error(result, shot, shot.actors["cut_in"]) for result, shot in zip(results, drive, strict=True)]
    assert np.mean(errors[2:]) < 0.055 and max(errors) < 0.1
    assert results[-1].moving[drive[-1].actors["cut_in"]].mean() > 0.8 and results[-1].moving.mean() < 0.2


def test_traffic_with_no_radar_on_it_is_not_pushed_away(drive):
    results = run(drive, [replace(shot.posed_frame, scans={}) for shot in drive])
    assert max(error(result, shot, shot.actors["cut_in"]) for result, shot in zip(results, drive, strict=True)) < 0.1


def test_a_car_that_the_network_loses_for_a_frame_is_held():
    shots = list(Drive(3, 6, rate_hz=10, events=["cut_in"], **TOWN))
    car = shots[-1].actors["cut_in"]
    singles = [*map(guess, shots[:-1]), guess(shots[-1], np.where(car, 2, 1), 0.3)]
    assert error(run(shots, singles=singles)[-1], shots[-1], car) < 0.4


def test_something_new_appears_at_once(drive):
    frames, singles = [shot.frame for shot in drive[:4]], [guess(shot) for shot in drive[:4]]
    image, where = frames[-1].image.copy(), np.s_[60:110, 40:60]
    image[where], singles[-1].depth[where] = np.random.default_rng(0).integers(0, 255, (50, 20, 3)), 6
    last = run(drive[:4], [*frames[:3], replace(frames[-1], image=image)], singles)[-1]
    assert np.median(last.depth[where]) == pytest.approx(6, rel=0.08)


def test_a_standing_rig_is_steadied():
    shots = list(Drive(3, 4, parked=True, **TOWN))
    last = run(shots, singles=[guess(shot, 1 + 0.08 * (-1) ** index) for index, shot in enumerate(shots)])[-1]
    assert last.motion.standing and error(last, shots[-1]) < 0.04


@pytest.mark.parametrize(
    "change",
    [
        {"time_ns": 10**10},
        {"time_ns": -1},
        {"sequence": "another"},
        {"frame_id": "rear"},
        {"camera": None},
        {"image": np.random.default_rng(0).integers(0, 255, (180, 320, 3), np.uint8)},
        {"image": np.zeros((180, 320, 3), np.uint8)},
    ],
)
def test_a_frame_with_no_usable_past_gets_its_single_depth(drive, change):
    single = guess(drive[1], 1.25)
    last = run(drive[:2], [drive[0].posed_frame, replace(drive[1].posed_frame, **change)], [guess(drive[0]), single])[1]
    assert last.motion is None and last.depth is single.depth and not last.moving.any()


@pytest.mark.parametrize("fault", ["stuck", "other axes", "centimetres", "backwards"])
def test_wrong_poses_do_no_harm(drive, fault):
    def pose(shot):
        true = shot.world_from_camera
        moved = {"stuck": 0, "centimetres": 100, "backwards": -1}.get(fault, 1)
        wrong = np.column_stack([true[:, :3], [*true[:3, 3] * moved, 1]])
        return wrong[:, [2, 0, 1, 3]] if fault == "other axes" else wrong

    last = run(drive[:3], [replace(shot.frame, world_from_camera=pose(shot)) for shot in drive[:3]])[-1]
    assert error(last, drive[2]) < 0.03


def test_cameras_that_take_turns_are_kept_apart_and_the_mask_is_left_alone(drive):
    mask = np.indices((180, 320))[0] > 160
    frames = [replace(shot.frame, frame_id=name, mask=mask) for shot in drive[:2] for name in "ab"]
    singles = [guess(shot, factor) for shot in drive[:2] for factor in (1.2, 0.8)]
    mixed, alone = run(None, frames, singles)[2], run(None, frames[::2], singles[::2])[1]
    np.testing.assert_array_equal(mixed.depth, alone.depth)
    assert mixed.motion and (mixed.depth == singles[2].depth)[mask].all()


def test_what_a_stream_keeps_does_not_grow(drive):
    stream, sizes = Stream(None), []
    for index in range(9):
        shot = drive[index % 2]
        assert stream.refine(replace(shot.posed_frame, time_ns=index * 10**8), guess(shot)).motion or not index
        sizes.append(len(pickle.dumps(stream)))
    assert sizes[4] == sizes[8]


@pytest.mark.parametrize("shape", [(2, 2), (33, 33), (40, 700), (700, 40), (361, 641)])
def test_any_size_of_image(shape):
    scene = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 255, (720, 720), np.uint8), (0, 0), 1.5)
    matrix = [[max(shape), 0, shape[1] / 2], [0, max(shape), shape[0] / 2], [0, 0, 1]]
    frame = Frame.from_arrays(scene[: shape[0], : shape[1]], camera=matrix)
    last = run(None, [frame] * 2, [Prediction(np.full(shape, 9, np.float32), None, 120)] * 2)[1]
    np.testing.assert_allclose(last.depth, 9, rtol=1e-3)


def test_surfaces_do_not_mix_near_and_far():
    near = np.random.default_rng(0).random((40, 60)) < 0.5
    surfaces = Surfaces(np.log(np.where(near, 5, 50), dtype=np.float32), 4, 0.15)
    np.testing.assert_allclose(surfaces.density(near * 1.0) / surfaces.density(np.ones((40, 60))), near, atol=1e-5)


@pytest.mark.parametrize("doppler", [True, False])
def test_a_map_lies_on_the_world_and_has_no_trail(drive, doppler):
    far = np.eye(4)
    far[:3, 3] = 5e5, 5e6, 0  # as UTM's are
    frames = [replace(shot.frame, world_from_camera=far @ shot.world_from_camera) for shot in drive]
    fused = FusedMap()
    for result in run(drive, frames if doppler else [replace(frame, scans={}) for frame in frames]):
        fused.add(result)
    xyz, shot = fused.cloud()[0] + fused.origin, drive[4]
    seen = shot.frame.camera.to_image(transform(invert(frames[4].world_from_camera), xyz))
    seen = seen[((seen[:, :2] > 0) & (seen[:, :2] < (319, 179))).all(1)]
    at = tuple(np.rint(seen[:, 1::-1]).astype(int).T)
    ratios = seen[:, 2] / cv2.erode(truth_of(shot), np.ones((3, 3)))[at]
    on_the_car = (abs(ratios - 1) < 0.05) & cv2.erode(shot.actors["cut_in"].astype(np.uint8), np.ones((7, 7)))[at]
    assert len(seen) > 3000 and np.mean(ratios < 0.85) < 0.01 and on_the_car.sum() < 10


def test_the_stream_imports_neither_torch_nor_numba():
    script = "import sys, semodepth.pipeline.sinks.map; assert not {'torch', 'numba'} & {*sys.modules}"
    assert subprocess.call([sys.executable, "-c", script]) == 0
