"""What goes into a target, and what stays out."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from semodepth.datasets import open_dataset
from semodepth.datasets.nuscenes.tables import _BOX
from semodepth.geometry import Camera, project_lidar, rasterise, rigid, transform
from semodepth.io.depth import read_depth
from semodepth.preparation import canvas, make_plan, prepare, scene
from semodepth.preparation.boxes import SPILL_M, boxes_at, erase_behind, remove_movers
from semodepth.preparation.canvas import EMPTY
from semodepth.preparation.cleaning import Surface, clean_horizon
from semodepth.preparation.sweep import Sweep, _in_blocks, read_sweep
from semodepth.simulation.nuscenes import write_nuscenes

CAMERA = Camera(160, 90, 126.0, 126.0, 80.3, 45.2)
SEEDS = st.integers(0, 10**6)


@pytest.fixture(scope="module")
def hill(tmp_path_factory):
    """A road that climbs, with moving cars and people."""
    write_nuscenes(folder := tmp_path_factory.mktemp("hill") / "data", 3, slope=0.05)
    return folder


def accuracy(data, output):
    """The share of target pixels within 5% of the true depth, and how many there are for each of one sweep's."""
    prepare(make_plan(data, output))
    dataset, errors, single = open_dataset(output), [], 0
    for sample in (dataset.sample(index, truth=True, dense=True) for index in range(len(dataset))):
        errors.append(
            (sample.dense / read_depth(data / "true_depth" / f"{sample.frame.name}.png"))[sample.dense > 0] - 1
        )
        single += len(sample.truth)
    return np.mean(np.abs(np.concatenate(errors)) < 0.05), sum(map(len, errors)) / single


def test_99_percent_of_pixels_are_within_5_percent_on_a_slope_with_movers(hill, tmp_path):
    share, density = accuracy(hill, tmp_path)
    assert share >= 0.99
    assert density > 15


@pytest.mark.parametrize(
    ("step", "without"),
    [("remove_movers", lambda *_: None), ("missing_heights", lambda _, poses: np.zeros(len(poses)))],
)
def test_the_scene_is_hard_enough_to_need_each_step(hill, tmp_path, monkeypatch, step, without):
    monkeypatch.setattr(scene, step, without)
    assert accuracy(hill, tmp_path)[0] < 0.97


def sweep_of(xyz):
    return Sweep(*_in_blocks(*xyz.astype(np.float32).T))


def turning_cloud(rng, count):
    angle, reach = np.sort(rng.uniform(-np.pi, np.pi, count)), rng.uniform(3, 80, count)
    return np.column_stack([reach * np.cos(angle), reach * np.sin(angle), rng.uniform(-9, 9, count)]).astype(np.float32)


@given(seed=SEEDS, count=st.sampled_from([0, 1, 255, 256, 257, 5000]))
def test_drawing_matches_the_plain_projection(seed, count):
    rng = np.random.default_rng(seed)
    xyz, pose = turning_cloud(rng, count), rigid(rng.normal(0, 10, 3), rng.normal(size=4))
    canvas.draw(drawn := canvas.blank(CAMERA), CAMERA, pose[None], [sweep_of(xyz)])
    points = transform(pose, xyz)
    facing = ((points - pose[:3, 3]) * points).sum(1) > 0
    expected = rasterise(project_lidar(xyz[facing], pose, CAMERA), CAMERA.width, CAMERA.height)
    assert (np.abs(drawn * (drawn != EMPTY) / 256 - expected) > 0.003).sum() <= 2  # one point on a pixel's border


def test_points_on_the_vehicle_or_not_finite_are_dropped(tmp_path):
    rows = [[1, 2, 0, 0, 0], [np.nan, 9, 0, 0, 0], [9, 0, np.inf, 0, 0], [3, 0, -1, 0, 0]]
    np.array(rows, np.float32).tofile(path := tmp_path / "a.pcd.bin")
    assert np.unique(read_sweep(path).blocks[0].T, axis=0).tolist() == [[3, 0, -1]]


def labels_of(*tracks, size=(2, 4, 2)):
    """Tracks of centres, half a second apart; and the labels' times."""
    rows = [
        (n, track, size, centre, (1, 0, 0, 0)) for track, path in enumerate(tracks) for n, centre in enumerate(path)
    ]
    labels = np.array(rows, _BOX)
    return labels, labels["sample"] / 2


