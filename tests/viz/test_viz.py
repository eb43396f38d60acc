import numpy as np
import pytest

from semodepth import viz
from semodepth.frame import Frame
from semodepth.geometry import Returns


def colour(metres):
    return viz.colourise(np.array([[metres]], np.float32))[0, 0]


def test_the_scale_is_fixed_from_red_to_blue():
    assert (viz.colourise(np.array([[10.0, 3.0]]))[0, 0] == viz.colourise(np.array([[10.0, 70.0]]))[0, 0]).all()
    assert colour(3).argmax() == 0 and colour(70).argmax() == 2
    assert (colour(np.inf) == colour(100)).all() and (colour(0.1) == colour(2)).all()


@pytest.mark.parametrize("metres", [0, -1, np.nan])
def test_unknown_depth_is_black(metres):
    assert not colour(metres).any()


def test_the_nearest_point_is_drawn_on_top_of_a_copy():
    image = np.zeros((20, 30, 3), np.uint8)
    drawn = viz.draw_points(image, np.array([[10, 5, 4], [10, 5, 60], [np.nan, 3, 5], [1e30, 3, 5]]))
    assert (drawn[5, 10] == colour(4)).all()
    assert not image.any() and not drawn[10:].any()


@pytest.mark.parametrize(("height", "width"), [(1, 1), (481, 641), (900, 1600), (300, 1280), (700, 3), (3, 5000)])
def test_a_preview_has_even_sides_and_shows_the_depth(height, width):
    frame = Frame(np.zeros((height, width, 3), np.uint8), Returns.from_projected())
    picture = viz.preview(frame, np.full((height, width), 25, np.float32))
    assert picture.dtype == np.uint8 and picture.shape[0] % 2 == picture.shape[1] % 2 == 0
    assert (picture[-41, -1] == colour(25)).all()


def test_an_error_map_shows_a_van_that_is_too_far_under_dense_truth():
    truth = np.column_stack([np.indices((320, 180)).reshape(2, -1).T, np.full(320 * 180, 20)])[: 300 * 180]
    depth = np.full((180, 320), 20, np.float32)
    depth[50:100, 50:100], depth[50:100, 150:200] = 29, 11
    errors = viz.error_map(np.zeros((180, 320, 3), np.uint8), depth, truth).astype(int)
    far, near, right, unknown = errors[75, [75, 175, 250, 310]]
    assert far[2] > far[0] + 100 and near[0] > near[2] + 100 and right.min() > 200 and not unknown.any()


def test_returns_follow_the_previews_resize():
    frame = Frame(np.zeros((900, 1600, 3), np.uint8), Returns.from_projected([[1200, 600, 8]]))
    assert (viz.preview(frame, np.ones((900, 1600), np.float32))[300, 600] == colour(8)).all()
