"""The files of a rig folder, and the ones that look as if they should be read but are not."""

import os
import re
from collections.abc import Collection, Iterator
from difflib import get_close_matches
from pathlib import Path

from semodepth.datasets.sensors import sensor_kind
from semodepth.errors import InputError
from semodepth.io.calibration import sensor_key
from semodepth.io.clouds import CLOUD_SUFFIXES
from semodepth.io.files import natural_order

_OPTIONAL = ("calib", "depth", "boxes", "times.csv", "poses.csv", "mask.png")
_SURELY_CLOUDS = (".pcd", ".bin", ".ply")


class Files:
    """One folder's files by stem."""

    def __init__(self, folder: Path, suffixes: tuple[str, ...]) -> None:
        self.folder = folder
        self._names: dict[str, list[str]] = {}
        self.others: list[str] = []  # the names that have none of the suffixes
        for name in os.listdir(folder) if folder.is_dir() else ():  # noqa: PTH208 (several times as fast)
            if name.startswith(".") or name in ("Thumbs.db", "desktop.ini"):
                continue
            if name.lower().endswith(suffixes):
                self._names.setdefault(name.rpartition(".")[0].removesuffix(".pcd"), []).append(name)
            else:
                self.others.append(name)

    def stems(self) -> list[str]:
        """In natural order: 9 comes before 10."""
        return sorted(self._names, key=natural_order)

    def paths(self) -> list[Path]:
        return [self.folder / self._names[stem][0] for stem in self.stems()]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __contains__(self, stem: str) -> bool:
        return stem in self._names

    def __getitem__(self, stem: str) -> Path:
        names = self._names[stem]
        if len(names) > 1:
            raise InputError(f"{self.folder} has both {' and '.join(sorted(names))}. Keep one of them.")
        return self.folder / names[0]

    def get(self, stem: str) -> Path | None:
        return self[stem] if stem in self else None


def sensor_folders(root: Path, kind: str) -> dict[str, Files]:
    """radar/ and each radar_<name>/, or the same for lidar, by the calibration's names for them."""
    found: dict[str, Files] = {}
    for folder in sorted(root.iterdir()):
        if re.match(f"{kind}(_|$)", name := sensor_key(folder.name)) and folder.is_dir():
            if name in found:
                raise InputError(f"{found[name].folder} and {folder} are both the sensor {name}. Rename one.")
            found[name] = Files(folder, CLOUD_SUFFIXES)
    return found


def unread_sensors(root: Path, read: Collection[Path], images: Files) -> dict[Path, str | None]:
    """Files and folders that seem to hold scans but are not `read`: "radar", "lidar", or None if it could be either."""
    found = {}
    for path in sorted(root.iterdir()):
        if path in read or path.name.startswith(".") or path.name == "image":
            continue
        kind = sensor_kind(path.name)
        if kind and path.is_dir():
            holds_scans = any(part.is_dir() or part.suffix.lower() != ".jpg" for part in path.glob("[!.]*"))
        elif path.is_dir():
            holds_scans = any(stem in images for stem in Files(path, _SURELY_CLOUDS))
        else:  # a link whose target has gone is neither file nor folder
            holds_scans = bool(kind) and (not path.exists() or path.suffix.lower() in (*_SURELY_CLOUDS, ".csv", ".npy"))
        if holds_scans:
            found[path] = kind
    return found


def misnamed(root: Path) -> dict[Path, str]:
    """Entries whose names are nearly that of an optional one which is absent, such as Times.csv or depths/."""
    absent = [name for name in _OPTIONAL if not (root / name).exists()]
    found = {}
    for path in sorted(root.iterdir()):
        names = {name.partition(".")[0]: name for name in absent if ("." not in name) == path.is_dir()}
        stem = {"timestamps": "times", "bboxes": "boxes"}.get(path.stem.lower(), path.stem.lower())
        if close := get_close_matches(stem, names, 1, cutoff=0.85):
            found[path] = names[close[0]]
    return found
