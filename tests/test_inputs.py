import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from semodepth import Camera, Frame, Returns
from semodepth.bench import random_frame
from semodepth.config import preset
from semodepth.inputs import Field, bucket, make_inputs, return_rows

CONFIG = preset("paper")
IMAGE = np.zeros((900, 1600, 3), np.uint8)


def test_buckets_are_few_and_tight():
    assert sorted({bucket(count) for count in range(513)}) == [32, 48, 64, 96, 128, 192, 256, 384, 512]
    assert all(count <= bucket(count) <= max(32, 1.5 * count) for count in range(3000))


def test_rows_keep_the_nearest_return_of_each_pixel_and_hold_no_nan():
    points = [(10.2, 5, 30), (9.9, 5.1, 20), (700, 400, 8), (-3, 4, 9), (5, 5, np.nan), (6, 6, -1)]
    returns = Returns.from_projected(points, has_elevation=True, rcs=[0, 4, 8, 0, 0, 0])
    inputs = make_inputs([Frame(IMAGE, returns), Frame(IMAGE, returns[:0])], CONFIG)
    assert inputs.returns.shape == (2, 32, 11) and inputs.returns.dtype == np.float32
    np.testing.assert_allclose(inputs.returns[0, :2, :7], [(9.9, 5.1, 20, 1, 1, -1, 0), (700, 400, 8, 1, 1, 1, 0)])
    assert not inputs.returns[0, 2:].any() and not inputs.returns[1].any()


@given(st.integers(0, 3000), st.integers(1, 600))
def test_the_choice_is_bounded_and_ignores_the_order(count, slots):
    frame = random_frame(300, 400, count, seed=count)
    shuffled = Frame(frame.image, frame.returns[np.random.default_rng(0).permutation(count)])
    rows = return_rows(frame, CONFIG, slots)
    pixels = len(np.unique(np.rint(frame.returns.points[:, :2]), axis=0))
    assert len(np.unique(rows, axis=0)) == len(rows) == min(pixels, slots, 512)
    np.testing.assert_array_equal(rows[:, :4], return_rows(shuffled, CONFIG, slots)[:, :4])


def test_a_dense_clump_does_not_crowd_out_the_rest_of_the_image():
    random = np.random.default_rng(0)
    clump = random.uniform((0, 0, 2), (300, 200, 5), (50_000, 3))
    spread = [(column, row, 70) for column in range(400, 1600, 100) for row in range(300, 900, 100)]
    rows = return_rows(Frame(IMAGE, Returns.from_projected(np.vstack([clump, spread]))), CONFIG)
    assert len(rows) == 512 and (rows[:, Field.METRES] == 70).sum() == len(spread)


def test_rays_span_the_pixel_centres():
    rays = make_inputs([Frame(IMAGE, Returns.from_projected(), Camera(1600, 900, 1000, 500, 600, 400))], CONFIG).rays
    np.testing.assert_allclose(rays[0, :, 0, 0], (-0.6, -0.8))
    np.testing.assert_allclose(rays[0, :, -1, -1], (0.999, 0.998))


@pytest.mark.parametrize("channels", [1, 3])
def test_one_channel_means_brightness(channels):
    image = make_inputs([random_frame(9, 9, 0)], msgspec.structs.replace(CONFIG, image_channels=channels)).image
    assert (np.ptp(image, axis=-1) == 0).all() == (channels == 1)
