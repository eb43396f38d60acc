"""Scoring during a run, shared between its processes."""

import logging
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from semodepth.datasets.base import Dataset, Sample
from semodepth.evaluation import ModelSource, score
from semodepth.evaluation.scores import FULL_RANGE_M, FrameScore, Scores
from semodepth.evaluation.sources import Estimate
from semodepth.frame import Frame
from semodepth.inference import Model
from semodepth.training.data import Subset
from semodepth.training.objective import Run
from semodepth.viz import preview

log = logging.getLogger(__name__)

PICTURES = 3  # of each data set
Predictor = Callable[[Frame], np.ndarray]  # to (H, W) metres


class Validated(NamedTuple):
    scores: Scores
    rivals: dict[str, Scores]  # on the same frames


def metrics_of(scores: Scores) -> dict[str, float]:
    return dict(scores.summary()["metrics"][str(FULL_RANGE_M)])


def validate(
    model: Model, name: str, dataset: Dataset, rivals: Mapping[str, Predictor], run: Run, step: int
) -> Validated:
    """Score the model, and any other ways of predicting depth. The result is the same on every process."""
    own = Subset(dataset, run.processes.share(range(len(dataset))))
    shown = {own.name(index): place for place, index in enumerate(range(0, len(own), len(own) // PICTURES + 1))}
    others = {rival: Scores() for rival in rivals}

    def watch(_: FrameScore, sample: Sample, estimate: Estimate) -> None:
        run.monitor.check_stop()
        for rival, predict in rivals.items():
            others[rival].add(sample, predict(sample.frame))
        if sample.frame.name in shown:
            run.monitor.picture(step, f"{name}/{shown[sample.frame.name]}", preview(sample.frame, estimate.depth))

    scores = score(own, ModelSource(model), watch=watch)
    for each in (scores, *others.values()):
        each.merge(run.processes.gathered(each))
    if scores and run.processes.is_main:
        metrics = metrics_of(scores)
        run.monitor.scalars(step, {f"validation {name}/{metric}": value for metric, value in metrics.items()})
        log.info("Step %d, %s: MAE@80 %.0f mm on %d frames.", step, name, metrics["mae_mm"], len(scores))
    return Validated(scores, others)
