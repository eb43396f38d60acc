"""Depth as an MCAP file of ROS 2 messages."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.rosbag2 import StoragePlugin, Writer

from semodepth.geometry import Camera
from semodepth.io.atomic import atomic_path
from semodepth.io.bags.messages import typestore
from semodepth.io.calibration import ros_distortion

# Takes a topic, a time in nanoseconds, the optical frame's name, and what to publish.
Publish = Callable[[str, int, str, np.ndarray | Camera | bytes], None]


@contextmanager
def mcap_writer(path: Path) -> Iterator[Publish]:
    """An (H, W) map becomes a 32FC1 Image, a camera a CameraInfo, and JPEG bytes a CompressedImage."""
    store = typestore(ros1=False)
    connections: dict[str, Any] = {}

    def make(kind: str, *values: object) -> Any:
        return store.types[kind.replace("/", "/msg/")](*values)

    def publish(topic: str, time_ns: int, frame_id: str, content: np.ndarray | Camera | bytes) -> None:
        header = make("std_msgs/Header", make("builtin_interfaces/Time", *divmod(time_ns, 10**9)), frame_id)
        if isinstance(content, bytes):
            message = make("sensor_msgs/CompressedImage", header, "jpeg", np.frombuffer(content, np.uint8))
        elif isinstance(content, Camera):
            k, whole = content.matrix, make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
            matrices = k.ravel(), np.eye(3).ravel(), (k @ np.eye(3, 4)).ravel()
            size, lens = (content.height, content.width), ros_distortion(content)
            message = make("sensor_msgs/CameraInfo", header, *size, *lens, *matrices, 0, 0, whole)
        else:
            data = np.ascontiguousarray(content, "<f4").view(np.uint8)
            message = make("sensor_msgs/Image", header, *content.shape, "32FC1", 0, data.shape[1], data.ravel())
        if topic not in connections:
            connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=store)
        writer.write(connections[topic], max(time_ns, 0), store.serialize_cdr(message, message.__msgtype__))

    with atomic_path(path) as temporary:
        folder = temporary.parent / "bag"
        with Writer(folder, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
            yield publish
        next(folder.glob("*.mcap")).rename(temporary)
