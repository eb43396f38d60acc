import numpy as np
import pytest

from semodepth.datasets import Selection, open_dataset
from semodepth.errors import InputError
from semodepth.geometry import project_lidar
from semodepth.io.depth import read_depth
from semodepth.simulation import raycast, simulate
from semodepth.simulation.nuscenes import write_nuscenes
from semodepth.simulation.raycast import GROUND, SKY, Snapshot
from semodepth.simulation.scenes import SCENE_SHARES, build_world
from semodepth.simulation.world import BALL, Material, Road, World

SMALL = {"width": 160, "height": 96}


def agreement(points, depth):
    """The share of (column, row, metres) within 5% of a depth map."""
    columns, rows = np.rint(points[:, :2]).astype(int).T
    return np.mean(np.abs(depth[rows, columns] / points[:, 2] - 1) < 0.05)


def test_distances_and_shadows_are_exact():
    ends = np.array([-5000.0, 5000.0])
    world = World(Road(ends, ends * 0, ends * 0), np.random.default_rng(0), 0, 100)
    world.place(20, 0, speed=5)
    world.add(Material.MATTE, (0, 0, 0), (2, 2, 4), (1, 1, 1))
    world.place(0, -10)
    world.add(Material.MATTE, (0, 0, 0), (4, 4, 4), (1, 1, 1), BALL)
    rays = np.array([[1, 0, 0], [0, -1, 0], [-0.6, 0, -0.8], [0, 0.6, 0.8]]).T
    hits = Snapshot(world, seconds=2).cast(np.array([0.0, 0, 2]), rays)
    assert hits.part.tolist() == [0, 1, GROUND, SKY]
    assert hits.distance[:3] == pytest.approx([29, 8, 2.5])
    assert hits.normal.T[:3] == pytest.approx(np.array([[-1, 0, 0], [0, 1, 0], [0, 0, 1]]), abs=1e-6)
    points = np.array([[17, 0, 0], [17, 2, 0], [10, 0, 0]], np.float32).T
    assert Snapshot(world).blocked(points, np.array([0.8, 0, 0.6])).tolist() == [True, False, False]


@pytest.mark.parametrize("scene", SCENE_SHARES)
def test_binning_hides_no_part_from_a_ray(scene, monkeypatch):
    rng = np.random.default_rng(1)
    snapshot = Snapshot(build_world(scene, rng))
    rays = rng.normal(0, (1, 1, 0.2), (2000, 3)).T
    rays /= np.linalg.norm(rays, axis=0)
    eye, sun = np.array([0.0, 1, 1.6]), np.array([0.48, -0.64, 0.6])
    points = rng.uniform((0, -20, 0), (200, 20, 2), (2000, 3)).T.astype(np.float32)
    binned = snapshot.cast(eye, rays), snapshot.blocked(points, sun)

    trace = Snapshot._trace

    def in_one_cell(self, origins, directions, keys, columns, rows, nearest, first):
        return trace(self, origins, directions, np.zeros((2, 2000)), columns * 0, rows * 0, nearest * 0, first)

    monkeypatch.setattr(raycast.Snapshot, "_trace", in_one_cell)
    assert snapshot.cast(eye, rays).distance == pytest.approx(binned[0].distance)
    assert (snapshot.blocked(points, sun) == binned[1]).all()


