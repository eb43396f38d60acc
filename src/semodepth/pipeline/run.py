"""Reading, the network and writing, overlapped."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from semodepth.datasets import Dataset, Selection, open_dataset
from semodepth.datasets.bag import Bag
from semodepth.datasets.base import DamagedFrame
from semodepth.errors import InputError
from semodepth.frame import Frame
from semodepth.geometry import CalibrationError
from semodepth.inference import Model
from semodepth.io.ahead import THREADS, read_ahead
from semodepth.pipeline.outputs import Outputs
from semodepth.pipeline.streams import STREAMS, Add

log = logging.getLogger(__name__)

_MOST_FAILURES_AT_START = 20  # when so many come before any good frame, all are bad
_MOST_FAILURES_LOGGED = 10

Track = Callable[[Iterable[Frame], int], Iterable[Frame]]  # shows progress through so many frames


@dataclass
class Summary:
    frames: int = 0
    image_only: int = 0  # frames with no returns in view
    refused: list[str] = field(default_factory=list)  # why, for each frame whose files are wrong
    damaged: list[str] = field(default_factory=list)  # what a recording lost
    seconds: float = 0  # from the first frame into the network to the last file written
    device: str = ""
    precision: str = ""
    scan_backend: str = ""

    def __str__(self) -> str:
        lines = [
            f"{self.frames} frame{'s' * (self.frames != 1)} in {self.seconds:.2f} s "
            f"on {self.device} ({self.precision}, {self.scan_backend} scan)."
        ]
        if self.image_only:
            lines.append(f"{self.image_only} of {self.frames} had no radar returns in view, and got image-only depth.")
        if self.image_only == self.frames > 1:
            lines.append("If there should be radar, run `semodepth check` on the same data.")
        if self.damaged:
            lines.append(f"The recording is damaged in {len(self.damaged)} place(s), where frames were skipped.")
        if self.refused:
            lines.append(f"{len(self.refused)} frame(s) were refused, for the reasons above.")
        return "\n".join(lines)


def predict_frame(frame: Frame, load: Callable[[], Model], outputs: Outputs) -> Summary:
    outputs.check_frame(frame)
    return _run([frame], load(), outputs, Summary())


def predict_data(
    path: Path, selection: Selection, load: Callable[[], Model], outputs: Outputs, track: Track
) -> Summary:
    """Predict every frame that can be read. The model is loaded only once the first one has been."""

    def begin(selection: Selection) -> tuple[Iterable[Frame], int, Summary]:
        dataset = open_dataset(path, selection)
        summary = Summary(damaged=list(dataset.damage) if isinstance(dataset, Bag) else [])
        frames = _readable_frames(dataset, summary)
        if (first := next(frames, None)) is None:
            raise InputError(f"{path}: no frame was chosen, or none could be read.")
        outputs.check_frame(first)
        return chain([first], frames), len(dataset), summary

    frames, total, summary = begin(selection)
    model = load()
    if model.config.radar_options != selection.radar:  # the weights say how their radar is to be read
        frames, total, summary = begin(replace(selection, radar=model.config.radar_options))
    return _run(track(frames, total), model, outputs, summary)


def _readable_frames(dataset: Dataset, summary: Summary) -> Iterator[Frame]:
    failures = 0
    for index, reading in enumerate(read_ahead(dataset.sample, range(len(dataset)))):
        try:
            frame = reading.result().frame
        except InputError as error:
            none_yet = failures == index
            failures += 1
            if none_yet and (
                isinstance(error, CalibrationError) or failures in (len(dataset), _MOST_FAILURES_AT_START)
            ):
                raise
            (summary.damaged if isinstance(error, DamagedFrame) else summary.refused).append(str(error))
            if failures <= _MOST_FAILURES_LOGGED:
                log.warning("Skipped frame %s: %s", dataset.name(index), error)
        else:
            yield frame


def _run(frames: Iterable[Frame], model: Model, outputs: Outputs, summary: Summary) -> Summary:
    summary.device, summary.precision, summary.scan_backend = model.device, model.precision, model.scan_backend
    start = time.perf_counter()
    with ExitStack() as stack:
        writers: list[tuple[ThreadPoolExecutor, Add]] = [
            (stack.enter_context(ThreadPoolExecutor(THREADS)), outputs.write_frame)
        ]
        for kind, path in outputs.stream_files().items():
            add = stack.enter_context(STREAMS[kind](path))
            writers.append((stack.enter_context(ThreadPoolExecutor(1)), add))  # one thread keeps the order
        writing: deque[Future[None]] = deque()
        for frame in frames:
            prediction = model.predict(frame)
            if not outputs.confidence:
                prediction = replace(prediction, confidence=None)
            elif prediction.confidence is None:
                raise InputError("These weights give no confidence. Leave out --confidence, or use the bundled ones.")
            summary.frames += 1
            summary.image_only += not len(frame.returns)
            while len(writing) > THREADS * len(writers):
                writing.popleft().result()
            writing.extend(pool.submit(write, frame, prediction) for pool, write in writers)
        for write in writing:
            write.result()
    summary.seconds = time.perf_counter() - start
    return summary
