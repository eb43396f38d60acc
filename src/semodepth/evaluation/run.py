"""Scoring a whole data set."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from semodepth import __version__
from semodepth.datasets import Dataset, Sample, Selection, has_split, open_dataset
from semodepth.datasets.base import DamagedFrame
from semodepth.errors import InputError
from semodepth.evaluation.published import benchmark_of, overlap_notes
from semodepth.evaluation.scores import FULL_RANGE_M, FrameScore, Scores
from semodepth.evaluation.sources import Estimate, ModelSource, Source
from semodepth.io.ahead import read_ahead
from semodepth.progress import track

BUNDLED = "bundled"  # the default weights' name in results

Watcher = Callable[[FrameScore, Sample, Estimate], None]

log = logging.getLogger(__name__)


def evaluate(
    data: Path | str,
    source: Source,
    selection: Selection | None = None,
    protocol: str = "default",
    watch: Watcher | None = None,
    part: slice = slice(None),
) -> dict[str, Any]:
    """Score a data set, by default its validation split or else every frame. The result says what was scored.

    `part` takes some of the selected frames: `slice(0, 50, 5)` is every fifth of the first fifty.
    """
    selection = replace(selection or Selection(), radar=source.radar_options)
    if not (selection.split or selection.scenes):
        selection = replace(selection, split="val" if has_split(data, "val") else "all")
        log.info(
            "Scoring the val split." if selection.split == "val" else "There is no val split: scoring every frame."
        )
    dataset = open_dataset(data, selection)
    chosen = range(len(dataset))[part]
    notes = overlap_notes(dataset, chosen) if source.record["weights"] == BUNDLED else []
    for note in notes:
        log.warning(note)
    used_past: list[bool] = []

    def watch_all(frame_score: FrameScore, sample: Sample, estimate: Estimate) -> None:
        used_past.append(estimate.used_past)
        if watch:
            watch(frame_score, sample, estimate)

    scores = score(dataset, source, protocol, watch_all, chosen)
    if not scores:
        raise InputError(
            f"None of the {len(chosen):,} chosen frames of {data} has true depth within {FULL_RANGE_M} m. "
            "Scoring needs LiDAR or depth maps beside the images."
        )
    if skipped := len(chosen) - len(scores):
        log.warning(f"{skipped:,} of {len(chosen):,} frames are damaged or have no true depth, and were left out.")
    record = dict(source.record)
    if record.get("video"):
        record["frames_with_past"] = sum(used_past)
    if record.get("radar"):
        record["frames_with_radar"] = sum(frame.has_radar for frame in scores.frames.values())
        if not record["frames_with_radar"]:
            record["radar"] = False
            cause = "No radar return was in view of any frame" if dataset.has_radar else "The data has no radar"
            notes.append(f"{cause}, so these scores are for depth from images alone.")
            log.warning(notes[-1])
    return {
        **scores.summary(),
        "skipped": skipped,
        "data": str(Path(data).resolve()),
        "benchmark": benchmark_of(dataset, chosen),
        "split": selection.split or "all",
        "scenes": list(selection.scenes),
        "cameras": list(selection.cameras),
        "every": chosen.step,
        "selected": len(dataset),
        **record,
        "notes": [*notes, *dataset.problems()],
        "version": __version__,
    }


def score(
    dataset: Dataset,
    source: Source,
    protocol: str = "default",
    watch: Watcher | None = None,
    chosen: Sequence[int] | None = None,
) -> Scores:
    """Score the chosen frames, or all, that have truth, reading ahead of the source. `watch` sees each scored frame."""
    scores, chosen = Scores(protocol), range(len(dataset)) if chosen is None else chosen
    stream = source.stream if isinstance(source, ModelSource) else None
    if stream:
        stream.reset()
    for sample in track(_undamaged(dataset, chosen), "Scoring", len(chosen)):
        if sample.truth is not None or stream:
            estimate = source(sample.frame)
            if (frame_score := scores.add(sample, estimate.depth, estimate.confidence)) and watch:
                watch(frame_score, sample, estimate)
    return scores


def _undamaged(dataset: Dataset, chosen: Sequence[int]) -> Iterator[Sample]:
    for reading in read_ahead(partial(dataset.sample, truth=True), chosen):
        try:
            yield reading.result()
        except DamagedFrame as error:
            log.warning(f"Skipped: {error}")
