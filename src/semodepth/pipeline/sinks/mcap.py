"""Depth for ROS, as REP 117 and 118 have it, under the source's stamps and frame."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from semodepth.frame import Frame
from semodepth.inference import Prediction
from semodepth.inference.cloud import ros_depth
from semodepth.io.bags.writer import mcap_writer
from semodepth.io.files import printable
from semodepth.io.images import encode_image
from semodepth.pipeline.sinks import Add, Contents, clock


@contextmanager
def open_sink(path: Path, contents: Contents) -> Iterator[Add]:
    time_of = clock()

    def add(frame: Frame, prediction: Prediction) -> None:
        messages = {
            "depth": ros_depth(prediction.depth, prediction.sky, frame.mask),
            "camera_info": frame.camera,
            "image/compressed": encode_image(frame.image, ".jpg"),
            "confidence": prediction.confidence if contents.confidence else None,
        }
        camera = re.sub(r"^(?=\d)|\W+", "_", frame.frame_id, flags=re.ASCII)
        prefix, time_ns = f"/semodepth/{camera}" if contents.several_cameras else "/semodepth", time_of(frame)
        for topic, message in messages.items():
            if message is not None:
                publish(f"{prefix}/{topic}", time_ns, printable(frame.frame_id), message)

    with mcap_writer(path) as publish:
        yield add
