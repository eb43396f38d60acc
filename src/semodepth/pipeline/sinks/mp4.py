"""The previews as H.264 video, which browsers play. Each is shown for as long as its frame lasted."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from semodepth import viz
from semodepth.frame import Frame
from semodepth.inference import Prediction
from semodepth.io.atomic import atomic_path
from semodepth.pipeline.sinks import USUAL_PERIOD_NS, Add, Contents
from semodepth.viz.panels import captioned, fitted

_TICKS_PER_S = 90_000
_SHORTEST_NS, _LONGEST_NS = 10**6, 10**10  # a step outside these is a cut, and lasts as long as the step before it
_ENCODING = {"preset": "veryfast", "crf": "21", "bf": "0", "x264-params": "colormatrix=smpte170m"}


@contextmanager
def open_sink(path: Path, contents: Contents) -> Iterator[Add]:
    with atomic_path(path) as temporary, av.open(str(temporary), "w", "mp4", {"movflags": "faststart"}) as container:
        video = _Video(container)
        yield video.add
        video.finish()


class _Video:
    """Holds one picture back, as only the next frame tells how long it lasts."""

    def __init__(self, container: av.container.OutputContainer) -> None:
        self._container = container
        self._stream: av.VideoStream | None = None
        self._held: tuple[Frame, np.ndarray] | None = None
        self._now, self._step = 0, round(USUAL_PERIOD_NS * _TICKS_PER_S / 1e9)
        self._steps: dict[int, int] = {}  # by start, for the pictures that are still in the encoder

    def add(self, frame: Frame, prediction: Prediction) -> None:
        if self._held:
            last = self._held[0]
            same = (last.sequence, last.frame_id) == (frame.sequence, frame.frame_id)
            step_ns = 0 if frame.time_ns is None or last.time_ns is None else frame.time_ns - last.time_ns
            if same and _SHORTEST_NS <= step_ns <= _LONGEST_NS:
                self._step = round(step_ns * _TICKS_PER_S / 1e9)
            self._encode(*self._held)
        self._held = frame, viz.preview(frame, prediction.depth)

    def finish(self) -> None:
        if self._held:
            self._encode(*self._held)
        if self._stream:
            self._mux(self._stream.encode())

    def _encode(self, frame: Frame, picture: np.ndarray) -> None:
        caption = "   ".join(filter(None, [frame.frame_id, frame.sequence, frame.name]))
        if self._stream is None:
            rate = Fraction(_TICKS_PER_S, self._step).limit_denominator(1001)
            self._stream = stream = self._container.add_stream("libx264", rate, _ENCODING)
            codec = stream.codec_context
            codec.height, codec.width = captioned(picture, caption).shape[:2]
            codec.pix_fmt = "yuv420p"
            stream.time_base = codec.time_base = Fraction(1, _TICKS_PER_S)
            self._size = picture.shape[1], picture.shape[0]
        image = av.VideoFrame.from_ndarray(captioned(fitted(picture, self._size), caption), "rgb24")
        image.pts, image.time_base = self._now, Fraction(1, _TICKS_PER_S)
        self._steps[self._now] = self._step
        self._now += self._step
        self._mux(self._stream.encode(image))

    def _mux(self, packets: list[av.Packet]) -> None:
        for packet in packets:
            packet.duration = self._steps.pop(packet.pts or 0)
            self._container.mux(packet)
