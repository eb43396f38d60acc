"""Carrying out a plan, a scene to a process."""

import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import cv2

from semodepth.datasets.nuscenes.index import Index
from semodepth.datasets.prepared import MANIFEST, target_path, write_manifest, write_target
from semodepth.errors import InputError
from semodepth.io.depth import read_depth
from semodepth.preparation.plan import Job, Plan, monocular_path
from semodepth.preparation.scene import SceneLidar
from semodepth.progress import progress


def prepare(plan: Plan, workers: int = 1) -> None:
    """Write the plan's targets. Each appears whole or not at all, so a stopped run can be planned and run again."""
    if not (plan.folder / MANIFEST).exists():
        write_manifest(plan.folder, plan.manifest)
    for folder in plan.target_folders:  # so that training notices a scene that no shard has reached
        folder.mkdir(parents=True, exist_ok=True)
    with progress("Preparing", plan.pending) as advance:
        for count in _run_jobs(plan, min(workers, len(plan.jobs))):
            advance(count)


def _run_jobs(plan: Plan, workers: int) -> Iterator[int]:
    shared = plan.index, plan.folder, plan.monocular
    if workers <= 1:
        yield from (_run_job(job, *shared) for job in plan.jobs)
        return
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), cv2.setNumThreads, (1,))
    try:
        yield from (done.result() for done in as_completed([pool.submit(_run_job, job, *shared) for job in plan.jobs]))
    except BrokenProcessPool:
        raise InputError("A worker was killed, perhaps for memory. Run this again with fewer --workers.") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _run_job(job: Job, index: Index, folder: Path, monocular: Path | None) -> int:
    lidar = SceneLidar(index, job.sweeps)
    for image, window in job.windows.items():
        estimate = None
        if monocular:
            camera = index.camera(image)
            estimate = cv2.resize(read_depth(monocular_path(monocular, index, image)), (camera.width, camera.height))
        write_target(target_path(folder, index, image), lidar.target(image, window, estimate), job.origins[image])
    return len(job.windows)
