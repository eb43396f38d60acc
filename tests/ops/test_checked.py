"""The guard around the GPU kernels, with the CPU's kernels standing in for Triton's."""

import sys
from types import SimpleNamespace

import pytest
import torch
from ops.cases import OPERATORS, check, problem

from semodepth import ops
from semodepth.ops import backends, checked, portable

ENTRIES = ("scan_forward", "scan_backward", "conv_forward", "conv_backward")


@pytest.fixture
def gpu(monkeypatch):
    """Kernels that are right, and note each call."""
    calls = []

    def noted(name):
        return lambda *arguments: calls.append(name) or getattr(portable, name)(*arguments)

    kernels = SimpleNamespace(calls=calls, **{name: noted(name) for name in ENTRIES})
    monkeypatch.setitem(sys.modules, "semodepth.ops.gpu", kernels)
    monkeypatch.setattr(checked, "_passed", set())
    monkeypatch.setattr(checked, "_failed", set())
    monkeypatch.setattr(checked, "PROBE_MAP", (5, 7))
    monkeypatch.setattr(backends, "scan_backend", lambda device, _: "torch" if checked.has_failed(device) else "triton")
    return kernels


def use(entry):
    name = "gated_scan" if entry.startswith("scan") else "causal_conv_silu"
    check(name, *problem(name, 3, 4, channels=6))


@pytest.mark.parametrize("name", OPERATORS)
def test_right_kernels_are_checked_once_for_each_dtype(gpu, caplog, name):
    before = torch.get_rng_state()
    for dtype, calls in ((torch.float32, 4), (torch.float32, 2), (torch.bfloat16, 4)):
        gpu.calls.clear()
        check(name, *problem(name, 3, 4, channels=6, dtype=dtype))
        assert len(gpu.calls) == calls
    assert not caplog.records and torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("entry", ENTRIES)
@pytest.mark.parametrize("factor", [1.01, torch.nan])
def test_a_kernel_with_wrong_values_is_named_and_never_used(gpu, caplog, entry, factor):
    right = getattr(gpu, entry)
    setattr(gpu, entry, lambda *arguments: [result * factor for result in right(*arguments)])
    use(entry)
    use(entry)
    assert gpu.calls.count(entry) == 1
    assert len(caplog.records) == 1 and entry in caplog.text and "differs from the reference" in caplog.text


@pytest.mark.parametrize("entry", ENTRIES)
def test_a_missing_c_compiler_is_named_and_survived(gpu, caplog, entry):
    def launch(*_):
        raise RuntimeError("Failed to find C compiler. Please specify via CC environment variable.")

    setattr(gpu, entry, launch)
    use(entry)
    assert "C compiler" in caplog.text and "plain PyTorch" in caplog.text


def test_a_triton_that_cannot_be_imported_is_survived(gpu, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "semodepth.ops.gpu", None)
    use("scan_forward")
    assert "plain PyTorch" in caplog.text


def test_the_backend_is_reported_for_each_device(monkeypatch):
    monkeypatch.setattr(backends, "_installed", lambda _: True)
    monkeypatch.setattr(checked, "_failed", {torch.device("cuda:1")})
    assert [ops.scan_backend(device) for device in ("cuda:0", "cuda:1")] == ["triton", "torch"]
