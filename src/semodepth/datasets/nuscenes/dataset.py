"""Frames from a raw download, whole or partial."""

import logging
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from semodepth.datasets.base import Dataset, Sample, Selection
from semodepth.datasets.nuscenes.index import Index
from semodepth.datasets.nuscenes.radar import read_radar
from semodepth.datasets.nuscenes.splits import PAPERS_VAL, splits_of
from semodepth.datasets.nuscenes.tables import read_scenes
from semodepth.errors import InputError
from semodepth.frame import Frame
from semodepth.geometry import Camera, Returns, invert, project_lidar, project_radar, transform
from semodepth.io.clouds import read_cloud
from semodepth.io.images import read_image

MAIN_CAMERAS = ("CAM_FRONT", "CAMERA_LEFT_FRONT")

log = logging.getLogger(__name__)


class NuScenes(Dataset):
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

    def sample(self, index: int, *, truth: bool = False, dense: bool = False) -> Sample:
        record = int(self.images[index])
        path, camera = self.index.path(record), self.index.camera(record)
        image = read_image(path)
        if image.shape[:2] != (camera.height, camera.width):
            raise InputError(
                f"{path} is {image.shape[1]}x{image.shape[0]}, but the tables say {camera.width}x{camera.height}. "
                "Use the images as they were downloaded."
            )
        return Sample(
            Frame(image, self._returns(record, camera), camera, path.stem),
            self._truth(record, camera) if truth else None,
            tags=_tags(self.index.scenes[self.index.scene(record)].description),
        )

    def _returns(self, image: int, camera: Camera) -> Returns:
        index, radars = self.index, self._radars
        is_papers_pair = index.channels[index.sensor(image)] == "CAM_FRONT" and "RADAR_FRONT" in index.channels
        if is_papers_pair and not self._radar.sensors:
            radars = [index.channels.index("RADAR_FRONT")]
        keys: list[int] = []
        sweeps: list[int] = []
        for key in self._key_records(image, radars):
            first = max(key + 1 - self._radar.sweeps, index.stream(index.scene(key), index.sensor(key)).start)
            sweeps += range(key, first - 1, -1)
            keys += [key] * (key + 1 - first)
        ages_s = (index.records["time"][keys] - index.records["time"][sweeps]) * 1e-6
        clouds = (
            read_radar(index.path(sweep), filtered=self._radar.filter == "devkit", advance_s=age)
            for sweep, age in zip(sweeps, ages_s, strict=True)
        )
        poses = self._camera_from(sweeps, image)
        return Returns.merged([project_radar(cloud, pose, camera) for cloud, pose in zip(clouds, poses, strict=True)])

    def _truth(self, image: int, camera: Camera) -> np.ndarray | None:
        if not (sweeps := self._key_records(image, self.index.sensors("lidar"))):
            return None
        poses = self._camera_from(sweeps, image)
        clouds = (read_cloud(self.index.path(sweep)).xyz for sweep in sweeps)
        points = np.concatenate([transform(pose, xyz) for pose, xyz in zip(poses, clouds, strict=True)])
        return project_lidar(points[points[:, 2] > 0], np.eye(4), camera)

    def _key_records(self, image: int, sensors: list[int]) -> list[int]:
        records = self.index.key_records[self.index.records["sample"][image], sensors]
        return records[records >= 0].tolist()

    def _camera_from(self, sweeps: list[int], image: int) -> np.ndarray:
        """Sensor, to ego at the sensor's time, to world, to ego at the image's time, to camera."""
        world_from = self.index.world_from_sensor([image, *sweeps])
        return invert(world_from[0]) @ world_from[1:]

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
