"""Outputs that hold a whole run in one file. Each is a context that gives a function to call with every frame."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

import cv2
import numpy as np

from semodepth import viz
from semodepth.errors import InputError, require_extra
from semodepth.frame import Frame
from semodepth.geometry.surface import surface_points
from semodepth.inference import Prediction
from semodepth.io.atomic import atomic_path
from semodepth.io.images import encode_image

Add = Callable[[Frame, Prediction], None]

_USUAL_PERIOD_NS = 100_000_000  # for frames that have no time
_FRAMES_FOR_RATE = 8
_MOST_VIEWER_POINTS = 100_000


@contextmanager
def mp4(path: Path) -> Iterator[Add]:
    """The previews as a video, at the rate of the first few frames."""
    waiting: list[np.ndarray] = []
    times_ns: list[int] = []
    video, size = cv2.VideoWriter(), (0, 0)

    def flush() -> None:
        nonlocal size
        if not video.isOpened():
            size = waiting[0].shape[1], waiting[0].shape[0]
            period_ns = max(float(np.median(np.diff(times_ns))), 1) if len(times_ns) > 1 else _USUAL_PERIOD_NS
            rate = round(np.clip(1e9 / period_ns, 1, 120), 2)
            if not video.open(str(temporary), cv2.VideoWriter.fourcc(*"mp4v"), rate, size):
                raise InputError(f"{path}: this OpenCV cannot write MP4. Run: pip install opencv-python-headless")
        while waiting:
            video.write(cv2.cvtColor(cv2.resize(waiting.pop(0), size), cv2.COLOR_RGB2BGR))

    def add(frame: Frame, prediction: Prediction) -> None:
        waiting.append(viz.preview(frame, prediction.depth))
        if frame.time_ns is not None and not video.isOpened():
            times_ns.append(frame.time_ns)
        if video.isOpened() or len(waiting) == _FRAMES_FOR_RATE:
            flush()

    with atomic_path(path) as temporary, ExitStack() as stack:
        stack.callback(video.release)
        yield add
        flush()


@contextmanager
def mcap(path: Path) -> Iterator[Add]:
    """REP 118 depth with its camera info and image, under the source's stamps and frame."""
    from semodepth.io.bags.writer import mcap_writer

    time_of = _clock()

    def add(frame: Frame, prediction: Prediction) -> None:
        contents = {
            "depth": prediction.depth,
            "camera_info": frame.camera,
            "image/compressed": encode_image(frame.image, ".jpg"),
            "confidence": prediction.confidence,
        }
        time_ns = time_of(frame)
        for topic, content in contents.items():
            if content is not None:
                publish(f"/semodepth/{topic}", time_ns, frame.frame_id, content)

    with mcap_writer(path) as publish:
        yield add


@contextmanager
def rrd(path: Path) -> Iterator[Add]:
    """A Rerun recording: the image, returns and depth, and a coloured cloud where there is a camera."""
    rerun, time_of = require_extra("rerun", "rerun"), _clock()
    recording = rerun.RecordingStream("semodepth")

    def add(frame: Frame, prediction: Prediction) -> None:
        recording.set_time("time", timestamp=np.datetime64(time_of(frame), "ns"))
        recording.log(
            "camera/image", rerun.EncodedImage(contents=encode_image(frame.image, ".jpg"), media_type="image/jpeg")
        )
        recording.log("camera/radar", rerun.Points2D(frame.returns.points[:, :2] + 0.5, radii=3))
        recording.log("depth", rerun.DepthImage(prediction.depth, meter=1.0))
        if prediction.confidence is not None:
            recording.log("confidence", rerun.Image(prediction.confidence))
        if (camera := frame.camera) is not None:
            recording.log(
                "camera", rerun.Pinhole(image_from_camera=camera.matrix, width=camera.width, height=camera.height)
            )
            points, kept = surface_points(prediction.depth, camera, prediction.sky)
            some = slice(None, None, len(points) // _MOST_VIEWER_POINTS + 1)
            recording.log("points", rerun.Points3D(points[some], colors=frame.image[kept][some]))

    with atomic_path(path) as temporary, ExitStack() as stack:
        recording.save(temporary)
        stack.callback(recording.disconnect)
        recording.log("/", rerun.ViewCoordinates.RDF, static=True)
        yield add


def _clock() -> Callable[[Frame], int]:
    ticks = count(_USUAL_PERIOD_NS, _USUAL_PERIOD_NS)
    return lambda frame: next(ticks) if frame.time_ns is None else frame.time_ns


STREAMS = {"mp4": mp4, "mcap": mcap, "rrd": rrd}
EXTRAS = {"mcap": ("rosbags", "bags"), "rrd": ("rerun", "rerun")}  # module and extra
