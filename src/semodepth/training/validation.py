"""Scoring during a run, shared between its processes."""

import logging
from collections.abc import Sequence

from semodepth.datasets.base import Dataset, Sample
from semodepth.evaluation import ModelSource, score
from semodepth.evaluation.scores import FULL_RANGE_M, FrameScore
from semodepth.evaluation.sources import Estimate
from semodepth.inference import Model
from semodepth.training.data import Subset
from semodepth.training.monitor import Monitor
from semodepth.training.processes import Processes
from semodepth.viz import preview

log = logging.getLogger(__name__)

PICTURES = 3  # of each source


def validate(
    model: Model, sources: Sequence[tuple[str, Dataset]], processes: Processes, monitor: Monitor, step: int
) -> dict[str, dict[str, float]]:
    """Each source's metrics at 80 m, the same on every process."""
    results = {}
    for name, dataset in sources:
        own = Subset(dataset, processes.share(range(len(dataset))))
        shown = {own.name(index): place for place, index in enumerate(range(0, len(own), len(own) // PICTURES + 1))}

        def show(
            _: FrameScore, sample: Sample, estimate: Estimate, name: str = name, shown: dict[str, int] = shown
        ) -> None:
            if sample.frame.name in shown:
                monitor.picture(step, f"{name}/{shown[sample.frame.name]}", preview(sample.frame, estimate.depth))

        scores = score(own, ModelSource(model), watch=show)
        scores.merge(processes.gathered(scores))
        if scores:
            results[name] = scores.summary()["metrics"][str(FULL_RANGE_M)]
            monitor.scalars(step, {f"validation {name}/{metric}": value for metric, value in results[name].items()})
            if processes.is_main:
                log.info("Step %d, %s: MAE@80 %.0f mm on %d frames.", step, name, results[name]["mae_mm"], len(scores))
    return results
