"""One radar's or LiDAR's messages in a bag, and which image each goes with."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from semodepth.datasets.base import DamagedFrame
from semodepth.errors import InputError
from semodepth.geometry import CalibrationError, Cloud
from semodepth.io.bags import messages
from semodepth.io.calibration import sensor_key
from semodepth.io.columns import Fields, Names, angle_unit_of, cloud_from_fields, describe_fields, renamed
from semodepth.io.files import about

if TYPE_CHECKING:
    from semodepth.io.bags.recording import Recording
    from semodepth.io.bags.topic import Topic

MAX_GAP_NS = 100_000_000
_MOST_PARTS = 16  # messages of one stamp, which together are one scan


class Sensor:
    """The messages of one topic that name one frame."""

    def __init__(self, recording: Recording, topic: Topic, keys: list[str], names: Names, paired: np.ndarray) -> None:
        self._recording, self.topic, self.frame = recording, topic, topic.frames[0]
        self.keys = keys  # what a calibration may call it; the first is its name in a capture
        self._names = names
        self.paired = paired  # for each image, the index of its message, or -1

    def read(self, index: int) -> Cloud:
        stamps = self.topic.stamps_ns
        first, end = (int(np.searchsorted(stamps, stamps[index], side)) for side in ("left", "right"))
        with about(f"{self.topic.name} at {stamps[index] / 1e9:.3f} s"):
            try:
                parts = [self._cloud(part) for part in range(first, min(end, first + _MOST_PARTS))]
            except CalibrationError:
                raise
            except InputError as error:
                raise DamagedFrame(error) from None
        parts = [part for part in parts if len(part.xyz)] or parts[:1]
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return Cloud(*(None if any(part is None for part in column) else np.concatenate(column) for column in columns))  # type: ignore[arg-type]

    def describe(self) -> str:
        """Which of its fields are used."""
        fields = next((fields for fields in self._surveyed() if any(map(len, fields.values()))), None)
        return "no points" if fields is None else describe_fields(fields, self._angle_unit)

    def _cloud(self, index: int) -> Cloud:
        fields = messages.fields_of_message(self._recording.read(self.topic, index))
        if not any(map(len, fields.values())):
            return Cloud(np.empty((0, 3), np.float32))
        return cloud_from_fields(renamed(fields, self._names), self._angle_unit)

    @cached_property
    def _angle_unit(self) -> float | None:
        return angle_unit_of(self._surveyed())

    def _surveyed(self) -> Iterator[Fields]:
        for message in self._recording.survey(self.topic):
            with suppress(InputError):
                yield renamed(messages.fields_of_message(message), self._names)


def sensors_of(
    recording: Recording, kind: str, topics: list[Topic], images: Topic, fields: Mapping[str, Names]
) -> list[Sensor]:
    """A sensor for each frame of each topic, since several may publish on one."""
    streams = [(topic, topic.in_frame(frame)) for topic in topics for frame in topic.frames]
    sensors: list[Sensor] = []
    for topic, stream in streams:
        frame, name = sensor_key(stream.frames[0]), sensor_key(topic.name)
        taken = {sensor.keys[0] for sensor in sensors}
        shared = sum(other.frames == stream.frames for _, other in streams) > 1
        keys = [kind] * (len(streams) == 1) + [frame, name, f"{name}_{frame}"]
        keys = [key for key in keys if key and key not in taken] + [frame] * shared
        names = fields.get(keys[0]) or fields.get(kind, ())
        sensors.append(Sensor(recording, stream, keys, names, _pair(images, topic, stream, only_once=kind == "lidar")))
    return sensors


def _pair(images: Topic, topic: Topic, stream: Topic, *, only_once: bool) -> np.ndarray:
    """For each image, the stream's nearest message within 0.1 s. A LiDAR sweep is truth only for its nearest image."""
    nearest = stream.nearest(images.stamps_ns)
    stamps = stream.stamps_ns[nearest]
    gaps = np.abs(stamps - images.stamps_ns)
    paired = gaps <= MAX_GAP_NS
    if len(topic.frames) > 1:  # a sensor whose frame was renamed must not count under both names
        steps = np.diff(np.unique(stream.stamps_ns))
        is_current = gaps < min(MAX_GAP_NS, 0.6 * (np.median(steps) if len(steps) else MAX_GAP_NS))
        paired &= is_current | (stamps == topic.stamps_ns[topic.nearest(images.stamps_ns)])
    if only_once:
        paired &= images.nearest(stamps) == np.arange(len(images))
    return np.where(paired, nearest, -1)
