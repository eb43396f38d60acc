"""ROS's tree of coordinate frames."""

from array import array
from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np

from semodepth.geometry import invert, rigid
from semodepth.io.bags.messages import frame_name

_STEADY_FRAME = "odom"  # what lies above it, such as the map, may jump


class TransformTree:
    def __init__(self) -> None:
        self._parents: dict[str, str] = {}
        self._stamps: dict[str, array[int]] = defaultdict(partial(array, "q"))
        self._poses: dict[str, array[Any]] = defaultdict(partial(array, "d"))  # x, y, z, then a quaternion w, x, y, z

    def add(self, message: Any, *, static: bool) -> None:
        """Take in a TFMessage. A static transform holds at all times, and the latest one wins."""
        for stamped in message.transforms:
            shift, turn = stamped.transform.translation, stamped.transform.rotation
            pose = (shift.x, shift.y, shift.z, turn.w, turn.x, turn.y, turn.z)
            if not (all(abs(value) < 1e12 for value in pose) and max(map(abs, pose[3:])) > 1e-3):
                raise ValueError("not a pose")
            child, parent = frame_name(stamped.child_frame_id), frame_name(stamped.header.frame_id)
            if static or self._parents.get(child) != parent:
                del self._stamps[child][:], self._poses[child][:]
            self._parents[child] = parent
            self._stamps[child].append(stamped.header.stamp.sec * 10**9 + stamped.header.stamp.nanosec)
            self._poses[child].extend(pose)

    def sort(self) -> None:
        """Call after the last `add`."""
        for child, stamps in self._stamps.items():
            order = np.argsort(stamps, kind="stable")
            self._stamps[child] = array("q", np.asarray(stamps)[order].tobytes())
            self._poses[child] = array("d", np.reshape(self._poses[child], (-1, 7))[order].tobytes())

    @property
    def frames(self) -> list[str]:
        return sorted({*self._parents, *self._parents.values()})

    def lookup(self, target: str, target_ns: int, source: str, source_ns: int) -> np.ndarray | None:
        """target_from_source with each frame at its own time, so it includes the vehicle's motion in between."""
        chains = [self._ancestry(target), self._ancestry(source)]
        shared = [frame for frame in chains[0] if frame in chains[1]]
        if not shared:
            return None
        root = next((frame for frame in shared if frame.split("/")[-1] == _STEADY_FRAME), shared[-1])
        poses = [np.eye(4), np.eye(4)]
        for side, time_ns in enumerate((target_ns, source_ns)):
            for frame in chains[side][: chains[side].index(root)]:
                poses[side] = self._parent_from(frame, time_ns) @ poses[side]
        return invert(poses[0]) @ poses[1]

    def _ancestry(self, frame: str) -> list[str]:
        chain = [frame]
        while (parent := self._parents.get(chain[-1])) is not None and parent not in chain:
            chain.append(parent)
        return chain

    def _parent_from(self, child: str, time_ns: int) -> np.ndarray:
        stamps, poses = np.asarray(self._stamps[child]), np.asarray(self._poses[child]).reshape(-1, 7)
        after = int(np.searchsorted(stamps, time_ns))
        if after in (0, len(stamps)):
            pose = poses[min(after, len(stamps) - 1)]
        else:  # poses are close together, where blending quaternions is as good as slerp
            share = (time_ns - stamps[after - 1]) / (stamps[after] - stamps[after - 1])
            first, second = poses[after - 1 : after + 1].copy()
            second[3:] *= np.copysign(1, first[3:] @ second[3:])
            pose = first + share * (second - first)
        return rigid(pose[:3], pose[3:])
