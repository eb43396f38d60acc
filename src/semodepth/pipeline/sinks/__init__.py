"""Outputs that hold a whole run in one file. Each module's `open_sink` is a context that takes every frame in turn."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from itertools import count
from pathlib import Path
from typing import NamedTuple

from semodepth.frame import Frame
from semodepth.inference import Prediction
from semodepth.io.atomic import writing

SINKS = ("mp4", "mcap", "rrd")
EXTRAS = {"mcap": ("rosbags", "bags"), "rrd": ("rerun", "rerun")}  # module and extra
USUAL_PERIOD_NS = 100_000_000  # for frames that have no time

Add = Callable[[Frame, Prediction], None]


class Contents(NamedTuple):
    """What a sink must know before its first frame."""

    several_cameras: bool = False
    confidence: bool = False  # whether to store it


@contextmanager
def open_sink(kind: str, path: Path, contents: Contents) -> Iterator[Add]:
    """The file appears, whole, when the block succeeds."""

    def add(frame: Frame, prediction: Prediction) -> None:
        with writing(path):
            write(frame, prediction)

    with import_module(f"{__name__}.{kind}").open_sink(path, contents) as write:
        yield add


def clock() -> Callable[[Frame], int]:
    """Gives each frame's time in nanoseconds, or a steady tick where it has none."""
    ticks = count(USUAL_PERIOD_NS, USUAL_PERIOD_NS)
    return lambda frame: next(ticks) if frame.time_ns is None else frame.time_ns
