"""Which examples each step takes. All of it follows from the seed and the step, which is what makes resuming exact."""

import logging
import os
import signal
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from semodepth.datasets.base import DamagedFrame
from semodepth.errors import InputError
from semodepth.inputs import bucket
from semodepth.training.recipe import Recipe

log = logging.getLogger(__name__)

MOST_DAMAGED_IN_A_ROW = 20
WORKER_GRACE_S = 60

Example = dict[str, np.ndarray]  # holds "image" and "returns"; the latter may differ in length
Batch = dict[str, torch.Tensor]
Examples = Callable[["Item", np.random.Generator], Example]


class Item(NamedTuple):
    source: int
    frame: int
    view: int


class Order:
    """Epochs of every view of every frame, each shuffled anew, end to end."""

    def __init__(self, recipe: Recipe, frames: Sequence[int]) -> None:
        self.seed, self.batch = recipe.seed, recipe.batch
        self.views = [source.views for source in recipe.data]
        self.starts = np.cumsum([0, *np.multiply(frames, self.views)])
        self.epoch_size = int(self.starts[-1])
        self.steps = recipe.steps or max(1, recipe.epochs * self.epoch_size // recipe.batch)

    def item(self, position: int) -> Item:
        epoch, place = divmod(position, self.epoch_size)
        index = int(_shuffled(self.seed, epoch, self.epoch_size)[place])
        source = int(np.searchsorted(self.starts, index, "right")) - 1
        return Item(source, *divmod(index - int(self.starts[source]), self.views[source]))

    def used(self) -> list[Item]:
        """Every item that the run will take."""
        return sorted(self.item(position) for position in range(min(self.epoch_size, self.steps * self.batch)))


class Steps(Dataset[list[Batch] | Exception]):
    """One process's share of each step, as micro-batches of one image size each."""

    def __init__(
        self,
        order: Order,
        example: Examples,
        micro_batch: int,
        rank: int,
        processes: int,
    ) -> None:
        self.order, self.example, self.micro_batch = order, example, micro_batch
        self.own = range(rank, order.batch, processes)

    def __getitem__(self, step: int) -> list[Batch] | Exception:
        by_size = defaultdict(list)
        for position in (step * self.order.batch + place for place in self.own):
            try:
                example = self._sound_example(position)
            except (InputError, OSError) as error:
                return error  # raised in a worker, it would come back wrapped in a traceback
            by_size[example["image"].shape].append(example)
        return [
            _stacked(examples[start : start + self.micro_batch])
            for examples in by_size.values()
            for start in range(0, len(examples), self.micro_batch)
        ]

    def _sound_example(self, position: int) -> Example:
        """The next example stands in for one whose frame is damaged."""
        rng = np.random.default_rng([self.order.seed, 1, position])
        for stand_in in range(position, position + MOST_DAMAGED_IN_A_ROW):
            try:
                return self.example(self.order.item(stand_in), rng)
            except DamagedFrame as error:
                log.warning("Skipped: %s", error)
        raise InputError(f"{MOST_DAMAGED_IN_A_ROW} training frames in a row are damaged. See the messages above.")


def load_steps(steps: Steps, first: int, device: torch.device, workers: int | None) -> Iterator[list[Batch]]:
    """Each step from `first` on, on the device."""
    on_gpu = device.type == "cuda"
    if workers is None:  # on a CPU, workers would only take cores from the network
        workers = min(8, (os.cpu_count() or 1) // torch.cuda.device_count()) if on_gpu else 0
    loader = DataLoader(
        steps,
        batch_size=None,
        sampler=range(first, steps.order.steps),
        num_workers=workers,
        pin_memory=on_gpu,
        worker_init_fn=_outlast_signals,
        generator=torch.Generator(),  # or it would draw from the host's
    )
    for batches in loader:
        if isinstance(batches, Exception):
            raise batches
        yield [{key: value.to(device, non_blocking=True) for key, value in batch.items()} for batch in batches]


def _outlast_signals(_: int) -> None:
    """Schedulers signal all of a job's processes, and a worker that died at once would break the last checkpoint."""
    if hasattr(signal, "alarm"):
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: signal.alarm(WORKER_GRACE_S))


@lru_cache(maxsize=2)
def _shuffled(seed: int, epoch: int, size: int) -> np.ndarray:
    return np.random.default_rng([seed, 0, epoch]).permutation(size)


def _stacked(examples: list[Example]) -> Batch:
    slots = bucket(max(len(example["returns"]) for example in examples))
    for example in examples:
        example["returns"] = np.pad(example["returns"], ((0, slots - len(example["returns"])), (0, 0)))
    return {key: torch.from_numpy(np.stack([example[key] for example in examples])) for key in examples[0]}
