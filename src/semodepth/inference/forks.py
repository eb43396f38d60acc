"""Work in a process that was forked after this one had started threads, as in a `multiprocessing.Pool`."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

_FIRST_PROCESS = os.getpid()


def on_live_thread[Result](work: Callable[[], Result]) -> Result:
    """OpenMP keeps a pool for each calling thread, and would wait for ever on the one that the fork left behind."""
    return work() if os.getpid() == _FIRST_PROCESS else _new_thread(os.getpid()).submit(work).result()


@cache
def _new_thread(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1)
