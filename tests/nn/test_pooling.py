import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from semodepth.nn import RadarCells, pool_returns, window_centres
from semodepth.nn.blocks.cells import to_tokens

scenes = given(st.integers(2, 70), st.integers(2, 70), st.sampled_from([2, 4, 8, 32]), st.integers(0, 20))


def scene(height, width, stride, count):
    """Padded returns with features, the same on a full-size map, and a level's size."""
    torch.manual_seed(count)
    pixels = torch.randperm(height * width)[:count]
    returns, features = torch.zeros(1, 24, 7), torch.rand(1, 24, 3) + 1
    returns[0, : len(pixels), :4] = torch.stack([pixels % width, pixels // width, pixels * 0 + 5, pixels * 0 + 1], 1)
    full = torch.zeros(1, 3, height * width)
    full[0, :, pixels] = features[0, : len(pixels)].T
    return returns, features, full.view(1, 3, height, width), (-(-height // stride), -(-width // stride))


@scenes
def test_the_quirk_is_a_bilinear_resize_of_the_full_size_map(height, width, stride, count):
    returns, features, full, size = scene(height, width, stride, count)
    pooled = pool_returns(features, returns, (height, width), size, quirk=True).dense()
    torch.testing.assert_close(pooled, to_tokens(F.interpolate(full, size, mode="bilinear")), atol=1e-4, rtol=0)


@scenes
def test_every_return_reaches_its_cell(height, width, stride, count):
    returns, features, _, size = scene(height, width, stride, count)
    members = {}
    for (column, row, _, valid, *_), feature in zip(returns[0].tolist(), features[0], strict=True):
        if valid:
            cell = int((row + 0.5) * size[0] / height) * size[1] + int((column + 0.5) * size[1] / width)
            members.setdefault(cell, []).append(feature)
    expected = torch.zeros(size[0] * size[1], 3)
    for cell, inside in members.items():
        expected[cell] = torch.stack(inside).mean(0)
    torch.testing.assert_close(pool_returns(features, returns, (height, width), size).dense()[0], expected)


@scenes
def test_centres_are_an_adaptive_max_pool(height, width, stride, count):
    returns, _, full, size = scene(height, width, stride, count)
    centres = window_centres(returns, (height, width), size)
    assert torch.equal(centres.mask, F.adaptive_max_pool2d(full[:, 0], size).flatten(1) > 0)
    assert centres.mask.sum() <= centres.most


def test_listed_cells_modulate_as_the_dense_map_does():
    torch.manual_seed(0)
    features, tokens = torch.randn(2, 9, 4, requires_grad=True), torch.randn(2, 20, 3, requires_grad=True)
    film = torch.nn.Linear(4, 6)
    radar = RadarCells.summed(features, torch.randint(5, (2, 9)), torch.rand(2, 9) > 0.3, (4, 5))
    gain, shift = film(radar.dense()).chunk(2, -1)
    results = radar.map(film).modulate(tokens), (1 + gain) * tokens + shift
    torch.testing.assert_close(*results)
    inputs = [features, tokens, *film.parameters()]
    torch.testing.assert_close(*(torch.autograd.grad(y.square().mean(), inputs, retain_graph=True) for y in results))
    assert torch.equal(radar.table.gather(1, radar.rows()[..., None].expand(-1, -1, 4)), radar.dense())
