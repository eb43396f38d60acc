"""Frames from a raw download, whole or partial."""

import logging
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from semodepth.datasets.base import Moment, RawDataset, Sample, Selection
from semodepth.datasets.nuscenes.index import Index
from semodepth.datasets.nuscenes.radar import read_radar
from semodepth.datasets.nuscenes.splits import PAPERS_VAL, splits_of
from semodepth.datasets.nuscenes.tables import read_scenes
from semodepth.errors import InputError
from semodepth.frame import Capture
from semodepth.geometry import Calibration, Cloud, Returns, Scan, invert, project_radar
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

    def notes(self) -> list[str]:
        kept = "every return" if self._radar.filter == "none" else "the returns that the devkit keeps"
        return [f"{self.index.folder}: {kept} of {self._radar.sweeps} radar sweep(s) a frame."]

    def capture(self, index: int, *, lidar: bool = False) -> Capture:
        """Of each radar, the key frame's sweep alone."""
        return self._read(index, lidar, sweeps=1)[0]

    def sample(self, index: int, *, truth: bool = False, dense: bool = False) -> Sample:
        record = int(self.images[index])
        capture, sweeps = self._read(index, truth, self._radar.sweeps)
        returns = Returns.merged([project_radar(*sweep, capture.calibration.camera) for sweep in sweeps])
        frame = replace(replace(capture, radars={}).frame(checked=False), returns=returns, scans=capture.scans())
        objects = self.index.objects(record) if truth else None
        return Sample(
            frame,
            capture.truth(),
            tags=_tags(self.index.scenes[self.index.scene(record)].description),
            boxes=None if objects is None else objects.moved(invert(self.index.world_from_sensor([record])[0])),
        )

    def _read(self, index: int, lidar: bool, sweeps: int) -> tuple[Capture, list[Scan]]:
        """The frame's files, and so many sweeps of each radar as the papers give them to a network."""
        tables, record = self.index, int(self.images[index])
        path, camera = tables.path(record), tables.camera(record)
        image = read_image(path)
        if image.shape[:2] != (camera.height, camera.width):
            raise InputError(
                f"{path} is {image.shape[1]}x{image.shape[0]}, but the tables say {camera.width}x{camera.height}. "
                "Use the images as they were downloaded."
            )
        sequence, frame_id, time_ns = self.moment(index)
        is_papers_pair = frame_id == "CAM_FRONT" and "RADAR_FRONT" in tables.channels and not self._radar.sensors
        radar_keys = self._key_records(
            record, [tables.channels.index("RADAR_FRONT")] if is_papers_pair else self._radars
        )
        lidar_keys = self._key_records(record, tables.sensors("lidar") if lidar else [])
        # Sensor, to ego at the sensor's time, to world, to ego at the image's time, to camera.
        world_from_camera, rig_from_camera = tables.world_from_sensor([record])[0], tables.ego_from_sensor([record])[0]
        camera_from_world = invert(world_from_camera)
        keys = {**radar_keys, **lidar_keys}
        mounts = dict(zip(keys, camera_from_world @ tables.world_from_sensor(list(keys.values())), strict=True))

        radars: dict[str, Cloud] = {}
        seen = []
        for name, key in radar_keys.items():
            first = max(key + 1 - sweeps, tables.stream(tables.scene(key), tables.sensor(key)).start)
            for sweep in range(key, first - 1, -1):
                age_s = (tables.records["time"][key] - tables.records["time"][sweep]) * 1e-6
                recorded, cloud = read_radar(
                    tables.path(sweep), filtered=self._radar.filter == "devkit", advance_s=age_s
                )
                radars.setdefault(name, recorded)
                mount = mounts[name] if sweep == key else camera_from_world @ tables.world_from_sensor([sweep])[0]
                seen.append(Scan(cloud, mount))
        lidars = {name: read_cloud(tables.path(key)) for name, key in lidar_keys.items()}
        # nuScenes' ego frame lies on the road. Nothing is known of others that share its layout.
        height_m = float(rig_from_camera[2, 3]) if "RADAR_FRONT" in tables.channels else None
        up, source = rig_from_camera[2, :3], str(tables.folder)
        calibration = Calibration(camera, mounts, source=source, camera_height_m=height_m, up=up)
        known = {"world_from_camera": world_from_camera, "rig_from_camera": rig_from_camera}
        return Capture(image, calibration, radars, lidars, path.stem, time_ns, frame_id, sequence, **known), seen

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
