"""Frames from a raw download, whole or partial."""

import logging
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from semodepth.datasets.base import Moment, RawDataset, Sample, Selection, is_often
from semodepth.datasets.nuscenes.index import Index
from semodepth.datasets.nuscenes.radar import read_radar
from semodepth.datasets.nuscenes.splits import PAPERS_VAL, splits_of
from semodepth.datasets.nuscenes.tables import read_scenes
from semodepth.errors import InputError
from semodepth.frame import Capture
from semodepth.geometry import Calibration, Camera, Cloud, Returns, invert, project_radar
from semodepth.io.clouds import read_cloud
from semodepth.io.images import read_image

MAIN_CAMERAS = ("CAM_FRONT", "CAMERA_LEFT_FRONT")

log = logging.getLogger(__name__)


class NuScenes(RawDataset):
    """The key frames whose images are on disk, in order of scene, camera and time."""

    def __init__(self, path: Path, selection: Selection) -> None:
        selection.refuse(path, "calib", "topics")
        folder, scenes = _choose_scenes(path, selection)
        self.index = index = Index(folder)
        self._radar = selection.radar
        self._radars = self._named("radar", self._radar.sensors)
        self.has_radar = bool(self._radars)
        main = [name for name in MAIN_CAMERAS if name in index.channels]
        cameras = self._named("camera", selection.cameras or main)

        scene_of_sample = index.samples["scene"]
        chosen = np.isin(scene_of_sample, scenes)
        if selection.split == PAPERS_VAL:
            chosen &= np.diff(scene_of_sample, append=-1) == 0
        listed = index.key_records[chosen][:, cameras].ravel()
        listed = np.sort(listed[listed >= 0])
        self.images = listed[on_disk(index, listed)]  # the record of each frame's image
        if len(self.images) == 0:
            example = f", such as {index.path(listed[0])}" if len(listed) else ""
            raise InputError(f"None of the chosen frames has its image on disk{example}. Unpack the key frames there.")
        if absent := len(listed) - len(self.images):
            log.warning(f"{absent:,} of the {len(listed):,} chosen frames have no image in {path} and are left out.")

    @staticmethod
    def recognises(path: Path) -> bool:
        return bool(_version_folders(path))

    @staticmethod
    def has_split(path: Path, name: str) -> bool:
        return name in _splits(path)

    def __len__(self) -> int:
        return len(self.images)

    def name(self, index: int) -> str:
        return self.index.path(self.images[index]).stem

    def moment(self, index: int) -> Moment:
        tables, record = self.index, self.images[index]
        scene, camera = tables.scenes[tables.scene(record)].name, tables.channels[tables.sensor(record)]
        return Moment(scene, camera, 1000 * int(tables.records["time"][record]))

    def problems(self) -> list[str]:
        keys = self.index.key_records[self.index.records["sample"][self.images]][:, self._radars]
        if not self.has_radar or not is_often(count := int((keys < 0).all(axis=1).sum()), len(self)):
            return []
        return [f"The tables in {self.index.folder} give no radar sweep for {count:,} of the {len(self):,} frames."]

    def notes(self) -> list[str]:
        kept = "unfiltered" if self._radar.filter == "none" else "filtered as by the devkit"
        radar = f"{self._radar.sweeps} radar sweep{'s' * (self._radar.sweeps > 1)} a frame, {kept}"
        return [f"{self.index.folder}: {radar if self.has_radar else 'no radar'}."]

    def capture(self, index: int, *, lidar: bool = False) -> Capture:
        """Of each radar, the key frame's sweep alone."""
        tables, record = self.index, int(self.images[index])
        path, camera = tables.path(record), tables.camera(record)
        image = read_image(path)
        if image.shape[:2] != (camera.height, camera.width):
            raise InputError(
                f"{path} is {image.shape[1]}x{image.shape[0]}, but the tables say {camera.width}x{camera.height}. "
                "Use the images as they were downloaded."
            )
        radar_keys = self._radar_keys(record)
        lidar_keys = self._key_records(record, tables.sensors("lidar") if lidar else [])
        radars = {name: self._sweep(key, key) for name, key in radar_keys.items()}
        lidars = {name: read_cloud(tables.path(key)) for name, key in lidar_keys.items()}
        keys = {**radar_keys, **lidar_keys}
        mounts = dict(zip(keys, self._camera_from(list(keys.values()), record), strict=True))
        in_world, on_rig = tables.world_from_sensor([record])[0], tables.ego_from_sensor([record])[0]
        calibration = self._calibration(record, mounts, on_rig)
        scene, frame_id, time_ns = self.moment(index)
        return Capture(image, calibration, radars, lidars, path.stem, time_ns, frame_id, scene, None, in_world, on_rig)

    def calibration(self, index: int) -> Calibration:
        record = int(self.images[index])
        keys = {**self._radar_keys(record), **self._key_records(record, self.index.sensors("lidar"))}
        on_rig = self.index.ego_from_sensor([record, *keys.values()])
        return self._calibration(record, dict(zip(keys, invert(on_rig[0]) @ on_rig[1:], strict=True)), on_rig[0])

    def sample(self, index: int, *, truth: bool = False, dense: bool = False) -> Sample:
        tables, record = self.index, int(self.images[index])
        capture = self.capture(index, lidar=truth)
        frame = capture.frame(checked=False)
        if self._radar.sweeps > 1:
            frame = replace(frame, returns=self._accumulated(record, capture.calibration.camera))
        objects = tables.objects(record) if truth else None
        return Sample(
            frame,
            capture.truth(),
            tags=_tags(tables.scenes[tables.scene(record)].description),
            boxes=None if objects is None else objects.moved(invert(tables.world_from_sensor([record])[0])),
            sweep=None if objects is None else capture.sweep(),
        )

    def _calibration(self, image: int, mounts: dict[str, np.ndarray], rig_from_camera: np.ndarray) -> Calibration:
        # nuScenes' ego frame lies on the road. Nothing is known of others that share its layout.
        height_m = float(rig_from_camera[2, 3]) if "RADAR_FRONT" in self.index.channels else None
        camera, source = self.index.camera(image), str(self.index.folder)
        return Calibration(camera, mounts, source=source, camera_height_m=height_m, up=rig_from_camera[2, :3])

    def _accumulated(self, image: int, camera: Camera) -> Returns:
        """The returns of each radar's key sweep and of those before it."""
        tables, seen = self.index, []
        for key in self._radar_keys(image).values():
            first = max(key + 1 - self._radar.sweeps, tables.stream(tables.scene(key), tables.sensor(key)).start)
            sweeps = list(range(key, first - 1, -1))
            for sweep, mount in zip(sweeps, self._camera_from(sweeps, image), strict=True):
                seen.append(project_radar(self._sweep(sweep, key), mount, camera))
        return Returns.merged(seen)

    def _sweep(self, record: int, key: int) -> Cloud:
        age_s = (self.index.records["time"][key] - self.index.records["time"][record]) * 1e-6
        return read_radar(self.index.path(record), filtered=self._radar.filter == "devkit", advance_s=age_s)

    def _radar_keys(self, image: int) -> dict[str, int]:
        channels = self.index.channels
        if channels[self.index.sensor(image)] == "CAM_FRONT" and "RADAR_FRONT" in channels and not self._radar.sensors:
            return self._key_records(image, [channels.index("RADAR_FRONT")])  # the papers' pair
        return self._key_records(image, self._radars)

    def _camera_from(self, sweeps: list[int], image: int) -> np.ndarray:
        """Sensor, to ego at the sensor's time, to world, to ego at the image's time, to camera."""
        world_from = self.index.world_from_sensor([image, *sweeps])
        return invert(world_from[0]) @ world_from[1:]

    def _key_records(self, image: int, sensors: list[int]) -> dict[str, int]:
        """By the sensors' names in a calibration: radar or lidar if there is one, else the channels."""
        tables = self.index
        records = tables.key_records[tables.records["sample"][image], sensors].tolist()
        names = [tables.channels[sensor].lower() for sensor in sensors]
        if len(sensors) == 1:
            names = ["radar" if sensors[0] in tables.sensors("radar") else "lidar"]
        return {name: record for name, record in zip(names, records, strict=True) if record >= 0}

    def _named(self, modality: str, names: Sequence[str]) -> list[int]:
        """The sensors of these names; with no name, or "all", every one."""
        sensors = {self.index.channels[sensor].upper(): sensor for sensor in self.index.sensors(modality)}
        wanted = {name.upper() for name in names}
        if unknown := wanted - {"ALL", *sensors}:
            raise InputError(
                f"{self.index.folder} has no {modality} {', '.join(sorted(unknown))}. "
                f"Choose from: {', '.join(sorted(sensors))}, all."
            )
        return [sensor for name, sensor in sensors.items() if not wanted or wanted & {name, "ALL"}]


