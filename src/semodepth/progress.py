"""Progress on standard error: a bar on a terminal, and elsewhere a line in the log now and then."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Protocol

LOG_EVERY_S = 30

log = logging.getLogger(__name__)


class Advance(Protocol):
    def __call__(self, steps: int = 1, note: str = "") -> None:
        """Count more steps as done. The note is shown beside the count."""


@contextmanager
def progress(name: str, total: int, done: int = 0, enabled: bool = True) -> Iterator[Advance]:
    """Show work of `total` steps, of which `done` were done earlier. Yields the function that advances it."""
    from rich.console import Console

    console = Console(stderr=True)
    if not enabled or done >= total:
        yield lambda steps=1, note="": None
    elif not console.is_terminal:
        yield _Log(name, total, done)
    else:
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

        title, remark = (TextColumn(field, markup=False) for field in ("{task.description}", "{task.fields[note]}"))
        columns = title, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), remark
        with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(name, total=total, completed=done, note="")
            yield lambda steps=1, note="": bar.update(task, advance=steps, note=note)


def track[Item](
    items: Iterable[Item], name: str, total: int, done: int = 0, note: Callable[[], str] = str, enabled: bool = True
) -> Iterator[Item]:
    """Pass the items on, counting each as one step once the caller has finished with it."""
    with progress(name, total, done, enabled) as advance:
        for item in items:
            yield item
            advance(note=note())


class _Log:
    def __init__(self, name: str, total: int, done: int) -> None:
        self._name, self._total, self._first, self._done = name, total, done, done
        self._started = self._logged = time.monotonic()

    def __call__(self, steps: int = 1, note: str = "") -> None:
        self._done += steps
        now = time.monotonic()
        if steps and now - self._logged >= LOG_EVERY_S:
            left_s = (now - self._started) * max(self._total - self._done, 0) / (self._done - self._first)
            left = f"{timedelta(seconds=round(left_s))} left"
            log.info(", ".join(filter(None, [f"{self._name}: {self._done:,} of {self._total:,}", left, note])))
            self._logged = now
