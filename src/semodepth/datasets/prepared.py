"""A folder from `semodepth prepare`: the frames of its source, with dense targets.

prepared.json                          the format's version, the source and the settings
targets/<scene>/<camera>/<stem>.npz    shape; known, a bit a pixel; steps, uint16 metres x 256 for those; `Origin`
"""

import json
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import msgspec
import numpy as np

from semodepth.datasets.base import Moment, RawDataset, Sample, Selection
from semodepth.datasets.nuscenes import NuScenes
from semodepth.datasets.nuscenes.index import Index
from semodepth.datasets.nuscenes.splits import splits_of
from semodepth.errors import InputError
from semodepth.frame import Capture
from semodepth.geometry import Calibration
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


class Origin(NamedTuple):
    """What a target was made from. Targets from before the digests have 0 for them."""

    sweeps: int
    view: int = 0  # a digest of its image's camera and pose
    inputs: int = 0  # a digest of the LiDAR files and poses, the boxes and any monocular estimate


class Prepared(RawDataset):
    """The prepared frames, also as the train split; or any others of the source, so that they can be scored."""

    def __init__(self, path: Path, selection: Selection) -> None:
        views = {
            (scene, camera)
            for scene, camera in _prepared_views(path)
            if (not selection.split or selection.split in splits_of(scene))
            and (not selection.scenes or scene in selection.scenes)
        }
        scenes = {scene for scene, _ in views}
        is_prepared = scenes >= set(selection.scenes) if selection.scenes else selection.split in (None, "train")
        takes_views = bool(views) and is_prepared and not selection.cameras
        if views and is_prepared:
            cameras = selection.cameras or tuple({camera for _, camera in views})
            selection = replace(selection, scenes=tuple(scenes), cameras=cameras)
        self._path = path.absolute()
        self._source = source = NuScenes(_source(path), selection)
        self.has_radar = source.has_radar
        if takes_views:  # scenes may have been prepared for different cameras
            source.images = source.images[[source.moment(index)[:2] in views for index in range(len(source))]]

    @staticmethod
    def recognises(path: Path) -> bool:
        return (path / MANIFEST).is_file()

    @staticmethod
    def has_split(path: Path, name: str) -> bool:
        is_unprepared = name == "train" and not any("train" in splits_of(scene) for scene, _ in _prepared_views(path))
        return NuScenes.has_split(_source(path), name) and not is_unprepared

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

    def calibration(self, index: int) -> Calibration:
        return self._source.calibration(index)

    def sample(self, index: int, *, truth: bool = False, dense: bool = False) -> Sample:
        sample = self._source.sample(index, truth=truth)
        if not dense:
            return sample
        tables, image = self._source.index, self._source.images[index]
        path = target_path(self._path, tables, image)
        if origin_of(path).view not in (0, tables.digest([image])):
            raise InputError(f"{path} was made for another camera or pose than the tables now give. Prepare it again.")
        return replace(sample, dense=read_target(path))


def read_manifest(folder: Path) -> Manifest:
    with about(path := folder / MANIFEST):
        try:
            document = msgspec.convert(json.loads(read_text(path, MB)), dict)
            if document.get("format", FORMAT) != FORMAT:
                raise InputError(f"this release reads format {FORMAT}, not {document['format']}. Upgrade semodepth.")
            return msgspec.convert(document, Manifest)
        except (json.JSONDecodeError, RecursionError, msgspec.ValidationError) as error:
            raise InputError(f"{error}. Correct the file, or prepare into a new folder.") from None


def write_manifest(folder: Path, manifest: Manifest) -> None:
    with atomic_path(folder / MANIFEST) as partial:
        partial.write_text(json.dumps(msgspec.structs.asdict(manifest), indent=2) + "\n")  # takes any file name


def target_path(folder: Path, index: Index, image: int) -> Path:
    scene, camera = index.scenes[index.scene(image)].name, index.channels[index.sensor(image)]
    return folder.joinpath("targets", scene, camera, f"{index.path(image).stem}.npz")


def write_target(path: Path, steps: np.ndarray, origin: Origin) -> None:
    """Store (H, W) uint16 metres x 256, 0 where unknown. It reads far faster than a PNG."""
    known = steps != 0
    values = steps.take(np.flatnonzero(known))
    with atomic_path(path) as partial, partial.open("wb") as file:
        np.savez(file, shape=steps.shape, known=np.packbits(known), steps=values, **origin._asdict())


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


def origin_of(path: Path) -> Origin:
    """What a stored target was made from; no sweeps if it is absent or cut off."""
    try:
        with path.open("rb") as file, np.load(file) as stored:
            return Origin(int(stored["sweeps"]), *(int(stored.get(name, 0)) for name in Origin._fields[1:]))
    except (FileNotFoundError, *_DAMAGED):
        return Origin(0)


def _prepared_views(folder: Path) -> set[tuple[str, str]]:
    """Scenes and cameras."""
    return {(path.parent.name, path.name) for path in folder.glob("targets/*/*") if path.is_dir()}


def _source(folder: Path) -> Path:
    source = folder / read_manifest(folder).source
    if not NuScenes.recognises(source):
        raise InputError(f'{folder} was prepared from {source}, which is gone. Set "source" in {folder / MANIFEST}.')
    return source
