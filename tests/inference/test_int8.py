"""The encoder in 8-bit integers, against the same layers in float32."""

from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import shaken, tiny
from scipy.linalg import hadamard
from timm.models.vision_transformer import Block

import semodepth
from semodepth.errors import InputError
from semodepth.inference import from_network
from semodepth.inference.fused import rewrite
from semodepth.nn.light.encoder import attend, run_block
from semodepth.simulation import simulate

pytestmark = pytest.mark.skipif(not rewrite._onednn_computes(torch.float32), reason="int8 needs an x86 CPU with AVX2")
int8 = pytest.importorskip("semodepth.inference.fused.int8.block")
PRODUCTS = pytest.mark.parametrize("product", [int8.OneDnnProduct, int8.Avx2Product])


def linear_on(product, *arguments):
    with patch.object(int8, "Product", product):
        return int8.Int8Linear(*arguments)


def relative_error(found, expected):
    return float((found - expected).norm() / expected.norm())


@PRODUCTS
@torch.no_grad()
@settings(max_examples=20)
@given(st.integers(1, 450), st.sampled_from([32, 96, 416]), st.sampled_from([32, 64]), st.booleans())
def test_a_linear_layer_holds_with_one_huge_channel_and_tokens_of_any_size(product, count, inputs, outputs, normalised):
    torch.manual_seed(0)
    linear, norm = torch.nn.Linear(inputs, outputs, bias=normalised), shaken(torch.nn.LayerNorm(inputs))
    rows = torch.randn(count, inputs) * torch.logspace(-1, 3, count)[:, None]
    rows[:, 5] *= 100
    layer, expected = (
        linear_on(product, linear, norm if normalised else None),
        linear(norm(rows) if normalised else rows),
    )
    found = layer(rows)
    assert max(map(relative_error, found, expected)) < 0.04
    torch.testing.assert_close(layer(rows, onto=torch.ones_like(found)), found + 1, rtol=1e-4, atol=1e-2)
    torch.testing.assert_close(layer(rows, gelu=True), torch.nn.functional.gelu(found), rtol=1e-4, atol=1e-3)


@torch.no_grad()
@pytest.mark.parametrize("used", [1, 2, 3, 16, 32])
def test_sums_in_16_bits_do_not_overflow_on_tokens_that_equal_the_weights(used):
    """That is the worst case of the bound. After the rotation, the rows have `used` equal values and zeros."""
    rotation = torch.from_numpy(hadamard(32)).float()
    order = torch.arange(32).view(8, 2, 2).transpose(0, 1).flatten()  # those that share an int16 come first
    spikes = torch.zeros(32, 32).index_fill(1, order[:used], 1) * torch.tensor([1, -1]).repeat(16)[:, None]
    rows = spikes @ rotation
    found = int8.Avx2Product(spikes)(rows, 0.0, torch.ones(32), torch.zeros(32), False, None)
    torch.testing.assert_close(found, 32 * spikes @ spikes.T, rtol=0.03, atol=0)


@settings(max_examples=25)
@given(st.integers(1, 2), st.integers(1, 200), st.integers(1, 3), st.sampled_from([0, 0.1, 1, 3]))
def test_attention_in_int16_matches_float32(batch, length, heads, spread):
    """With no spread, every integer is at its limit."""
    torch.manual_seed(0)
    projected = 1 + spread * torch.randn(batch, length, 3 * 64 * heads)
    assert relative_error(int8.attend_in_int16(projected), attend(projected, heads)) < 2e-3


@torch.no_grad()
@pytest.mark.parametrize(("gain", "heads"), [(None, 2), (0.5, 1)])
def test_a_block_updates_tokens_as_timms_does(gain, heads):
    torch.manual_seed(0)
    block, tokens = shaken(Block(64, heads, qkv_bias=True, init_values=gain)), torch.randn(2, 37, 64)
    assert int8.is_plain_block(block) and not int8.is_plain_block(Block(48, 2))
    assert relative_error(int8.Int8Block(block)(tokens.clone()) - tokens, run_block(block, tokens) - tokens) < 0.03


@PRODUCTS
@torch.no_grad()
def test_a_token_of_zeros_gives_the_bias_and_one_that_is_not_finite_shows(product):
    linear, rows = torch.nn.Linear(32, 32), torch.zeros(2, 32)
    rows[1, 3] = torch.nan
    zero, unsound = linear_on(product, linear)(rows)
    torch.testing.assert_close(zero, linear.bias)
    assert unsound.isnan().all()


def test_auto_is_int8_for_the_default_network_without_bf16_and_stays_close(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    frame = simulate(50_001, width=512, height=288, scene="town", light="day", sparse="4d").frame
    auto, exact = (semodepth.load(None, "cpu", precision, fast=True) for precision in ("auto", "fp32"))
    assert (auto.precision, exact.precision) == ("int8", "fp32")
    assert 0 < np.abs(np.log(auto.predict(frame).depth / exact.predict(frame).depth)).mean() < 0.015


def test_a_network_with_no_transformer_refuses_int8():
    with pytest.raises(InputError, match="int8 is for networks with a vision transformer"):
        from_network(tiny(), "cpu", "int8")
