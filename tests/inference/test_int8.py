"""The encoder in 8-bit integers, against the same layers in float32."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import shaken, tiny
from timm.models.vision_transformer import Block

import semodepth
from semodepth.errors import InputError
from semodepth.inference import from_network
from semodepth.inference.fused import rewrite
from semodepth.nn.light.encoder import run_block
from semodepth.simulation import simulate

pytestmark = pytest.mark.skipif(not rewrite._onednn_computes(torch.float32), reason="int8 needs an x86 CPU with AVX2")
cpu_int8 = pytest.importorskip("semodepth.inference.fused.cpu_int8")


def relative_error(found, expected):
    return float((found - expected).norm() / expected.norm())


@torch.no_grad()
@settings(max_examples=20)
@given(st.integers(1, 70), st.sampled_from([32, 96, 384]), st.sampled_from([32, 64]), st.booleans())
def test_a_linear_layer_holds_with_one_huge_channel_and_tokens_of_any_size(count, inputs, outputs, normalised):
    torch.manual_seed(0)
    linear, norm = torch.nn.Linear(inputs, outputs, bias=normalised), shaken(torch.nn.LayerNorm(inputs))
    rows = torch.randn(count, inputs) * torch.logspace(-1, 3, count)[:, None]
    rows[:, 5] *= 100
    found = cpu_int8.Int8Linear(linear, norm if normalised else None)(rows)
    assert max(map(relative_error, found, linear(norm(rows) if normalised else rows))) < 0.04


@torch.no_grad()
@pytest.mark.parametrize("gain", [None, 0.5])
def test_a_block_updates_tokens_as_timms_does(gain):
    torch.manual_seed(0)
    block, tokens = shaken(Block(64, 2, qkv_bias=True, init_values=gain)), torch.randn(2, 37, 64)
    assert cpu_int8.is_plain_block(block) and not cpu_int8.is_plain_block(Block(48, 2))
    assert relative_error(cpu_int8.Int8Block(block)(tokens.clone()) - tokens, run_block(block, tokens) - tokens) < 0.03


@torch.no_grad()
def test_a_token_of_zeros_gives_the_bias_and_one_that_is_not_finite_shows():
    linear, rows = torch.nn.Linear(32, 32), torch.zeros(2, 32)
    rows[1, 3] = torch.nan
    zero, unsound = cpu_int8.Int8Linear(linear)(rows)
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