def on_disk(index: Index, records: np.ndarray) -> np.ndarray:
    """Whether each record's file exists, from one listing of each folder."""
    filenames = index.filenames(records)
    present: set[str] = set()
    for folder in {filename.rpartition("/")[0] for filename in filenames}:
        with suppress(FileNotFoundError):
            names = os.listdir(index.folder.parent / folder)  # noqa: PTH208 (a Path for each file is slow)
            present.update(f"{folder}/{name}" if folder else name for name in names)
    return np.array([filename in present for filename in filenames], bool)


def _version_folders(path: Path) -> list[Path]:
    """The table folders of a download; or the folder itself, by which a user chooses among them."""
    if (path / "scene.json").is_file():
        return [path.absolute()]
    return sorted(table.parent.absolute() for table in path.glob("v[0-9]*/scene.json"))


def _splits(path: Path) -> set[str]:
    scenes = (scene for folder in _version_folders(path) for scene in read_scenes(folder))
    return {split for scene in scenes for split in splits_of(scene.name)}


def _choose_scenes(path: Path, selection: Selection) -> tuple[Path, list[int]]:
    """The version folder that holds most of the chosen scenes, and their rows."""
    names = {folder: [scene.name for scene in read_scenes(folder)] for folder in _version_folders(path)}

    def is_chosen(name: str) -> bool:
        in_split = selection.split is None or selection.split in splits_of(name)
        return in_split and (not selection.scenes or name in selection.scenes)

    rows = {folder: [row for row, name in enumerate(names[folder]) if is_chosen(name)] for folder in names}
    folder = max(reversed(rows), key=lambda folder: len(rows[folder]))
    if not names[folder]:
        raise InputError(f"{folder / 'scene.json'} lists no scenes. Unpack it again.")
    if unknown := sorted(set(selection.scenes) - {names[folder][row] for row in rows[folder]}):
        where = f"The {selection.split} split of {folder}" if selection.split else folder
        raise InputError(f"{where} has no scene {', '.join(unknown)}. Its tables list {_some(names[folder])}.")
    if not rows[folder]:
        raise InputError(
            f"{path} has no scene of the split {selection.split!r}. "
            f"Choose --split from {', '.join([*sorted(_splits(path)), 'all'])}, or give --scenes."
        )
    if len(names) > 1:
        log.info(f"Reading the tables in {folder}.")
    return folder, rows[folder]


def _some(names: list[str]) -> str:
    return ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")


def _tags(description: str) -> frozenset[str]:
    text = description.lower()
    if tags := re.findall(r"\b(?:weather|daytime)\.\w+", text):  # TruckScenes
        night, rain = "daytime.night" in tags, "weather.rain" in tags
    else:  # the rule of nuScenes' maintainers, which papers follow: "after rain" is rain
        night, rain = "night" in text, "rain" in text
    return frozenset(["night" if night else "day", *["rain"] * rain])
