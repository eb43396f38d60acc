"""The processes that share a run: those that `torchrun` started, or this one alone."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, distributed

from semodepth.inference.hardware import choose_device


@dataclass(frozen=True)
class Processes:
    device: torch.device  # this process's
    rank: int = 0
    count: int = 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def share[Thing](self, things: Sequence[Thing]) -> Sequence[Thing]:
        return things[self.rank :: self.count]

    def wait(self) -> None:
        if self.count > 1:
            distributed.barrier()

    def summed(self, tensor: Tensor) -> Tensor:
        """In place, over all processes."""
        if self.count > 1:
            distributed.all_reduce(tensor)
        return tensor

    def gathered[Thing](self, thing: Thing) -> list[Thing]:
        things: list[Any] = [thing] * self.count
        if self.count > 1:
            distributed.all_gather_object(things, thing)
        return things

    def copy_from_main(self, tensors: Sequence[Tensor]) -> None:
        for tensor in tensors if self.count > 1 else ():
            distributed.broadcast(tensor, 0)


@contextmanager
def joined_processes(device: str | None) -> Iterator[Processes]:
    """Use the host's process group if it has one. Otherwise, under `torchrun`, make one for the length of the block."""
    chosen, hosted = choose_device(device), distributed.is_available() and distributed.is_initialized()
    if not hosted and int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Processes(chosen)
        return
    on_gpu = chosen.type == "cuda"
    if on_gpu and "LOCAL_RANK" in os.environ:
        chosen = choose_device(f"cuda:{os.environ['LOCAL_RANK']}")
    with torch.cuda.device(chosen if on_gpu else -1):
        if not hosted:
            distributed.init_process_group("nccl" if on_gpu else "gloo")
        try:
            yield Processes(chosen, distributed.get_rank(), distributed.get_world_size())
        finally:
            if not hosted:
                distributed.destroy_process_group()
