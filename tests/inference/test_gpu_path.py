"""All of the GPU path that runs without one, and the real thing where there is one."""

from contextlib import nullcontext
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from networks import Watch, shaken, tensors, tiny
from ops.cases import OPERATORS, problem

from semodepth.bench import random_frame
from semodepth.config import preset
from semodepth.inference import from_network, graphs
from semodepth.inference.fused import fuse, rewrite
from semodepth.inference.host import full_float32
from semodepth.nn import DepthOutput, build_network
from semodepth.nn.encoders import Uninitialised
from semodepth.ops import backends, portable, reference
from semodepth.ops.layout import ScanInputs

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")
NETWORKS = {
    "quirks": lambda: tiny(resize_quirk=True, window_quirk=True, encoder="resnet18"),
    "default": lambda: build_network(preset("default"), pretrained=False),
}


@torch.no_grad()
@pytest.mark.parametrize("name", NETWORKS)
def test_a_frame_reads_no_value_and_copies_nothing_from_the_host(monkeypatch, name):
    """Meta tensors hold no values, so a synchronisation would raise. Either fault would break a CUDA graph."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # which meta lacks
    with Uninitialised():
        network = NETWORKS[name]()
    inputs = [tensor.to("meta") for tensor in tensors([random_frame(90, 160, 70)], network)]
    network = fuse(network, torch.device("meta"), torch.float32)
    with Watch() as watch:
        assert network(*inputs).depth.shape == (1, 90, 160)
    assert all(tensor.is_meta for tensor in watch.read)


@torch.no_grad()
def test_the_network_compiles_to_one_graph_whose_padded_windows_change_nothing(monkeypatch):
    monkeypatch.setattr(rewrite, "_onednn_computes", lambda dtype: False)
    network = tiny(resize_quirk=True, window_quirk=True)
    inputs = tensors([random_frame(75, 101, 5)], network)
    expected = network(*inputs).depth
    compiled = torch.compile(fuse(network, torch.device("cpu"), torch.float32), fullgraph=True, backend="eager")
    torch.testing.assert_close(compiled(*inputs).depth, expected, atol=0, rtol=1e-4)


@pytest.mark.parametrize("name", OPERATORS)
def test_the_scan_without_triton_copies_nothing_from_the_host_either(name):
    (u, *others), extra = problem(name, 3, 4)
    given = [tensor.to("meta") for tensor in (u, *others)]
    with Watch() as watch:
        if name == "causal_conv_silu":
            portable.conv_forward(*given, *extra)
        else:
            getattr(reference, name)(*given, *extra)
        if name == "gated_scan":
            portable.scan_forward(ScanInputs(*given), *extra, False)
    assert watch.read and all(tensor.is_meta for tensor in watch.read)


@pytest.fixture
def cuda(monkeypatch):
    monkeypatch.setattr(torch, "cuda", fake := MagicMock(device=lambda _: nullcontext()))
    for context in (fake.graph, fake.stream):
        context.return_value.__exit__.return_value = False
    return fake


def test_each_shape_is_captured_once_and_replayed_on_new_values(monkeypatch, cuda):
    calls = []
    monkeypatch.setattr(graphs, "MAX_GRAPHS", 1)
    graphed = graphs.Graphed(lambda tensor: calls.append(len(tensor)) or DepthOutput(tensor), torch.device("cpu"))
    for value in range(1, 5):
        for length in (2, 3):
            assert graphed(torch.full((length,), value)).depth.tolist() == [value] * length
    assert calls.count(2) == 3  # plainly, to warm up and to capture
    assert calls.count(3) == 4  # over the limit
    assert cuda.CUDAGraph().replay.call_count == 4  # the first is the check


@pytest.mark.parametrize("fault", ["not permitted when stream is capturing", "other depth"])
def test_a_failed_or_wrong_capture_is_named_and_not_tried_again(cuda, caplog, fault):
    calls = []

    def forward(tensor):
        calls.append(None)
        if len(calls) == 3 and "capturing" in fault:
            raise RuntimeError(f"CUDA error: operation {fault}")
        return DepthOutput(tensor * (2 if len(calls) == 3 else 1))

    graphed = graphs.Graphed(forward, torch.device("cpu"))
    for value in range(1, 5):
        assert graphed(torch.full((2,), value)).depth.tolist() == [value] * 2
    assert len(caplog.records) == 1 and fault in caplog.text and not graphed.replays


def test_a_failure_of_torch_compile_is_named_and_survived(caplog):
    def no_compiler(*_):
        raise RuntimeError("Failed to find C compiler")

    model, frame = from_network(tiny(), "cpu", "fp32"), random_frame(48, 64, 9)
    expected = model.predict(frame).depth
    model.runner._compiled = torch.compile(lambda image, *_: image + 1, backend=no_compiler)
    np.testing.assert_array_equal(model.predict(frame).depth, expected)
    assert "torch.compile failed" in caplog.text


@needs_gpu
def test_a_copy_to_the_host_on_a_gpu_costs_only_the_graph(caplog):
    graphed = graphs.Graphed(lambda tensor: DepthOutput(tensor * tensor.sum().item()), torch.device("cuda"))
    assert [graphed(torch.ones(count)).depth[0].item() for count in (2, 2, 2, 3)] == [2, 2, 2, 3]
    assert "CUDA graph" in caplog.text and torch.cuda.current_stream() == torch.cuda.default_stream()
    assert torch.randn(9, device="cuda").std() > 0


@needs_gpu
def test_fp32_on_a_gpu_is_not_tf32(monkeypatch):
    conv, features = torch.nn.Conv2d(256, 256, 3).cuda(), torch.randn(1, 256, 32, 32, device="cuda")
    monkeypatch.setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32")
    with full_float32(features.device):
        found = conv(features), features @ features
    for ours, exact in zip(
        found, (conv.double()(features.double()), features.double() @ features.double()), strict=True
    ):
        assert (ours - exact).abs().max() < 3e-5 * exact.abs().max()


@needs_gpu
@pytest.mark.parametrize("triton", [True, False])
def test_graphs_and_batches_on_a_gpu_match_the_cpu(monkeypatch, caplog, triton):
    monkeypatch.setattr(backends, "_installed", lambda _: triton)
    cpu, gpu = (from_network(tiny(), device, "fp32") for device in ("cpu", "cuda"))
    frames = [random_frame(97, 130, count, seed) for seed, count in enumerate([5, 70, 0, 80, 20, 90])]
    found = [*map(gpu.predict, frames), *gpu.predict(frames), *gpu.predict(frames)]
    for expected, actual in zip(3 * cpu.predict(frames), found, strict=True):
        np.testing.assert_allclose(actual.depth, expected.depth, rtol=1e-3)
    assert not caplog.records


def test_the_default_network_gives_a_frame_the_same_depth_in_a_batch():
    torch.manual_seed(0)
    config = replace(preset("default"), encoder="test_vit.r160_in1k", encoder_blocks=(0,), tokens=100, width=16)
    model = from_network(shaken(build_network(config, pretrained=False)), "cpu", "fp32")
    frames = [random_frame(70, 118, count, seed) for seed, count in enumerate([5, 200, 0])]
    alone, model.runner.batch = model.predict(frames), 3
    for prediction, expected in zip(model.predict(frames), alone, strict=True):
        assert expected.depth.std() > 0
        assert np.abs(np.log(prediction.depth / expected.depth)).mean() < 1e-4
