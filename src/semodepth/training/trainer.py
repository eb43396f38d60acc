"""The training loop, on one process or many."""

import logging
import math
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

from semodepth.errors import InputError
from semodepth.inference import from_network
from semodepth.inference.hardware import choose_precision
from semodepth.training.batches import Batch, Examples, Order, Steps
from semodepth.training.card import model_card
from semodepth.training.data import open_training, open_validation
from semodepth.training.folder import RunFolder
from semodepth.training.kinds import KINDS
from semodepth.training.monitor import Monitor
from semodepth.training.objective import Objective, Run
from semodepth.training.processes import Processes, joined_processes
from semodepth.training.recipe import Recipe
from semodepth.training.start import first_network
from semodepth.training.state import TrainingState, learning_rate
from semodepth.training.validation import validate
from semodepth.weights import save_weights

log = logging.getLogger(__name__)

MOST_SKIPPED_IN_A_ROW = 50
MOST_VALIDATIONS = 50


def train(
    recipe: Recipe,
    folder: str | Path,
    *,
    resume: bool = False,
    device: str | None = None,
    workers: int | None = None,
    cache: Path | None = None,
) -> Path:
    """Run a recipe to its end, and return the folder of the final weights. Under `torchrun`, every process calls it.

    `cache` is a folder that several runs on the same data share. By default each has its own, removed at its end.
    """
    run_folder = RunFolder(Path(folder))
    run_folder.check(recipe, resume)
    with joined_processes(device) as processes:
        Trainer(recipe, run_folder, resume, processes).run(workers, cache or run_folder.views)
    return run_folder.weights


