"""View-of-Delft: a KITTI-style tree for each sensor."""

from pathlib import Path

import numpy as np

from semodepth.datasets.base import Dataset, Sample, Selection
from semodepth.datasets.lists import image_stems
from semodepth.errors import InputError
from semodepth.frame import Frame
from semodepth.geometry import Camera, Cloud, project_lidar, project_radar
from semodepth.io.calibration import read_calibration
from semodepth.io.clouds import read_cloud
from semodepth.io.images import read_image

_RADAR_FIELDS = ("x", "y", "z", "rcs", "v_r", "v_r_compensated", "time")
_LIDAR_FIELDS = ("x", "y", "z", "intensity")


class ViewOfDelft(Dataset):
    def __init__(self, path: Path, selection: Selection) -> None:
        selection.refuse(path, "scenes", "cameras", "calib", "topics")
        self._root = root = path.absolute()
        self._images = _in_either_tree(root, "training/image_2")
        listing = _in_either_tree(root, f"ImageSets/{selection.split}.txt") if selection.split else None
        self._stems = image_stems(self._images, ".jpg", listing)
        sweeps = selection.radar.sweeps
        names = ["radar"] if sweeps == 1 else [f"radar_{sweeps}_scans", f"radar_{sweeps}frames"]
        if not (radars := [root / name for name in names if (root / name).is_dir()]):
            raise InputError(f"{root} has no {' or '.join(names)}. View-of-Delft offers 1, 3 or 5 radar sweeps.")
        self._radar = radars[0]

    @staticmethod
    def recognises(path: Path) -> bool:
        return (path / "radar" / "training" / "velodyne").is_dir()

    @staticmethod
    def has_split(path: Path, name: str) -> bool:
        return _in_either_tree(path, f"ImageSets/{name}.txt").is_file()

    def __len__(self) -> int:
        return len(self._stems)

    def name(self, index: int) -> str:
        return self._stems[index]

    def sample(self, index: int, *, truth: bool = False, dense: bool = False) -> Sample:
        stem = self._stems[index]
        image = read_image(self._images / f"{stem}.jpg")

        def read(tree: Path, calibrations: str, fields: tuple[str, ...]) -> tuple[Cloud, np.ndarray, Camera]:
            calibration = read_calibration(self._root / calibrations / "training" / "calib" / f"{stem}.txt")
            cloud = read_cloud(tree / "training" / "velodyne" / f"{stem}.bin", fields)
            return cloud, calibration.extrinsic("lidar"), calibration.camera_for(image)  # Tr_velo_to_cam, for both

        radar, camera_from_radar, camera = read(self._radar, "radar", _RADAR_FIELDS)
        frame = Frame(image, project_radar(radar, camera_from_radar, camera), camera, stem)
        if not truth:
            return Sample(frame)
        lidar, camera_from_lidar, _ = read(self._root / "lidar", "lidar", _LIDAR_FIELDS)
        return Sample(frame, project_lidar(lidar.xyz, camera_from_lidar, camera))


def _in_either_tree(root: Path, name: str) -> Path:
    """The radar tree often holds only links to the LiDAR tree's images and lists, which do not survive every copy."""
    return root / ("lidar" if (root / "lidar" / name).exists() else "radar") / name
