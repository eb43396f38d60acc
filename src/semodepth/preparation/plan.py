"""What a run of `prepare` has to do, checked before anything is written."""

import logging
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from semodepth.datasets import Selection, open_dataset
from semodepth.datasets.nuscenes import NuScenes
from semodepth.datasets.nuscenes.dataset import on_disk
from semodepth.datasets.nuscenes.index import Index
from semodepth.datasets.prepared import FORMAT, MANIFEST, Manifest, Origin, origin_of, read_manifest, target_path
from semodepth.errors import InputError

PAPER_SWEEPS = 160

# For the estimates. Times are for one core with the files in the page cache; sizes err on the large side.
_SECONDS_PER_BYTE_READ = 4e-10
_SECONDS_PER_PIXEL = 7e-9
_PIXELS_PER_SWEEP_BYTE = 0.003
_MOST_PIXELS_KNOWN = 0.25

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """The unfinished images of one scene, as records."""

    windows: dict[int, np.ndarray]  # for each image, the sweeps on disk to draw
    sweeps: np.ndarray  # those to read: the windows', and every key sweep
    origins: dict[int, Origin]  # for each image


@dataclass(frozen=True)
class Plan:
    index: Index
    folder: Path
    manifest: Manifest
    monocular: Path | None
    target_folders: set[Path]  # of every shard
    jobs: list[Job]
    finished: int  # targets of this shard that are there already
    disk_bytes: int  # estimates for the rest
    core_seconds: float

    @property
    def pending(self) -> int:
        return sum(len(job.windows) for job in self.jobs)

    def describe(self, workers: int) -> str:
        workers = max(1, min(workers, len(self.jobs)))
        return (
            f"{self.pending:,} targets to make in {len(self.jobs):,} scenes; {self.finished:,} are done. "
            f"Expect about {self.disk_bytes / 1e9:.2f} GB, and {self.core_seconds / workers / 60:.1f} minutes "
            f"with --workers {workers} if the disk keeps up."
        )


def make_plan(
    data: Path | str,
    folder: Path | str,
    selection: Selection = Selection(),  # noqa: B008 (it is frozen)
    *,
    sweeps: int = PAPER_SWEEPS,
    shard: tuple[int, int] = (0, 1),
    monocular: Path | None = None,
) -> Plan:
    """Find the targets still to make. Shard (i, n) takes every n-th scene from the i-th, counting from 0."""
    data, folder = Path(data).resolve(), Path(folder).absolute()
    if not 0 <= shard[0] < shard[1] or sweeps < 1:
        raise InputError(f"Shard {shard[0]}/{shard[1]} needs to be from 0/n to (n-1)/n, and sweeps at least 1.")
    dataset = open_dataset(data, selection)
    if not isinstance(dataset, NuScenes):
        raise InputError(
            f"{data} is not a raw nuScenes or TruckScenes download, whose poses and boxes `prepare` needs. "
            "Other data needs no preparation: give it to `train` as it is."
        )
    manifest = Manifest(FORMAT, str(data), sweeps, monocular is not None)
    _check_folder(folder, manifest)
    index, images = dataset.index, dataset.images
    paths = {image: target_path(folder, index, image) for image in images.tolist()}
    scene_of_image = index.samples["scene"][index.records["sample"][images]]
    scenes = np.unique(scene_of_image)[shard[0] :: shard[1]].tolist()

    jobs, finished = [], 0
    for scene, present in zip(scenes, _sweeps_on_disk(index, scenes), strict=True):
        windows = {image: _window(index, image, sweeps, present) for image in images[scene_of_image == scene].tolist()}
        if len(index.boxes(scene)) == 0:
            raise InputError(
                f"{index.folder} has no boxes for {index.scenes[scene].name}, so its moving objects would smear. "
                "Prepare the training split; scoring needs no preparation."
            )
        origins = _origins(index, scene, present, windows, monocular)
        pending = {
            image: window for image, window in windows.items() if _is_due(origin_of(paths[image]), origins[image])
        }
        finished += len(windows) - len(pending)
        if pending:
            needed = np.unique(np.concatenate([present[index.records["is_key"][present]], *pending.values()]))
            jobs.append(Job(pending, needed, origins))
    target_folders = {path.parent for path in paths.values()}
    disk_bytes, core_seconds = _estimate(index, jobs)
    _check_space(folder, disk_bytes)
    return Plan(index, folder, manifest, monocular, target_folders, jobs, finished, disk_bytes, core_seconds)


def monocular_path(folder: Path, index: Index, image: int) -> Path:
    return folder / f"{index.path(image).stem}.npy"


