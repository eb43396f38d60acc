"""Run a kernel on PyTorch's threads."""

import ctypes
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import torch

from semodepth.ops.cpu.entry import Argument, prepare
from semodepth.ops.cpu.simd import LANES
from semodepth.ops.layout import visiting_order

_LARGEST_BLOCK = 512  # channels
_WORK_FOR_A_THREAD = 1 << 15  # elements
_Entry = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def plan(tokens: torch.Tensor) -> tuple[int, int]:
    """How many threads share these tokens, and how many channels make a task."""
    batch, _, directions, channels = tokens.shape
    threads = max(1, min(torch.get_num_threads(), tokens.numel() // _WORK_FOR_A_THREAD))
    block = _LARGEST_BLOCK
    while block > LANES:
        tasks = batch * directions * -(-channels // block)
        if tasks % threads == 0 or tasks >= 4 * threads:
            break
        block //= 2
    return threads, block


def run_on_map(kernel: Callable[..., None], tokens: torch.Tensor, width: int, *arguments: Argument) -> None:
    """Run kernel(thread, threads, block, order, *arguments) for the tasks that `plan` makes of these tokens."""
    threads, block = plan(tokens)
    order = visiting_order(tokens.shape[1], width, tokens.shape[2])
    run(kernel, threads, block, torch.from_numpy(order), *arguments)


def run(kernel: Callable[..., None], tasks: int, *arguments: Argument) -> None:
    """Run kernel(task, tasks, *arguments) for each task. Tensors arrive as arrays over the same memory."""
    entry, table = prepare(kernel, tasks, arguments)
    start, threads = table.buffer_info()[0], min(tasks, torch.get_num_threads())
    if threads > 1 and (parallel := _openmp()) is not None:
        parallel(ctypes.c_void_p(entry.address), ctypes.c_void_p(start), torch.get_num_threads(), 0)
    elif threads > 1:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(_Entry(entry.address), [start] * threads))
    else:
        _Entry(entry.address)(start)


@cache
def _openmp() -> Any:
    """The entry to PyTorch's own OpenMP pool, if it has one. A second pool would compete with its spinning threads."""
    return getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
