"""`semodepth adapt`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from semodepth.cli import options
from semodepth.cli.signals import stop_on_signal


def run(
    data: Annotated[Path, typer.Argument(help="A drive: a rig folder, a bag or a data set. It needs no LiDAR.")],
    out: Annotated[Path, typer.Option("--out", "-o", metavar="WEIGHTS", help="A new folder for the weights.")],
    weights: Annotated[str | None, typer.Option(help="The weights to start from.", show_default="bundled")] = None,
    frames: Annotated[int, typer.Option(min=3, max=2000, help="Frames to train on, spread over the drive.")] = 40,
    steps: Annotated[int, typer.Option(min=1, help="Updates of the weights.")] = 150,
    split: options.Split = None,
    scenes: options.Scenes = None,
    cameras: options.Cameras = None,
    calib: options.Calib = None,
    topics: options.Topics = None,
    device: options.Device = None,
) -> None:
    """Fine-tune on a recording that has no LiDAR, and say whether that helped on frames that were held out."""
    from semodepth.training.adapt import adapt

    which: dict[str, Any] = {"split": split, "calib": calib and str(calib)}
    which |= {"scenes": options.names(scenes), "cameras": options.names(cameras), "topics": options.names(topics)}
    with stop_on_signal("No weights were written.") as stop:
        result = adapt(data, out, weights, frames=frames, steps=steps, device=device, stop=stop, **which)
    print(f"{result.verdict}\nWrote {out}. Use it with --weights.")
