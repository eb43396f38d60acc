"""A frame for each image, with the clouds nearest to it in time."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from semodepth.datasets.bag.motion import Motion
from semodepth.datasets.bag.topics import choose_topics, first_messages
from semodepth.datasets.base import DamagedFrame, Moment, RawDataset, Sample, Selection
from semodepth.errors import InputError, require_extra
from semodepth.frame import Capture
from semodepth.geometry import Calibration, CalibrationError, Cloud, invert
from semodepth.io.bags import messages
from semodepth.io.bags.files import bag_files
from semodepth.io.calibration import (
    extrinsics_of,
    has_intrinsics,
    intrinsics_of,
    read_document,
    sensor_key,
    with_rig_facts,
)
from semodepth.io.columns import cloud_from_fields
from semodepth.io.documents import Document
from semodepth.io.files import about

if TYPE_CHECKING:
    from semodepth.io.bags.recording import Topic

log = logging.getLogger(__name__)

MAX_GAP_NS = 100_000_000
_TRAIN_SHARE = 0.8
_RECTIFIED = re.compile(r"(?<![a-z])rect", re.IGNORECASE)  # image_rect_color and the like


class Bag(RawDataset):
    def __init__(self, path: Path, selection: Selection = Selection()) -> None:  # noqa: B008
        require_extra("rosbags", "bags")
        from semodepth.io.bags.recording import Recording

        selection.refuse(path, "scenes")
        if selection.split not in (None, "all", "train", "val"):
            raise InputError(f"{path}: a bag's splits are train (its first 80%), val (the rest) and all.")
        self.path = path
        self._recording = Recording(path)
        self.damage = self._recording.damage
        beside = path / "calib.yaml" if path.is_dir() else path.with_name(f"{path.name}.calib.yaml")
        self._calib = selection.calib or (beside if beside.is_file() else None)
        cameras = [name for name in selection.cameras if name.startswith("/")]
        with about(path):
            self._topics = choose_topics(self._recording, list(dict.fromkeys([*selection.topics, *cameras])))
            self._check_clocks(self._topics.radars)
        block = next((name for name in selection.cameras if name not in cameras), self._topics.image.name)
        self._document = read_document(self._calib, block) if self._calib else Document({})
        with about(self._calib, CalibrationError):
            self._given = extrinsics_of(self._document)
            if "radar" in self._given and len(self._topics.radars) > 1:
                keys = ", ".join(f"camera_from_{sensor_key(topic.frame)}" for topic in self._topics.radars)
                raise InputError(f"the bag has several radars. Give {keys} for them, or choose one with --topics.")
        self._motion = Motion(self._recording, self._topics.image.frame)
        self.has_radar = bool(self._topics.radars)
        total = len(self._topics.image.stamps_ns)
        cut = int(total * _TRAIN_SHARE)
        self._images = {"train": range(cut), "val": range(cut, total)}.get(selection.split or "", range(total))
        radars = ", ".join(topic.name for topic in self._topics.radars) or "none"
        log.info("%s: images from %s; radar from %s", path, self._topics.image.name, radars)
        for radar in self._topics.radars:
            if abs(lag := (radar.delay_ns - self._topics.image.delay_ns) / 1e9) > 1:
                log.warning(
                    "%s was recorded %.1f s later than images of the same stamp. Is its clock off?", radar.name, lag
                )

    @staticmethod
    def recognises(path: Path) -> bool:
        return bool(bag_files(path))

    def __len__(self) -> int:
        return len(self._images)

    def name(self, index: int) -> str:
        """The image's stamp in nanoseconds."""
        stamps, position = self._topics.image.stamps_ns, self._images[index]
        repeat = position - int(np.searchsorted(stamps, stamps[position]))
        return f"{stamps[position]:019d}" + (f"-{repeat}" if repeat else "")

    def moment(self, index: int) -> Moment:
        topic = self._topics.image
        return Moment(self.path.resolve().stem, topic.frame, int(topic.stamps_ns[self._images[index]]))

    def problems(self) -> list[str]:
        return list(self.damage)

    def sample(self, index: int, *, truth: bool = False, dense: bool = False) -> Sample:
        if truth:
            with about(self.path):
                if self._topics.lidar_doubt:
                    raise InputError(self._topics.lidar_doubt)
                self._check_clocks(self._topics.lidars)
        capture = self.capture(index, lidar=truth)
        return Sample(capture.frame(), capture.truth())

    def capture(self, index: int, *, lidar: bool = False) -> Capture:
        """The frame's messages, unchecked. A sensor with no message within 0.1 s is left out.

        A LiDAR sweep goes only with the image nearest to it.
        """
        topic, position = self._topics.image, self._images[index]
        time_ns = int(topic.stamps_ns[position])
        with self._reading(topic, position):
            image = messages.image_of(self._recording.read(topic, position))
        calibration, image_from_camera = self._intrinsics(time_ns)
        extrinsics: dict[str, np.ndarray] = {}
        clouds: dict[str, dict[str, Cloud]] = {"radar": {}, "lidar": {}}
        lidars = self._topics.lidars if lidar and not self._topics.lidar_doubt else []
        for kind, sensors in (("radar", self._topics.radars), ("lidar", lidars)):
            for sensor in sensors:
                nearest = sensor.nearest(time_ns)
                if abs((sensor_ns := int(sensor.stamps_ns[nearest])) - time_ns) > MAX_GAP_NS:
                    continue
                if kind == "lidar" and topic.nearest(sensor_ns) != position:  # truth must fit its image closely
                    continue
                names = [kind] * (len(sensors) == 1) + [sensor_key(sensor.frame), sensor_key(sensor.name)]
                name = next(name for name in names if name and name not in extrinsics)
                matrix = next((self._given[name] for name in names if name in self._given), None)
                extrinsics[name] = image_from_camera @ self._extrinsic(sensor, sensor_ns, time_ns, name, matrix)
                with self._reading(sensor, nearest):
                    fields = messages.fields_of_message(self._recording.read(sensor, nearest))
                    clouds[kind][name] = cloud_from_fields(fields)
        with about(self._calib, CalibrationError):
            calibration = with_rig_facts(replace(calibration, camera_from=extrinsics), self._document)
        world_from_camera, rig_from_camera = (
            None if pose is None else pose @ invert(image_from_camera)
            for pose in (self._motion.world_from_camera(time_ns), self._motion.rig_from_camera(time_ns))
        )
        sensors = clouds["radar"], clouds["lidar"], self.name(index), time_ns, topic.frame, self.moment(index).sequence
        return Capture(image, calibration, *sensors, None, world_from_camera, rig_from_camera)

    def _intrinsics(self, time_ns: int) -> tuple[Calibration, np.ndarray]:
        """From the calibration file if it has them, else from the nearest CameraInfo that can be read."""
        image, info, document = self._topics.image, self._topics.info, self._document
        if not has_intrinsics(document):
            message = None
            if info is not None:
                try:
                    message = self._recording.read(info, info.nearest(time_ns))
                except InputError:
                    message = next(first_messages(self._recording, info), None)
            if message is None:
                raise CalibrationError(
                    f"{self.path} has no CameraInfo for {image.name}. Pass --calib FILE with the camera's intrinsics."
                )
            document = messages.document_of(message)
        source = " with ".join(str(path) for path in (self.path, self._calib) if path)
        with about(source, CalibrationError):
            camera, image_from_camera = intrinsics_of(document, rectified=bool(_RECTIFIED.search(image.name)))
        return Calibration(camera, source=source), image_from_camera

    def _extrinsic(
        self, sensor: Topic, sensor_ns: int, time_ns: int, name: str, given: np.ndarray | None
    ) -> np.ndarray:
        """camera_from_sensor, with the vehicle's motion between their stamps where /tf holds it."""
        tree, camera = self._recording.transforms, self._topics.image.frame
        if given is not None:
            return self._motion.between(time_ns, sensor_ns) @ given
        matrix = tree.lookup(camera, sensor.frame, sensor_ns) if camera and sensor.frame else None
        if matrix is None:
            known = f"Its tf frames are {', '.join(tree.frames[:40])}" if tree.frames else "It has no /tf_static or /tf"
            raise CalibrationError(
                f"{self.path} has no transform from {sensor.frame!r} ({sensor.name}) to {camera!r} "
                f"({self._topics.image.name}). {known}. Pass --calib FILE with camera_from_{name}."
            )
        return self._motion.between(time_ns, sensor_ns) @ matrix

    def _check_clocks(self, sensors: list[Topic]) -> None:
        images = self._topics.image.stamps_ns
        for sensor in sensors:
            first, last = sensor.stamps_ns[[0, -1]].tolist()
            if first > int(images[-1]) + MAX_GAP_NS or last < int(images[0]) - MAX_GAP_NS:
                raise InputError(
                    f"the header stamps of {sensor.name} are {(first - int(images[0])) / 1e9:+,.1f} s from those of "
                    f"{self._topics.image.name}, so no messages pair. The sensors must be stamped by one clock."
                )

    @contextmanager
    def _reading(self, topic: Topic, position: int) -> Iterator[None]:
        with about(f"{self.path}, {topic.name} at {topic.stamps_ns[position] / 1e9:.3f} s", DamagedFrame):
            yield