def test_boxes_are_interpolated_and_what_ever_moves_is_a_mover():
    parked, waits_then_leaves = [(9, 9, 0)] * 4, [(0, 0, 0), (0, 0, 0), (0, 0, 0), (4, 0, 0)]
    creeps = [(0.2 * n, 20, 0) for n in range(4)]
    early, between, after, gone = boxes_at(*labels_of(parked, waits_then_leaves, creeps), np.array([0, 1.25, 1.75, 3]))
    assert early.moves.tolist() == [False, True, True]
    assert [-boxes.box_from_world[1, 0, 3] for boxes in (early, between, after)] == pytest.approx([0, 2, 6])
    assert len(gone.moves) == 0


@given(seed=SEEDS)
def test_exactly_the_points_in_moving_boxes_are_removed(seed):
    rng = np.random.default_rng(seed)
    labels, times = labels_of(*rng.normal(0, 15, (3, 2, 3)) * (1, 1, 0), [(5, 5, 0)] * 2, size=(9, 20, 9))
    labels["rotation"] = rng.normal(size=(len(labels), 4))
    (boxes,), pose = boxes_at(labels, times, np.array([0.2])), rigid(rng.normal(size=3), (1, 0, 0, rng.normal()))
    sweep = sweep_of(xyz := turning_cloud(rng, 2048))
    remove_movers(sweep, pose, boxes)
    inside = [
        (np.abs(transform(box @ pose, xyz)) <= half + SPILL_M).all(1) & moves
        for box, half, moves in zip(*boxes, strict=True)
    ]
    assert np.array_equal(sweep.blocks[:, 0].ravel() != xyz[:, 0], np.any(inside, 0))


@pytest.mark.parametrize(("speed", "metres", "kept"), [(0, 20, 1), (0, 30, 0), (4, 20, 0), (4, 15, 1)])
def test_a_box_hides_what_is_behind_it_and_a_mover_also_what_is_in_it(speed, metres, kept):
    (boxes,) = boxes_at(*labels_of([(0, 0, 20), (speed / 2, 0, 20)]), np.zeros(1))
    drawn = np.full((90, 160), metres * 256, np.uint16)
    erase_behind(drawn, CAMERA, np.eye(4), boxes)
    assert (drawn[45, 80] != EMPTY) == kept
    assert (drawn[:30] != EMPTY).all()


def test_points_seen_through_a_sparse_wall_go_and_a_slanted_road_stays():
    camera = Camera(640, 360, 506.0, 506.0, 320.0, 100.0)
    drawn = canvas.blank(camera)
    drawn[110:] = (256 * 1.5 * camera.fy / (np.arange(110, 360) - camera.cy))[:, None]
    road = drawn.copy()
    drawn[110:171:12, 300:400:3] = 8 * 256
    Surface(drawn, camera).erase_hidden(drawn)
    assert set(np.unique(drawn[110:171, 300:400])) == {8 * 256, EMPTY}
    assert np.array_equal(drawn[:, :300], road[:, :300])


@given(seed=SEEDS, known=st.floats(0.1, 1))
def test_horizon_cleaning_follows_the_papers_rule(seed, known):
    rng = np.random.default_rng(seed)
    metres = np.where(
        rng.random((20, 15)) < 0.2, rng.uniform(2, 25, (20, 15)), rng.normal(30, rng.uniform(0, 6), (20, 15))
    )
    metres, estimate = (
        np.where(rng.random((20, 15)) < known, np.rint(metres * 8) / 8, np.nan),
        rng.uniform(0, 50, (20, 15)),
    )
    drawn = np.nan_to_num(metres * 256, nan=EMPTY).astype(np.uint16)
    clean_horizon(drawn, estimate)
    dropped = np.isnan(metres)
    for row, column in np.argwhere(metres[:9] < 20):
        window = metres[max(row - 3, 0) : row + 4, max(column - 3, 0) : column + 4]
        window, own = window[~np.isnan(window)], metres[row, column]
        gap, spread = np.median(window) - own, np.median(np.abs(window - np.median(window)))
        dropped[row, column] = (len(window) > 10 and gap > max(10, 3 * spread)) or estimate[row, column] - own > 30
    assert np.array_equal(drawn == EMPTY, dropped)
