"""ROS's tree of coordinate frames, and the poses of odometry."""

import re
from array import array
from typing import Any

import numpy as np

from semodepth.geometry import invert, rigid
from semodepth.io.bags.messages import frame_name, stamp_of

_WORLD = re.compile(r"(?<![a-z])(odom|map|world|earth|utm|enu|global|camera_init)(?![a-z])", re.IGNORECASE)
_OVERHANG_NS = 100_000_000  # a pose holds for so long before the first and after the last
_LONGEST_GAP_NS = 2_000_000_000


class Track:
    """The poses of one frame in its parent, over time. Call `sort` after the last `add`."""

    def __init__(self, parent: str, child: str) -> None:
        self.parent, self.child = parent, child
        self._stamps = array("q")
        self._poses = array("d")  # x, y, z, then a quaternion w, x, y, z

    def __len__(self) -> int:
        return len(self._stamps)

    def add(self, time_ns: int, shift: Any, turn: Any) -> None:
        pose = (shift.x, shift.y, shift.z, turn.w, turn.x, turn.y, turn.z)
        if not (all(abs(value) < 1e12 for value in pose) and max(map(abs, pose[3:])) > 1e-3):
            raise ValueError("not a pose")
        self._stamps.append(time_ns)
        self._poses.extend(pose)

    def sort(self) -> None:
        order = np.argsort(self._stamps, kind="stable")
        self._stamps = array("q", np.asarray(self._stamps)[order].tobytes())
        self._poses = array("d", np.reshape(self._poses, (-1, 7))[order].tobytes())

    def covers(self, time_ns: int) -> bool:
        """Whether `at` gives a pose that was measured about then, and not one that is held or long interpolated."""
        after = int(np.searchsorted(self._stamps, time_ns))
        around = self._stamps[max(after - 1, 0) : after + 1]
        between = len(around) == 2 and around[1] - around[0] <= _LONGEST_GAP_NS
        return between or any(abs(stamp - time_ns) <= _OVERHANG_NS for stamp in around)

    def at(self, time_ns: int) -> np.ndarray:
        """4x4 parent_from_child."""
        stamps, poses = np.asarray(self._stamps), np.asarray(self._poses).reshape(-1, 7)
        after = int(np.searchsorted(stamps, time_ns))
        if after in (0, len(stamps)):
            pose = poses[min(after, len(stamps) - 1)]
        else:  # poses are close together, where blending quaternions is as good as slerp
            share = (time_ns - stamps[after - 1]) / (stamps[after] - stamps[after - 1])
            first, second = poses[after - 1 : after + 1].copy()
            second[3:] *= np.copysign(1, first[3:] @ second[3:])
            pose = first + share * (second - first)
        return rigid(pose[:3], pose[3:])

    @property
    def moves(self) -> bool:
        poses = np.asarray(self._poses).reshape(-1, 7)
        return bool((poses[:: len(poses) // 64 + 1] != poses[-1]).any())


class TransformTree:
    def __init__(self) -> None:
        self._tracks: dict[str, Track] = {}  # by child
        self._moving: set[str] = set()
        self.redefined: set[str] = set()  # frames whose parent or static pose changes; the last one is used

    def add(self, message: Any, *, static: bool) -> None:
        """Take in a TFMessage. A static transform holds at all times, and the latest one wins."""
        for stamped in message.transforms:
            child, parent = frame_name(stamped.child_frame_id), frame_name(stamped.header.frame_id)
            old = self._tracks.get(child)
            track = old if old and old.parent == parent and not static else Track(parent, child)
            track.add(stamp_of(stamped.header), stamped.transform.translation, stamped.transform.rotation)
            if (
                old
                and old is not track
                and (old.parent != parent or not np.allclose(old.at(0), track.at(0), atol=1e-3))
            ):
                self.redefined.add(child)
            self._tracks[child] = track

    def sort(self) -> None:
        """Call after the last `add`."""
        for track in self._tracks.values():
            track.sort()
        self._moving = {child for child, track in self._tracks.items() if track.moves}

    @property
    def frames(self) -> list[str]:
        return sorted({*self._tracks, *(track.parent for track in self._tracks.values())})

    def ancestry(self, frame: str) -> list[str]:
        """The frame, its parent, and so on."""
        chain = [frame]
        while (track := self._tracks.get(chain[-1])) and track.parent not in chain:
            chain.append(track.parent)
        return chain

    def lookup(self, target: str, source: str, time_ns: int) -> np.ndarray | None:
        """target_from_source at one time, if the tree joins them."""
        chains = self.ancestry(target), self.ancestry(source)
        if (root := next((frame for frame in chains[0] if frame in chains[1]), None)) is None:
            return None
        poses = [np.eye(4), np.eye(4)]
        for side, chain in enumerate(chains):
            for frame in chain[: chain.index(root)]:
                poses[side] = self._tracks[frame].at(time_ns) @ poses[side]
        return invert(poses[0]) @ poses[1]

    def track_in_world(self, frame: str) -> Track | None:
        """The link by which a frame moves through the world: the nearest above it, as odom does not jump like map."""
        chain = self.ancestry(frame)
        moving = [self._tracks[child] for child in chain[:-1] if child in self._moving]
        return next((track for track in moving if _WORLD.search(track.parent)), None)
