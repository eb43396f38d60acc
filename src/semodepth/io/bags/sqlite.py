"""ROS 2's SQLite storage. A place is a row's id."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from semodepth.errors import InputError
from semodepth.io.bags.container import MAX_CHUNK_BYTES, Container, Place, Record, Report, channel

MAGIC = b"SQLite format 3\0"
_MOST_LOST_ROWS = 2**24


class SqliteFile(Container):
    def records(self, report: Report) -> Iterator[Record]:
        try:
            with closing(self._connect()) as database:
                topics = database.execute("SELECT id, name, type, serialization_format FROM topics")
                for key, topic, kind, encoding in topics:  # some writers leave the format blank
                    self.channels[key] = channel(str(topic), str(kind), str(encoding or "cdr").lower())
                (pages,), (page_size,) = (
                    database.execute(f"PRAGMA {n}").fetchone() for n in ("page_count", "page_size")
                )
                cut_off = self.path.stat().st_size < page_size * max(pages, self._stated_pages())
                if cut_off:
                    report("the recording is cut off, and was read as far as it goes")
                for key, topic, logged_ns, data in _rows(database, (lambda _: None) if cut_off else report):
                    if topic in self.channels and isinstance(data, bytes) and isinstance(logged_ns, int):
                        yield Record(self.channels[topic], logged_ns, (key, 0, 0), data)
        except (sqlite3.Error, UnicodeError) as error:
            raise InputError(f"this is not a readable ROS 2 bag ({error}). Copy or record it again.") from None

    def read(self, place: Place) -> bytes:
        try:
            with closing(self._connect()) as database:
                return next(database.execute("SELECT data FROM messages WHERE id = ?", place[:1]), [b""])[0]
        except sqlite3.Error as error:
            raise ValueError(error) from None

    def _connect(self) -> sqlite3.Connection:
        # After a crash the last messages may be in the write-ahead log, which an immutable database would not read.
        mode = "mode=ro" if Path(f"{self.path}-wal").exists() else "immutable=1"
        database = sqlite3.connect(f"{self.path.resolve().as_uri()}?{mode}", uri=True)
        database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_CHUNK_BYTES)
        database.execute("PRAGMA writable_schema = ON")  # writes nothing here, but lets a cut-off file open
        return database

    def _stated_pages(self) -> int:
        with self.path.open("rb") as file:
            return int.from_bytes(file.read(32)[28:], "big")


def _rows(database: sqlite3.Connection, report: Report) -> Iterator[tuple[int, int, int, bytes]]:
    """A query for each row, so that one which cannot be read is stepped over."""
    query = "SELECT id, topic_id, timestamp, data FROM messages WHERE id > ? ORDER BY id LIMIT 1"
    last, lost = -1, 0
    while lost < _MOST_LOST_ROWS:
        try:
            row = database.execute(query, (last + lost,)).fetchone()
        except sqlite3.DatabaseError:
            if not lost:
                report(f"the messages after row {last:,} are damaged, and were skipped")
            lost += 1 + lost // 8
            continue
        if row is None or not (isinstance(row[0], int) and last < row[0] < 2**62):
            return
        last, lost = row[0], 0
        yield row
