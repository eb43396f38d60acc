"""Reading that overlaps the work done on what was read."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")
_END: Any = object()

# One thread keeps up with a network on a CPU. A machine with a GPU has the cores for more, and needs them.
THREADS = min(8, max(1, (os.cpu_count() or 1) // 2))


def read_ahead(read: Callable[[int], T], indices: Iterable[int]) -> Iterator[Future[T]]:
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


def ahead(items: Iterable[T], most: int = 3) -> Iterator[T]:
    """The same items, made up to `most` early by one other thread. An error is raised at its place in the order."""
    iterator, pool = iter(items), ThreadPoolExecutor(1)
    try:
        pending = deque(pool.submit(next, iterator, _END) for _ in range(most))
        while (item := pending.popleft().result()) is not _END:
            pending.append(pool.submit(next, iterator, _END))
            yield item
    finally:
        pool.shutdown(cancel_futures=True)
