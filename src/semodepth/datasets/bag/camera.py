"""A bag's camera, from its CameraInfo or a calibration file, and how its image lies to its tf frame."""

from __future__ import annotations

import re
from contextlib import suppress
from difflib import get_close_matches
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from semodepth.errors import InputError
from semodepth.geometry import Camera
from semodepth.io.bags import messages
from semodepth.io.calibration import ends_in_first_camera
from semodepth.io.documents import Document
from semodepth.io.headers import words_of
from semodepth.io.intrinsics import Intrinsics, has_intrinsics, has_projection, intrinsics_of

if TYPE_CHECKING:
    from semodepth.io.bags.recording import Recording
    from semodepth.io.bags.topic import Topic

_RECTIFIED = re.compile(r"(?<!non )(?<!not )(?<!un )\b(rect(ified)?|undist\w*)\b")  # as in image_rect_color
_SIDES = {"left": True, "infra1": True, "right": False, "infra2": False}  # whether it is a pair's first camera


class Optics(NamedTuple):
    camera: Camera
    image_from_given: np.ndarray  # 4x4 from the frame that the calibration file's extrinsics end in
    image_from_frame: np.ndarray  # 4x4 from the tf frame that the image is stamped with


class BagCamera:
    def __init__(self, recording: Recording, image: Topic, info: Topic | None, document: Document) -> None:
        self._recording, self._image, self._document = recording, image, document
        self._infos = {} if info is None else {frame: info.in_frame(frame) for frame in info.frames}
        self._info = info
        self._firsts: dict[Camera, tuple[Intrinsics, str] | None] = {}
        self._seems_rectified = bool(_RECTIFIED.search(" ".join(words_of(image.name[-80:]))))

    def optics(self, index: int, *, placed_by_tf: bool) -> Optics:
        """For one image. Unless something is `placed_by_tf`, a doubt about its tf frame does not matter."""
        frame, stated = self._image.frame(index), self._document
        own = self._intrinsics(stated) if has_intrinsics(stated) else None
        recorded = None
        if own is None or not has_projection(stated):
            try:
                recorded = self._recorded(frame, int(self._image.stamps_ns[index]))
            except InputError:
                if own is None:
                    raise
        if (intrinsics := own or recorded) is None:
            raise InputError(f"there is no CameraInfo for {self._image.name}. Pass --calib FILE with its intrinsics.")
        placing = recorded or intrinsics
        image_from_frame = placing.image_from_own
        if placing.baseline.any():
            if placing.camera not in self._firsts:
                self._firsts[placing.camera] = self._first_camera(placing)
            first, first_frame = self._firsts[placing.camera] or (placing, None)
            if self._is_first_frame(frame, first_frame, insist=placed_by_tf):
                image_from_frame = placing.image_from_first(first)
        image_from_given = image_from_frame if ends_in_first_camera(stated) else intrinsics.image_from_own
        return Optics(intrinsics.camera, image_from_given, image_from_frame)

    def _intrinsics(self, document: Document) -> Intrinsics:
        return intrinsics_of(document, self._document.flag("rectified"), seems_rectified=self._seems_rectified)

    def _recorded(self, frame: str, time_ns: int) -> Intrinsics | None:
        """From the nearest CameraInfo that can be read."""
        if (info := self._infos.get(frame, self._info)) is None:
            return None
        try:
            message = self._recording.read(info, int(info.nearest(time_ns)))
        except InputError:
            message = next(self._recording.survey(info), None)
        return None if message is None else self._intrinsics(messages.document_of(message))

    def _first_camera(self, second: Intrinsics) -> tuple[Intrinsics, str] | None:
        """The other camera of the stereo pair and its frame, if its CameraInfo was recorded."""
        tolerance = 1e-3 if second.is_rectified else 0.3  # a rectified pair has one focal length
        firsts = {}
        for topic in self._recording.topics:
            if topic.kind == messages.CAMERA_INFO and topic is not self._info and _side(topic.name) is not False:
                with suppress(InputError, StopIteration):
                    document = messages.document_of(next(self._recording.survey(topic)))
                    first = intrinsics_of(document, True)
                    if not first.baseline.any() and np.isclose(first.camera.fy, second.camera.fy, rtol=tolerance):
                        firsts[topic.name] = first, topic.frames[0]
        return next((firsts[name] for name in get_close_matches(self._image.name, firsts, 1, cutoff=0)), None)

    def _is_first_frame(self, frame: str, first_frame: str | None, *, insist: bool) -> bool:
        """ROS's convention stamps both of a pair's images with the first camera's frame. Many drivers do otherwise."""
        if (stated := ends_in_first_camera(self._document)) is not None:
            return stated
        if first_frame is not None:
            return frame == first_frame
        if (side := _side(frame)) is None and insist and (self._info is None or frame in self._info.frames):
            raise InputError(
                f"{self._image.name} is a stereo pair's second camera, and nothing shows whose frame {frame!r} is. "
                "Pass --calib FILE with `stereo_frame: own`, or `stereo_frame: left` if it is the first camera's."
            )
        return bool(side)


def _side(name: str) -> bool | None:
    return next((_SIDES[word] for word in reversed(words_of(name[-80:])) if word in _SIDES), None)
