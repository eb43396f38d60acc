"""What the three kinds of bag file have in common."""

import bz2
import struct
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from typing import BinaryIO, NamedTuple

import lz4.frame
from mcap.exceptions import McapError
from rosbags.rosbag1 import ReaderError

from semodepth.io.bags.messages import Channel
from semodepth.io.files import MB

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_CHUNK_BYTES = 256 * MB  # unpacked; also the limit for one message
DAMAGE = (ValueError, LookupError, EOFError, RuntimeError, struct.error, McapError, ReaderError, zstd.ZstdError)

Place = tuple[int, int, int]  # where in its file a message is
Report = Callable[[str], None]  # takes a description of damage


class Record(NamedTuple):
    channel: Channel
    logged_ns: int
    place: Place
    data: bytes


class Container(ABC):
    """One file. It holds nothing open between calls, so threads and loader workers can share it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.channels: dict[int, Channel] = {}  # those declared so far, with or without messages

    @abstractmethod
    def records(self, report: Report) -> Iterator[Record]:
        """Every readable message, in file order."""

    @abstractmethod
    def read(self, place: Place) -> bytes: ...


class ChunkedContainer(Container):
    """A run of records, some of which are chunks that hold more records. A place is chunk, offset and size."""

    NO_CHUNK = -1

    @abstractmethod
    def _outline(self, file: BinaryIO, size: int) -> tuple[int, int | None]:
        """Where the records start, and where the closing summary does if the recording was finished."""

    @abstractmethod
    def _step(self, stream: BinaryIO, chunk: int) -> Record | int | None:
        """Move past one record. Return a message, or a chunk's position; put a channel in `channels`."""

    @abstractmethod
    def _unpack(self, file: BinaryIO) -> bytes:
        """The records in the chunk at the file's position, as far as the file goes."""

    def records(self, report: Report) -> Iterator[Record]:
        size = self.path.stat().st_size
        with self.path.open("rb") as file:
            start, summary = self._outline(file, size)
            file.seek(summary or size)
            with suppress(*DAMAGE):  # the summary repeats the channels, which a damaged chunk might take with it
                while file.tell() < size:
                    self._step(file, self.NO_CHUNK)
            position = file.seek(start)
            with suppress(*DAMAGE):
                while (position := file.tell()) < (summary or size):
                    step = self._step(file, self.NO_CHUNK)
                    if isinstance(step, Record):
                        yield step
                    elif step is not None:
                        yield from self._records_in(step, report if file.tell() <= size else lambda _: None)
            if summary is None:
                report("the recording is cut off, and was read as far as it goes")
            elif position < summary:
                report(f"the file is damaged at byte {position:,}, and nothing after that was read")

    def read(self, place: Place) -> bytes:
        chunk, offset, size = place
        if chunk != self.NO_CHUNK:
            return _recent_chunk(self, chunk)[offset : offset + size]
        with self.path.open("rb") as file:
            file.seek(offset)
            return file.read(size)

    def chunk(self, position: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(position)
            return self._unpack(file)

    def _records_in(self, chunk: int, report: Report) -> Iterator[Record]:
        try:
            stream = BytesIO(content := self.chunk(chunk))
            while stream.tell() < len(content):
                if isinstance(step := self._step(stream, chunk), Record):
                    yield step
        except DAMAGE:
            report(f"the chunk at byte {chunk:,} is damaged or over {MAX_CHUNK_BYTES // MB} MB, and was skipped")


_recent_chunk = lru_cache(maxsize=4)(ChunkedContainer.chunk)


def take(stream: BinaryIO, size: int, *, whole: bool = True) -> bytes:
    """Read a number of bytes that the file itself gave, and so may lie about."""
    if not 0 <= size <= MAX_CHUNK_BYTES or (len(data := stream.read(size)) < size and whole):
        raise ValueError("a record runs past its end")
    return data


def decompress(data: bytes, method: str, size: int = MAX_CHUNK_BYTES) -> bytes:
    """At most `size` bytes; from data that is cut off, as many as it holds."""
    if method in ("", "none"):
        return data
    if size > MAX_CHUNK_BYTES:
        raise ValueError("a chunk is over the limit")
    decompressor = {"zstd": zstd.ZstdDecompressor, "lz4": lz4.frame.LZ4FrameDecompressor, "bz2": bz2.BZ2Decompressor}
    try:
        return decompressor[method]().decompress(data, size)
    except OSError as error:  # bz2's word for bad data
        raise ValueError(error) from None


def channel(topic: str, kind: str, encoding: str) -> Channel:
    """A type that is serialised in neither of ROS's ways gets a name that nothing reads."""
    kind = (
        kind.replace("/msg/", "/") if encoding in ("ros1", "cdr") else f"{kind} as {encoding or 'plain bytes'}".strip()
    )
    return Channel("/" + topic.strip("/"), kind, encoding == "ros1")
