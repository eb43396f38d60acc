"""The MCAP format, holding ROS 1 or ROS 2 messages."""

import struct
from pathlib import Path
from typing import BinaryIO
from zlib import crc32

from semodepth.io.bags.container import ChunkedContainer, Record, channel, decompress, take
from semodepth.io.bags.messages import Channel

MAGIC = b"\x89MCAP0\r\n"
_SCHEMA, _CHANNEL, _MESSAGE, _CHUNK = 3, 4, 5, 6
_FOOTER_BYTES = 37
_LARGEST_RECORD = 2**40


class McapFile(ChunkedContainer):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._schemas: dict[int, str] = {}

    def _outline(self, file: BinaryIO, size: int) -> tuple[int, int | None]:
        footer_at = file.seek(max(len(MAGIC), size - _FOOTER_BYTES))
        footer = file.read()
        if len(footer) < _FOOTER_BYTES or not footer.endswith(MAGIC):
            return len(MAGIC), None
        return len(MAGIC), min(struct.unpack_from("<Q", footer, 9)[0] or footer_at, footer_at)

    def _step(self, stream: BinaryIO, channels: dict[int, Channel], chunk: int) -> Record | int | None:
        start = stream.tell()
        kind, size = _values(stream, "<BQ")
        if kind == 0 or size > _LARGEST_RECORD:
            raise ValueError("not a record")
        end = stream.tell() + size
        if kind == _SCHEMA:
            (key,) = _values(stream, "<H")
            self._schemas[key] = _string(stream)
        elif kind == _CHANNEL:
            key, schema = _values(stream, "<HH")
            topic, encoding = _string(stream), _string(stream)
            if encoding in ("ros1", "cdr") and schema in self._schemas:
                channels[key] = channel(topic, self._schemas[schema], ros1=encoding == "ros1")
        elif kind == _MESSAGE:
            key, _, logged_ns, _ = _values(stream, "<HIqq")
            if key in channels:
                size = end - stream.tell()
                return Record(channels[key], logged_ns, (chunk, stream.tell(), size), take(stream, size))
        stream.seek(end)
        return start if kind == _CHUNK else None

    def _unpack(self, file: BinaryIO) -> bytes:
        *_, size, checksum = _values(file, "<BQQQQI")
        method, (packed,) = _string(file), _values(file, "<Q")
        data = take(file, packed, whole=False)
        content = decompress(data, method, size)
        if len(data) == packed and (len(content) != size or (checksum and crc32(content) != checksum)):
            raise ValueError("the chunk fails its checksum")
        return content


def _values(stream: BinaryIO, layout: str) -> tuple[int, ...]:
    return struct.unpack(layout, stream.read(struct.calcsize(layout)))


def _string(stream: BinaryIO) -> str:
    return take(stream, *_values(stream, "<I")).decode()
