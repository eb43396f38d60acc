"""A frame for each image, with the clouds nearest to it in time."""

from __future__ import annotations

import glob
from dataclasses import replace
from pathlib import Path

import numpy as np

from semodepth.datasets.bag.camera import BagCamera, Optics
from semodepth.datasets.bag.motion import Motion
from semodepth.datasets.bag.scans import MAX_GAP_NS, Sensor, sensors_of
from semodepth.datasets.bag.topics import NO_RADAR, choose_topics
from semodepth.datasets.base import DamagedFrame, Moment, RawDataset, Sample, Selection, UnreadRadar, is_often
from semodepth.errors import InputError, require_extra
from semodepth.frame import Capture
from semodepth.geometry import Calibration, CalibrationError, invert
from semodepth.geometry.upright import infer_up
from semodepth.io.bags import messages
from semodepth.io.bags.files import bag_files
from semodepth.io.calibration import (
    CALIBRATION_SUFFIXES,
    check_sensor_options,
    column_names_of,
    extrinsics_of,
    read_document,
    with_rig_facts,
)
from semodepth.io.documents import Document
from semodepth.io.files import about

_TRAIN_SHARE = 0.8
_SECOND_NS = 10**9


class Bag(RawDataset):
    def __init__(self, path: Path, selection: Selection = Selection()) -> None:  # noqa: B008
        for module in ("rosbags", "mcap"):
            require_extra(module, "bags")
        from semodepth.io.bags.recording import Recording

        selection.refuse(path, "scenes")
        if selection.split not in (None, "all", "train", "val"):
            raise InputError(f"{path}: a bag's splits are train (its first 80%), val (the rest) and all.")
        self.path, self._sequence = path, path.resolve().stem
        self._recording = recording = Recording(path)
        self.damage = recording.damage
        wanted = [*selection.topics, *(name for name in selection.cameras if name.startswith("/"))]
        with about(path):
            self._topics = topics = choose_topics(recording, wanted)
            if topics.image.overlaps:
                raise InputError("its files hold different images of the same times. Give one recording at a time.")
        self._images = images = topics.image
        beside = path / "calib.yaml" if path.is_dir() else path.with_name(f"{path.name}.calib.yaml")
        calib = selection.calib or (beside if beside.is_file() else None)
        nearby = path.glob("*calib*.*") if path.is_dir() else path.parent.glob(f"{glob.escape(path.stem)}*calib*.*")
        self._unread_calibrations = [] if calib else [file for file in nearby if file.suffix in CALIBRATION_SUFFIXES]
        blocks = [name for name in selection.cameras if name not in (*wanted, "all")]
        if len(blocks) > bool(calib):
            raise InputError(f"{path}: --cameras takes one image topic, such as {images.name}, or one Kalibr camera.")
        self._document = read_document(calib, (*blocks, images.name)[0]) if calib else Document({})
        self._source = " with ".join(str(part) for part in (path, calib) if part)
        with about(calib, CalibrationError):
            self._given, self._fields = extrinsics_of(self._document), column_names_of(self._document)
            self._radars = sensors_of(recording, "radar", topics.radars, images, self._fields)
            self._lidars = sensors_of(recording, "lidar", topics.lidars, images, self._fields)
            self._check_given_mounts()
            check_sensor_options(self._document, [sensor.keys[0] for sensor in self._radars])
        self._check_clocks(self._radars)
        self._camera = BagCamera(recording, images, topics.info, self._document)
        odometry = ["/" + name.strip("/") for name in wanted]
        self._motions = {frame: Motion(recording, frame, odometry) for frame in images.frames}
        self.has_radar = bool(self._radars or topics.unread_radars)
        self._gives_radar = any((radar.paired >= 0).any() for radar in self._radars)
        cut = int(len(images) * _TRAIN_SHARE)
        splits = {"train": range(cut), "val": range(cut, len(images))}
        self._chosen = splits.get(selection.split or "", range(len(images)))

    @staticmethod
    def recognises(path: Path) -> bool:
        return bool(bag_files(path))

    def __len__(self) -> int:
        return len(self._chosen)

    def name(self, index: int) -> str:
        """The image's stamp in nanoseconds."""
        stamps, position = self._images.stamps_ns, self._chosen[index]
        repeat = position - int(np.searchsorted(stamps, stamps[position]))
        return f"{stamps[position]:019d}" + (f"-{repeat}" if repeat else "")

    def moment(self, index: int) -> Moment:
        position = self._chosen[index]
        return Moment(self._sequence, self._images.frame(position), int(self._images.stamps_ns[position]))

    def problems(self) -> list[str]:
        found = self._radar_problems()
        for topic in self._topics.radars:
            if abs(lag := topic.delay_ns - self._images.delay_ns) > _SECOND_NS:
                found.append(
                    f"{topic.name} was recorded {lag / 1e9:+.1f} s from images of the same stamp. Is its clock off?"
                )
        for lidar in () if self._topics.lidar_doubt else self._lidars:
            if (lidar.paired < 0).all():
                found.append(f"no sweep on {lidar.topic.name} is within 0.1 s of an image, so it gives no truth.")
        tree = self._recording.transforms
        placed = [sensor.frame for sensor in self._radars + self._lidars if self._given_mount(sensor) is None]
        links = {
            link for frame in placed for link in {*tree.ancestry(frame)} ^ {*tree.ancestry(self._images.frames[0])}
        }
        for frame in sorted(links & tree.redefined):
            found.append(
                f"the frame {frame!r} is given different parents or static poses, and the last is used throughout. "
                "If that is wrong, open one recording at a time, or pass --calib FILE."
            )
        return self.damage + [f"{self.path}: {problem}" for problem in found]

    def notes(self) -> list[str]:
        found = [f"images from {self._images.name}"]
        if copies := sum(topic.copies for topic in self._recording.topics):
            found.append(f"{copies:,} messages are copies of others, and count once")
        for radar in self._radars:
            try:
                found.append(f"radar from {radar.topic.name} in frame {radar.frame!r}: {radar.describe()}")
            except InputError as error:
                found.append(f"radar from {radar.topic.name}: {str(error).rstrip('.')}")
        found += [] if self.has_radar else ["no radar, so depth comes from the images alone"]
        found += filter(None, {motion.note for motion in self._motions.values()})
        found += [f"{file.name} is not used unless --calib names it" for file in sorted(self._unread_calibrations)]
        found += [f"not used: {', '.join(self._topics.unused[:20])}"] * bool(self._topics.unused)
        return [f"{self.path}: {note}." for note in found]

    def sample(self, index: int, *, truth: bool = False, dense: bool = False) -> Sample:
        if self.has_radar and not self._gives_radar:
            causes = "\n".join(f"{self.path}: {problem}" for problem in self._radar_problems())
            raise UnreadRadar(f"{causes}\nFor depth from the images alone, pass --topics {NO_RADAR}.")
        if truth:
            if self._topics.lidar_doubt:
                raise InputError(f"{self.path}: {self._topics.lidar_doubt}")
            self._check_clocks(self._lidars)
        capture = self.capture(index, lidar=truth)
        return Sample(capture.frame(), capture.truth())

    def capture(self, index: int, *, lidar: bool = False) -> Capture:
        """A sensor with no message within 0.1 s is left out."""
        position = self._chosen[index]
        frame, time_ns = self._images.frame(position), int(self._images.stamps_ns[position])
        with about(f"{self.path}, {self._images.name} at {time_ns / 1e9:.3f} s", DamagedFrame):
            image = messages.image_of(self._recording.read(self._images, position))
        radars, lidars = (
            [sensor for sensor in sensors if sensor.paired[position] >= 0]
            for sensors in (self._radars, self._lidars if lidar and not self._topics.lidar_doubt else [])
        )
        stamps = {sensor: int(sensor.topic.stamps_ns[sensor.paired[position]]) for sensor in radars + lidars}
        calibration, in_world, on_rig = self._placed(position, stamps)
        with about(self.path):
            scans, sweeps = (
                {sensor.keys[0]: sensor.read(sensor.paired[position]) for sensor in some} for some in (radars, lidars)
            )
        name = self.name(index)
        return Capture(image, calibration, scans, sweeps, name, time_ns, frame, self._sequence, None, in_world, on_rig)

    def calibration(self, index: int) -> Calibration:
        position, tree = self._chosen[index], self._recording.transforms
        frame, time_ns = self._images.frame(position), int(self._images.stamps_ns[position])
        lidars = [
            lidar
            for lidar in self._lidars
            if self._given_mount(lidar) is not None or tree.lookup(frame, lidar.frame, time_ns) is not None
        ]
        return self._placed(position, dict.fromkeys(self._radars + lidars, time_ns))[0]

    def _placed(
        self, position: int, stamps_ns: dict[Sensor, int]
    ) -> tuple[Calibration, np.ndarray | None, np.ndarray | None]:
        """An image's calibration for scans of these times, its world_from_camera and its rig_from_camera."""
        motion, time_ns = self._motions[self._images.frame(position)], int(self._images.stamps_ns[position])
        with about(self._source, CalibrationError):
            by_tf = any(self._given_mount(sensor) is None for sensor in stamps_ns)
            optics = self._camera.optics(position, placed_by_tf=by_tf)
            mounts = {sensor.keys[0]: self._mount(sensor, ns, position, optics) for sensor, ns in stamps_ns.items()}
            calibration = with_rig_facts(Calibration(optics.camera, mounts, self._fields, self._source), self._document)
        in_world, on_rig = (
            None if pose is None else pose @ invert(optics.image_from_frame)
            for pose in (motion.world_from_camera(time_ns), motion.rig_from_camera(time_ns))
        )
        if calibration.up is None and on_rig is not None:
            calibration = replace(calibration, up=infer_up([("vehicle", invert(on_rig)), *mounts.items()]))
        return calibration, in_world, on_rig

    def _given_mount(self, sensor: Sensor) -> np.ndarray | None:
        return next((self._given[key] for key in sensor.keys if key in self._given), None)

    def _mount(self, sensor: Sensor, sensor_ns: int, position: int, optics: Optics) -> np.ndarray:
        """4x4 into the image's frame, with the vehicle's motion between the two stamps where that was recorded."""
        tree, camera = self._recording.transforms, self._images.frame(position)
        image_ns = int(self._images.stamps_ns[position])
        if (given := self._given_mount(sensor)) is not None:
            mount = invert(optics.image_from_frame) @ optics.image_from_given @ given
        elif not (camera and sensor.frame) or (mount := tree.lookup(camera, sensor.frame, sensor_ns)) is None:
            known = f"Its tf frames are {', '.join(tree.frames[:40])}" if tree.frames else "It has no /tf_static or /tf"
            raise InputError(
                f"there is no transform from {sensor.frame!r} ({sensor.topic.name}) to {camera!r} "
                f"({self._images.name}). {known}. Pass --calib FILE with camera_from_{sensor.keys[0]}."
            )
        return optics.image_from_frame @ self._motions[camera].between(image_ns, sensor_ns) @ mount

    def _check_given_mounts(self) -> None:
        """A mount under a name that fits no sensor would be passed over for the bag's own, in silence."""
        fitting = {key for sensor in self._radars + self._lidars for key in sensor.keys}
        strays = [key for key in self._given if key not in fitting and not key.startswith("lidar")]
        keys = [f"camera_from_{radar.keys[0]}" for radar in self._radars if self._given_mount(radar) is None]
        if strays and keys:
            raise InputError(
                f"camera_from_{strays[0]} names none of the bag's {'several ' * (len(self._radars) > 1)}radars. "
                f"Give {', '.join(keys)}, or choose other radars with --topics."
            )

    def _radar_problems(self) -> list[str]:
        found = [
            f"{description} looks like radar, but gives no points that can be read. "
            f"Record or convert it as one of {', '.join(messages.CLOUDS)}."
            for description in self._topics.unread_radars[:10]
        ]
        stamps = self._images.stamps_ns
        for topic in self._topics.radars:
            offsets = topic.stamps_ns[topic.nearest(stamps)] - stamps
            if is_often(len(missed := offsets[np.abs(offsets) > MAX_GAP_NS]), len(stamps)):
                typical = missed[np.argsort(np.abs(missed))[len(missed) // 2]]
                found.append(
                    f"{len(missed):,} of the {len(stamps):,} images have no scan on {topic.name} within 0.1 s. The "
                    f"nearest is typically stamped {abs(typical) / 1e9:.2f} s {'later' if typical > 0 else 'earlier'}. "
                    "Stamp both sensors by one clock as they measure, and look for gaps in the radar's recording."
                )
        return found

    def _check_clocks(self, sensors: list[Sensor]) -> None:
        images = self._images.stamps_ns
        for topic in (sensor.topic for sensor in sensors):
            first, last = topic.stamps_ns[[0, -1]].tolist()
            if first > int(images[-1]) + 10 * _SECOND_NS or last < int(images[0]) - 10 * _SECOND_NS:
                raise InputError(
                    f"{self.path}: the header stamps of {topic.name} are {(first - int(images[0])) / 1e9:+,.1f} s from "
                    f"those of {self._images.name}, so no messages pair. The sensors must be stamped by one clock."
                )
