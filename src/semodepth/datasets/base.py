"""What every data layout provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from semodepth.config.radar import RadarOptions
from semodepth.errors import InputError
from semodepth.frame import Capture, Frame
from semodepth.geometry import Boxes, Calibration, CalibrationError


class DamagedFrame(InputError):
    """One frame of a recording is unreadable; the others are sound."""


class UnreadRadar(CalibrationError):
    """A recording has radar, but none that can be read or paired. Its frames would get depth from the image alone."""


class Moment(NamedTuple):
    """Where a frame stands in its recording. The fields are those of `Frame`."""

    sequence: str = ""
    frame_id: str = "camera"
    time_ns: int | None = None


@dataclass(frozen=True)
class Selection:
    """Which frames of a data set to open. Empty fields mean every scene, and the layout's main camera."""

    split: str | None = None  # "train", "val", "test" or a name of the layout's own; None is every frame
    scenes: tuple[str, ...] = ()
    cameras: tuple[str, ...] = ()  # or ("all",)
    radar: RadarOptions = field(default_factory=RadarOptions)
    calib: Path | None = None  # for a rig folder or bag, in place of its own
    topics: tuple[str, ...] = ()  # of a bag, where it has several

    def refuse(self, path: Path, *options: str) -> None:
        """Stop at any of these fields that is set, since the layout at `path` would ignore it."""
        for option in options:
            if getattr(self, option) not in (None, (), ("all",)):
                raise InputError(f"--{option} means nothing for the data at {path}. Leave it out.")


@dataclass(frozen=True)
class Sample:
    """A frame and what is known of its true depth."""

    frame: Frame
    truth: np.ndarray | None = None  # (M, 3) float32 whole columns, rows and metres, from one LiDAR sweep
    dense: np.ndarray | None = None  # (H, W) float32 metres, 0 where unknown; for training only
    tags: frozenset[str] = frozenset()  # of "day", "night", "rain"
    boxes: Boxes | None = None  # labelled objects in the camera's frame, where the data has them and truth is asked for
    sweep: np.ndarray | None = None  # with boxes: (N, 3) metres, every LiDAR point in the camera's frame


class Dataset(ABC):
    """Frames of one layout. Opening is cheap, files are read on demand, and instances can go to loader workers.

    Where times are known, the frames of one sequence and camera come in order of time.
    """

    has_radar = True  # False where the data holds none

    @staticmethod
    def has_split(path: Path, name: str) -> bool:
        """Whether the data at `path` holds frames of a split."""
        return False

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def name(self, index: int) -> str:
        """The frame's name (its image's stem), unique in the data set, without reading the frame."""

    @abstractmethod
    def sample(self, index: int, *, truth: bool = False, dense: bool = False) -> Sample:
        """Read a frame, and the targets asked for where the data has them."""

    def samples(self, *, truth: bool = False) -> Iterator[Sample]:
        """Every frame in order."""
        return (self.sample(index, truth=truth) for index in range(len(self)))

    def moment(self, index: int) -> Moment:
        """The frame's sequence, camera and time, without reading the frame."""
        return Moment()

    def problems(self) -> list[str]:
        """What the data holds that is damaged, not read or not paired, each with its cause and what to do."""
        return []

    def notes(self) -> list[str]:
        """How the data is read: which topics and columns are used, and which are not."""
        return []


class RawDataset(Dataset):
    """A layout that has each sensor's own points and a calibration, which can therefore be checked and corrected."""

    @abstractmethod
    def capture(self, index: int, *, lidar: bool = False) -> Capture:
        """What the sensors gave for a frame, unchecked. Its mounts include the rig's motion since each one's stamp."""

    @abstractmethod
    def calibration(self, index: int) -> Calibration:
        """The frame's calibration as a file would state it: every sensor's mount, with no motion in it."""


def is_often(count: int, total: int) -> bool:
    """Whether more frames lack a scan than sensors that start and stop at different times would explain."""
    return count == total > 0 or count > max(2, total / 10)