@pytest.mark.parametrize("scene", SCENE_SHARES)
def test_the_lidar_agrees_with_the_depth(scene):
    capture = simulate(7, width=480, height=270, scene=scene)
    points = project_lidar(capture.lidar.xyz, capture.calibration.extrinsic("lidar"), capture.calibration.camera)
    assert len(points) > 1000 and agreement(points, capture.depth) > 0.85  # parallax shows through leaves and railings
    road = points[(points[:, 1] > 240) & (np.abs(points[:, 0] - 240) < 40)]
    assert agreement(road, capture.depth) == 1
    assert capture.sky[: 270 // 2].any() and not capture.sky[-1].any()


def test_a_seed_gives_one_frame():
    first, again, other = simulate(3, **SMALL), simulate(3, **SMALL), simulate(4, **SMALL)
    assert (first.image == again.image).all() and (first.radar.xyz == again.radar.xyz).all()
    assert (first.depth != other.depth).mean() > 0.3


@pytest.mark.parametrize(
    ("seed", "expected"),
    [
        (140_000, (279, 894, 105.54, 27.49, 0.01864)),
        (140_005, (433, 577, 148.42, 25.92, 0.12383)),
        (140_249, (433, 577, 54.69, 30.04, 4.403e-5)),
    ],
)
def test_the_training_seeds_still_render_what_the_bundled_weights_saw(seed, expected):
    capture = simulate(seed)
    found = *capture.depth.shape, capture.image.mean(), np.minimum(capture.depth, 100).mean(), capture.sky.mean()
    assert found == pytest.approx(expected, rel=2e-3)


def test_light_changes_the_image_and_not_the_depth():
    day, night, fog = (simulate(2, light=light, **SMALL) for light in ("day", "night", "fog"))
    assert (day.depth == night.depth).all() and (day.depth == fog.depth).all()
    assert night.image.mean() < 0.6 * day.image.mean()
    assert fog.image[:40].std() < day.image[:40].std()


def test_a_thermal_image_has_one_channel_and_a_cold_sky():
    capture = simulate(2, thermal=True, **SMALL)
    assert capture.image.shape == (96, 160) and capture.frame.image.shape == (96, 160, 3)
    assert capture.image[capture.sky].mean() < capture.image[~capture.sky].mean() - 30


@pytest.mark.parametrize(
    ("sparse", "elevation", "least"), [("planar", False, 50), ("4d", True, 500), ("lidar", True, 1500)]
)
def test_each_sparse_sensor(sparse, elevation, least):
    returns = simulate(2, sparse=sparse, **SMALL).frame.returns
    assert len(returns) > least and (returns.has_elevation == elevation).all()


@pytest.mark.parametrize("size", [{"width": 8, "height": 100}, {"width": 50_000, "height": 50_000}])
def test_absurd_sizes_are_refused(size):
    with pytest.raises(InputError, match="cannot render"):
        simulate(0, **size)


def test_the_command_writes_a_rig_folder_that_reads_back(cli, tmp_path):
    assert cli("simulate", "-o", tmp_path / "rig", "--frames", 3, "--seed", 5, "--val", 1, "--size", "96x160").code == 0
    assert len(open_dataset(tmp_path / "rig", Selection("train"))) == 2
    sample = open_dataset(tmp_path / "rig", Selection("val")).sample(0, truth=True, dense=True)
    capture = simulate(7, **SMALL)
    assert sample.dense == pytest.approx(np.minimum(capture.depth, 65535 / 256), abs=1 / 256)
    assert sample.frame.returns.points == pytest.approx(capture.frame.returns.points, abs=1e-2)


def test_the_command_leaves_a_folder_with_files_alone(cli, tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    finished = cli("simulate", "-o", tmp_path, "--frames", 1)
    assert finished.code == 1 and "not an empty folder" in finished.err
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]


def test_a_drive_reads_back_as_nuscenes(tmp_path):
    write_nuscenes(tmp_path, 3, key_frames=2, width=320, height=180, light="night")
    dataset = open_dataset(tmp_path)
    assert len(dataset) == 2 and len(list(tmp_path.glob("sweeps/LIDAR_TOP/*"))) == 9
    sample = dataset.sample(1, truth=True)
    assert agreement(sample.truth, read_depth(tmp_path / "true_depth" / f"{sample.frame.name}.png")) > 0.9
    assert sample.tags == {"night"} and len(sample.frame.returns) > 50
    boxes = dataset.index.boxes(0)
    first, second = (np.sort(boxes[boxes["sample"] == key], order="instance")["translation"] for key in (0, 1))
    moved = np.linalg.norm((second - first)[:, :2], axis=1)
    assert moved.max() > 2 and moved.min() == 0
