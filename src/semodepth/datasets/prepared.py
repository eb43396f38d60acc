"""A folder from `semodepth prepare`: the frames of its source, with dense targets.

prepared.json                          the format's version, the source and the settings
targets/<scene>/<camera>/<stem>.npz    shape; known, a bit a pixel; steps, uint16 metres x 256 for those; sweeps
"""

from dataclasses import replace
from pathlib import Path
from zipfile import BadZipFile

import msgspec
import numpy as np

from semodepth.datasets.base import Moment, RawDataset, Sample, Selection
from semodepth.datasets.nuscenes import NuScenes
from semodepth.datasets.nuscenes.index import Index
from semodepth.datasets.nuscenes.splits import splits_of
from semodepth.errors import InputError
from semodepth.frame import Capture
from semodepth.io.atomic import atomic_path
from semodepth.io.files import MB, about, read_text

FORMAT = 1
MANIFEST = "prepared.json"
STEPS_PER_METRE = 256
_DAMAGED = (BadZipFile, EOFError, KeyError, IndexError, ValueError)


class Manifest(msgspec.Struct, frozen=True):
    format: int
    source: str  # absolute, or relative to the prepared folder
    sweeps: int
    monocular: bool


class Prepared(RawDataset):
    """The prepared frames, also as the train split; or any others of the source, so that they can be scored."""

    def __init__(self, path: Path, selection: Selection) -> None:
        folders = [folder for folder in path.glob("targets/*/*") if folder.is_dir()]
        folders = [folder for folder in folders if not selection.split or "train" in splits_of(folder.parent.name)]
        if selection.split in (None, "train") and not selection.scenes:
            selection = replace(
                selection,
                scenes=tuple({folder.parent.name for folder in folders}),
                cameras=selection.cameras or tuple({folder.name for folder in folders}),
            )
        self._path = path.absolute()
        self._source = NuScenes(_source(path), selection)

    @staticmethod
    def recognises(path: Path) -> bool:
        return (path / MANIFEST).is_file()

    @staticmethod
    def has_split(path: Path, name: str) -> bool:
        return NuScenes.has_split(_source(path), name)

    def __len__(self) -> int:
        return len(self._source)

    def name(self, index: int) -> str:
        return self._source.name(index)

    def moment(self, index: int) -> Moment:
        return self._source.moment(index)

    def problems(self) -> list[str]:
        return self._source.problems()

    def notes(self) -> list[str]:
        return self._source.notes()

    def capture(self, index: int, *, lidar: bool = False) -> Capture:
        return self._source.capture(index, lidar=lidar)

    def sample(self, index: int, *, truth: bool = False, dense: bool = False) -> Sample:
        sample = self._source.sample(index, truth=truth)
        if not dense:
            return sample
        return replace(
            sample, dense=read_target(target_path(self._path, self._source.index, self._source.images[index]))
        )


def read_manifest(folder: Path) -> Manifest:
    with about(path := folder / MANIFEST):
        try:
            document = msgspec.json.decode(read_text(path, MB), type=dict)
            if document.get("format", FORMAT) != FORMAT:
                raise InputError(f"this release reads format {FORMAT}, not {document['format']}. Upgrade semodepth.")
            return msgspec.convert(document, Manifest)
        except msgspec.DecodeError as error:
            raise InputError(f"{error}. Mend the file, or prepare into a new folder.") from None


def write_manifest(folder: Path, manifest: Manifest) -> None:
    with atomic_path(folder / MANIFEST) as partial:
        partial.write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")


def target_path(folder: Path, index: Index, image: int) -> Path:
    scene, camera = index.scenes[index.scene(image)].name, index.channels[index.sensor(image)]
    return folder.joinpath("targets", scene, camera, f"{index.path(image).stem}.npz")


def write_target(path: Path, steps: np.ndarray, sweeps: int) -> None:
    """Store (H, W) uint16 metres x 256, 0 where unknown, made from so many sweeps. It reads far faster than a PNG."""
    known = steps != 0
    partial = path.with_suffix(".partial")  # a fixed name, so that resuming clears what a killed run left
    with partial.open("wb") as file:
        np.savez(
            file, sweeps=sweeps, shape=steps.shape, known=np.packbits(known), steps=steps.take(np.flatnonzero(known))
        )
    partial.replace(path)


def read_target(path: Path) -> np.ndarray:
    """(H, W) float32 metres, 0 where unknown."""
    try:
        with path.open("rb") as file, np.load(file) as stored:
            depth = np.zeros(stored["shape"], np.float32)
            known = np.flatnonzero(np.unpackbits(stored["known"]).view(bool))
            depth.ravel()[known] = stored["steps"] * np.float32(1 / STEPS_PER_METRE)
            return depth
    except FileNotFoundError:
        raise InputError(
            f"{path} has not been prepared. Run `semodepth prepare` for this scene and camera, or to its end."
        ) from None
    except _DAMAGED as error:
        raise InputError(f"{path} is damaged ({error}). Delete it and run `semodepth prepare` again.") from None


def sweeps_in_target(path: Path) -> int:
    """How many sweeps a stored target was made from; 0 if it is absent or cut off."""
    try:
        with path.open("rb") as file, np.load(file) as stored:
            return int(stored["sweeps"])
    except (FileNotFoundError, *_DAMAGED):
        return 0


def _source(folder: Path) -> Path:
    source = folder / read_manifest(folder).source
    if not NuScenes.recognises(source):
        raise InputError(f'{folder} was prepared from {source}, which is gone. Set "source" in {folder / MANIFEST}.')
    return source
