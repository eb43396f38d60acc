"""All of the GPU path that runs without one, and the real thing where there is one."""

from contextlib import nullcontext
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch
from networks import Watch, tensors, tiny

from semodepth.bench import random_frame
from semodepth.config import preset
from semodepth.inference import from_network, graphs
from semodepth.inference.fused import fuse, rewrite
from semodepth.nn import build_network
from semodepth.nn.encoders import Uninitialised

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


def test_each_shape_is_captured_once_and_replayed_on_new_values(monkeypatch):
    cuda, calls = MagicMock(device=lambda _: nullcontext()), []
    monkeypatch.setattr(torch, "cuda", cuda)
    monkeypatch.setattr(graphs, "MAX_GRAPHS", 1)
    graphed = graphs.Graphed(lambda tensor: calls.append(len(tensor)) or tensor, torch.device("cpu"))
    for value in range(4):
        for length in (2, 3):
            assert graphed(torch.full((length,), value)).tolist() == [value] * length
    assert calls.count(2) == 3  # plainly, to warm up and to capture
    assert calls.count(3) == 4  # over the limit
    assert cuda.CUDAGraph().replay.call_count == 3


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")
def test_graphs_on_a_gpu_match_the_cpu():
    cpu, gpu = (from_network(tiny(), device, "fp32") for device in ("cpu", "cuda"))
    frames = [random_frame(97, 130, count, seed) for seed, count in enumerate([5, 70, 0, 80, 20, 90])]
    for expected, actual in zip(cpu.predict(frames), gpu.predict(frames), strict=True):
        np.testing.assert_allclose(actual.depth, expected.depth, rtol=1e-3)
