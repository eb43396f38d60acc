"""Where a bag's camera was at any time, from /tf or from odometry."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from semodepth.geometry import invert

if TYPE_CHECKING:
    from semodepth.io.bags.recording import Recording

_VEHICLE_FRAMES = ("base_link", "base_footprint")


class Motion:
    """Poses come from an Odometry topic among `wanted`, else from /tf, else from the only Odometry topic that fits."""

    def __init__(self, recording: Recording, camera: str, wanted: Sequence[str] = ()) -> None:
        self._tree, self._camera = recording.transforms, camera
        fitting = {
            topic: track
            for topic, track in recording.odometry.items()
            if track.moves and self._tree.lookup(track.child, camera, 0) is not None
        }
        chosen = [topic for topic in fitting if topic in wanted]
        self._track, self.note = self._tree.track_in_world(camera), ""
        if self._track and not chosen:
            self.note = f"poses from /tf, in the frame {self._track.parent!r}"
        elif len(topics := chosen or list(fitting)) == 1:
            self._track, self.note = fitting[topics[0]], f"poses from {topics[0]}"
        elif topics:
            self._track, self.note = None, f"no poses until --topics chooses one of {', '.join(topics)}"
        elif recording.odometry:
            self.note = f"no poses, as {', '.join(recording.odometry)} stands still or has no transform to {camera!r}"

    def world_from_camera(self, time_ns: int) -> np.ndarray | None:
        if self._track is None or not self._track.covers(time_ns):
            return None
        return self._track.at(time_ns) @ self._tree.lookup(self._track.child, self._camera, time_ns)

    def rig_from_camera(self, time_ns: int) -> np.ndarray | None:
        above = self._tree.ancestry(self._camera)
        vehicle = next((frame for frame in above if frame.rpartition("/")[2] in _VEHICLE_FRAMES), None)
        return self._tree.lookup(vehicle, self._camera, time_ns) if vehicle else None

    def between(self, now_ns: int, then_ns: int) -> np.ndarray:
        """4x4 into the camera's frame now from its frame then; the identity where that was not recorded."""
        now, then = self.world_from_camera(now_ns), self.world_from_camera(then_ns)
        return np.eye(4) if now is None or then is None else invert(now) @ then
