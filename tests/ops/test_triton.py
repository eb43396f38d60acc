"""The GPU kernels: interpreted and compiled anywhere, and run where there is a GPU."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from ops.cases import OPERATORS, check, problem

from semodepth import ops
from semodepth.ops.layout import ScanInputs

triton = pytest.importorskip("triton")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def test_kernels_match_the_reference_in_the_interpreter():
    script = Path(__file__).with_name("interpreted.py")
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    done = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert done.stdout == "matched\n", done.stderr


@pytest.mark.parametrize(("capability", "dtype", "gated"), [(80, torch.float32, False), (90, torch.bfloat16, True)])
def test_kernels_compile(monkeypatch, capability, dtype, gated):
    """With the arguments that the backend really passes, specialised as a launch would."""
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource, make_backend
    from triton.runtime.jit import create_function_from_signature

    from semodepth.ops import gpu

    target = GPUTarget("cuda", capability, 32)
    backend, compiled = make_backend(target), {}

    def compile_only(kernel, device, programs, *arguments, **constants):
        bind = create_function_from_signature(kernel.signature, kernel.params, backend)
        options, *source = kernel._pack_args(backend, constants, *bind(*arguments, **constants))
        compiled[kernel.__name__] = triton.compile(ASTSource(kernel, *source), target, options.__dict__)

    monkeypatch.setattr(gpu, "_launch", compile_only)
    tensors, _ = problem("gated_scan", 29, 50, batch=1, channels=64, states=16, dtype=dtype)
    inputs = ScanInputs(*tensors) if gated else ScanInputs(*tensors[:5], None, None, None)
    u, weight, bias = inputs.u, inputs.A[..., :4], tensors[5]
    gpu.scan_forward(inputs, 50, False)
    gpu.scan_backward(inputs, 50, u, None)
    gpu.conv_forward(u, weight, bias, 50)
    gpu.conv_backward(u, u, weight, bias, 50)
    assert len(compiled) == 8
    assert all(kernel.asm["cubin"] and f"sm_{capability}" in kernel.asm["ptx"] for kernel in compiled.values())


@needs_gpu
@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize(("height", "width", "channels"), [(1, 1, 3), (7, 9, 40), (8, 8, 256), (57, 100, 32)])
def test_kernels_match_the_reference_on_a_gpu(name, dtype, height, width, channels):
    assert ops.scan_backend("cuda") == "triton"
    check(name, *problem(name, height, width, channels=channels, states=16, dtype=dtype), device="cuda")


@needs_gpu
@pytest.mark.parametrize("name", OPERATORS)
def test_a_cuda_graph_replays_on_new_inputs(name):
    operator, (tensors, extra) = getattr(ops, name), problem(name, 7, 9)
    tensors = [tensor.cuda() for tensor in tensors]
    operator(*tensors, *extra)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = operator(*tensors, *extra)
    tensors[0].normal_()
    graph.replay()
    assert torch.equal(y, operator(*tensors, *extra))
