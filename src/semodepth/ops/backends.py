"""How an operator reaches its kernels. Each backend is imported on first use.

A backend has `scan_forward`, `scan_backward`, `conv_forward` and `conv_backward`. Each returns a sequence of tensors:
the operator's outputs, or a gradient for each input, in order.
"""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import torch

from semodepth.ops import checked

KERNEL_DTYPES = (torch.float32, torch.bfloat16, torch.float16)
_MODULES = {"numba": "semodepth.ops.cpu", "triton": "semodepth.ops.checked", "torch": "semodepth.ops.portable"}
_installed = cache(find_spec)


def scan_backend(device: torch.device | str = "cpu", dtype: torch.dtype = torch.float32) -> str:
    """The kernels that run on a device: "numba" on a CPU, and "triton" on an NVIDIA GPU unless they have failed there.

    Everything else, and float64, gets "torch".
    """
    device = torch.device(device)
    if dtype not in KERNEL_DTYPES:
        return "torch"
    if device.type == "cpu":
        return "numba"
    return "triton" if device.type == "cuda" and _installed("triton") and not checked.has_failed(device) else "torch"


def kernels_for(tokens: torch.Tensor) -> ModuleType:
    return import_module(_MODULES[scan_backend(tokens.device, tokens.dtype)])


def operator(function: Callable[..., Any]) -> Any:
    """Register a function as torch.ops.semodepth.<its name>. `custom_op` would import Dynamo and Triton."""
    name = f"semodepth::{function.__name__}"
    schema = torch.library.infer_schema(function, mutates_args=())
    torch.library.define(name, schema, tags=(torch.Tag.pt2_compliant_tag,))
    torch.library.impl(name, "default", function)
    return getattr(torch.ops.semodepth, function.__name__).default