class Trainer:
    def __init__(self, recipe: Recipe, folder: RunFolder, resume: bool, processes: Processes) -> None:
        self.recipe, self.folder, self.processes, self.device = recipe, folder, processes, processes.device
        if recipe.batch < processes.count:
            raise InputError(f"A batch of {recipe.batch} cannot feed {processes.count} processes. Raise it.")
        self.precision = choose_precision(recipe.precision, self.device)
        self.datasets = open_training(recipe)
        self.validation = open_validation(recipe, self.datasets)
        self.order = Order(recipe, [len(dataset) for dataset in self.datasets])

        resumed = resume and folder.checkpoint.exists()
        self.network = first_network(recipe, resumed).to(self.device)
        self.state = TrainingState(self.network, recipe, self.order.steps)
        if resumed:
            self.state.restore(folder.checkpoint)
        self.processes.wait()  # all have checked the folder before anything is written to it
        if self.processes.is_main:
            folder.write_recipe(recipe)

    def run(self, workers: int | None, cache: Path) -> None:
        counters, steps, main = self.state.counters, self.order.steps, self.processes.is_main
        if counters.step == steps:
            log.info("%s has already finished its %d steps.", self.folder.path, steps)
            return
        epoch_steps = math.ceil(self.order.epoch_size / self.recipe.batch)
        validate_every = self.recipe.validate_every or max(epoch_steps, steps // MOST_VALIDATIONS, 500)
        with Monitor(self.folder.tensorboard, counters.step, enabled=main) as monitor:
            run = Run(self.datasets, self.order, cache, self.processes, self.precision, monitor)
            objective, example = KINDS[self.recipe.network.kind].set_up(self.recipe, self.network, run)
            model = self._distributed(objective)
            saved_at, skipped_in_a_row = time.monotonic(), 0
            for batches in monitor.track(self._batches(example, workers), "Training", steps, counters.step):
                epoch = counters.step * self.recipe.batch // self.order.epoch_size
                rate = learning_rate(self.recipe, counters.step, steps, epoch)
                terms = self._step(run, model, objective, batches, rate)
                counters.step += 1
                if terms is None:
                    counters.skipped, skipped_in_a_row = counters.skipped + 1, skipped_in_a_row + 1
                    log.warning("Step %d was not finite, so it changed nothing.", counters.step)
                    if skipped_in_a_row == min(MOST_SKIPPED_IN_A_ROW, steps):
                        raise InputError(f"{skipped_in_a_row} steps in a row were not finite. Lower the learning rate.")
                else:
                    skipped_in_a_row = 0
                    monitor.step(counters.step, terms, rate)
                due = counters.step % validate_every == 0 or counters.step == steps
                if due:
                    self._save_weights(monitor)
                if main and (due or time.monotonic() - saved_at >= 60 * self.recipe.checkpoint_minutes):
                    self.state.save(self.folder.checkpoint)
                    saved_at = time.monotonic()
        self.processes.wait()
        if main:
            shutil.rmtree(self.folder.views, ignore_errors=True)
            log.info(
                "The weights are in %s. %d steps were skipped as not finite.", self.folder.weights, counters.skipped
            )

    def _distributed(self, objective: Objective) -> nn.Module:
        if self.processes.count == 1:
            return objective
        return DistributedDataParallel(
            objective, None if self.device.type == "cpu" else [self.device], broadcast_buffers=False
        )

    def _batches(self, example: Examples, workers: int | None) -> Iterator[list[Batch]]:
        processes, on_gpu = self.processes, self.device.type == "cuda"
        if workers is None:  # on a CPU, workers would only take cores from the network
            workers = min(8, (os.cpu_count() or 1) // torch.cuda.device_count()) if on_gpu else 0
        micro_batch = self.recipe.micro_batch or self.recipe.batch
        steps = Steps(self.order, example, micro_batch, processes.rank, processes.count)
        remaining = range(self.state.counters.step, self.order.steps)
        for batches in DataLoader(
            steps, None, sampler=remaining, num_workers=workers, pin_memory=on_gpu, generator=torch.Generator()
        ):
            if isinstance(batches, Exception):
                raise batches
            yield [{key: value.to(self.device, non_blocking=True) for key, value in batch.items()} for batch in batches]

    def _step(
        self, run: Run, model: nn.Module, objective: Objective, batches: list[Batch], rate: float
    ) -> dict[str, float] | None:
        """One update, whose gradient is that of the whole batch however it is split. None if it was not finite."""
        processes = self.processes
        objective.train()
        counts = processes.summed(torch.stack([objective.counts(batch) for batch in batches]).sum(0)).clamp(min=1)
        weights = counts.new_tensor(list(objective.weights.values()))
        statistics = [(buffer, buffer.clone()) for buffer in self.network.buffers()]
        means = torch.zeros_like(counts)
        self.network.zero_grad()
        for batch in batches:
            with (
                model.no_sync()
                if isinstance(model, DistributedDataParallel) and batch is not batches[-1]
                else nullcontext()
            ):
                with run.autocast():
                    share = model(batch) / counts
                (share @ weights * processes.count).backward()  # DDP averages over processes
            means += share.detach()
        means = processes.summed(means)
        parameters = list(self.state.trained.values())
        norm = nn.utils.get_total_norm([parameter.grad for parameter in parameters if parameter.grad is not None])
        if not (norm + means.sum()).isfinite():
            for buffer, before in statistics:
                buffer.copy_(before)
            return None
        if self.recipe.clip_gradient:
            nn.utils.clip_grads_with_norm_(parameters, self.recipe.clip_gradient, norm)
        self.state.update(rate)
        return dict(zip(["total", *objective.weights], [float(means @ weights), *means.tolist()], strict=True))

    def _save_weights(self, monitor: Monitor) -> None:
        """Validate, and write the latest and the best weights."""
        counters = self.state.counters
        self.processes.copy_from_main(
            list(self.network.buffers())
        )  # each process has its own batch statistics; the first one's are kept
        network = self.state.averaged_network()
        scores = {}
        if self.validation:
            model = from_network(network, self.device, self.precision)
            scores = validate(model, self.validation, self.processes, monitor, counters.step)
        mae_mm = float(np.mean([score["mae_mm"] for score in scores.values()])) if scores else math.inf
        is_best = mae_mm < (counters.best_mae_mm or math.inf)
        if is_best:
            counters.best_mae_mm = mae_mm
        if self.processes.is_main:
            frames = [len(dataset) for dataset in self.datasets]
            for folder in (self.folder.weights, self.folder.best)[: 1 + is_best]:
                card = model_card(
                    self.recipe, network, frames, counters.step, scores, chosen=folder == self.folder.best
                )
                save_weights(folder, network, card)
