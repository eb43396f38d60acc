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
def test_kernels_compile_with_registers_to_spare(capability, dtype, gated):
    from ops.compiled import compile_launches, registers_and_spill

    from semodepth.ops import gpu

    tensors, _ = problem("gated_scan", 29, 50, batch=1, channels=64, states=16, dtype=dtype)
    inputs = ScanInputs(*tensors) if gated else ScanInputs(*tensors[:5], None, None, None)
    u, weight, bias = inputs.u, inputs.A[..., :4], tensors[5]

    def launch_all():
        gpu.scan_forward(inputs, 50, False)
        gpu.scan_backward(inputs, 50, u, None)
        gpu.conv_forward(u, weight, bias, 50)
        gpu.conv_backward(u, u, weight, bias, 50)

    compiled = compile_launches(capability, launch_all)
    assert len(compiled) == 8 and all(f"sm_{capability}" in kernel.asm["ptx"] for kernel in compiled.values())
    usage = {name: registers_and_spill(kernel) for name, kernel in compiled.items()}
    print(usage)
    assert all(registers <= 224 and not spill for name, (registers, spill) in usage.items() if "conv" not in name)


@needs_gpu
@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize(("height", "width", "channels"), [(1, 1, 3), (7, 9, 40), (8, 8, 256), (57, 100, 32)])
def test_kernels_match_the_reference_on_a_gpu(name, dtype, height, width, channels):
    check(name, *problem(name, height, width, channels=channels, states=16, dtype=dtype), device="cuda")
    assert ops.scan_backend("cuda") == "triton", "a kernel failed its first check, and the portable backend ran"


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
