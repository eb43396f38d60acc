import logging
import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from semodepth.cli import options
from semodepth.errors import InputError

if TYPE_CHECKING:
    from semodepth.datasets import Selection
    from semodepth.preparation import Plan

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run(
    data: Annotated[Path, typer.Argument(help="A raw nuScenes or TruckScenes download.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to make or resume. `train` takes it.")],
    split: options.Split = None,
    scenes: options.Scenes = None,
    cameras: options.Cameras = None,
    sweeps: Annotated[int, typer.Option(min=1, help="LiDAR sweeps round each image.")] = 160,
    monocular: Annotated[
        Path | None, typer.Option(help="A folder of <image stem>.npy estimates in metres, for horizon cleaning.")
    ] = None,
    workers: Annotated[int, typer.Option(min=1, help="Processes, each holding one scene.")] = min(_CORES, 16),
    shard: Annotated[str, typer.Option(metavar="I/N", help="This machine's part of the scenes, from 0/N.")] = "0/1",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check and estimate, and write nothing.")] = False,
) -> None:
    """Make dense LiDAR targets for training. Run it again to resume."""
    from semodepth.preparation import make_plan, prepare

    part, _, parts = shard.partition("/")
    if not (part.isdecimal() and parts.isdecimal()):
        raise InputError(f"--shard {shard!r} is not a part and a count. Give it as, for example, 0/4.")
    selection = options.selection(split, scenes, cameras)
    plan = make_plan(data, output, selection, sweeps=sweeps, shard=(int(part), int(parts)), monocular=monocular)
    logging.getLogger(__name__).info(plan.describe(workers))
    if not dry_run:
        prepare(plan, workers)
        ready = f"{plan.finished + plan.pending:,} targets are ready. "
        ready += "Once every shard is done, train" if int(parts) > 1 else "Train"
        print(f"{ready} on them with: {_train_command(output, plan, selection)}")


def _train_command(folder: Path, plan: "Plan", selection: "Selection") -> str:
    """`train` takes the train split unless it is told otherwise."""
    from semodepth.datasets.nuscenes.splits import splits_of

    words = ["semodepth", "train", str(folder)]
    if not all("train" in splits_of(view.parent.name) for view in plan.target_folders):
        if selection.scenes:
            words += ["--scenes", ",".join(selection.scenes)]
        if selection.split or not selection.scenes:
            words += ["--split", selection.split or "all"]
        if selection.cameras:
            words += ["--cameras", ",".join(selection.cameras)]
    return shlex.join([*words, "-o", "RUN"])
