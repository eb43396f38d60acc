"""An index of a recording's camera, cloud and tf messages, from one pass over its files."""

import shutil
import tempfile
import weakref
from array import array
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from semodepth.errors import InputError
from semodepth.io.bags import mcap, messages, ros1, sqlite
from semodepth.io.bags.container import DAMAGE, Container, Record, decompress, zstd
from semodepth.io.bags.files import bag_files
from semodepth.io.bags.messages import Channel
from semodepth.io.bags.tf import Track, TransformTree
from semodepth.io.files import about

_CONTAINERS: dict[bytes, Callable[[Path], Container]] = {
    ros1.MAGIC: ros1.Ros1File,
    mcap.MAGIC: mcap.McapFile,
    sqlite.MAGIC: sqlite.SqliteFile,
}
_INDEXED = {*messages.IMAGES, messages.CAMERA_INFO, messages.POINT_CLOUD, messages.RADAR_SCAN}
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_MOST_EXPANSION = 200  # of a file that ROS 2 compressed whole


@dataclass
class Topic:
    """One topic's messages, in order of their header stamps."""

    channel: Channel
    frame: str  # of its first message
    stamps_ns: np.ndarray  # (N,) int64
    delay_ns: int  # typically, from a message's stamp to its recording
    places: np.ndarray = field(repr=False)  # (N, 4) int64: the file, then the place in it

    @property
    def name(self) -> str:
        return self.channel.topic

    def nearest(self, time_ns: int) -> int:
        """The index of the message nearest in time."""
        after = int(np.searchsorted(self.stamps_ns, time_ns))
        neighbours = {max(after - 1, 0), min(after, len(self.stamps_ns) - 1)}
        return min(neighbours, key=lambda index: (abs(int(self.stamps_ns[index]) - time_ns), index))


class Recording:
    """Keeps 40 bytes a message and reads any one on demand. `damage` says what could not be indexed."""

    def __init__(self, path: Path) -> None:
        self.transforms = TransformTree()
        self.odometry: dict[str, Track] = {}  # by topic
        self.damage: list[str] = []
        self.unread: dict[str, str] = {}  # the types of the other topics
        self._files: list[Container] = []
        self._found: dict[Channel, tuple[str, array[int]]] = {}
        unreadable: Counter[str] = Counter()
        parts = bag_files(path)
        for part in parts:
            try:
                with about(part):
                    self._index(part, unreadable)
            except InputError as error:  # a crash can leave a last part with next to nothing in it
                if len(parts) == 1:
                    raise
                self.damage.append(str(error))
        self.damage += [f"{path}: {n} unreadable message(s) on {topic} were skipped" for topic, n in unreadable.items()]
        for poses in (self.transforms, *self.odometry.values()):
            poses.sort()
        self.topics = [_sorted_topic(channel, *self._found.pop(channel)) for channel in sorted(self._found)]

    def read(self, topic: Topic, index: int) -> Any:
        """The deserialised message."""
        file, *place = topic.places[index].tolist()
        try:
            data = _plain(self._files[file].read(tuple(place)), topic.channel)
        except DAMAGE:
            raise InputError("the message's part of the file is damaged.") from None
        return messages.deserialise(data, topic.channel)

    def _index(self, path: Path, unreadable: Counter[str]) -> None:
        self._files.append(self._open(path))
        for record in self._files[-1].records(lambda damage: self.damage.append(f"{path}: {damage}")):
            try:
                self._add(record)
            except DAMAGE:
                unreadable[record.channel.topic] += 1

    def _add(self, record: Record) -> None:
        channel = record.channel
        if channel.kind in messages.TRANSFORMS:
            message = messages.deserialise(_plain(record.data, channel), channel)
            self.transforms.add(message, static=channel.topic.endswith("static"))
        elif channel.kind == messages.ODOMETRY:
            message = messages.deserialise(_plain(record.data, channel), channel)
            frames = messages.frame_name(message.header.frame_id), messages.frame_name(message.child_frame_id)
            track, pose = self.odometry.get(channel.topic) or Track(*frames), message.pose.pose
            if (track.parent, track.child) != frames:
                raise ValueError("the pose of another frame")
            track.add(messages.stamp_of(message.header), pose.position, pose.orientation)
            self.odometry[channel.topic] = track
        elif channel.kind in _INDEXED:
            stamp_ns, frame = messages.header_of(_plain(record.data, channel), channel)
            _, entries = self._found.setdefault(channel, (frame, array("q")))
            entries.extend((stamp_ns, record.logged_ns, len(self._files) - 1, *record.place))
        else:
            self.unread[channel.topic] = channel.kind

    def _open(self, path: Path) -> Container:
        if path.suffix == ".zstd":
            path = self._unpacked(path)
        with path.open("rb") as file:
            start = file.read(16)
        for magic, container in _CONTAINERS.items():
            if start.startswith(magic):
                return container(path)
        raise InputError("this is not a ROS 1 bag, a ROS 2 bag or an MCAP file: it starts like none of them.")

    def _unpacked(self, path: Path) -> Path:
        folder = Path(tempfile.mkdtemp(prefix="semodepth-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        limit = _MOST_EXPANSION * path.stat().st_size + 2**26
        with zstd.open(path) as packed, (folder / path.stem).open("wb") as plain:
            try:
                while block := packed.read1(2**20):
                    plain.write(block)
                    if plain.tell() > limit:
                        raise InputError(f"this unpacks to over {_MOST_EXPANSION} times its size. Run `zstd -d` on it.")
            except (EOFError, zstd.ZstdError):
                pass  # what came out reads as a recording that was cut off
        return folder / path.stem


def _plain(data: bytes, channel: Channel) -> bytes:
    """ROS 2 can compress each message on its own."""
    return decompress(data, "zstd") if not channel.ros1 and data.startswith(_ZSTD_MAGIC) else data


def _sorted_topic(channel: Channel, frame: str, entries: "array[int]") -> Topic:
    table = np.asarray(entries).reshape(-1, 6)
    stamps = table[:, 0] if table[:, 0].any() else table[:, 1]  # some drivers leave the stamp at zero
    order = np.argsort(stamps, kind="stable")
    return Topic(channel, frame, stamps[order], int(np.median(table[:, 1] - stamps)), table[order, 2:])
