"""A frame for each image, with the files of the same stem."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from semodepth.datasets.base import Moment, RawDataset, Sample, Selection, UnreadRadar, is_often
from semodepth.datasets.lists import points_of, read_depth_of, read_list
from semodepth.datasets.rig.folders import Files, misnamed, sensor_folders, unread_sensors
from semodepth.errors import InputError
from semodepth.frame import Capture
from semodepth.geometry import Boxes, Calibration, CalibrationError, Cloud
from semodepth.geometry.points import NEAREST_DEPTH_M
from semodepth.io.calibration import CALIBRATION_SUFFIXES, read_calibration
from semodepth.io.clouds import CLOUD_SUFFIXES, Convention, convention_of, describe_cloud, read_cloud
from semodepth.io.columns import Names, names_for
from semodepth.io.depth import DEPTH_SUFFIXES
from semodepth.io.files import about, natural_order
from semodepth.io.frame_tables import read_boxes, read_poses, read_times
from semodepth.io.images import IMAGE_SUFFIXES, mask_for, read_image, read_mask


class RigFolder(RawDataset):
    def __init__(self, path: Path, selection: Selection = Selection()) -> None:  # noqa: B008
        self.path = path = Path(path)
        selection.refuse(path, "scenes", "topics")
        self._images = Files(path / "image", IMAGE_SUFFIXES)
        self._depths, self._boxes = Files(path / "depth", DEPTH_SUFFIXES), Files(path / "boxes", (".csv",))
        self._radars, self._lidars = sensor_folders(path, "radar"), sensor_folders(path, "lidar")
        self._conventions: dict[tuple[str, str], Convention] = {}
        every_stem = dict.fromkeys(self._images.stems())
        self._stems = self._listed(selection.split) if selection.split not in (None, "all") else list(every_stem)
        if not self._stems:
            raise InputError(f"{self._images.folder}: no images. Their names end in {', '.join(IMAGE_SUFFIXES)}.")
        for files in self._radars.values():
            if (len(files) or files.others) and not any(stem in files for stem in every_stem):
                raise InputError(
                    f"{files.folder}: no file matches an image. The scan for image/{self._stems[0]} "
                    f"has the same stem, and ends in one of {', '.join(CLOUD_SUFFIXES)}."
                )
        self._sequence = path.resolve().name
        self._mask = read_mask(file) if (file := path / "mask.png").exists() else None
        self._poses = read_poses(file, every_stem) if (file := path / "poses.csv").exists() else {}
        self._times = read_times(file, every_stem) if (file := path / "times.csv").exists() else {}
        if self._times:
            self._put_in_order_of_time()
        self._camera_name = self._keep_cameras([name for name in selection.cameras if name != "all"])
        self._own_calibrations = Files(path / "calib", CALIBRATION_SUFFIXES)
        self._is_calibration_given = selection.calib is not None
        common = selection.calib or Files(path, CALIBRATION_SUFFIXES).get("calib")
        self._calibration = read_calibration(common, self._camera_name) if common else None
        read = [files.folder for files in (*self._radars.values(), *self._lidars.values())]
        self._unread = unread_sensors(path, read, self._images)
        self._reads_radar = any(len(files) for files in self._radars.values())
        self.has_radar = self._reads_radar or "radar" in self._unread.values()

    @staticmethod
    def recognises(path: Path) -> bool:
        return (path / "image").is_dir()

    @staticmethod
    def has_split(path: Path, name: str) -> bool:
        return (path / f"{name}.txt").is_file()

    def __len__(self) -> int:
        return len(self._stems)

    def name(self, index: int) -> str:
        return self._stems[index]

    def moment(self, index: int) -> Moment:
        time = self._times.get(self._stems[index])
        if time is None:
            return Moment(self._sequence)
        return Moment(time.sequence or self._sequence, time.camera or "camera", time.time_ns)

    def problems(self) -> list[str]:
        found = [_not_read(path, kind) for path, kind in self._unread.items()]
        found += [f"{path} is not read. If it should be, name it {name}." for path, name in misnamed(self.path).items()]
        for files in self._radars.values():
            if is_often(len(missing := [stem for stem in self._stems if stem not in files]), len(self)):
                found.append(
                    f"{files.folder} has no scan for {len(missing):,} of the {len(self):,} images, such as "
                    f"{missing[0]}. A scan has its image's stem."
                )
        for files in (*self._lidars.values(), self._depths, self._boxes, self._own_calibrations):
            if (len(files) or files.others) and not any(stem in self._images for stem in files):
                found.append(f"{files.folder} is not read: no file in it has an image's stem and a known suffix.")
        if others := [name for name in self._images.others if not name.lower().endswith((".txt", ".md", ".json"))]:
            found.append(
                f"{len(others):,} entries of {self._images.folder}, such as {min(others)}, are not read. "
                f"An image's name ends in {', '.join(IMAGE_SUFFIXES)}."
            )
        if self._times and (repeats := len(self) - len(set(map(self.moment, range(len(self)))))):
            found.append(
                f"{self.path / 'times.csv'} gives {repeats:,} frames the time of another. "
                "Write more decimals, or tell them apart by a column named camera or sequence."
            )
        return found

    def notes(self) -> list[str]:
        found = [] if self.has_radar else [f"{self.path} has no radar/, so depth comes from the images alone."]
        for sensor, files in self._radars.items():
            if stems := [stem for stem in self._stems if stem in files][:20]:
                with suppress(InputError, OSError):  # it is named when the frame is read
                    stem = max(stems, key=lambda stem: files[stem].stat().st_size)
                    how = self._how_to_read(sensor, files, self._calibration_of(stem))
                    found.append(f"{files.folder}: {describe_cloud(files[stem], *how)}.")
        return found

    def calibration(self, index: int) -> Calibration:
        return self._calibration_of(self._stems[index])

    def capture(self, index: int, *, lidar: bool = False) -> Capture:
        stem = self._stems[index]
        calibration, image = self._calibration_of(stem), read_image(self._images[stem])
        radars, lidars = (self._clouds(of, stem, calibration) for of in (self._radars, self._lidars if lidar else {}))
        with about(self.path / "mask.png"):
            mask = None if self._mask is None else mask_for(image, self._mask)
        sequence, frame_id, time_ns = self.moment(index)
        return Capture(
            image, calibration, radars, lidars, stem, time_ns, frame_id, sequence, mask, self._poses.get(stem)
        )

    def sample(self, index: int, *, truth: bool = False, dense: bool = False) -> Sample:
        capture = self.capture(index, lidar=truth)
        for path, kind in () if self._reads_radar else self._unread.items():
            if kind == "radar" or (kind is None and "radar" in capture.calibration.camera_from):
                raise UnreadRadar(_not_read(path, kind))
        frame, points, depth = capture.frame(), capture.truth(), None
        if (dense or (truth and points is None)) and (file := self._depths.get(frame.name)):
            depth = read_depth_of(frame.image, file)
            depth[~np.isfinite(depth)] = 0
            if truth and points is None:
                points = points_of(depth * (depth > NEAREST_DEPTH_M))
        boxes = self._objects(capture) if truth else None
        sweep = None if boxes is None else capture.sweep()
        return Sample(frame, points, depth if dense else None, boxes=boxes, sweep=sweep)

    def _clouds(self, sensors: Mapping[str, Files], stem: str, calibration: Calibration) -> dict[str, Cloud]:
        return {
            sensor: read_cloud(files[stem], *self._how_to_read(sensor, files, calibration))
            for sensor, files in sensors.items()
            if stem in files
        }

    def _how_to_read(self, sensor: str, files: Files, calibration: Calibration) -> tuple[Names, Convention]:
        names = names_for(sensor, calibration.fields)
        if (key := (sensor, repr(names))) not in self._conventions:
            with about(files.folder):
                self._conventions[key] = convention_of(files.paths(), names)
        return names, self._conventions[key]

    def _objects(self, capture: Capture) -> Boxes | None:
        if (file := self._boxes.get(capture.name)) is None:
            return None
        lidar = next(iter(self._lidars)) if len(self._lidars) == 1 else "lidar"
        return read_boxes(file).moved(capture.calibration.extrinsic(lidar))

    def _put_in_order_of_time(self) -> None:
        if missing := [stem for stem in self._stems if stem not in self._times]:
            raise InputError(
                f"{self.path / 'times.csv'} has no time for {len(missing):,} of the images, such as {missing[0]}. "
                "Give it a row for each."
            )
        times = self._times
        self._stems.sort(
            key=lambda stem: (natural_order(times[stem].sequence), times[stem].camera, times[stem].time_ns)
        )

    def _keep_cameras(self, names: list[str]) -> str:
        """Keep the frames of these cameras of times.csv. If it has none, give the name for a Kalibr file to match."""
        known = sorted({time.camera for time in self._times.values()} - {""})
        if not known and len(names) < 2:
            return "".join(names)
        if unknown := [name for name in names if name not in known]:
            raise InputError(
                f"{self.path} has no camera {', '.join(unknown)}. "
                + (
                    f"Choose from {', '.join(known)}."
                    if known
                    else "It holds one, unless times.csv has a camera column."
                )
            )
        self._stems = [stem for stem in self._stems if not names or self._times[stem].camera in names]
        return ""

    def _listed(self, split: str) -> list[str]:
        path = self.path / f"{split}.txt"
        if not path.is_file():
            raise InputError(f"{self.path} has no {split} split. List its stems in {path.name}, or pass --split all.")
        stems = list(dict.fromkeys(read_list(path)))
        if missing := [stem for stem in stems if stem not in self._images]:
            raise InputError(
                f"{path}: {len(missing)} of its lines name no image, such as {missing[0][:80]!r}. "
                "Write one image's name a line, without its folder or suffix."
            )
        if not stems:
            raise InputError(f"{path} lists no frames. Write one image's stem a line.")
        return stems

    def _calibration_of(self, stem: str) -> Calibration:
        own = None if self._is_calibration_given else self._own_calibrations.get(stem)
        calibration = read_calibration(own, self._camera_name) if own else self._calibration
        if calibration is None:
            raise CalibrationError(f"{self.path} has neither calib.yaml nor calib/{stem}.yaml. Add one.")
        radar, lidar = (calibration.camera_from.get(sensor) for sensor in ("radar", "lidar"))
        if self._radars and self._lidars and radar is lidar is not None:
            raise CalibrationError(
                f"{calibration.source}: Tr_velo_to_cam cannot place both the radar and the LiDAR. Add Tr_radar_to_cam."
            )
        return calibration


def _not_read(path: Path, kind: str | None) -> str:
    where = f"{kind}/, or in {kind}_<name>/ for a further one" if kind else "radar/ or lidar/"
    return f"{path} seems to hold {kind or 'point'} scans, but is not read. They belong in {where}, one file an image."
