"""Compile a kernel once, keep it on disk, and run it on PyTorch's threads."""

import ctypes
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import numba
import numpy as np
import torch

from semodepth.ops.cpu.simd import LANES
from semodepth.ops.layout import visiting_order

Argument = torch.Tensor | bool | int | float

_SCALARS: dict[type, Any] = {bool: numba.boolean, int: numba.intp, float: numba.float32}
_HELD_AS = {torch.bfloat16: torch.uint16, torch.float16: torch.int16}
_LARGEST_BLOCK = 512  # channels
_WORK_FOR_A_THREAD = 1 << 15  # elements
_Body = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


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


def run(kernel: Callable[..., None], threads: int, *arguments: Argument) -> None:
    """Run kernel(thread, threads, *arguments) for each thread. Tensors arrive as arrays over the same memory."""
    values = [
        a.detach().view(_HELD_AS.get(a.dtype, a.dtype)).numpy() if isinstance(a, torch.Tensor) else a for a in arguments
    ]
    kinds: list[Any] = [(v.dtype, v.ndim) if isinstance(v, np.ndarray) else type(v) for v in values]
    compiled = _compile(kernel, (int, int, *kinds))
    _in_parallel([partial(compiled, thread, threads, *values) for thread in range(threads)])


@cache
def _compile(kernel: Callable[..., None], arguments: tuple[Any, ...]) -> Callable[..., None]:
    """One compilation serves all strides."""
    kinds = [_SCALARS.get(a) or numba.types.Array(numba.from_dtype(a[0]), a[1], "A") for a in arguments]
    jit = partial(numba.njit, tuple(kinds), nogil=True, error_model="numpy", _nrt=False)
    try:
        return jit(cache=True)(kernel)
    except (RuntimeError, OSError):  # neither the package's folder nor the user's cache can be written
        return jit()(kernel)


@cache
def _openmp() -> Any:
    """The entry to PyTorch's own OpenMP pool, if it has one. A second pool would compete with its spinning threads."""
    return getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)


def _in_parallel(jobs: list[Any]) -> None:
    if len(jobs) == 1:
        jobs[0]()
    elif _openmp() is None:
        with ThreadPoolExecutor(len(jobs)) as pool:
            list(pool.map(lambda job: job(), jobs))
    else:
        waiting, errors = iter(jobs), []

        def work(_: int) -> None:
            try:
                for job in waiting:
                    job()
            except BaseException as error:  # ctypes would swallow it, Ctrl-C too
                errors.append(error)

        _openmp()(_Body(work), None, torch.get_num_threads(), 0)
        if errors:
            raise errors[0]
