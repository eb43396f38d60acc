"""What a run shows: progress on standard error, and curves and pictures in TensorBoard."""

import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from threading import Event as Flag
from typing import Any

import cv2
import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from semodepth.io.atomic import writing
from semodepth.progress import track


class Stopped(Exception):
    """The run was asked to stop before its end. It can be resumed."""


class Monitor:
    """Shows nothing unless `enabled`, which is for the main process alone."""

    def __init__(self, folder: Path, first_step: int, enabled: bool, stop: Flag) -> None:
        self.path, self.enabled, self.stop = folder / f"events.out.tfevents.{time.time_ns()}", enabled, stop
        self.loss: float | None = None  # smoothed
        self._write(file_version="brain.Event:2")
        self._write(step=first_step + 1, session_log=SessionLog(status=SessionLog.START))  # hides steps that were lost

    def track[Thing](self, things: Iterable[Thing], name: str, total: int) -> Iterator[Thing]:
        """Progress of work that loses nothing if it is stopped."""
        for thing in track(things, name, total, enabled=self.enabled):
            self.check_stop()
            yield thing

    def check_stop(self) -> None:
        if self.stop.is_set():
            raise Stopped

    def note(self) -> str:
        return "" if self.loss is None else f"loss {self.loss:.4f}"

    def step(self, step: int, terms: dict[str, float], learning_rate: float) -> None:
        self.loss = terms["total"] if self.loss is None else 0.95 * self.loss + 0.05 * terms["total"]
        self.scalars(step, {f"loss/{name}": value for name, value in terms.items()} | {"learning_rate": learning_rate})

    def scalars(self, step: int, values: dict[str, float]) -> None:
        self._write(
            step=step, summary={"value": [{"tag": tag, "simple_value": value} for tag, value in values.items()]}
        )

    def picture(self, step: int, name: str, image: np.ndarray) -> None:
        """An (H, W, 3) uint8 RGB image."""
        png = cv2.imencode(".png", image[..., ::-1])[1].tobytes()
        encoded = Summary.Image(height=image.shape[0], width=image.shape[1], colorspace=3, encoded_image_string=png)
        self._write(step=step, summary={"value": [{"tag": name, "image": encoded}]})

    def _write(self, **fields: Any) -> None:
        """SummaryWriter would write from a thread, where a full disk ends in a traceback."""
        if self.enabled:
            with writing(self.path):
                self.path.parent.mkdir(exist_ok=True)
                with self.path.open("ab") as file:
                    RecordWriter(file).write(Event(wall_time=time.time(), **fields).SerializeToString())
