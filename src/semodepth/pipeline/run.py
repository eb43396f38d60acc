"""Reading, the network and writing, overlapped."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path

from semodepth.datasets import Dataset, Selection, open_dataset
from semodepth.datasets.bag import Bag
from semodepth.datasets.base import DamagedFrame
from semodepth.errors import InputError
from semodepth.frame import Frame
from semodepth.geometry import CalibrationError
from semodepth.inference import Model, Prediction
from semodepth.io.ahead import THREADS, read_ahead
from semodepth.pipeline.outputs import MAP, Outputs
from semodepth.pipeline.sinks import Add, Contents, open_sink
from semodepth.progress import track

log = logging.getLogger(__name__)

_MOST_FAILURES_AT_START = 20  # when so many come before any good frame, all are bad
_MOST_FAILURES_LOGGED = 10


@dataclass
class Summary:
    frames: int = 0
    image_only: int = 0  # frames with no returns in view
    with_past: int | None = None  # in video, the frames that earlier ones could help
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
        if self.with_past is not None:
            lines.append(f"{self.with_past} of {self.frames} used the frames before them.")
        if self.damaged:
            lines.append(f"The recording is damaged in {len(self.damaged)} place(s), where frames were skipped.")
        if self.refused:
            lines.append(f"{len(self.refused)} frame(s) were refused, for the reasons above.")
        return "\n".join(lines)


def predict_frame(frame: Frame, load: Callable[[], Model], outputs: Outputs) -> Summary:
    outputs.begin([frame.name])
    outputs.check_frame(frame)
    return _run([frame], load(), outputs, Summary())


def predict_data(
    path: Path,
    selection: Selection,
    load: Callable[[], Model],
    outputs: Outputs,
    part: slice = slice(None),
    video: bool = False,
) -> Summary:
    """Predict every frame that can be read, of `part` of those selected. The model is loaded only once one has been."""

    def begin(dataset: Dataset) -> tuple[Iterable[Frame], Summary]:
        summary = Summary(damaged=list(dataset.damage) if isinstance(dataset, Bag) else [])
        frames = _readable_frames(dataset, chosen, summary, failed)
        if (first := next(frames, None)) is None:
            raise InputError(f"{path}: no frame was chosen, or none could be read.")
        outputs.check_frame(first)
        return chain([first], frames), summary

    dataset, failed = open_dataset(path, selection), set[str]()
    every, chosen = range(len(dataset)), range(len(dataset))[part]
    outputs.begin([dataset.name(i) for i in chosen], (dataset.name(i) for i in every if i not in chosen))
    moments = [dataset.moment(index) for index in chosen]
    if MAP in outputs.formats and len(sequences := {moment.sequence for moment in moments}) > 1:
        raise InputError(
            f"A map is of one drive, but {path} has {len(sequences)}, such as {min(sequences)}. "
            "Choose one with --scenes or --split."
        )
    frames, summary = begin(dataset)
    model = load()
    if model.config.radar_options != selection.radar:  # the weights say how their radar is to be read
        failed.clear()
        frames, summary = begin(open_dataset(path, replace(selection, radar=model.config.radar_options)))
    several_cameras = len({moment.frame_id for moment in moments}) > 1
    video = video or MAP in outputs.formats
    summary = _run(track(frames, "Frames", len(chosen)), model, outputs, summary, several_cameras, video)
    for name in failed:
        outputs.forget_frame(name)
    return summary


def _readable_frames(dataset: Dataset, chosen: Sequence[int], summary: Summary, failed: set[str]) -> Iterator[Frame]:
    for tried, reading in enumerate(read_ahead(dataset.sample, chosen)):
        try:
            frame = reading.result().frame
        except InputError as error:
            none_yet = len(failed) == tried
            failed.add(name := dataset.name(chosen[tried]))
            if none_yet and (
                isinstance(error, CalibrationError) or len(failed) in (len(chosen), _MOST_FAILURES_AT_START)
            ):
                raise
            (summary.damaged if isinstance(error, DamagedFrame) else summary.refused).append(str(error))
            if len(failed) <= _MOST_FAILURES_LOGGED:
                log.warning("Skipped frame %s: %s", name, error)
        else:
            yield frame


def _predictions(
    frames: Iterable[Frame], model: Model, summary: Summary, video: bool
) -> Iterator[tuple[Frame, Prediction]]:
    frames, stream = iter(frames), model.stream() if video else None
    while batch := list(islice(frames, model.runner.batch)):
        for frame, single in zip(batch, model.predict(batch), strict=True):
            if stream is None:
                yield frame, single
            else:
                refined = stream.refine(frame, single)
                summary.with_past = (summary.with_past or 0) + (refined.motion is not None)
                yield frame, refined


def _run(
    frames: Iterable[Frame],
    model: Model,
    outputs: Outputs,
    summary: Summary,
    several_cameras: bool = False,
    video: bool = False,
) -> Summary:
    start = time.perf_counter()
    with ExitStack() as stack:
        writers: list[tuple[ThreadPoolExecutor, Add]] = [
            (stack.enter_context(ThreadPoolExecutor(THREADS)), outputs.write_frame)
        ]
        for kind, path in outputs.sink_files().items():
            add = stack.enter_context(open_sink(kind, path, Contents(several_cameras, outputs.confidence)))
            writers.append((stack.enter_context(ThreadPoolExecutor(1)), add))  # one thread keeps the order
        writing: deque[Future[None]] = deque()
        for frame, prediction in _predictions(frames, model, summary, video):
            if outputs.confidence and prediction.confidence is None:
                raise InputError("These weights give no confidence. Leave out --confidence, or use the bundled ones.")
            summary.frames += 1
            summary.image_only += not len(frame.returns)
            while len(writing) > THREADS * len(writers):
                writing.popleft().result()
            writing.extend(pool.submit(write, frame, prediction) for pool, write in writers)
        for write in writing:
            write.result()
    summary.device, summary.precision, summary.scan_backend = model.device, model.precision, model.scan_backend
    summary.seconds = time.perf_counter() - start
    return summary
