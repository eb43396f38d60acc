"""Settings for the whole process. The command owns its process, and the library never touches them."""

import atexit
import ctypes
import gc
import os
import platform
import sys
from pathlib import Path

_PREDICTING = ("bench", "demo", "eval", "predict")
_TRAINING = ("adapt", "study", "train")
_HUGE_PAGES = Path("/sys/kernel/mm/transparent_hugepage/enabled")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def tune(command: str) -> None:
    """Call it before PyTorch is imported."""
    silence_openvino()
    _collect_less()
    if command in _PREDICTING:
        map_large_tensors()
    elif command in _TRAINING:  # each step frees what the next one needs, and fresh pages would cost a fifth more time
        _set_allocator(mapped_from=32 << 20, kept=1 << 30)


def _collect_less() -> None:
    """Imports make a million objects that live to the end. Searching them for cycles slows the start and the exit."""
    gc.set_threshold(50_000)
    atexit.register(_skip_last_collection)


def _skip_last_collection() -> None:
    if "torch" not in sys.modules:  # its Triton would report the objects as leaks
        gc.freeze()


def silence_openvino() -> None:
    """OpenVINO's model converter, which semodepth does not use, reports each import to its maker."""
    sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]


def map_large_tensors() -> None:
    """Give each large tensor its own huge pages. They are quick to fault in, and leave no holes in glibc's heap."""
    if not _HUGE_PAGES.exists() or "[never]" in _HUGE_PAGES.read_text():
        return
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    _set_allocator(mapped_from=8 << 20, kept=64 << 20)


def _set_allocator(mapped_from: int, kept: int) -> None:
    """The bytes from which a block gets its own pages, and the free bytes that the heap keeps. The user's own win."""
    if platform.libc_ver()[0] == "glibc" and not any(name.startswith("MALLOC_") for name in os.environ):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, mapped_from)
        mallopt(_M_TRIM_THRESHOLD, kept)
