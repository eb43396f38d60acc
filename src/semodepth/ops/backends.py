"""How an operator reaches its kernels. Each backend is imported on first use.

A backend has `scan_forward`, `scan_backward`, `conv_forward` and `conv_backward`. The forward ones fill the tensors
that they are given; the backward ones return a gradient for each input, in order.
"""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import torch

KERNEL_DTYPES = (torch.float32, torch.bfloat16, torch.float16)
_MODULES = {"numba": "semodepth.ops.cpu", "triton": "semodepth.ops.gpu", "torch": "semodepth.ops.portable"}


@cache
def scan_backend(device: torch.device | str = "cpu", dtype: torch.dtype = torch.float32) -> str:
    """The kernels that run on a device: "numba", "triton" or, for any other device and for float64, "torch"."""
    kind = torch.device(device).type
    if dtype not in KERNEL_DTYPES:
        return "torch"
    if kind == "cpu":
        return "numba"
    return "triton" if kind == "cuda" and find_spec("triton") else "torch"


def kernels_for(tokens: torch.Tensor) -> ModuleType:
    return import_module(_MODULES[scan_backend(tokens.device, tokens.dtype)])


def operator(function: Callable[..., Any]) -> Any:
    """Register a function as torch.ops.semodepth.<its name>. `custom_op` would import Dynamo and Triton."""
    name = f"semodepth::{function.__name__}"
    schema = torch.library.infer_schema(function, mutates_args=())
    torch.library.define(name, schema, tags=(torch.Tag.pt2_compliant_tag,))
    torch.library.impl(name, "default", function)
    return getattr(torch.ops.semodepth, function.__name__).default
