"""Look-ups in the joined tables: files, poses, cameras and boxes."""

import hashlib
from functools import cached_property
from pathlib import Path

import numpy as np

from semodepth.datasets.nuscenes import tables
from semodepth.datasets.nuscenes.cache import CachedArrays
from semodepth.errors import InputError
from semodepth.geometry import Boxes, Camera, rigid


class Index:
    """One version folder. Scenes, samples (key frames), sensors and records (readings) are row numbers."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.scenes = tables.read_scenes(folder)
        self._arrays = CachedArrays(tables.join_sensors, folder, tables.SENSOR_TABLES)
        self.channels: list[str] = self._arrays["channels"].tolist()

    @property
    def samples(self) -> np.ndarray:
        """Fields scene and time, sorted by both."""
        return self._arrays["samples"]

    @property
    def records(self) -> np.ndarray:
        """Fields sample, time (microseconds) and is_key among others, sorted by scene, sensor and time."""
        return self._arrays["records"]

    @property
    def key_records(self) -> np.ndarray:
        """(samples, sensors): each sensor's record for each key frame, or -1."""
        return self._arrays["key_records"]

    def sensors(self, modality: str) -> list[int]:
        """Every "camera", "radar" or "lidar"."""
        return np.flatnonzero(self._arrays["modalities"] == modality).tolist()

    def sensor(self, record: int) -> int:
        return int(self._arrays["calibrations"]["sensor"][self.records["calibration"][record]])

    def scene(self, record: int) -> int:
        return int(self.samples["scene"][self.records["sample"][record]])

    def stream(self, scene: int, sensor: int) -> range:
        """A sensor's records in a scene, in order of time."""
        start = scene * len(self.channels) + sensor
        return range(*self._arrays["stream_starts"][start : start + 2])

    def filenames(self, records: np.ndarray | range | list[int]) -> list[str]:
        """Relative to the folder that holds the version folder."""
        text = self._arrays["filenames"].data
        starts, lengths = self.records["name_start"][records].tolist(), self.records["name_length"][records].tolist()
        return [str(text[start : start + length], "utf-8") for start, length in zip(starts, lengths, strict=True)]

    def path(self, record: int) -> Path:
        return self.folder.parent / self.filenames([record])[0]

    def world_from_sensor(self, records: np.ndarray | range | list[int]) -> np.ndarray:
        """(N, 4, 4) float64, each at its record's own time."""
        rows = self.records[records]
        return rigid(rows["translation"], rows["rotation"]) @ self.ego_from_sensor(records)

    def ego_from_sensor(self, records: np.ndarray | range | list[int]) -> np.ndarray:
        """(N, 4, 4) float64."""
        mounts = self._arrays["calibrations"][self.records["calibration"][records]]
        return rigid(mounts["translation"], mounts["rotation"])

    def camera(self, record: int) -> Camera:
        row = self.records[record]
        (fx, _, cx), (_, fy, cy), _ = self._arrays["calibrations"]["intrinsic"][row["calibration"]].tolist()
        if min(fx, fy, row["width"], row["height"]) <= 0:
            raise InputError(
                f"The tables in {self.folder} give no camera_intrinsic, width or height for {self.path(record)}. "
                "Add them to calibrated_sensor.json and sample_data.json."
            )
        return Camera(int(row["width"]), int(row["height"]), fx, fy, cx, cy)

    def digest(self, records: np.ndarray | list[int], *extras: bytes) -> int:
        """A positive number that changes with the records' times, sizes, poses and mounts, or with the extras."""
        rows = self.records[records]
        mounts = self._arrays["calibrations"][rows["calibration"]]
        columns = [rows[name] for name in ("time", "width", "height", "translation", "rotation")]
        columns += [mounts[name] for name in ("translation", "rotation", "intrinsic")]
        content = b"".join([*(column.tobytes() for column in columns), *extras])
        return 1 + int.from_bytes(hashlib.blake2b(content, digest_size=7).digest())

    def boxes(self, scene: int) -> np.ndarray:
        """Fields sample, instance, size (width, length, height), translation and rotation, in the world."""
        return self._boxes["boxes"][slice(*self._boxes["starts"][scene : scene + 2])]

    def objects(self, record: int) -> Boxes | None:
        """The boxes of a record's key frame, in the world. None where its scene was not labelled."""
        if not (self.folder / "sample_annotation.json").is_file() or not len(labels := self.boxes(self.scene(record))):
            return None
        labels = labels[labels["sample"] == self.records["sample"][record]]
        return Boxes(rigid(labels["translation"], labels["rotation"]), labels["size"][:, [1, 0, 2]])

    @cached_property
    def _boxes(self) -> CachedArrays:
        return CachedArrays(tables.join_boxes, self.folder, tables.BOX_TABLES)
