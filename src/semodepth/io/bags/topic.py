"""The index of one topic's messages."""

from array import array
from dataclasses import dataclass, field
from zlib import crc32

import numpy as np

from semodepth.io.bags.container import Record

# A row for each message. The place is three numbers, which mean something to the file's container.
_ENTRY = np.dtype(
    [*((name, "i8") for name in ("stamp", "logged", "frame", "digest", "ros1", "file")), ("place", "i8", 3)]
)
_DIGESTED_BYTES = 2**16


@dataclass
class Topic:
    """Messages in order of their header stamps, each of them once."""

    name: str
    kind: str  # the type without "/msg", as in sensor_msgs/Image
    frames: list[str]  # all that its headers name, in order of first use
    entries: np.ndarray = field(repr=False)
    copies: int = 0  # messages that were left out for repeating another

    def __post_init__(self) -> None:
        self.stamps_ns = self.entries["stamp"].copy()

    def __len__(self) -> int:
        return len(self.entries)

    def frame(self, index: int) -> str:
        return self.frames[self.entries["frame"][index]]

    def in_frame(self, frame: str) -> "Topic":
        """The messages whose header names this frame."""
        entries = self.entries[self.entries["frame"] == self.frames.index(frame)]
        entries["frame"] = 0
        return Topic(self.name, self.kind, [frame], entries)

    def nearest(self, time_ns: np.ndarray | int) -> np.ndarray:
        """The index of the message nearest to each time; of two as near, the earlier."""
        stamps = self.stamps_ns
        after = np.searchsorted(stamps, time_ns).clip(max=len(stamps) - 1)
        before = (after - 1).clip(0)
        return np.where(np.abs(stamps[after] - time_ns) < np.abs(stamps[before] - time_ns), after, before)

    @property
    def delay_ns(self) -> int:
        """Typically, from a message's stamp to its recording."""
        return int(np.median(self.entries["logged"] - self.stamps_ns))

    @property
    def overlaps(self) -> bool:
        """Whether two files hold different messages of one stamp and frame, as the parts of one recording cannot."""
        steps = [np.diff(self.entries[name]) == 0 for name in ("stamp", "frame", "file")]
        return int(np.count_nonzero(steps[0] & steps[1] & ~steps[2])) > 1


class TopicBuilder:
    def __init__(self, name: str, kind: str) -> None:
        self._name, self._kind = name, kind
        self._frames: dict[str, int] = {}
        self._rows = array("q")

    def add(self, record: Record, file: int, data: bytes, stamp_ns: int, frame: str) -> None:
        digest = crc32(data[max(4, len(data) - _DIGESTED_BYTES) :])  # ROS 1 renumbers a message in its first bytes
        number = self._frames.setdefault(frame, len(self._frames))
        self._rows.extend((stamp_ns, record.logged_ns, number, digest, record.channel.ros1, file, *record.place))

    def build(self) -> Topic:
        entries = np.frombuffer(self._rows, _ENTRY).copy()
        stamped = entries["stamp"] != 0
        if not stamped.all():  # some drivers leave the stamp at zero
            delay = int(np.median((entries["logged"] - entries["stamp"])[stamped])) if stamped.any() else 0
            entries["stamp"][~stamped] = entries["logged"][~stamped] - delay
        keys = ("digest", "ros1", "frame", "stamp")
        order = np.lexsort([entries[name] for name in keys])
        same = {name: np.append(False, np.diff(entries[name][order]) == 0) for name in keys}
        # A copy has the same bytes, unless it was converted between ROS 1 and ROS 2.
        copies = order[same["stamp"] & same["frame"] & (same["digest"] | ~same["ros1"])]
        entries = np.delete(entries, copies)
        entries = entries[np.lexsort((entries["frame"], entries["stamp"]))]
        return Topic(self._name, self._kind, list(self._frames), entries, len(copies))
