"""View-of-Delft: a KITTI-style tree for each sensor."""

from dataclasses import replace
from pathlib import Path

from semodepth.datasets.base import RawDataset, Sample, Selection
from semodepth.datasets.lists import image_stems
from semodepth.errors import InputError
from semodepth.frame import Capture
from semodepth.geometry import Calibration
from semodepth.io.calibration import read_calibration
from semodepth.io.clouds import read_cloud
from semodepth.io.images import read_image

_RADAR_FIELDS = ("x", "y", "z", "rcs", "v_r", "v_r_compensated", "time")
_LIDAR_FIELDS = ("x", "y", "z", "intensity")


class ViewOfDelft(RawDataset):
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
        capture = self.capture(index, lidar=truth)
        return Sample(capture.frame(checked=False), capture.truth())

    def calibration(self, index: int) -> Calibration:
        return self.capture(index, lidar=(self._root / "lidar" / "training" / "velodyne").is_dir()).calibration

    def capture(self, index: int, *, lidar: bool = False) -> Capture:
        stem = self._stems[index]
        calibrations = {
            sensor: read_calibration(self._root / sensor / "training" / "calib" / f"{stem}.txt")
            for sensor in ("radar", "lidar")[: 1 + lidar]
        }
        mounts = {sensor: own.extrinsic("lidar") for sensor, own in calibrations.items()}  # Tr_velo_to_cam, for both
        scan = Path("training", "velodyne", f"{stem}.bin")
        radars = {"radar": read_cloud(self._radar / scan, _RADAR_FIELDS)}
        lidars = {"lidar": read_cloud(self._root / "lidar" / scan, _LIDAR_FIELDS)} if lidar else {}
        calibration = replace(calibrations["radar"], camera_from=mounts)
        return Capture(read_image(self._images / f"{stem}.jpg"), calibration, radars, lidars, stem)


def _in_either_tree(root: Path, name: str) -> Path:
    """The radar tree often holds only links to the LiDAR tree's images and lists, which do not survive every copy."""
    return root / ("lidar" if (root / "lidar" / name).exists() else "radar") / name
