"""Keeps freed memory from piling up in the process."""

import ctypes
import mmap
import sys
from pathlib import Path

from torch import nn

from semodepth.nn.full import Level
from semodepth.nn.selection import FourDirectionLayer

# Memory that is handed back must be faulted in again, so some is kept: more where the weights take less.
ALLOWANCE_BYTES = {"fp32": 150 << 20, "bf16": 280 << 20, "fp16": 280 << 20}


def bound_heap(network: nn.Module, precision: str) -> None:
    """Hand free memory back between stages, whenever the process has grown by the allowance.

    glibc does not reuse a freed aligned block for another of the same size, so the heap grows far beyond what is live.
    """
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None
    statm = Path("/proc/self/statm")
    if trim is None or not statm.exists():
        return
    limit = 0

    def resident() -> int:
        return int(statm.read_bytes().split()[1]) * mmap.PAGESIZE

    def check(*_: object) -> None:
        nonlocal limit
        if resident() > limit:
            trim(0)
            limit = resident() + ALLOWANCE_BYTES[precision]

    for module in network.modules():
        if isinstance(module, Level | FourDirectionLayer):
            module.register_forward_pre_hook(check)
    network.register_forward_pre_hook(check)