def _origins(
    index: Index, scene: int, present: np.ndarray, windows: dict[int, np.ndarray], monocular: Path | None
) -> dict[int, Origin]:
    """All that shapes each image's target. Files are known by their size and time of change."""
    boxes = index.boxes(scene)
    labels = b"".join(boxes[name].tobytes() for name in ("size", "translation", "rotation"))
    of_scene = index.digest(present, labels, *(_state(index.folder.parent / name) for name in index.filenames(present)))
    origins = {}
    for image, window in windows.items():
        estimate = monocular and monocular_path(monocular, index, image)
        if estimate and not estimate.is_file():
            raise InputError(f"{estimate} is missing. --monocular needs a depth map for every chosen image.")
        inputs = index.digest([image], of_scene.to_bytes(8), _state(estimate) if estimate else b"")
        origins[image] = Origin(len(window), index.digest([image]), inputs)
    return origins


def _state(path: Path) -> bytes:
    status = path.stat()
    return f"{status.st_size} {int(status.st_mtime)};".encode()


def _is_due(stored: Origin, now: Origin) -> bool:
    """Whether a target must be made. One is kept if sweeps that it was made from have since been deleted."""
    if stored.sweeps < now.sweeps or stored.view not in (0, now.view):
        return True
    return stored.sweeps == now.sweeps and stored.inputs not in (0, now.inputs)


def _check_space(folder: Path, disk_bytes: int) -> None:
    free = shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free
    if disk_bytes > free:
        raise InputError(
            f"The targets need about {disk_bytes / 1e9:.2f} GB, but {folder} has {free / 1e9:.2f} GB free. "
            "Make room, or choose another folder or fewer scenes."
        )


def _check_folder(folder: Path, manifest: Manifest) -> None:
    has_files = folder.exists() and any(not path.name.startswith(".") for path in folder.iterdir())
    if not has_files:
        return
    if not (folder / MANIFEST).exists():
        raise InputError(f"{folder} holds other files. Give a new or empty folder, or one that `prepare` made.")
    old = read_manifest(folder)
    if ((folder / old.source).resolve(), old.sweeps, old.monocular) != (
        Path(manifest.source),
        manifest.sweeps,
        manifest.monocular,
    ):
        raise InputError(
            f"{folder} was prepared from {old.source} with --sweeps {old.sweeps} and {'' if old.monocular else 'no '}"
            "--monocular. Give the same to resume, or choose another folder."
        )


def _sweeps_on_disk(index: Index, scenes: list[int]) -> list[np.ndarray]:
    """For each scene, the sorted LiDAR records whose files exist."""
    lidars = index.sensors("lidar")
    listed = np.array([sweep for scene in scenes for lidar in lidars for sweep in index.stream(scene, lidar)], np.int64)
    present = listed[on_disk(index, listed)]
    if len(present) < len(listed):
        log.warning(
            f"Only {len(present):,} of the {len(listed):,} LiDAR sweeps are on disk, so the targets will be sparser. "
            "Run this again after unpacking sweeps/ to fill them in."
        )
    return np.split(present, np.searchsorted(index.samples["scene"][index.records["sample"][present]], scenes))[1:]


def _window(index: Index, image: int, sweeps: int, present: np.ndarray) -> np.ndarray:
    """Those `present` among each LiDAR's `sweeps` round the image's own: of 160, 79 before it and 80 after."""
    keys = index.key_records[index.records["sample"][image], index.sensors("lidar")]
    keys = keys[keys >= 0]
    if missing := [key for key in keys if key not in present]:
        raise InputError(f"{index.path(missing[0])} is missing. Unpack the LiDAR key frames, or choose other scenes.")
    if len(keys) == 0:
        raise InputError(f"The tables in {index.folder} give no LiDAR sweep for {index.path(image)}.")
    parts = []
    for key in keys:
        stream = index.stream(index.scene(key), index.sensor(key))
        first, stop = max(key - (sweeps - 1) // 2, stream.start), min(key + sweeps // 2 + 1, stream.stop)
        parts.append(present[slice(*np.searchsorted(present, (first, stop)))])
    return np.concatenate(parts)


def _estimate(index: Index, jobs: list[Job]) -> tuple[int, float]:
    """Bytes to write, and seconds on one core."""
    disk = seconds = 0.0
    for job in jobs:
        sweep_bytes = index.path(job.sweeps[0]).stat().st_size
        images = list(job.windows)
        pixels = index.records["width"][images].astype(np.int64) * index.records["height"][images]
        drawn = np.array([len(window) for window in job.windows.values()]) * sweep_bytes * _PIXELS_PER_SWEEP_BYTE
        disk += (pixels / 8 + 2 * np.minimum(drawn, _MOST_PIXELS_KNOWN * pixels)).sum()
        seconds += len(job.sweeps) * sweep_bytes * _SECONDS_PER_BYTE_READ + pixels.sum() * _SECONDS_PER_PIXEL
    return int(disk), seconds
