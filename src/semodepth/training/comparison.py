"""What a fine-tune is compared with at its end, so that a user can see whether it helped."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from semodepth.datasets.base import Dataset
from semodepth.errors import InputError
from semodepth.evaluation.scores import FULL_RANGE_M
from semodepth.frame import Frame
from semodepth.inference import Model, load
from semodepth.training.data import probed
from semodepth.training.validation import Predictor, Validated, metrics_of

log = logging.getLogger(__name__)

BEFORE, AFTER, NO_RADAR, ROW_MEDIAN = "before", "after", "after, no radar", "row median"
ROW_BANDS = 100


def rivals_of(model: Model, init: str, training: Sequence[Dataset]) -> dict[str, Predictor]:
    rivals: dict[str, Predictor] = {
        NO_RADAR: lambda frame: model.predict(replace(frame, returns=frame.returns[:0], scans={})).depth
    }
    try:
        before = load(init, model.device, model.precision)
        rivals[BEFORE] = lambda frame: before.predict(frame).depth
    except InputError as error:  # they were moved while the run lasted
        log.warning("The weights that the run started from cannot be scored: %s", error)
    if (baseline := RowMedian(training)).depths.size:
        rivals[ROW_MEDIAN] = baseline
    return rivals


class RowMedian:
    """Looks at neither image nor radar: each row gets the median of the training targets in that row."""

    def __init__(self, training: Sequence[Dataset]) -> None:
        samples = (sample for dataset in training for sample in probed(dataset))
        points = [each.truth[:, 1:] / (len(each.frame.image), 1) for each in samples if each.truth is not None]
        down, metres = np.concatenate([np.empty((0, 2)), *points]).T
        bands, metres = (down * ROW_BANDS).astype(int)[metres < FULL_RANGE_M], metres[metres < FULL_RANGE_M]
        self.bands = np.unique(bands)
        self.depths = np.array([np.median(metres[bands == band]) for band in self.bands])

    def __call__(self, frame: Frame) -> np.ndarray:
        height, width = frame.image.shape[:2]
        rows = np.interp(np.arange(height) / height * ROW_BANDS, self.bands + 0.5, self.depths)
        return np.broadcast_to(rows.astype(np.float32)[:, None], (height, width))


def comparison_table(results: Mapping[str, Validated]) -> str:
    """Markdown, aligned for a terminal too. Empty if nothing was scored."""
    if not results:
        return ""
    columns = [BEFORE, AFTER, NO_RADAR, ROW_MEDIAN]
    rows = [["MAE@80 in mm (mean relative error)", "frames", *columns]]
    for name, (scores, rivals) in results.items():
        metrics = {column: metrics_of(each) for column, each in (rivals | {AFTER: scores}).items()}
        cells = ["{mae_mm:.0f} ({abs_rel:.1%})".format(**metrics[each]) if each in metrics else "" for each in columns]
        rows.append([name, str(len(scores)), *cells])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)
