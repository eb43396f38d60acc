"""The training loop, on one process or many."""

import logging
import math
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from threading import Event

import numpy as np

from semodepth.datasets.base import Dataset
from semodepth.errors import InputError
from semodepth.inference import from_network
from semodepth.inference.hardware import choose_precision
from semodepth.inference.host import standard_tensors
from semodepth.progress import track
from semodepth.training.batches import Order, Steps, load_steps
from semodepth.training.card import model_card
from semodepth.training.comparison import comparison_table, rivals_of
from semodepth.training.data import Subset, open_training, open_validation, spread
from semodepth.training.fingerprint import Fingerprint
from semodepth.training.folder import RunFolder
from semodepth.training.kinds import KINDS
from semodepth.training.monitor import Monitor, Stopped
from semodepth.training.objective import Run
from semodepth.training.processes import Processes, joined_processes
from semodepth.training.recipe import Recipe
from semodepth.training.start import first_network
from semodepth.training.state import TrainingState, learning_rate
from semodepth.training.step import Stepper
from semodepth.training.validation import Validated, metrics_of, validate
from semodepth.weights import save_weights

log = logging.getLogger(__name__)

MOST_VALIDATIONS = 50
REPORT_EVERY = 10  # steps; a report waits for the device
COMPARED_TRAINING_FRAMES = 10  # of each data set, for a fine-tune with no validation data


def train(
    recipe: Recipe,
    folder: str | Path,
    *,
    resume: bool = False,
    device: str | None = None,
    workers: int | None = None,
    cache: Path | None = None,
    compare: bool = True,
    stop: Event | None = None,
) -> Path:
    """Run a recipe to its end, and return the folder of the final weights. Under `torchrun`, every process calls it.

    cache: a folder that several runs on the same data share. By default each has its own, removed at its end.
    compare: end a fine-tune with a table of its scores beside those of the weights that it started from.
    stop: once it is set, the run saves a checkpoint and raises `Stopped`.
    """
    run_folder = RunFolder(Path(folder))
    run_folder.check(recipe, resume)
    with standard_tensors(), joined_processes(device) as processes:
        datasets = open_training(recipe)
        trainer = Trainer(recipe, run_folder, processes, datasets, open_validation(recipe, datasets), compare)
        trainer.start(resume)
        trainer.run(workers, cache, stop)
    return run_folder.weights


