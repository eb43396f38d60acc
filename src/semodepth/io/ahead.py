"""Reading that overlaps the work done on what was read."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

# One thread keeps up with a network on a CPU. A machine with a GPU has the cores for more, and needs them.
THREADS = min(8, max(1, (os.cpu_count() or 1) // 2))


def read_ahead[T](read: Callable[[int], T], indices: Iterable[int]) -> Iterator[Future[T]]:
    """`read` of each index, in order, begun in threads a little early. `.result()` raises what `read` raised."""
    pool = ThreadPoolExecutor(THREADS)
    begun: deque[Future[T]] = deque()
    try:
        for index in indices:
            begun.append(pool.submit(read, index))
            if len(begun) > THREADS:
                yield begun.popleft()
        while begun:
            yield begun.popleft()
    finally:
        pool.shutdown(cancel_futures=True)
