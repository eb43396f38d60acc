import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from semodepth.geometry import Camera, Cloud, project_lidar, project_radar
from semodepth.geometry.surface import depth_to_points

LENSES = {
    "pinhole": (),
    "plumb_bob": (-0.28, 0.07, 1e-3, -2e-3, 0.001),
    "rational_polynomial": (0.5, -0.1, 1e-3, 5e-4, 0.01, 0.8, 0.02, 0.003),
    "equidistant": (-0.01, 0.02, -0.01, 0.002),
}


def camera_with(lens, distortion=None):
    return Camera(640, 480, 500.0, 510.0, 322.0, 238.0, lens, distortion or LENSES[lens])


def points_ahead(seed):
    rng = np.random.default_rng(seed)
    return np.column_stack([rng.uniform(-0.7, 0.7, (50, 2)), np.ones(50)]) * rng.uniform(2, 80, (50, 1))


@given(st.sampled_from(list(LENSES)), st.integers(0, 2**32))
def test_projection_matches_opencv_and_rays_undo_it(lens, seed):
    camera, points = camera_with(lens), points_ahead(seed)
    project = cv2.fisheye.projectPoints if lens == "equidistant" else cv2.projectPoints
    expected = project(points[:, None], np.zeros(3), np.zeros(3), camera.matrix, np.array(LENSES[lens] or [0.0] * 4))
    np.testing.assert_allclose(camera.project(points), expected[0].reshape(-1, 2), atol=1e-6)
    np.testing.assert_allclose(camera.rays(camera.project(points)), points[:, :2] / points[:, 2:], atol=1e-5)


@pytest.mark.parametrize(
    ("lens", "distortion", "ray"), [("plumb_bob", (-0.3, 0, 0, 0), 1.8), ("equidistant", (-0.6, 0, 0, 0), 3)]
)
def test_a_point_that_the_polynomial_folds_back_is_not_in_view(lens, distortion, ray):
    camera, point = camera_with(lens, distortion), np.array([[10.0 * ray, 0, 10]])
    project = cv2.fisheye.projectPoints if lens == "equidistant" else cv2.projectPoints
    folded = project(point[:, None], np.zeros(3), np.zeros(3), camera.matrix, np.array(distortion))[0].ravel()
    assert 0 < folded[0] < camera.width
    assert len(project_radar(Cloud(point), np.eye(4), camera)) == 0


@given(st.sampled_from(list(LENSES)), st.lists(st.floats(-2, 2), min_size=8, max_size=8))
def test_rays_are_finite_for_any_lens(lens, coefficients):
    camera = camera_with(lens, tuple(coefficients[: len(LENSES[lens])]))
    assert np.isfinite(camera.rays(np.array([[0.0, 0], [639, 479], [322, 238]]))).all()


@given(st.sampled_from(list(LENSES)), st.integers(0, 2**32), st.integers(16, 2000))
def test_resizing_keeps_pixel_centres(lens, seed, width):
    camera, points = camera_with(lens), points_ahead(seed)
    expected = (camera.project(points) + 0.5) * (width / 640, 0.5) - 0.5
    np.testing.assert_allclose(camera.resized(width, 240).project(points), expected, atol=1e-6)


def test_truth_is_the_nearest_point_beyond_a_metre():
    points = np.array([[0, 0, 30], [0, 0, 0.9], [0, 0, 12], [0, 0, -5], [np.nan, 0, 3], [0, 0, np.inf]])
    assert project_lidar(points, np.eye(4), camera_with("pinhole")).tolist() == [[322, 238, 12]]


def test_a_cloud_keeps_the_road_and_drops_sky_and_outlines():
    camera = camera_with("pinhole")
    rows = np.arange(480)[:, None].repeat(640, 1)
    depth = (1.5 * camera.fy / np.maximum(rows - camera.cy, 1e-3)).clip(max=200).astype(np.float32)
    depth[150:275, 300:400] = 10
    depth[150:275, 400:404] = np.geomspace(13, 20, 4)  # the blur between the box and what is behind it
    points, kept = depth_to_points(depth, camera, depth >= 200)
    assert not kept[:149].any() and not kept[150:270, 400:404].any()
    assert kept[152:273, 302:398].all() and kept[252:, :290].all()
    np.testing.assert_allclose(camera.project(points), np.argwhere(kept)[:, ::-1], atol=1e-3)
