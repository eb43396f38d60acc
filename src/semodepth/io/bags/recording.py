"""An index of a recording's camera, cloud and tf messages, from one pass over its files."""

import shutil
import tempfile
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from semodepth.errors import InputError
from semodepth.io.bags import mcap, messages, ros1, sqlite
from semodepth.io.bags.container import DAMAGE, Container, Record, decompress, zstd
from semodepth.io.bags.files import bag_files, missing_parts
from semodepth.io.bags.messages import Channel
from semodepth.io.bags.tf import Track, TransformTree
from semodepth.io.bags.topic import Topic, TopicBuilder
from semodepth.io.columns import surveyed
from semodepth.io.files import about

_CONTAINERS: dict[bytes, Callable[[Path], Container]] = {
    ros1.MAGIC: ros1.Ros1File,
    mcap.MAGIC: mcap.McapFile,
    sqlite.MAGIC: sqlite.SqliteFile,
}
_INDEXED = {*messages.IMAGES, messages.CAMERA_INFO, *messages.CLOUDS}
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_MOST_EXPANSION = 200  # of a file that ROS 2 compressed whole


class Recording:
    """Keeps 80 bytes a message and reads any one on demand. `damage` says what could not be indexed."""

    def __init__(self, path: Path) -> None:
        self.transforms = TransformTree()
        self.odometry: dict[str, Track] = {}  # by topic
        self.damage = [f"{path}: metadata.yaml lists {name}, which is missing" for name in missing_parts(path)]
        self._files: list[Container] = []
        builders: dict[tuple[str, str], TopicBuilder] = {}
        unreadable: Counter[str] = Counter()
        counts: Counter[str] = Counter()
        parts = bag_files(path)
        for part in parts:
            try:
                with about(part):
                    for record in self._records(part):
                        counts[record.channel.topic] += 1
                        try:
                            self._add(record, builders)
                        except DAMAGE:
                            unreadable[record.channel.topic] += 1
            except InputError as error:  # a crash can leave a last part with next to nothing in it
                if len(parts) == 1:
                    raise
                self.damage.append(str(error))
        self.damage += [f"{path}: {n} unreadable message(s) on {topic} were skipped" for topic, n in unreadable.items()]
        self.transforms.sort()
        for track in self.odometry.values():
            track.sort()
        self.topics = [builders.pop(key).build() for key in sorted(builders)]
        indexed = {topic.name for topic in self.topics}
        self.others = {  # the type of each topic that is not among `topics`, and how many messages it has
            channel.topic: (channel.kind, counts[channel.topic])
            for file in self._files
            for channel in file.channels.values()
            if channel.topic not in indexed
        }

    def read(self, topic: Topic, index: int) -> Any:
        """The deserialised message."""
        entry = topic.entries[index]
        channel = Channel(topic.name, topic.kind, bool(entry["ros1"]))
        try:
            data = _plain(self._files[entry["file"]].read(tuple(entry["place"].tolist())), channel)
        except DAMAGE:
            raise InputError("the message's part of the file is damaged.") from None
        return messages.deserialise(data, channel)

    def survey(self, topic: Topic) -> Iterator[Any]:
        """The readable ones among messages that are spread over the topic."""
        for index in surveyed(len(topic)):
            with suppress(InputError):
                yield self.read(topic, index)

    def _records(self, path: Path) -> Iterator[Record]:
        self._files.append(self._open(path))
        return self._files[-1].records(lambda damage: self.damage.append(f"{path}: {damage}"))

    def _add(self, record: Record, builders: dict[tuple[str, str], TopicBuilder]) -> None:
        channel = record.channel
        if channel.kind in messages.TRANSFORMS:
            message = messages.deserialise(_plain(record.data, channel), channel)
            self.transforms.add(message, static=channel.topic.endswith("static"))
        elif channel.kind == messages.ODOMETRY:
            self._add_odometry(channel.topic, messages.deserialise(_plain(record.data, channel), channel))
        elif channel.kind in _INDEXED:
            header = messages.header_of(data := _plain(record.data, channel), channel)
            if (key := channel[:2]) not in builders:
                builders[key] = TopicBuilder(*key)
            builders[key].add(record, len(self._files) - 1, data, *header)

    def _add_odometry(self, topic: str, message: Any) -> None:
        frames = messages.frame_name(message.header.frame_id), messages.frame_name(message.child_frame_id)
        track, pose = self.odometry.get(topic) or Track(*frames), message.pose.pose
        if (track.parent, track.child) == frames:
            with suppress(ValueError):  # odometry that measures only speed leaves its pose at zero
                track.add(messages.stamp_of(message.header), pose.position, pose.orientation)
                self.odometry[topic] = track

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
