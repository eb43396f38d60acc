"""The Triton backend behind a guard.

Each entry point first runs a small random problem, with the caller's dtypes and channels, beside the portable backend
on the same device. If the two differ, or Triton fails, a warning says why and that device uses the portable backend.
"""

import logging
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from semodepth.errors import first_line
from semodepth.ops import portable
from semodepth.ops.layout import ScanInputs

log = logging.getLogger(__name__)

PROBE_MAP = (17, 33)  # height and width: many chunks, and a last one that is not full
_TOLERANCE = {torch.float32: 1e-3, torch.bfloat16: 2e-2, torch.float16: 4e-3}  # of a result's largest value

_passed: set[tuple[Any, ...]] = set()
_failed: set[torch.device] = set()


def has_failed(device: torch.device) -> bool:
    """A device with no index stands for all of its kind."""
    return any(device in (other, torch.device(other.type)) for other in _failed)


def _run(name: str, *arguments: Any) -> Sequence[Tensor]:
    tensors = _tensors(arguments)
    device = tensors[0].device
    # Triton compiles a kernel for each set of dtypes and channels.
    variant = name, device, *((t.dtype, t.shape[2:] if t.ndim == 4 else t.shape) for t in tensors)
    try:
        kernel = getattr(import_module("semodepth.ops.gpu"), name)
        if variant not in _passed and not (device.type == "cuda" and torch.cuda.is_current_stream_capturing()):
            _compare(name, kernel, arguments)
            _passed.add(variant)
        return kernel(*arguments)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # Triton's errors, its compilers' and the driver's have no common base
        _failed.add(device)
        message = "Triton's %s failed on %s (%s). Using plain PyTorch for the scan, which is correct but slower."
        log.warning(message, name, device, first_line(error))
    return getattr(portable, name)(*arguments)


def _tensors(arguments: Sequence[Any]) -> list[Tensor]:
    flat = (item for argument in arguments for item in (argument if isinstance(argument, ScanInputs) else [argument]))
    return [item for item in flat if isinstance(item, Tensor) and item.numel()]


def _compare(name: str, kernel: Any, arguments: Sequence[Any]) -> None:
    generator = torch.Generator().manual_seed(0)

    def probe(like: Any) -> Any:
        if isinstance(like, ScanInputs):
            inputs = ScanInputs(*map(probe, like))
            return inputs._replace(step=inputs.step.abs() / 8, A=-inputs.A.abs())
        if not isinstance(like, Tensor):
            return PROBE_MAP[1] if type(like) is int else None  # the map's width; else an absent tensor or keep_states
        shape = (2, PROBE_MAP[0] * PROBE_MAP[1], *like.shape[2:]) if like.ndim == 4 else like.shape
        return torch.randn(shape, generator=generator, device="cpu").to(like)

    problem = [probe(argument) for argument in arguments]
    for found, expected in zip(kernel(*problem), getattr(portable, name)(*problem), strict=False):
        if found.numel():
            error, largest = (found.float() - expected.float()).abs().max(), expected.float().abs().max()
            if not error <= max(_TOLERANCE[found.dtype], _TOLERANCE[expected.dtype]) * largest:
                raise ArithmeticError(f"it differs from the reference by {error:.2g}, in values up to {largest:.2g}")


scan_forward, scan_backward = partial(_run, "scan_forward"), partial(_run, "scan_backward")
conv_forward, conv_backward = partial(_run, "conv_forward"), partial(_run, "conv_backward")