class Trainer:
    """Takes one open data set for each of the recipe's `data`, and named ones to validate on."""

    def __init__(
        self,
        recipe: Recipe,
        folder: RunFolder,
        processes: Processes,
        datasets: Sequence[Dataset],
        validation: Sequence[tuple[str, Dataset]],
        compare: bool = True,
    ) -> None:
        if recipe.batch < processes.count:
            raise InputError(f"A batch of {recipe.batch} cannot feed {processes.count} processes. Raise it.")
        self.recipe, self.folder, self.processes = recipe, folder, processes
        self.datasets, self.validation, self.compare = datasets, validation, compare
        self.order = Order(recipe, [len(dataset) for dataset in datasets])
        self.results: dict[str, Validated] = {}  # the latest

    def start(self, resume: bool) -> None:
        recipe, folder = self.recipe, self.folder
        resumed = resume and folder.checkpoint.exists()
        self.network = first_network(recipe, resumed).to(self.processes.device)
        self.state = TrainingState(self.network, recipe, self.order.steps)
        if resumed:
            self.state.restore(folder.checkpoint)
        counters, data = self.state.counters, [Fingerprint.of(dataset) for dataset in self.datasets]
        for entry, now, earlier in zip(recipe.data, data, counters.data, strict=False):
            if counters.step < self.order.steps and (change := now.change_from(earlier)):
                raise InputError(
                    f"{entry.path} has changed since the run in {folder.path} began: {change}. Restore the data, or "
                    f"start a new run{f' with --init {folder.weights}' if folder.weights.exists() else ''}."
                )
        counters.data = data
        if resume and counters.step < self.order.steps and self.processes.is_main:
            where = f"after step {counters.step:,}" if resumed else "from the start, as it saved no checkpoint,"
            log.info("%s resumes %s of %s steps.", folder.path, where, f"{self.order.steps:,}")
        self.processes.wait()  # all have checked the folder before anything is written to it
        if self.processes.is_main:
            folder.write_recipe(recipe)

    def run(self, workers: int | None = None, cache: Path | None = None, stop: Event | None = None) -> None:
        counters, steps, processes = self.state.counters, self.order.steps, self.processes
        if counters.step >= steps and not counters.weights_due:
            log.info("%s has already finished its %d steps.", self.folder.path, steps)
            return
        monitor = Monitor(self.folder.tensorboard, counters.step, processes.is_main, stop or Event())
        precision = choose_precision(self.recipe.precision, processes.device)
        run = Run(self.datasets, self.order, cache or self.folder.views, processes, precision, monitor)
        try:
            if counters.weights_due:
                self._save_weights(run)
            if counters.step < steps:
                self._take_steps(run, workers)
        except Stopped:
            raise Stopped(f"Stopped after step {counters.step:,} of {steps:,}.") from None
        processes.wait()
        if processes.is_main:
            shutil.rmtree(self.folder.views, ignore_errors=True)
            if counters.skipped:
                log.warning("%d steps were skipped as not finite.", counters.skipped)

    def _take_steps(self, run: Run, workers: int | None) -> None:
        recipe, order, counters, monitor = self.recipe, self.order, self.state.counters, run.monitor
        objective, examples = KINDS[recipe.network.kind].set_up(recipe, self.network, run)
        stepper = Stepper(objective, self.state, run, recipe.clip_gradient)
        own = Steps(order, examples, recipe.micro_batch or recipe.batch, run.processes.rank, run.processes.count)
        loaded = load_steps(own, counters.step, run.device, workers)
        epoch_steps = math.ceil(order.epoch_size / recipe.batch)
        validate_every = recipe.validate_every or max(epoch_steps, order.steps // MOST_VALIDATIONS, 500)
        saved_at = time.monotonic()
        for batches in track(loaded, "Training", order.steps, counters.step, monitor.note, monitor.enabled):
            epoch = counters.step * recipe.batch // order.epoch_size
            stepper.step(batches, learning_rate(recipe, counters.step, order.steps, epoch))
            counters.weights_due = counters.step % validate_every == 0 or counters.step == order.steps
            reporting = counters.step % REPORT_EVERY == 0
            # Processes get a signal at different steps, and agreeing on it waits for the device.
            stopping = (reporting or run.processes.count == 1) and any(run.processes.gathered(monitor.stop.is_set()))
            saving = stopping or counters.weights_due or time.monotonic() - saved_at >= 60 * recipe.checkpoint_minutes
            if reporting or saving:
                stepper.report()
            if saving:
                self._save_checkpoint()
                saved_at = time.monotonic()
            if stopping:
                raise Stopped
            if counters.weights_due:
                self._save_weights(run)

    def _save_checkpoint(self) -> None:
        if self.processes.is_main:
            self.state.save(self.folder.checkpoint)

    def _save_weights(self, run: Run) -> None:
        """Validate, and write the latest and the best weights."""
        recipe, counters = self.recipe, self.state.counters
        self.processes.copy_from_main(self.state.statistics)  # each process has its own; the first one's are kept
        network, sets, table = self.state.averaged_network(), self.validation, ""
        init = recipe.init if self.compare and counters.step == self.order.steps else None
        if init is not None and not sets:
            sets = [
                (f"{entry.name}, trained on", Subset(dataset, spread(len(dataset), COMPARED_TRAINING_FRAMES)))
                for entry, dataset in zip(recipe.data, self.datasets, strict=True)
            ]
        if sets:
            model = from_network(network, run.device, run.precision)
            rivals = {} if init is None else rivals_of(model, init, self.datasets)
            results = {name: validate(model, name, dataset, rivals, run, counters.step) for name, dataset in sets}
            self.results = {name: result for name, result in results.items() if result.scores}
            table = comparison_table(self.results) if rivals else ""
        scores = {name: metrics_of(result.scores) for name, result in self.results.items() if self.validation}
        mae_mm = float(np.mean([score["mae_mm"] for score in scores.values()])) if scores else math.inf
        is_best = mae_mm < (counters.best_mae_mm or math.inf)
        if self.processes.is_main:
            frames = [len(dataset) for dataset in self.datasets]
            for folder in (self.folder.weights, self.folder.best)[: 1 + is_best]:
                card = model_card(recipe, network, frames, counters.step, scores, folder == self.folder.best, table)
                save_weights(folder, network, card)
            if table:
                log.info("\n%s\n", table)
        counters.best_mae_mm, counters.weights_due = mae_mm if is_best else counters.best_mae_mm, False
        self._save_checkpoint()
