"""Which frames of a drive are trained on, which are held out, and which neighbours give each its parallax."""

from itertools import groupby
from typing import NamedTuple

import numpy as np

from semodepth.datasets.base import Dataset
from semodepth.training.data import spread

HELD_OUT_SHARE, GAP_SHARE = 0.2, 0.04  # of each camera's run of frames: its end, and the unused frames before that
BASELINES_S = (0.07, 0.2)  # near corners are tracked over the first, and far ones get parallax from the second
USUAL_STEP_S = 0.1  # where frames have no times


class Choice(NamedTuple):
    frame: int
    neighbours: tuple[int, ...]


def choose_frames(dataset: Dataset, most: int) -> tuple[list[Choice], list[Choice]]:
    """Up to `most` frames to train on, and a quarter as many later ones to judge by. Reads no image."""
    moments = [dataset.moment(index) for index in range(len(dataset))]
    training: list[Choice] = []
    held_out: list[Choice] = []
    for _, indices in groupby(range(len(dataset)), lambda index: (moments[index].sequence, moments[index].frame_id)):
        run = list(indices)
        times = [time_ns for index in run if (time_ns := moments[index].time_ns) is not None]
        step_s = max(np.median(np.diff(times)) / 1e9, 1e-3) if len(times) > 1 else USUAL_STEP_S
        offsets = sorted({side * max(1, round(seconds / step_s)) for seconds in BASELINES_S for side in (-1, 1)})
        choices = [Choice(i, tuple(i + offset for offset in offsets if run[0] <= i + offset <= run[-1])) for i in run]
        cut = round(len(run) * (1 - HELD_OUT_SHARE))
        training += choices[: cut - round(len(run) * GAP_SHARE)]
        held_out += choices[cut:]
    return (
        [training[place] for place in spread(len(training), most)],
        [held_out[place] for place in spread(len(held_out), max(most // 4, 5))],
    )
