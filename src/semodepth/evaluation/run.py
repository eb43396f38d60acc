"""Scoring a whole data set."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import track

from semodepth.datasets import Dataset, Sample, Selection, has_split, open_dataset
from semodepth.datasets.base import DamagedFrame
from semodepth.errors import InputError
from semodepth.evaluation.scores import FULL_RANGE_M, FrameScore, Scores
from semodepth.evaluation.sources import Estimate, Source
from semodepth.io.ahead import read_ahead

BUNDLED = "bundled"  # the default weights' name in results
_BUNDLED_TRAINING_SCENE = "scene-0523"

Watcher = Callable[[FrameScore, Sample, Estimate], None]

log = logging.getLogger(__name__)


def evaluate(
    data: Path | str,
    source: Source,
    selection: Selection | None = None,
    protocol: str = "default",
    watch: Watcher | None = None,
) -> dict[str, Any]:
    """Score a data set, by default its validation split or else every frame. The result says what was scored."""
    selection = replace(selection or Selection(), radar=source.radar_options)
    if not (selection.split or selection.scenes):
        selection = replace(selection, split="val" if has_split(data, "val") else "all")
        log.info(
            "Scoring the val split." if selection.split == "val" else "There is no val split: scoring every frame."
        )
    dataset = open_dataset(data, selection)
    notes = _overlap_notes(dataset) if source.record["weights"] == BUNDLED else []
    for note in notes:
        log.warning(note)
    scores = score(dataset, source, protocol, watch)
    if not scores:
        raise InputError(
            f"None of the {len(dataset):,} chosen frames of {data} has true depth within {FULL_RANGE_M} m. "
            "Scoring needs LiDAR or depth maps beside the images."
        )
    if skipped := len(dataset) - len(scores):
        log.warning(f"{skipped:,} of {len(dataset):,} frames are damaged or have no true depth, and were left out.")
    return {
        **scores.summary(),
        "skipped": skipped,
        "data": str(Path(data).resolve()),
        "split": selection.split or "all",
        "scenes": list(selection.scenes),
        "cameras": list(selection.cameras),
        **source.record,
        "notes": notes,
        "version": version("semodepth"),
    }


def score(dataset: Dataset, source: Source, protocol: str = "default", watch: Watcher | None = None) -> Scores:
    """Score every frame that has truth, reading ahead of the source. `watch` sees each scored frame."""
    scores, console = Scores(protocol), Console(stderr=True)
    samples = _with_truth(dataset)
    for sample in track(
        samples, "Scoring", len(dataset), console=console, transient=True, disable=not console.is_terminal
    ):
        estimate = source(sample.frame)
        if (frame_score := scores.add(sample, estimate.depth, estimate.confidence)) and watch:
            watch(frame_score, sample, estimate)
    return scores


def _with_truth(dataset: Dataset) -> Iterator[Sample]:
    for reading in read_ahead(partial(dataset.sample, truth=True), range(len(dataset))):
        try:
            sample = reading.result()
        except DamagedFrame as error:
            log.warning(f"Skipped: {error}")
            continue
        if sample.truth is not None:
            yield sample


def _overlap_notes(dataset: Dataset) -> list[str]:
    """The bundled weights saw one scene of nuScenes' official val split, which flatters any score that includes it."""
    from semodepth.datasets.nuscenes import NuScenes

    if not isinstance(dataset, NuScenes):
        return []
    seen = sum(dataset.index.scenes[dataset.index.scene(i)].name == _BUNDLED_TRAINING_SCENE for i in dataset.images)
    note = f"{seen} of these frames are from {_BUNDLED_TRAINING_SCENE}, on which the bundled weights were trained."
    return [f"{note} For a fair score, choose others with --scenes."] if seen else []
