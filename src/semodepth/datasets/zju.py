"""ZJU-4DRadarCam, cropped as its papers crop it."""

import logging
from pathlib import Path

import numpy as np

from semodepth.datasets.base import Dataset, Sample, Selection
from semodepth.datasets.lists import image_stems, points_of, read_depth_of, read_list
from semodepth.errors import InputError
from semodepth.frame import Frame
from semodepth.geometry import Camera, Returns
from semodepth.io.clouds import read_projected
from semodepth.io.images import read_image

FULL_HEIGHT, TOP, HEIGHT = 720, 240, 300
CAMERA = Camera(1280, FULL_HEIGHT, 643.671, 643.543, 631.350, 367.310)  # from its authors; not in the download

log = logging.getLogger(__name__)


class Zju(Dataset):
    def __init__(self, path: Path, selection: Selection) -> None:
        selection.refuse(path, "scenes", "cameras", "calib", "topics")
        self._folder = folder = _data_folder(path).absolute()
        split = selection.split
        self._stems = image_stems(folder / "image", ".png", folder / f"{split}.txt" if split else None)
        if split == "val":
            listed, unseen = self._stems, _unseen_validation(folder)
            self._stems = [stem for stem in listed if stem in unseen]
            if not self._stems:
                raise InputError(
                    f"Every frame of {folder / 'val.txt'} is also in test.txt or train.txt, so it cannot validate. "
                    "Move a stretch of train.txt's lines there, or ask for --split test."
                )
            if shared := len(listed) - len(self._stems):
                log.warning(f"{shared:,} frames of {folder / 'val.txt'} are in test.txt or train.txt and are left out.")

    @staticmethod
    def recognises(path: Path) -> bool:
        is_rig = any(path.glob("calib*"))
        return all((_data_folder(path) / name).is_dir() for name in ("image", "gt")) and not is_rig

    @staticmethod
    def has_split(path: Path, name: str) -> bool:
        folder = _data_folder(path)
        return (folder / f"{name}.txt").is_file() and (name != "val" or bool(_unseen_validation(folder)))

    def __len__(self) -> int:
        return len(self._stems)

    def name(self, index: int) -> str:
        return self._stems[index]

    def sample(self, index: int, *, truth: bool = False, dense: bool = False) -> Sample:
        stem = self._stems[index]
        image = read_image(self._folder / "image" / f"{stem}.png")
        top, height = (TOP, HEIGHT) if len(image) == FULL_HEIGHT else (0, len(image))
        rows, width = slice(top, top + height), image.shape[1]
        points = read_projected(self._folder / "radar" / f"{stem}.npy") - (0, top, 0)
        returns = Returns.from_projected(points, has_elevation=True).in_view(width, height)
        camera = CAMERA.cropped(0, TOP, width, HEIGHT) if (width, height) == (CAMERA.width, HEIGHT) else None

        def depth(kind: str) -> np.ndarray:
            return read_depth_of(image, self._folder / kind / f"{stem}.png")[rows]

        frame = Frame(image[rows], returns, camera, stem)
        return Sample(frame, points_of(depth("gt")) if truth else None, depth("gt_interp") if dense else None)


def _data_folder(path: Path) -> Path:
    return path / "data" if (path / "data" / "image").is_dir() else path


def _unseen_validation(folder: Path) -> set[str]:
    """Papers choose their checkpoint on this data set's test frames. Here those never count as validation."""
    others = (folder / "test.txt", folder / "train.txt")
    return set(read_list(folder / "val.txt")).difference(*(read_list(path) for path in others if path.is_file()))
