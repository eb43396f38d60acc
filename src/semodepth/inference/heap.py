"""Works with glibc's allocator, which on a CPU decides both the peak memory and a good part of the time.

It does not reuse a freed aligned block for another of the same size, so its heap grows far beyond what is live. And it
maps each block over 32 MB afresh, so that a large frame would fault in gigabytes.
"""

import ctypes
import mmap
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from torch import nn

from semodepth.nn.blocks.selection import FourDirectionLayer
from semodepth.nn.paper.network import Level

# Memory that is handed back must be faulted in again, so some is kept: more where the weights take less.
ALLOWANCE_BYTES = {"fp32": 70 << 20, "bf16": 240 << 20, "fp16": 240 << 20}
LARGE_FRAME = 4_000_000  # pixels

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4
_ALL_FROM_THE_HEAP = {_M_MMAP_MAX: 0, _M_TRIM_THRESHOLD: -1}
_USUAL = {_M_MMAP_MAX: 65536, _M_MMAP_THRESHOLD: 32 << 20, _M_TRIM_THRESHOLD: 64 << 20}  # where glibc itself settles
_STATM = Path("/proc/self/statm")


class Heap:
    """Hands free memory back between a network's stages, whenever the process has grown by the allowance."""

    def __init__(self, network: nn.Module, precision: str) -> None:
        self._libc, self._allowance, self._limit = ctypes.CDLL(None), ALLOWANCE_BYTES[precision], 0.0
        for module in network.modules():
            if isinstance(module, Level | FourDirectionLayer):
                module.register_forward_pre_hook(lambda *_: self._bound())

    @staticmethod
    def available() -> bool:
        return platform.libc_ver()[0] == "glibc" and _STATM.exists()

    @contextmanager
    def frame(self, pixels: int) -> Iterator[None]:
        """A large frame reuses its memory instead, and hands it all back at the end."""
        self._bound()
        if pixels < LARGE_FRAME:
            yield
            return
        self._set(_ALL_FROM_THE_HEAP, limit=float("inf"))
        try:
            yield
        finally:
            self._set(_USUAL, limit=0)
            self._bound()

    def _set(self, options: dict[int, int], limit: float) -> None:
        self._limit = limit
        for option, value in options.items():
            self._libc.mallopt(option, value)

    def _bound(self) -> None:
        if resident_bytes() > self._limit:
            self._libc.malloc_trim(0)
            self._limit = resident_bytes() + self._allowance


def resident_bytes() -> int:
    return int(_STATM.read_bytes().split()[1]) * mmap.PAGESIZE
