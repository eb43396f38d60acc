import logging
import os
from pathlib import Path
from typing import Annotated

import typer

from semodepth.cli import options
from semodepth.errors import InputError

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
        print(
            f"{plan.finished + plan.pending:,} targets are ready. Train on them with: semodepth train {output} -o RUN"
        )
