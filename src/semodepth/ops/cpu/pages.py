"""Memory for large outputs that have not been written yet. Faulting in fresh pages can take longer than the scan."""

import ctypes
import mmap
import weakref

import torch
from torch import Tensor

_FRESH_BYTES = 32 << 20  # from this size, glibc maps new pages for every tensor
_MOST_KEPT_BYTES = 64 << 20

_spare: dict[str, Tensor] = {}  # one buffer at most


def on_huge_pages(output: Tensor) -> Tensor:
    if output.nbytes >= _FRESH_BYTES and hasattr(mmap, "MADV_HUGEPAGE"):
        start = ctypes.c_void_p(output.data_ptr() & -mmap.PAGESIZE)
        ctypes.CDLL(None).madvise(start, ctypes.c_size_t(output.nbytes), mmap.MADV_HUGEPAGE)
    return output


def on_recycled_pages(output: Tensor) -> Tensor:
    """Move a contiguous output onto the memory of an earlier one that nothing refers to any more."""
    if not _FRESH_BYTES <= output.nbytes <= _MOST_KEPT_BYTES:
        return on_huge_pages(output)
    buffer = _spare.pop("buffer", None)
    if buffer is None or buffer.nbytes != output.nbytes:
        buffer = on_huge_pages(torch.empty(output.nbytes, dtype=torch.uint8))
    lent = buffer.numpy()  # lives as long as any tensor on this memory
    weakref.finalize(lent, _spare.update, buffer=buffer)
    return output.set_(torch.from_numpy(lent).untyped_storage(), 0, output.shape, output.stride())
