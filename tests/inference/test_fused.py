"""Each rewrite against the module that it replaces."""

import copy
from unittest.mock import patch

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import shaken, tensors, tiny

from semodepth.bench import random_frame
from semodepth.inference.fused import cpu_bands, cpu_layers, fuse, rewrite
from semodepth.nn import FilmBlock, FourDirectionLayer, RadarCells
from semodepth.nn.light import histograms
from semodepth.nn.light.network import Enlarge, Resample
from semodepth.nn.light.upsampling import LikenessUpsampling
from semodepth.nn.paper.network import Head
from semodepth.ops.cpu import histograms as cpu_histograms

CPU = torch.device("cpu")
sides = st.integers(1, 120)


def fused(module):
    return fuse(torch.nn.Sequential(copy.deepcopy(module)), CPU, torch.float32)[0]


def cells(batch, count, width, size):
    places = torch.randint(size[0] * size[1], (batch, count))
    return RadarCells.summed(torch.randn(batch, count, width), places, torch.rand(batch, count) > 0.2, size)


@settings(max_examples=25)
@given(sides, sides, st.sampled_from([3, 32, 40]))
def test_head(height, width, channels):
    torch.manual_seed(0)
    head, features = Head(5, channels).requires_grad_(False), torch.randn(2, 5, -(-height // 2), -(-width // 2))
    torch.testing.assert_close(fused(head)(features, (height, width)), head(features, (height, width)))


@settings(max_examples=25)
@given(sides, sides, st.sampled_from([3, 32, 40]))
def test_film_block_with_a_coarser_map(height, width, channels):
    torch.manual_seed(0)
    block = shaken(FilmBlock(9, channels, 4, coarser=5)).eval().requires_grad_(False)
    coarser = torch.randn(2, 5, -(-height // 2), -(-width // 2))
    inputs = torch.randn(2, 4, height, width), cells(2, 12, 4, (height, width)), coarser
    torch.testing.assert_close(fused(block)(*inputs), block(*inputs), atol=1e-4, rtol=1e-4)


@settings(max_examples=25)
@given(sides, sides, st.integers(1, 40), st.integers(1, 40))
def test_resampling(height, width, rows, columns):
    image = torch.randint(256, (2, height, width, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    ours, theirs = (each.resampled(image, (rows, columns)) for each in (fused(Resample()), Resample()))
    torch.testing.assert_close(ours, theirs, atol=2e-4, rtol=0)


@settings(max_examples=25)
@given(sides, sides, st.integers(1, 40), st.integers(1, 40))
def test_enlarging(height, width, rows, columns):
    maps = (4 * torch.rand(2, 3, rows, columns, generator=torch.Generator().manual_seed(0))).split(1, 1)
    ours, theirs = (torch.stack(each(*maps, (height, width), 120)) for each in (fused(Enlarge()), Enlarge()))
    assert ((ours - theirs).abs() > 1e-4).any(0).sum() <= 1  # rounding may move a pixel across the threshold for sky


@settings(max_examples=25)
@given(st.integers(1, 9), st.integers(1, 9), st.sampled_from([1, 4, 7]), st.sampled_from([0.3, 5.0]))
def test_upsampling_by_likeness(height, width, factor, contrast):
    torch.manual_seed(0)
    values, cell_logit = torch.randn(2, 3, height, width).split(2, 1)
    inputs = values, contrast * torch.randn(2, 7, factor * height, factor * width), cell_logit
    torch.testing.assert_close(fused(LikenessUpsampling())(*inputs), LikenessUpsampling()(*inputs), atol=2e-4, rtol=0)


@torch.no_grad()
@pytest.mark.parametrize("returns", [5, 50])
@pytest.mark.parametrize("mkl", [False, True])
def test_directions_in_turn(monkeypatch, returns, mkl):
    monkeypatch.setattr(cpu_layers, "_PREFER_MKL", mkl)
    torch.manual_seed(0)
    layer, inputs = shaken(FourDirectionLayer(128, 8)), (torch.randn(2, 35, 128), cells(2, returns, 8, (5, 7)))
    torch.testing.assert_close(fused(layer)(*inputs), layer(*inputs), atol=1e-4, rtol=1e-4)


@torch.no_grad()
@pytest.mark.parametrize("onednn", [True, False], ids=["cpu", "any device"])
@pytest.mark.parametrize("changes", [{"encoder": "resnet18"}, {"blend": True}, {"scan_tiers": False}], ids=str)
def test_whole_network_at_several_sizes(monkeypatch, onednn, changes):
    monkeypatch.setattr(cpu_bands, "BAND", 10)
    if not onednn:
        monkeypatch.setattr(rewrite, "_onednn_computes", lambda dtype: False)
    network = tiny(**changes)
    fast = fused(network)
    for size in [(75, 101), (2, 2), (64, 33), (41, 130)]:
        inputs = tensors([random_frame(*size, 9), random_frame(*size, 0, seed=1)], network)
        expected = network(*inputs).depth
        assert expected.std() > 0
        torch.testing.assert_close(fast(*inputs).depth, expected, atol=0, rtol=2e-4)


@settings(max_examples=40)
@given(st.integers(1, 5), st.integers(1, 9), st.integers(1, 70), st.integers(0, 50), st.integers(0, 16))
def test_histogram_kernels(height, width, bins, count, reach):
    torch.manual_seed(0)
    weights, places = torch.rand(2, count), torch.randint(height * width, (2, count))
    position = (3 * torch.rand(2, count) - 1) * bins  # a third are off each end

    def results():
        counts = histograms.histogram(weights, places, position, (height, width, bins))
        return counts, histograms.blur(counts), histograms.read_bins(counts, places, position, reach)

    expected = results()
    with torch.inference_mode(), patch.object(cpu_histograms, "run", wraps=cpu_histograms.run) as launches:
        torch.testing.assert_close(results(), expected)
    assert launches.call_count == 3
