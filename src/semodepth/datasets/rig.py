"""A rig folder: a user's own recordings, one file a frame for each sensor."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from semodepth.datasets.base import Dataset, Sample, Selection
from semodepth.datasets.lists import points_of, read_depth_of, read_list
from semodepth.errors import InputError
from semodepth.frame import Capture, read_clouds
from semodepth.geometry import Calibration, CalibrationError
from semodepth.geometry.points import NEAREST_DEPTH_M
from semodepth.io.calibration import CALIBRATION_SUFFIXES, read_calibration, sensor_key
from semodepth.io.clouds import CLOUD_SUFFIXES
from semodepth.io.depth import DEPTH_SUFFIXES
from semodepth.io.files import natural_order
from semodepth.io.images import IMAGE_SUFFIXES, read_image


class RigFolder(Dataset):
    def __init__(self, path: Path, selection: Selection = Selection()) -> None:  # noqa: B008
        self.path = Path(path)
        selection.refuse(path, "scenes", "topics")
        self._camera_name = "".join(selection.cameras[:1])
        self._images = _Files(self.path / "image", IMAGE_SUFFIXES)
        self._depths = _Files(self.path / "depth", DEPTH_SUFFIXES)
        self._radars, self._lidars = self._sensors("radar"), self._sensors("lidar")
        self._stems = self._listed(selection.split) if selection.split not in (None, "all") else self._images.stems()
        if not self._stems:
            raise InputError(f"{self._images.folder}: no images. Their names end in {', '.join(IMAGE_SUFFIXES)}.")
        for files in self._radars.values():
            if any(files.folder.glob("[!.]*")) and not set(files.stems()) & set(self._images.stems()):
                raise InputError(
                    f"{files.folder}: no file matches an image. The scan for image/{self._stems[0]} "
                    f"has the same stem, and ends in one of {', '.join(CLOUD_SUFFIXES)}."
                )
        self._own_calibrations = _Files(self.path / "calib", () if selection.calib else CALIBRATION_SUFFIXES)
        common = selection.calib or _Files(self.path, CALIBRATION_SUFFIXES).get("calib")
        self._calibration = read_calibration(common, self._camera_name) if common else None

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

    def capture(self, index: int, *, lidar: bool = False) -> Capture:
        """The frame's files, unchecked."""
        stem = self._stems[index]
        calibration = self._calibration_of(stem)
        radars, lidars = (
            read_clouds({name: path for name, files in sensors.items() if (path := files.get(stem))}, calibration)
            for sensors in (self._radars, self._lidars if lidar else {})
        )
        return Capture(read_image(self._images[stem]), calibration, radars, lidars, stem)

    def sample(self, index: int, *, truth: bool = False, dense: bool = False) -> Sample:
        capture = self.capture(index, lidar=truth)
        frame, points, depth = capture.frame(), capture.truth(), None
        if (dense or (truth and points is None)) and (path := self._depths.get(frame.name)):
            depth = read_depth_of(frame.image, path)
            depth[~np.isfinite(depth)] = 0
            if truth and points is None:
                points = points_of(depth * (depth > NEAREST_DEPTH_M))
        return Sample(frame, points, depth if dense else None)

    def _sensors(self, kind: str) -> Mapping[str, "_Files"]:
        """radar/, and radar_<name>/ for each further one."""
        folders = [folder for folder in sorted(self.path.iterdir()) if folder.is_dir()]
        named = {sensor_key(folder.name): folder for folder in folders}
        return {name: _Files(path, CLOUD_SUFFIXES) for name, path in named.items() if re.match(f"{kind}(_|$)", name)}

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
        own = self._own_calibrations.get(stem)
        calibration = read_calibration(own, self._camera_name) if own else self._calibration
        if calibration is None:
            raise CalibrationError(f"{self.path} has neither calib.yaml nor calib/{stem}.yaml. Add one.")
        radar, lidar = (calibration.camera_from.get(sensor) for sensor in ("radar", "lidar"))
        if self._radars and self._lidars and radar is lidar is not None:
            raise CalibrationError(
                f"{calibration.source}: Tr_velo_to_cam cannot place both the radar and the LiDAR. Add Tr_radar_to_cam."
            )
        return calibration


class _Files:
    """One folder's files by stem."""

    def __init__(self, folder: Path, suffixes: tuple[str, ...]) -> None:
        self.folder = folder
        self._names: dict[str, list[str]] = {}
        for name in os.listdir(folder) if folder.is_dir() else ():  # noqa: PTH208 (several times as fast)
            if name.lower().endswith(suffixes) and not name.startswith("."):
                self._names.setdefault(name.rpartition(".")[0].removesuffix(".pcd"), []).append(name)

    def stems(self) -> list[str]:
        """In natural order: 9 comes before 10."""
        return sorted(self._names, key=natural_order)

    def __contains__(self, stem: str) -> bool:
        return stem in self._names

    def __getitem__(self, stem: str) -> Path:
        names = self._names[stem]
        if len(names) > 1:
            raise InputError(f"{self.folder} has both {' and '.join(sorted(names))}. Keep one of them.")
        return self.folder / names[0]

    def get(self, stem: str) -> Path | None:
        return self[stem] if stem in self else None  # noqa: SIM401
