"""What a run shows: progress on standard error, and curves and pictures in TensorBoard."""

import logging
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self, TypeVar

import numpy as np
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn
from torch.utils.tensorboard import SummaryWriter

log = logging.getLogger(__name__)

Thing = TypeVar("Thing")
LOG_EVERY_S = 30  # where there is no terminal to draw a bar on


class Monitor:
    """Does nothing unless `enabled`, which is for the main process alone."""

    def __init__(self, folder: Path, first_step: int, enabled: bool) -> None:
        self.writer = SummaryWriter(folder, purge_step=first_step + 1) if enabled else None
        self.loss: float | None = None  # smoothed

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.writer:
            self.writer.close()

    def track(self, things: Iterable[Thing], name: str, total: int, done: int = 0) -> Iterator[Thing]:
        console, logged_at = Console(stderr=True), time.monotonic()
        drawn = self.writer is not None and console.is_terminal and total > done
        columns = name, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), "{task.description}"
        with Progress(*columns, console=console, disable=not drawn) as progress:
            task = progress.add_task("", total=total, completed=done)
            for count, thing in enumerate(things, done + 1):
                yield thing
                note = "" if self.loss is None else f"loss {self.loss:.4f}"
                progress.update(task, advance=1, description=note)
                if self.writer and not drawn and (time.monotonic() - logged_at > LOG_EVERY_S or count == total):
                    log.info("%s: %d of %d  %s", name, count, total, note)
                    logged_at = time.monotonic()

    def step(self, step: int, terms: dict[str, float], learning_rate: float) -> None:
        self.loss = terms["total"] if self.loss is None else 0.95 * self.loss + 0.05 * terms["total"]
        self.scalars(step, {f"loss/{name}": value for name, value in terms.items()} | {"learning_rate": learning_rate})

    def scalars(self, step: int, values: dict[str, float]) -> None:
        if self.writer:
            for name, value in values.items():
                self.writer.add_scalar(name, value, step)

    def picture(self, step: int, name: str, image: np.ndarray) -> None:
        if self.writer:
            self.writer.add_image(name, image, step, dataformats="HWC")
