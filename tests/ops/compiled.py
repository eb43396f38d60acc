"""The GPU kernels compiled for a named architecture, which needs no GPU."""

import re
import subprocess
import tempfile
from unittest.mock import patch

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend
from triton.runtime.jit import create_function_from_signature

from semodepth.ops import gpu


def compile_launches(capability, work):
    """By name, each kernel that `work` would launch, specialised as that launch would."""
    target = GPUTarget("cuda", capability, 32)
    backend, compiled = make_backend(target), {}

    def compile_only(kernel, device, programs, *arguments, **constants):
        bind = create_function_from_signature(kernel.signature, kernel.params, backend)
        options, *source = kernel._pack_args(backend, constants, *bind(*arguments, **constants))
        compiled[kernel.__name__] = triton.compile(ASTSource(kernel, *source), target, options.__dict__)

    with patch.object(gpu, "_launch", compile_only):
        work()
    return compiled


def registers_and_spill(kernel):
    """A thread's registers, and its bytes of stack."""
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(kernel.asm["cubin"])
        file.flush()
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True)
    return tuple(map(int, re.search(r"REG:(\d+) STACK:(\d+)", usage).groups()))
