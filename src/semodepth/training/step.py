"""Updates of the weights. Nothing in one waits for the device, so a GPU's queue stays full."""

import logging
from contextlib import nullcontext

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from semodepth.errors import InputError
from semodepth.training.batches import Batch
from semodepth.training.objective import Objective, Run
from semodepth.training.state import TrainingState

log = logging.getLogger(__name__)

MOST_SKIPPED_IN_A_ROW = 50


class Stepper:
    def __init__(self, objective: Objective, state: TrainingState, run: Run, clip_gradient: float | None) -> None:
        self.objective, self.state, self.run, self.clip_gradient = objective, state, run, clip_gradient
        self.weights = torch.tensor(list(objective.weights.values()), dtype=torch.float32, device=run.device)
        self.shared = None
        if run.processes.count > 1:
            devices = None if run.device.type == "cpu" else [run.device]
            self.shared = DistributedDataParallel(objective, devices, broadcast_buffers=False)
        self.unreported: list[tuple[int, float, Tensor]] = []  # step, learning rate, and [finite, total, *terms]
        self.skipped_in_a_row = 0

    def step(self, batches: list[Batch], rate: float) -> None:
        """One update, whose gradient is that of the whole batch however it is split. If not finite, it is skipped."""
        objective, state, processes = self.objective, self.state, self.run.processes
        counts = processes.summed(torch.stack([objective.counts(batch) for batch in batches]).sum(0)).clamp(min=1)
        statistics = [values.clone() for values in state.statistics]
        means = torch.zeros_like(counts)
        objective.train().zero_grad()
        for batch in batches:
            with self.shared.no_sync() if self.shared is not None and batch is not batches[-1] else nullcontext():
                with self.run.autocast():
                    share = (self.shared or objective)(batch) / counts
                (share @ self.weights * processes.count).backward()  # DDP averages over processes
            means += share.detach()
        total = processes.summed(means) @ self.weights
        parameters = list(state.trained.values())
        norm = nn.utils.get_total_norm([parameter.grad for parameter in parameters if parameter.grad is not None])
        finite = (norm + total).isfinite()
        if self.clip_gradient:
            nn.utils.clip_grads_with_norm_(parameters, self.clip_gradient, norm)
        for values, before in zip(state.statistics, statistics, strict=True):
            torch.where(finite, values, before, out=values)
        state.update(rate, finite)
        state.counters.step += 1
        self.unreported.append((state.counters.step, rate, torch.cat([finite[None], total[None], means])))

    def report(self) -> None:
        """Wait for the device, and pass on the losses of the steps since the last report."""
        steps, self.unreported = self.unreported, []
        for step, rate, values in steps:
            finite, *terms = values.tolist()
            self.skipped_in_a_row = 0 if finite else self.skipped_in_a_row + 1
            if finite:
                self.run.monitor.step(step, dict(zip(["total", *self.objective.weights], terms, strict=True)), rate)
                continue
            self.state.counters.skipped += 1
            log.warning("Step %d was not finite, so it was skipped.", step)
            if self.skipped_in_a_row == min(MOST_SKIPPED_IN_A_ROW, self.run.order.steps):
                raise InputError(f"{self.skipped_in_a_row} steps in a row were not finite. Lower the learning rate.")
