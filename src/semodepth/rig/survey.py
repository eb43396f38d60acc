"""Reading a recording: a bounded number of frames for plain mistakes, and fewer still as stations."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from semodepth.datasets import Dataset
from semodepth.datasets.base import RawDataset
from semodepth.errors import InputError
from semodepth.frame import Capture, Frame
from semodepth.geometry.upright import IMAGE_UP
from semodepth.io.ahead import read_ahead
from semodepth.motion import are_neighbours, rig_velocity
from semodepth.motion.pose import LONGEST_STEP_S
from semodepth.progress import track
from semodepth.rig.stations import (
    FEWEST_STATIONS,
    MOST_STATIONS,
    NewViews,
    Predict,
    Station,
    resized,
    shrunk,
    spread,
    without_radar,
)

FRAMES = 100
_EXAMPLES, _MOST_MISTAKES = 2, 12
_STEP_M, _STEP_S = 1.5, 0.25  # to a station's neighbour: the distance where the speed is known, else the time


@dataclass(frozen=True)
class Reading:
    frame: Frame
    truth: np.ndarray | None = None  # (M, 3) columns, rows and metres
    capture: Capture | None = None  # where the layout has raw sensors


@dataclass
class Survey:
    frames: int = 0
    returns_in_view: list[int] = field(default_factory=list)  # for each frame that could be read, as are the next two
    returns_scanned: list[int] = field(default_factory=list)
    lidar_in_view: list[int] = field(default_factory=list)
    mistakes: list[str] = field(default_factory=list)  # one of each kind
    examples: list[Reading] = field(default_factory=list)  # to draw
    distinct: list[int] = field(default_factory=list)  # indices of the sound frames that show something new

    @property
    def too_few(self) -> str | None:
        """Why the frames cannot be studied as a drive."""
        if len(self.distinct) >= FEWEST_STATIONS:
            return None
        if self.mistakes:
            return "the frames have other problems"
        if self.frames >= FEWEST_STATIONS:
            return f"the rig stands still, so only {len(self.distinct)} of the {self.frames} frames show anything new"
        return f"that needs at least {FEWEST_STATIONS} frames of a drive"


def read(dataset: Dataset, index: int, *, lidar: bool = True) -> Reading:
    """A frame with its calibration unchecked."""
    if isinstance(dataset, RawDataset):
        return reading_of(dataset.capture(index, lidar=lidar))
    sample = dataset.sample(index, truth=lidar)
    return Reading(sample.frame, sample.truth)


def reading_of(capture: Capture) -> Reading:
    return Reading(capture.frame(checked=False), capture.truth(), capture)


def survey_data(dataset: Dataset, most: int = FRAMES) -> Survey:
    """Look at up to `most` frames, spread evenly."""

    def attempt(index: int) -> tuple[int, Reading | InputError]:
        try:
            return index, read(dataset, index)
        except InputError as error:
            return index, error

    indices = spread(range(len(dataset)), most)
    return survey(
        (each.result() for each in track(read_ahead(attempt, indices), "Reading", len(indices))), len(indices)
    )


def survey(readings: Iterable[tuple[int, Reading | InputError]], total: int) -> Survey:
    found, is_new = Survey(total), NewViews()
    kinds: Counter[str] = Counter()
    first_of_kind: dict[str, str] = {}
    for number, (index, reading) in enumerate(readings):
        if isinstance(reading, InputError):
            mistakes = [str(reading)]
        else:
            mistakes = reading.capture.mistakes() if reading.capture else []
            found.returns_in_view.append(len(reading.frame.returns))
            if reading.capture:
                found.returns_scanned.append(sum(len(cloud.xyz) for cloud in reading.capture.radars.values()))
            if reading.truth is not None:
                found.lidar_in_view.append(len(reading.truth))
            if number >= len(found.examples) * total / _EXAMPLES or (mistakes and not kinds):
                found.examples.append(reading)
            if not mistakes and is_new(reading.frame):
                found.distinct.append(index)
        for mistake in mistakes:
            kind = re.sub(r"^.*?: |[\d.,]+", "", mistake)  # the same words about another file, with other figures
            first_of_kind.setdefault(kind, mistake)
            kinds[kind] += 1
    for kind, count in kinds.most_common(_MOST_MISTAKES):
        found.mistakes.append(first_of_kind[kind] + (f" ({count} of {total} frames)" if total > 1 else ""))
    return found


def read_stations(dataset: Dataset, indices: list[int], predict: Predict) -> list[Station]:
    """Stations at some of these frames, spread evenly. Frames with no camera model give none."""

    def both(index: int) -> tuple[int, Reading, Frame | None]:
        reading = read(dataset, index)
        return index, reading, _neighbour(dataset, index, reading.frame)

    indices, stations = spread(indices, MOST_STATIONS), []
    for each in track(read_ahead(both, indices), "Studying", len(indices)):
        index, reading, neighbour = each.result()
        whole, frame = reading.frame, shrunk(reading.frame)
        if whole.camera is not None and frame.camera is not None:
            depth = resized(predict(without_radar(whole)).depth, frame.camera)
            lidar = None if reading.truth is None else whole.camera.unproject(reading.truth)
            up = IMAGE_UP if frame.up is None else frame.up
            stations.append(Station(index, frame, frame.camera, depth, lidar, neighbour and shrunk(neighbour), up))
    return stations


def _neighbour(dataset: Dataset, index: int, frame: Frame) -> Frame | None:
    """An earlier frame at a good distance for parallax, or at the start of a drive a later one. It needs times."""
    if frame.time_ns is None:
        return None
    velocity = rig_velocity(frame.scans)
    wanted = min(_STEP_M / velocity.speed, 0.5) if velocity and velocity.speed > 0.5 else _STEP_S
    gaps = {}
    for other in range(max(index - 60, 0), min(index + 61, len(dataset))):
        sequence, frame_id, time_ns = dataset.moment(other)
        if time_ns is not None and (sequence, frame_id) == (frame.sequence, frame.frame_id):
            gaps[other] = abs(time_ns - frame.time_ns) / 1e9
    near = [other for other, gap in gaps.items() if 0 < gap <= LONGEST_STEP_S]
    if near:
        with suppress(InputError):  # the survey names unreadable frames
            other = min(near, key=lambda other: abs(np.log(gaps[other] / wanted)) + 0.2 * (other > index))
            neighbour = read(dataset, other, lidar=False).frame
            return neighbour if are_neighbours(neighbour, frame) else None
    return None
