"""A rig folder: a user's own recordings, one file a frame for each sensor."""

import os
from pathlib import Path

import numpy as np

from semodepth.datasets.base import Dataset, Sample, Selection
from semodepth.errors import InputError
from semodepth.frame import Frame
from semodepth.geometry import Calibration, Returns, project_lidar, project_radar
from semodepth.io.calibration import read_calibration
from semodepth.io.clouds import CLOUD_SUFFIXES, read_cloud
from semodepth.io.depth import DEPTH_SUFFIXES, read_depth
from semodepth.io.files import MB, about, read_text
from semodepth.io.images import IMAGE_SUFFIXES, read_image


class RigFolder(Dataset):
    def __init__(self, path: Path, selection: Selection = Selection()) -> None:
        self.path = Path(path)
        self._images = _by_stem(self.path / "image", IMAGE_SUFFIXES)
        self._files = {n: _by_stem(self.path / n, CLOUD_SUFFIXES) for n in ("radar", "lidar")}
        self._depths = _by_stem(self.path / "depth", DEPTH_SUFFIXES)
        self._stems = sorted(self._images)
        if selection.split not in (None, "all"):
            self._stems = read_text(self.path / f"{selection.split}.txt", MB).split()

    @staticmethod
    def recognises(path: Path) -> bool:
        return (path / "image").is_dir() and ((path / "calib.yaml").is_file() or (path / "calib").is_dir())

    @staticmethod
    def has_split(path: Path, name: str) -> bool:
        return (path / f"{name}.txt").is_file()

    def __len__(self) -> int:
        return len(self._stems)

    def name(self, index: int) -> str:
        return self._stems[index]

    def sample(self, index: int, *, truth: bool = False, dense: bool = False) -> Sample:
        stem = self._stems[index]
        own = self.path / "calib" / f"{stem}.yaml"
        c = read_calibration(own if own.exists() else self.path / "calib.yaml")
        returns = Returns.from_projected()
        if stem in self._files["radar"]:
            returns = project_radar(read_cloud(self._files["radar"][stem]), c.extrinsic("radar"), c.camera)
        depth = read_depth(self._depths[stem]) if stem in self._depths and (truth or dense) else None
        points = None
        if truth and stem in self._files["lidar"]:
            points = project_lidar(read_cloud(self._files["lidar"][stem]).xyz, c.extrinsic("lidar"), c.camera)
        elif truth and depth is not None:
            rows, columns = np.nonzero(depth > 1)
            points = np.column_stack([columns, rows, depth[rows, columns]]).astype(np.float32)
        return Sample(Frame(read_image(self._images[stem]), returns, c.camera, stem), points, depth if dense else None)


def _by_stem(folder: Path, suffixes: tuple[str, ...]) -> dict[str, Path]:
    return {p.stem: p for p in folder.glob("*") if p.suffix.lower() in suffixes}
