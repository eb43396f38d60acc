"""The MCAP format, holding ROS 1 or ROS 2 messages.

The `mcap` library parses each record. Its readers give up the whole of a chunk that is cut off, and all that follows a
damaged one, so the steps from record to record and the unpacking of chunks are done here.
"""

import struct
from io import BytesIO
from pathlib import Path
from typing import BinaryIO
from zlib import crc32

from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.opcode import Opcode

from semodepth.io.bags.container import ChunkedContainer, Record, channel, decompress, take

MAGIC = b"\x89MCAP0\r\n"
_PREFIX = struct.Struct("<BQ")  # a record's opcode and size
_FOOTER_BYTES = 37
_LARGEST_RECORD = 2**40
_USUAL_ENCODINGS = {"ros1msg": "ros1", "ros2msg": "cdr", "ros2idl": "cdr"}  # by the schema's, where a channel has none


class McapFile(ChunkedContainer):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._schemas = {0: ("", "")}  # name and encoding; 0 stands for no schema

    def _outline(self, file: BinaryIO, size: int) -> tuple[int, int | None]:
        footer_at = file.seek(max(len(MAGIC), size - _FOOTER_BYTES))
        footer = file.read()
        if len(footer) < _FOOTER_BYTES or not footer.endswith(MAGIC):
            return len(MAGIC), None
        return len(MAGIC), min(
            records.Footer.read(_parser(footer[_PREFIX.size :])).summary_start or footer_at, footer_at
        )

    def _step(self, stream: BinaryIO, chunk: int) -> Record | int | None:
        start = stream.tell()
        kind, size = _PREFIX.unpack(stream.read(_PREFIX.size))
        if kind == 0 or size > _LARGEST_RECORD:
            raise ValueError("not a record")
        end = stream.tell() + size
        if kind == Opcode.SCHEMA:
            schema = records.Schema.read(_parser(take(stream, size)))
            self._schemas[schema.id] = schema.name, schema.encoding
        elif kind == Opcode.CHANNEL:
            found = records.Channel.read(_parser(take(stream, size)))
            if found.schema_id in self._schemas:
                name, language = self._schemas[found.schema_id]
                encoding = found.message_encoding or _USUAL_ENCODINGS.get(language, "")
                self.channels[found.id] = channel(found.topic, name, encoding)
        elif kind == Opcode.MESSAGE:
            message = records.Message.read(_parser(take(stream, size)), size)
            if source := self.channels.get(message.channel_id):
                place = chunk, end - len(message.data), len(message.data)
                return Record(source, message.log_time % 2**63, place, message.data)
        stream.seek(end)
        return start if kind == Opcode.CHUNK else None

    def _unpack(self, file: BinaryIO) -> bytes:
        _, size = _PREFIX.unpack(file.read(_PREFIX.size))
        body = take(file, size, whole=False)
        try:
            chunk = records.Chunk.read(_parser(body))
        except OverflowError:
            raise ValueError("the chunk states an impossible size") from None
        content = decompress(chunk.data, chunk.compression, chunk.uncompressed_size)
        is_sound = len(content) == chunk.uncompressed_size and chunk.uncompressed_crc in (0, crc32(content))
        if len(body) == size and not is_sound:
            raise ValueError("the chunk fails its checksum")
        return content


def _parser(body: bytes) -> ReadDataStream:
    return ReadDataStream(BytesIO(body))
