"""`semodepth study`."""

from pathlib import Path
from typing import Annotated

import typer

from semodepth.cli import options
from semodepth.cli.signals import stop_on_signal


def run(
    config: Annotated[Path, typer.Argument(help="A training recipe with data to train and validate on.")],
    out: Annotated[Path, typer.Option("--out", "-o", metavar="DIR", help="For the runs, tables and plots.")],
    seeds: Annotated[int, typer.Option(min=1, help="Runs of each arm.")] = 3,
    arms: Annotated[list[str] | None, typer.Option(help="Arms, separated by commas.", show_default="nine")] = None,
    init: options.Init = None,
    steps: options.Steps = None,
    device: options.Device = None,
) -> None:
    """Train each ablation arm from one image-only model, and compare them. Run it again to continue."""
    from semodepth.study import make_plan, run_study

    plan = make_plan(config, init=init, steps=steps)
    with stop_on_signal("Run the same command again to continue.") as stop:
        print(run_study(plan, out, seeds, options.names(arms), device, stop))
