"""ROS 1's bag format, version 2.0."""

import os
from io import BytesIO
from typing import BinaryIO

from rosbags.rosbag1.reader import Header, RecordType

from semodepth.errors import InputError
from semodepth.io.bags.container import DAMAGE, ChunkedContainer, Record, channel, decompress, take

MAGIC = b"#ROSBAG V2.0\n"


class Ros1File(ChunkedContainer):
    def _outline(self, file: BinaryIO, size: int) -> tuple[int, int | None]:
        file.seek(len(MAGIC))
        try:
            header = _header(file)
            summary = header.get_uint64("index_pos")
        except DAMAGE:
            raise InputError("the bag's header is cut off or damaged. Copy or record it again.") from None
        if header.get("encryptor"):
            raise InputError("the bag is encrypted. Run `rosbag decrypt` on it.")
        return len(MAGIC), summary if 0 < summary <= size else None

    def _step(self, stream: BinaryIO, chunk: int) -> Record | int | None:
        start = stream.tell()
        header = _header(stream)
        kind = header.get_uint8("op")
        if kind == RecordType.CONNECTION:
            message_type = _header(stream).get_string("type")
            self.channels[header.get_uint32("conn")] = channel(header.get_string("topic"), message_type, "ros1")
            return None
        size = _length(stream)
        if kind == RecordType.MSGDATA and (source := self.channels.get(header.get_uint32("conn"))):
            return Record(source, header.get_time("time"), (chunk, stream.tell(), size), take(stream, size))
        # A chunk that was never closed states no size, so its records are met next, as if outside it.
        stream.seek(size, os.SEEK_CUR)
        return start if kind == RecordType.CHUNK and size else None

    def _unpack(self, file: BinaryIO) -> bytes:
        header = _header(file)
        data = take(file, _length(file), whole=False)
        return decompress(data, header.get_string("compression"), header.get_uint32("size"))


def _length(stream: BinaryIO) -> int:
    return int.from_bytes(take(stream, 4), "little")


def _header(stream: BinaryIO) -> Header:
    size = _length(stream)
    return Header.read(BytesIO(size.to_bytes(4, "little") + take(stream, size)))
